import contextlib
import struct
import zlib

import pytest
from PIL import Image

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import detection, tasks
from folioscope.ingest.image import ImageBackend
from tests.files import encode_image_file, make_image, make_pdf
from tests.ingest.pages import FACT, make_raw_pdf, make_stream, make_text_line, write_file


def get_error_code(function, *args):
    with pytest.raises(UnreadableFileError) as raised:
        function(*args)
    return raised.value.code


@pytest.mark.parametrize(
    ("head", "name", "media_type"),
    [
        (make_pdf("One"), "photo.jpg", detection.PDF),
        (b"HTTP/1.1 200 OK\r\n\r\n" + make_pdf("One"), "", detection.PDF),
        (encode_image_file(Image.new("L", (9, 9))), "notes.md", "image/png"),
        (b"Every PDF starts with %PDF-1.7 and more.", "notes.pdf", detection.TEXT),
        (b"# Pages\n```\n<html><body>\n```", "README.MD", detection.MARKDOWN),
        (b'<p align="center">Logo</p>\n\n# Title', "README.md", detection.MARKDOWN),
        ("a;b".encode("utf-16"), "list.csv", detection.CSV),
        (b'id,body\n1,"Hello\n<html><body>Hi"', "tickets.csv", detection.CSV),
        (b'<?xml version="1.0"?>\n<Invoice><Head>7</Head>', "invoice.xml", detection.TEXT),
        (b"Received: from the mill, 9 sacks\n", "notes.txt", detection.TEXT),
        (b"# <html> element", "README.md", detection.MARKDOWN),
        (b'{"error": "none"}', "status.json", detection.TEXT),
        (b"{\\rtf1 Letter}", "letter.doc", detection.RTF),
        (b"\xef\xbb\xbf\n<!-- a > b -->\n<HTML><body>Rules", "download", detection.HTML),
        (b"<h2>Rules</h2>", "page", detection.HTML),
        (b"Rules<br>apply", "page.htm", detection.HTML),
        ("<p>Rules".encode("utf-16"), "page.txt", detection.HTML),
        (b"<table><tr><td>Rent", "statement.xls", detection.HTML),
        (b"<html><title>Offer</title><p>Rent</p></html>", "offer.doc", detection.HTML),
        ("name,size".encode("utf-16-le"), "list.csv", detection.CSV),
        (b"From: a@example.com\r\nContent-Type: multipart/mixed; boundary=x\r\n", "mail.txt", detection.EMAIL),
        (b"Delivered-To: a@example.com\r\n" + b"X-Padding: x\r\n" * 300, "mail", detection.EMAIL),
        (b"From: a@example.com\nSubject: Hi\n\n<html>", "mail.eml", detection.EMAIL),
        (b"MIME-Version: 1.0\nContent-Type: application/pdf\n\n" + make_pdf("One"), "", detection.EMAIL),
        (b"From a@example.com Mon Jan 1\nSubject: Hi,\n again\nMime-Version: 1.0\n\nSGk=", "Inbox", detection.MBOX),
        (b"From: Finance\nTo: All staff\nSubject: Budget\n\nText", "memo.txt", detection.TEXT),
        (b"From today on\nNote: doors close at six\n", "notice.txt", detection.TEXT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_media_type_is_detected_from_content(head, name, media_type):
    assert detection.detect_media_type(head[: detection.HEAD_BYTES], name) == media_type


@pytest.mark.parametrize(
    ("head", "code"),
    [
        (b'<?xml version="1.0"?>\n<svg width="1"/>', "unsupported_format"),
        (b'{"":"WARNING","doc_id":"1","resource_key":"","email":"a@example.com"}', "unsupported_format"),
        (b"\x1f\x8b\x08\x00\x00", "unsupported_format"),
    ],
)
def test_markup_formats_are_rejected(head, code):
    assert get_error_code(detection.detect_media_type, head, "file.txt") == code


@pytest.mark.parametrize(
    ("head", "name", "expected_hint"),
    [
        (b'<?xml version="1.0"?>\n<Error><Code>AccessDenied', "report.PDF", "Fetch it again"),
        (b'{\n  "error": "expired"}', "deck.pptx", "Fetch it again"),
        (b"<!DOCTYPE html>", "table.csv", "Fetch it again"),
        (b"\xef\xbb\xbf\n<!-- proxy -->\n<HTML><body>Sign in", "report.pdf", "Fetch it again"),
        (b"Warning: no such file\n<!DOCTYPE html>", "report.pdf", "Fetch it again"),
        (b"<h1>Forbidden</h1>", "report.pdf", "Fetch it again"),
        ("<html>Sorry".encode("utf-16"), "report.pdf", "Fetch it again"),
        (b"<html><p>Try later</p></html>", "statement.xls", "Fetch it again"),
        (b"<html><title>404 Not Found</title><table>", "offer.doc", "Fetch it again"),
    ],
)
def test_text_with_a_binary_suffix_is_rejected_with_a_hint(head, name, expected_hint):
    with pytest.raises(UnreadableFileError, match=expected_hint):
        detection.detect_media_type(head, name)


@pytest.mark.parametrize(
    ("exif", "size"),
    [
        (b"II*\0", (40, 30)),
        (b"garbage!garbage", (40, 30)),
        (b"II*\0" + struct.pack("<IHHHIIHHI4sI", 8, 2, 0x112, 3, 1, 6, 0x11A, 2, 3, b"72", 0), (30, 40)),
    ],
    ids=["short", "garbage", "resolution-as-text"],
)
def test_photo_with_corrupt_exif_is_loaded(tmp_path, exif, size):
    photo = encode_image_file(Image.new("RGB", (40, 30)), "JPEG", exif=b"Exif\0\0" + exif, dpi=(300, 300))
    with contextlib.closing(ImageBackend(write_file(tmp_path, photo))) as backend:
        assert backend.get_natural_size(1) == size


def test_truncated_pdf_is_rejected_even_if_pdfium_can_repair_it(tmp_path):
    complete = make_raw_pdf(make_text_line(FACT))
    revised = complete + b"4 0 obj\n" + make_stream(make_text_line("The figure was corrected.")) + b"\nendobj\n"
    trailer_first = complete.replace(b"4 0 obj", b"trailer<</Root 1 0 R>>\nstartxref\n0\n%%EOF\n4 0 obj")
    for content in (
        revised,
        trailer_first[: trailer_first.index(b"Harwick")],
        complete[:-8].replace(b"startxref", b""),
    ):
        with pytest.raises(UnreadableFileError, match="truncated: its end is missing"):
            tasks.count_pages(write_file(tmp_path, content))


@pytest.mark.parametrize(
    "corrupt",
    [lambda pdf: pdf + bytes(5000), lambda pdf: pdf[:-6], lambda pdf: pdf.replace(b"startxref\n", b"startxref\n1")],
    ids=["padded", "no-eof-mark", "wrong-offsets"],
)
def test_complete_pdf_with_minor_corruption_is_extracted(extract_page, corrupt):
    assert extract_page(corrupt(make_raw_pdf(make_text_line(FACT)))).text == FACT


@pytest.mark.parametrize("compression", ["group4", "raw"])
def test_truncated_tiff_is_rejected_at_every_length(tmp_path, compression):
    frames = [make_image(f"Frame {n}").crop((80, 120, 208, 160)).convert("1") for n in range(3)]
    complete = encode_image_file(frames[0], "TIFF", save_all=True, append_images=frames[1:], compression=compression)
    assert tasks.count_pages(write_file(tmp_path, complete)) == 3
    for length in range(8, len(complete) - 32, 11):
        assert get_error_code(tasks.count_pages, write_file(tmp_path, complete[:length])) == "damaged_file", length


def test_undecodable_scan_is_distinguished_from_a_blank_page(extract_page):
    entries = "/Subtype/Image/Width 900/Height 1200/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/DCTDecode"
    assert (
        get_error_code(extract_page, make_raw_pdf("600 0 0 800 0 0 cm /X Do", make_stream(bytes(500), entries)))
        == "damaged_page"
    )
    assert extract_page(make_raw_pdf("")).words == ()


def test_oversized_image_is_rejected_before_decoding(extract_page):
    small = encode_image_file(Image.new("1", (8, 8)))
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + small[24:29]
    assert (
        get_error_code(extract_page, small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
        == "too_many_pixels"
    )

    entries = "/Subtype/Image/Width 60000/Height 60000/ColorSpace/DeviceGray/BitsPerComponent 1"
    assert (
        get_error_code(extract_page, make_raw_pdf("600 0 0 800 0 0 cm /X Do", make_stream(bytes(9), entries)))
        == "too_many_pixels"
    )


def test_xfa_form_is_rejected(extract_page):
    form = make_raw_pdf(
        make_text_line("Please wait..."), make_stream("<xdp/>"), catalog="/NeedsRendering true/AcroForm<</XFA 6 0 R>>"
    )
    assert get_error_code(extract_page, form) == "unsupported_format"
