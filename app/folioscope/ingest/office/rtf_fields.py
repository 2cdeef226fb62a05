"""Removes field instructions from RTF. LibreOffice opens the file of an INCLUDEPICTURE field without any provider."""

import re
from pathlib import Path

# Escapes can obfuscate an instruction, so only unescaped page number instructions are kept.
_TOKEN = rb"\s|PAGE|NUMPAGES|SECTIONPAGES|MERGEFORMAT|\\\\\*|\\(?!u-?\d|bin)[a-z]++-?\d*+"
_OTHER_INSTRUCTION = re.compile(rb"\\fldinst(?!(?:%b|\{(?:%b)*+\}){0,200}+\})" % (_TOKEN, _TOKEN), re.IGNORECASE)
_IGNORED_DESTINATION = rb"\\*\\xxxxx"  # as long as \fldinst, so that the byte count of a \bin block stays valid


def remove_field_instructions(path: Path) -> None:
    """Rewrite the file at `path` so that its fields show their saved results."""
    path.write_bytes(_OTHER_INSTRUCTION.sub(_IGNORED_DESTINATION, path.read_bytes()))
