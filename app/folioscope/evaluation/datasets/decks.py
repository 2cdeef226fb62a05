"""Merges a directory of slide images into one TIFF document, in which slide N is page N."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from folioscope.domain.errors import UnreadableFileError

_SLIDE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_BLANK_SIZE = (1024, 768)


def merge_decks(decks: Mapping[str, Sequence[str]], input_directory: Path, output_directory: Path) -> list[str]:
    """Write DECK.tiff to `output_directory` for each deck, and return notes. The output is deterministic."""
    notes = []
    for deck in sorted(path for path in input_directory.iterdir() if path.name in decks and path.is_dir()):
        slides = _list_slides(deck, decks[deck.name])
        if missing := [str(number) for number, slide in enumerate(slides, 1) if slide is None]:
            notes.append(f"The deck {deck.name} lacks slides {', '.join(missing)}; blank pages replace them.")
        if slides:
            first_page, *other_pages = map(_load_slide, slides)
            first_page.save(
                output_directory / f"{deck.name}.tiff",
                save_all=True,
                append_images=other_pages,
                compression="jpeg",
                quality=95,
            )
    return notes


def _list_slides(deck: Path, published_names: Sequence[str]) -> list[Path | None]:
    """The slides in `published_names` order, with None for a missing one. Renamed files are sorted numerically."""
    files = {path.name: path for path in deck.iterdir() if not path.name.startswith(".")}
    if files.keys() & set(published_names):
        return [files.get(name) for name in published_names]
    names = [name for name in files if name.lower().endswith(_SLIDE_SUFFIXES)]
    if names and published_names and len(names) != len(published_names):
        message = (
            f"The deck {deck.name} has {len(names)} images for {len(published_names)} slides, so pages are unknown."
        )
        raise UnreadableFileError("incomplete_deck", message, "Give it one image for each slide.")
    return [files[name] for name in sorted(names, key=lambda name: (list(map(int, re.findall(r"\d+", name))), name))]


def _load_slide(slide: Path | None) -> Image.Image:
    if slide is None:
        return Image.new("RGB", _BLANK_SIZE, "white")
    try:
        with Image.open(slide, formats=("JPEG", "PNG", "WEBP")) as image:
            rgba_image = image.convert("RGBA")
    except (OSError, Image.DecompressionBombError) as error:
        raise UnreadableFileError(
            "unreadable_slide", f"{slide} cannot be read as an image.", "Fetch it again."
        ) from error
    return Image.alpha_composite(Image.new("RGBA", rgba_image.size, "white"), rgba_image).convert("RGB")
