"""The backend for image files, based on Pillow. Each frame of a TIFF is a page."""

import contextlib
import re
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import pillow_heif
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from folioscope.domain.errors import UnreadableFileError
from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import Word
from folioscope.imaging.images import crop_image
from folioscope.ingest.detection import build_damaged_error

MAX_IMAGE_PIXELS = 210_000_000  # above a 200-megapixel phone photo
_LEGIBLE_SHORT_SIDE_PX = 2400
_FULL_RESOLUTION_PIXELS = 30_000_000  # a larger image may be a plan or a poster, so it is not downscaled
_TIFF_DATA_TAGS = (
    (TiffImagePlugin.STRIPOFFSETS, TiffImagePlugin.TILEOFFSETS),
    (TiffImagePlugin.STRIPBYTECOUNTS, TiffImagePlugin.TILEBYTECOUNTS),
)
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError, struct.error)  # for corrupt files
_TRUNCATION_WARNING = re.compile("Truncated File Read|Expecting to read")


class ImageBackend:
    def __init__(self, path: Path) -> None:
        pillow_heif.register_heif_opener()
        Image.MAX_IMAGE_PIXELS = None  # MAX_IMAGE_PIXELS is checked instead, with a specific error
        with _translate_pillow_errors(), warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always")
            self._file = Image.open(path)
            # Further frames of other formats are animation, thumbnails or depth maps.
            self.page_count = int(getattr(self._file, "n_frames", 1)) if self._file.format == "TIFF" else 1
            if self._file.format == "TIFF" and _is_truncated(self._file, path, caught_warnings):
                raise build_damaged_error("TIFF", "truncated: its end is missing")
        self._cached_page: tuple[int, Image.Image] | None = None

    def get_natural_size(self, page: int) -> Size:
        image = self._load_page(page)
        needs_full_resolution = image.width * image.height > _FULL_RESOLUTION_PIXELS
        scale = 1.0 if needs_full_resolution else min(1.0, _LEGIBLE_SHORT_SIDE_PX / min(image.size))
        return Size(round(image.width * scale), round(image.height * scale))

    def render(self, page: int, box: Box, size: Size) -> Image.Image:
        return crop_image(self._load_page(page), box, size)

    def read_text_layer(self, page: int) -> list[Word]:
        return []

    def find_text_boxes(self, page: int) -> list[Box]:
        return []

    def read_notes(self, page: int) -> list[Word]:
        return []

    def find_struck_boxes(self, page: int) -> list[Box]:
        return []

    def is_scan(self, page: int) -> bool:
        return True

    def confirm_blank(self, page: int) -> None:
        """Nothing to check: a frame that cannot be decoded raises before it is rendered."""

    def get_page_label(self, page: int) -> str | None:
        return None

    def close(self) -> None:
        self._file.close()

    def _load_page(self, page_number: int) -> Image.Image:
        if self._cached_page is None or self._cached_page[0] != page_number:
            self._cached_page = None
            with _translate_pillow_errors():
                if self.page_count > 1:
                    self._file.seek(page_number - 1)
                if self._file.width * self._file.height > MAX_IMAGE_PIXELS:
                    message = f"The image has more than {MAX_IMAGE_PIXELS:,} pixels: its size is {self._file.size}."
                    raise UnreadableFileError("too_many_pixels", message, "Scale it down or cut it into parts.")
                self._cached_page = page_number, _normalize_frame(self._file)
        return self._cached_page[1]


def _is_truncated(tiff: Any, path: Path, caught_warnings: list[warnings.WarningMessage]) -> bool:
    """Pillow only warns about truncation, and then reports the remaining frames as the whole file."""
    tiff.seek(tiff.n_frames - 1)
    offsets, lengths = (tiff.tag_v2.get(strips) or tiff.tag_v2.get(tiles) or () for strips, tiles in _TIFF_DATA_TAGS)
    data_end = max(map(sum, zip(offsets, lengths, strict=False)), default=0)
    return data_end > path.stat().st_size or any(
        _TRUNCATION_WARNING.search(str(warning.message)) for warning in caught_warnings
    )


def _normalize_frame(frame: Image.Image) -> Image.Image:
    """Convert `frame` to what a viewer displays: upright, 8-bit RGB, opaque, with square pixels."""
    x_dpi, y_dpi = map(float, frame.info.get("dpi", (1, 1)))
    image = _apply_exif_orientation(frame)
    if image.mode.startswith("I") or image.mode == "F":
        levels = image if image.mode == "F" else image.convert("I")
        scale = 255 / max(cast(float, levels.getextrema()[1]), 1.0)
        image = levels.point(lambda level: level * scale).convert("L")
    if image.has_transparency_data:
        image = _flatten_alpha(image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    if y_dpi > 0 and 1.5 < x_dpi / y_dpi < 2.5 and image.size == frame.size:  # a fax at standard resolution
        image = image.resize((image.width, round(image.height * x_dpi / y_dpi)))
    return image


def _apply_exif_orientation(frame: Image.Image) -> Image.Image:
    """Copies only the orientation tag, since editors corrupt other EXIF tags and Pillow would serialize them all."""
    image = frame.copy()
    image.info = {key: value for key, value in frame.info.items() if key == "transparency"}
    with contextlib.suppress(*_PILLOW_ERRORS):
        image.getexif()[ExifTags.Base.Orientation] = frame.getexif()[ExifTags.Base.Orientation]
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _flatten_alpha(image: Image.Image) -> Image.Image:
    """Composite `image` on white, or on black if all its visible pixels are light, as for a dark theme."""
    alpha = image.getchannel("A")
    histogram = image.convert("L").histogram(alpha)
    background = Image.new("RGB", image.size, "white" if sum(histogram[:160]) >= 0.001 * sum(histogram) else "black")
    background.paste(image, mask=alpha)
    return background


@contextlib.contextmanager
def _translate_pillow_errors() -> Iterator[None]:
    try:
        yield
    except _PILLOW_ERRORS as error:
        raise build_damaged_error("image") from error
