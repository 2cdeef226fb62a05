"""Rasterizes the SVG images of an Office file. Without Landlock, LibreOffice's own SVG filter is disabled."""

import tempfile
from pathlib import Path

import typst

from folioscope.ingest.text.fonts import load_fonts

_TEMPLATE = """
#set page(width: auto, height: auto, margin: 0pt, fill: none)
#let svg-image = image.with(bytes(sys.inputs.svg), format: "svg")
#context {
  let size = measure(svg-image())
  let factor = 2000pt / calc.max(size.width, size.height)
  svg-image(width: size.width * factor, height: size.height * factor)
}
"""


def rasterize_svg(svg: bytes) -> bytes:
    """A PNG whose longer side is 2,000 pixels, or `svg` itself if it is invalid or links to a file."""
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)  # Typst resolves no path outside it
        (source := root / "image.typ").write_text(_TEMPLATE)
        try:
            inputs = {"svg": svg.decode("utf-8-sig")}
            png = typst.compile(source, root=root, font_paths=load_fonts(), sys_inputs=inputs, format="png", ppi=72)
        except (UnicodeDecodeError, typst.TypstError):
            return svg
    assert isinstance(png, bytes)
    return png
