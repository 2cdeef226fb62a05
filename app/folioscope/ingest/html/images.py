"""Decodes the images that an HTML document embeds. Linked images are never loaded."""

import base64
import io
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

from lxml import etree
from PIL import Image, ImageOps

from folioscope.ingest.html.dom import parse_integer, parse_style
from folioscope.ingest.office.svg import rasterize_svg
from folioscope.ingest.reporting import report_warning
from folioscope.ingest.text.blocks import ImageBlock

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_MAX_ICON_PX = 40
_MAX_SIDE_PX = 3000
_POINTS_PER_PIXEL = 0.75
# The HTML parser lowercases names, but SVG is case-sensitive.
_SVG_NAMES = {
    name.lower(): name
    for name in ("viewBox", "preserveAspectRatio", "clipPath", "linearGradient", "radialGradient", "textPath")
}


def load_image(element: Any, resources: Mapping[str, bytes]) -> ImageBlock | str:
    """The image of an `img` or `svg` element, or else its alternative text."""
    alternative_text = str(element.get("alt", ""))
    if _is_icon(element) or (element.tag == "svg" and element.find(".//text") is None):
        return alternative_text
    try:
        content = _serialize_svg(element) if element.tag == "svg" else _get_content(element.get("src", ""), resources)
        if content is None:
            report_linked_content(element, resources)
            return alternative_text
        return _decode_image(content) or alternative_text
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        report_warning("image_not_read", "An embedded image is damaged or in an unsupported format, and is not shown.")
        return alternative_text or " ".join(element.itertext())


def report_linked_content(element: Any, resources: Mapping[str, bytes]) -> None:
    url = element.get("src") or element.get("data")
    if url and url not in resources and not _is_icon(element):
        message = "Linked images or frames are not loaded. If they have content, print the page to PDF and upload that."
        report_warning("linked_content_not_loaded", message)


def _is_icon(element: Any) -> bool:
    css = parse_style(element)
    sizes = (css.get(name) or element.get(name, "") for name in ("width", "height"))
    return any(re.fullmatch(r"\d+(px)?", size) and parse_integer(size, 0) <= _MAX_ICON_PX // 2 for size in sizes)


def _get_content(url: str, resources: Mapping[str, bytes]) -> bytes | None:
    if not url.startswith("data:"):
        return resources.get(url) or resources.get(unquote(url)) or resources.get(url.rpartition("/")[2])
    header, _, data = url.partition(",")
    return base64.b64decode(unquote_to_bytes(data) + b"==") if header.endswith(";base64") else unquote_to_bytes(data)


def _serialize_svg(element: Any) -> bytes:
    markup = etree.tostring(element, encoding="unicode", with_tail=False)
    markup = re.sub(rf"\b({'|'.join(_SVG_NAMES)})\b", lambda match: _SVG_NAMES[match[0]], markup)
    return (
        markup if element.get("xmlns") else markup.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
    ).encode()


def _decode_image(content: bytes) -> ImageBlock | None:
    """None for an icon. The displayed size is ignored, since OCR needs the full resolution."""
    if content.lstrip().startswith(b"<"):
        content = rasterize_svg(content)
    with Image.open(io.BytesIO(content), formats=_FORMATS) as source:
        if max(source.size) <= _MAX_ICON_PX or min(source.size) < 8:
            return None
        source.thumbnail((_MAX_SIDE_PX, _MAX_SIDE_PX))
        image, output = ImageOps.exif_transpose(source), io.BytesIO()
        if source.format in ("JPEG", "MPO"):
            image.convert("RGB").save(output, "JPEG", quality=92)
        else:
            image.convert("RGBA").save(output, "PNG", compress_level=1)
    return ImageBlock(output.getvalue(), image.width * _POINTS_PER_PIXEL, image.height * _POINTS_PER_PIXEL)
