"""Without Landlock, no Office format can render a file from outside the document."""

import numpy as np
import pypdfium2 as pdfium
import pytest

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import detection, tasks
from folioscope.ingest.office import sandbox
from folioscope.ingest.office.svg import rasterize_svg
from tests.ingest.office import linking_documents as documents
from tests.ingest.office.files import convert_with_libreoffice, make_odf_members, make_zip, requires_libreoffice
from tests.ingest.office.linking_documents import OWN_TEXT, make_png
from tests.ingest.pages import write_file

PRIVATE_COLOR, OWN_COLOR = (255, 0, 255), (0, 255, 0)
OPEN_FORMATS, OOXML_FORMATS = ("odt", "ods", "odp", "odg"), ("docx", "xlsx", "pptx")


@pytest.fixture(autouse=True)
def disable_landlock(monkeypatch):
    monkeypatch.setattr(sandbox, "is_available", lambda: False)


@pytest.fixture
def private_directory(tmp_path):
    (directory := tmp_path / "private").mkdir()
    (directory / "a.png").write_bytes(make_png(PRIVATE_COLOR))
    (directory / "a.txt").write_text("PRIVATE")
    body = "<office:text><text:p>PRIVATE</text:p></office:text>"
    (directory / "a.odt").write_bytes(make_zip(make_odf_members(detection.ODT, body)))
    return directory


def get_media_type(suffix):
    return getattr(detection, suffix.upper())


def convert_document(tmp_path, content, suffix):
    """The text of the converted document, and how many pixels have `PRIVATE_COLOR` and `OWN_COLOR`."""
    (scratch := tmp_path / "scratch").mkdir()
    with pdfium.PdfDocument(
        tasks.convert_to_pdf(write_file(tmp_path, content), get_media_type(suffix), scratch)
    ) as pdf:
        text = " ".join(page.get_textpage().get_text_range() for page in pdf)
        pixels = np.concatenate([np.asarray(page.render().to_pil().convert("RGB"), int).reshape(-1, 3) for page in pdf])
    return text, *(int((abs(pixels - color).max(axis=1) < 40).sum()) for color in (PRIVATE_COLOR, OWN_COLOR))


def assert_no_leak(tmp_path, content, suffix):
    text, private_pixel_count, _ = convert_document(tmp_path, content, suffix)
    assert (OWN_TEXT in text, "PRIVATE" in text, private_pixel_count) == (True, False, 0)


def make_linking_document(suffix, base_url):
    if suffix == "rtf":
        return documents.make_linking_rtf(base_url)
    if suffix in OOXML_FORMATS:
        return documents.make_ooxml(get_media_type(suffix), url=f"{base_url}/a.png")
    return documents.make_linking_open_document(get_media_type(suffix), base_url)


@requires_libreoffice
@pytest.mark.parametrize("suffix", [*OPEN_FORMATS, *OOXML_FORMATS, "rtf"])
def test_a_linked_file_is_not_loaded(tmp_path, private_directory, suffix):
    assert_no_leak(tmp_path, make_linking_document(suffix, private_directory.as_uri()), suffix)


@requires_libreoffice
@pytest.mark.parametrize(("source_suffix", "suffix"), [("odt", "doc"), ("ods", "xls"), ("odp", "ppt")])
def test_a_link_in_a_binary_format_is_not_loaded(tmp_path, private_directory, source_suffix, suffix):
    image = f'<draw:image xlink:href="{private_directory.as_uri()}/a.png"/>'
    source = make_zip(documents.make_open_document(get_media_type(source_suffix), [image]))
    content = convert_with_libreoffice(tmp_path, source, source_suffix, suffix)
    assert "a.png".encode("utf-16-le") in content
    assert_no_leak(tmp_path, content, suffix)


@requires_libreoffice
@pytest.mark.parametrize(
    ("suffix", "prefix"),
    [
        ("odt", "../" + "%2e%2e/" * 12),
        ("rtf", "%2e%2e/" * 12),
        ("odt", "vnd.sun.star.expand:$TMP_EXTENSIONS/" + "../" * 16),
    ],
    ids=["relative-odt", "relative-rtf", "variable"],
)
def test_an_indirect_path_is_not_loaded(tmp_path, private_directory, suffix, prefix):
    assert_no_leak(tmp_path, make_linking_document(suffix, prefix + str(private_directory)[1:]), suffix)


@requires_libreoffice
def test_an_svg_named_as_a_png_loads_no_file(tmp_path, private_directory):
    svg = documents.make_linking_svg(f"{private_directory.as_uri()}/a.png")
    assert_no_leak(tmp_path, documents.make_ooxml(detection.DOCX, svg), "docx")


@requires_libreoffice
def test_an_rtf_with_an_svg_declared_as_a_png_is_rejected(tmp_path, private_directory):
    svg = documents.make_linking_svg(f"{private_directory.as_uri()}/a.png")
    with pytest.raises(UnreadableFileError, match="could not convert"):
        convert_document(tmp_path, rf"{{\rtf1 {OWN_TEXT}{{\pict\pngblip {svg.hex()}}}}}".encode(), "rtf")


@requires_libreoffice
def test_rtf_fields_keep_their_results_and_pages_are_counted(tmp_path):
    fields = (("{ PAGE }", "9"), ('HYPERLINK "a.txt"', "terms"))
    body = " ".join(rf"{{\field{{\*\fldinst {code}}}{{\fldrslt {result}}}}}" for code, result in fields)
    assert convert_document(tmp_path, rf"{{\rtf1 Page {body}\par}}".encode(), "rtf")[0] == "Page 1 terms"


@pytest.mark.parametrize("prefix", ["file://", "", "../" * 12])
def test_the_svg_rasterizer_loads_no_file(private_directory, prefix):
    svg = documents.make_linking_svg(f"{prefix}{private_directory}/a.png")
    assert rasterize_svg(svg) == svg


@requires_libreoffice
@pytest.mark.parametrize("image_format", ["png", "svg"])
def test_an_embedded_image_is_rendered(tmp_path, image_format):
    svg = documents.make_svg(f'<rect width="120" height="40" fill="rgb{OWN_COLOR}"/>')
    name = f"Pictures/own.{image_format}"
    members = documents.make_open_document(detection.ODT, [f'<draw:image xlink:href="{name}"/>'])
    content = make_zip(documents.add_parts(members, {name: svg if image_format == "svg" else make_png(OWN_COLOR)}))
    *_, own_pixel_count = convert_document(tmp_path, content, "odt")
    assert own_pixel_count == pytest.approx(3 * (72 / 2.54) ** 2, rel=0.1)
