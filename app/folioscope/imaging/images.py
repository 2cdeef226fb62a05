"""Cropping, rotation, thumbnail grids and JPEG encoding."""

import io
import math
from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFont, ImageOps

from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import EncodedImage

_JPEG_QUALITY = 88  # keeps small text legible, and encodes ten times faster than PNG
_CAPTION_HEIGHT_PX, _CELL_GAP_PX = 20, 4


def encode_image(image: Image.Image) -> EncodedImage:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return EncodedImage(buffer.getvalue(), Size(*image.size))


def decode_image(data: bytes) -> Image.Image:
    """Open an image that Folioscope encoded itself."""
    return Image.open(io.BytesIO(data), formats=["JPEG"]).convert("RGB")


def crop_image(image: Image.Image, box: Box, size: Size) -> Image.Image:
    """Crop `image` to `box` and resize the result to `size`."""
    pixel_box = (box.x0 * image.width, box.y0 * image.height, box.x1 * image.width, box.y1 * image.height)
    return image.resize(size, Image.Resampling.LANCZOS, box=pixel_box, reducing_gap=3.0)


def rotate_image(image: Image.Image, quarter_turns: int) -> Image.Image:
    """Rotate `image` clockwise by `quarter_turns` times 90 degrees."""
    return image.rotate(-90 * quarter_turns, expand=True) if quarter_turns % 4 else image


def build_thumbnail_grid(page_images: Mapping[int, bytes], size: Size) -> Image.Image:
    """Lay out the stored JPEG of each page under its number, row by row."""
    column_count = math.ceil(math.sqrt(len(page_images)))
    cell_width, cell_height = size.width // column_count, size.height // math.ceil(len(page_images) / column_count)
    thumbnail_size = max(1, cell_width - _CELL_GAP_PX), max(1, cell_height - _CAPTION_HEIGHT_PX)
    grid = Image.new("RGB", size, "lightgray")
    draw, font = ImageDraw.Draw(grid), ImageFont.load_default(_CAPTION_HEIGHT_PX - _CELL_GAP_PX)
    for index, (number, data) in enumerate(page_images.items()):
        x, y = index % column_count * cell_width, index // column_count * cell_height
        draw.text((x, y), str(number), fill="black", font=font)
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        image.draft("RGB", thumbnail_size)  # decodes at a fraction of the full size
        grid.paste(ImageOps.contain(image, thumbnail_size), (x, y + _CAPTION_HEIGHT_PX))
    return grid
