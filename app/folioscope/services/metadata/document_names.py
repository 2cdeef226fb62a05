"""Finds the documents that a manifest's row names."""

import re
from collections.abc import Mapping

_EXTENSION = re.compile(r"\.[a-z0-9]{1,5}$")


class DocumentNameIndex:
    def __init__(self, names_by_id: Mapping[str, str]) -> None:
        self._ids_by_exact_name: dict[str, list[str]] = {}
        self._ids_by_path: dict[str, list[str]] = {}
        self._ids_by_path_suffix: dict[str, list[str]] = {}
        self._ids_by_stem_suffix: dict[str, list[str]] = {}
        for document_id, name in names_by_id.items():
            suffixes = _list_path_suffixes(name)
            for key in (document_id, name):
                self._ids_by_exact_name.setdefault(key, []).append(document_id)
            self._ids_by_path.setdefault(suffixes[0], []).append(document_id)
            for suffix in suffixes:
                self._ids_by_path_suffix.setdefault(suffix, []).append(document_id)
                self._ids_by_stem_suffix.setdefault(_EXTENSION.sub("", suffix), []).append(document_id)

    def find_ids(self, name: str) -> list[str]:
        """Return the closest matches: the id or exact name, else in any case, with other leading directories, or
        without the extension."""
        path, *shorter_paths = _list_path_suffixes(name)
        matches = (
            self._ids_by_exact_name.get(name),
            self._ids_by_path.get(path),
            self._ids_by_path_suffix.get(path),
            *map(self._ids_by_path.get, shorter_paths),
            self._ids_by_stem_suffix.get(path),
        )
        return next(filter(None, matches), []) if name else []


def _list_path_suffixes(name: str) -> list[str]:
    """Longest first. Only the last 32 segments count, which bounds the memory for a name."""
    segments = name.casefold().replace("\\", "/").split("/")[-32:]
    return ["/".join(segments[index:]) for index in range(len(segments))]
