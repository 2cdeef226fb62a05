"""Office documents that link to an external image or text file, with every link type of their format."""

import base64
import io
import re
import zipfile

from openpyxl.drawing.image import Image as SheetImage
from PIL import Image

from folioscope.ingest import detection
from tests.files import encode_image_file
from tests.ingest.office.files import (
    make_odf_members,
    make_presentation,
    make_word_document,
    make_workbook,
    make_zip,
    serialize_document,
)

OWN_TEXT = "Own words"
_FRAME_SIZE = 'svg:width="3cm" svg:height="1cm"'


def make_png(color):
    return encode_image_file(Image.new("RGB", (120, 40), color))


def make_svg(content):
    namespaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f'<svg {namespaces} width="120" height="40">{content}</svg>'.encode()


def make_linking_svg(url):
    return make_svg(f'<image width="120" height="40" xlink:href="{url}"/>')


def embed_image(content):
    return f"<draw:image><office:binary-data>{base64.b64encode(content).decode()}</office:binary-data></draw:image>"


def make_open_document(media_type, frame_contents, shapes="", styles="", paragraphs=""):
    """Each of `frame_contents` gets a frame of its own. `paragraphs` is used by text documents only."""
    for index, content in enumerate(frame_contents):
        shapes += f'<draw:frame {_FRAME_SIZE} svg:x="1cm" svg:y="{2 + 1.2 * index:.1f}cm">{content}</draw:frame>'
    text = f"<text:p>{OWN_TEXT}</text:p>"
    text_box = f'<draw:frame svg:width="9cm" svg:height="1cm"><draw:text-box>{text}</draw:text-box></draw:frame>'
    page = f"<draw:page>{text_box}{shapes}</draw:page>"
    row = f"<table:table-column/><table:table-row><table:table-cell>{text}</table:table-cell></table:table-row>"
    sheet = f"<table:table><table:shapes>{shapes}</table:shapes>{row}</table:table>"
    body = {
        detection.ODT: f"<office:text>{text}<text:p>{shapes}</text:p>{paragraphs}</office:text>",
        detection.ODS: f"<office:spreadsheet>{sheet}</office:spreadsheet>",
        detection.ODP: f"<office:presentation>{page}</office:presentation>",
        detection.ODG: f"<office:drawing>{page}</office:drawing>",
    }[media_type]
    return make_odf_members(media_type, body, styles=styles)


def make_linking_open_document(media_type, base_url):
    """`base_url` is a directory with a.png, a.txt and a.odt."""
    image_link, document_link = f'xlink:href="{base_url}/a.png"', f'xlink:href="{base_url}/a.odt"'
    nested_svg = base64.b64encode(make_linking_svg(f"{base_url}/a.png")).decode()
    frames = [
        f"<draw:image {image_link}/>",
        embed_image(make_linking_svg(f"{base_url}/a.png")),
        embed_image(make_linking_svg(f"data:image/svg+xml;base64,{nested_svg}")),
        '<draw:image xlink:href="Pictures/linking.svg"/>',
        f"<draw:object {document_link}/>",
        f"<draw:object-ole {document_link}/>",
        f"<draw:floating-frame {document_link}/>",
        f'<draw:plugin {image_link} draw:mime-type="application/vnd.sun.star.media"/>',
    ]
    styles = (
        '<style:style style:name="P" style:family="paragraph"><style:paragraph-properties>'
        f"<style:background-image {image_link}/></style:paragraph-properties></style:style>"
        '<style:style style:name="G" style:family="graphic">'
        '<style:graphic-properties draw:fill="bitmap" draw:fill-image-name="F"/></style:style>'
        f'<text:list-style style:name="L"><text:list-level-style-image text:level="1" {image_link}/></text:list-style>'
    )
    paragraphs = (
        f'<text:section text:name="s"><text:section-source xlink:href="{base_url}/a.txt"/><text:p/></text:section>'
        '<text:p text:style-name="P"/>'
        '<text:list text:style-name="L"><text:list-item><text:p/></text:list-item></text:list>'
    )
    filled_shape = f'<draw:rect draw:style-name="G" {_FRAME_SIZE} svg:x="6cm" svg:y="3cm"/>'
    members = make_open_document(media_type, frames, filled_shape, styles, paragraphs)
    namespaces = re.match(r"<office:document-content ([^>]*)>", members["content.xml"])[1]
    fill = f'<office:styles><draw:fill-image draw:name="F" {image_link}/></office:styles>'
    members["styles.xml"] = f"<office:document-styles {namespaces}>{fill}</office:document-styles>"
    return make_zip(add_parts(members, {"Pictures/linking.svg": make_linking_svg(f"{base_url}/a.png")}))


def add_parts(members, parts):
    """Add `parts` to an OpenDocument package, and list every member in its manifest."""
    members = members | parts
    unlisted = [name for name in members if name not in ("mimetype", "content.xml", "META-INF/manifest.xml")]
    entries = "".join(f'<m:file-entry m:full-path="{name}" m:media-type=""/>' for name in unlisted)
    members["META-INF/manifest.xml"] = members["META-INF/manifest.xml"].replace("</m:", f"{entries}</m:")
    return members


def make_ooxml(media_type, image_content=None, url=None):
    """A document with one image, which either embeds `image_content` or links to `url`."""
    placeholder = io.BytesIO(make_png("white"))
    if media_type == detection.DOCX:
        (document := make_word_document(OWN_TEXT)).add_picture(placeholder)
    elif media_type == detection.PPTX:
        (document := make_presentation(OWN_TEXT)).slides[0].shapes.add_picture(placeholder, 0, 0)
    else:
        (document := make_workbook([OWN_TEXT])).active.add_image(SheetImage(placeholder), "A3")
    with zipfile.ZipFile(io.BytesIO(serialize_document(document))) as package:
        parts = {name: package.read(name) for name in package.namelist()}
    if url is None:
        return make_zip({name: image_content if "/media/" in name else part for name, part in parts.items()})
    target = f'Target="{url}" TargetMode="External"'.encode()
    parts = {name: re.sub(rb'Target="[^"]*media/image1.png"', target, part) for name, part in parts.items()}
    return make_zip({name: part.replace(b"r:embed=", b"r:link=") for name, part in parts.items()})


def make_linking_rtf(base_url):
    fields = [rf'INCLUDEPICTURE "{base_url}/a.png" {switch}' for switch in ("", r"\\d")]
    fields += [rf'{{\*\x PAGE}}\'49NCLUDE{{PICTURE}} "{base_url}/a.png"']
    fields += [f'INCLUDETEXT "{base_url}/a.txt"', rf'LINK Word.Document.8 "{base_url}/a.odt" \\a \\t']
    body = "".join(rf"{{\field{{\*\fldinst {field}}}{{\fldrslt }}}}" for field in fields)
    return rf"{{\rtf1 {OWN_TEXT}\par {body}}}".encode()
