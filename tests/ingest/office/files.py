"""Builds Office documents and zip archives for tests."""

import io
import zipfile

import docx
import openpyxl
import pptx
import pytest

from folioscope.ingest.office import libreoffice

requires_libreoffice = pytest.mark.requires_program("soffice")


def serialize_document(document):
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def make_word_document(*pages):
    document = docx.Document()
    for number, text in enumerate(pages):
        document.add_paragraph(text).paragraph_format.page_break_before = number > 0
    return document


def make_presentation(*texts):
    deck = pptx.Presentation()
    for text in texts:
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = text
    return deck


def make_workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def convert_with_libreoffice(directory, content, suffix, new_suffix):
    """`content` converted from the format `suffix` to `new_suffix`."""
    (source := directory / f"source.{suffix}").write_bytes(content)
    return libreoffice.convert_file(source, new_suffix, "writer").read_bytes()


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            method = zipfile.ZIP_STORED if name == "mimetype" else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def make_odf_members(media_type, body, scripts="", styles=""):
    prefixes = ("office", "text", "table", "style", "script")
    namespaces = {name: f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0" for name in prefixes} | {
        "draw": "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0",
        "svg": "urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0",
        "of": "urn:oasis:names:tc:opendocument:xmlns:of:1.2",
        "xlink": "http://www.w3.org/1999/xlink",
        "dom": "http://www.w3.org/2001/xml-events",
        "ooo": "http://openoffice.org/2004/office",
    }
    declarations = " ".join(f'xmlns:{name}="{uri}"' for name, uri in namespaces.items())
    parts = f"{scripts}<office:automatic-styles>{styles}</office:automatic-styles><office:body>{body}</office:body>"
    entries = "".join(
        f'<m:file-entry m:full-path="{path}" m:media-type="{kind}"/>'
        for path, kind in (("/", media_type), ("content.xml", "text/xml"))
    )
    manifest = f'<m:manifest xmlns:m="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0">{entries}</m:manifest>'
    return {
        "mimetype": media_type,
        "content.xml": f"<office:document-content {declarations}>{parts}</office:document-content>",
        "META-INF/manifest.xml": manifest,
    }
