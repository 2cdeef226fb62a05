import base64
import copy
import functools
import http.server
import os
import threading

import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import containers, detection, tasks
from folioscope.ingest.office import libreoffice, sandbox
from tests.files import encode_image_file, make_image
from tests.ingest.office.files import (
    convert_with_libreoffice,
    make_odf_members,
    make_presentation,
    make_word_document,
    make_workbook,
    make_zip,
    requires_libreoffice,
    serialize_document,
)
from tests.ingest.pages import FACT, ExtractedPage, convert_to_page_texts, write_file

pytestmark = requires_libreoffice


def identify_content(directory, content):
    return containers.identify_container(write_file(directory, content), "misleading.txt", 10**9)


@pytest.mark.parametrize(
    ("document", "suffixes", "media_type"),
    [
        (make_word_document("Cover", FACT), ("docx", "doc"), detection.DOC),
        (make_workbook([FACT]), ("xlsx", "xls"), detection.XLS),
        (make_presentation("Cover", FACT), ("pptx", "ppt"), detection.PPT),
    ],
    ids=["doc", "xls", "ppt"],
)
def test_legacy_format_is_converted_and_truncated_file_is_rejected(tmp_path, document, suffixes, media_type):
    content = convert_with_libreoffice(tmp_path, serialize_document(document), *suffixes)
    assert identify_content(tmp_path, content) == media_type
    assert FACT in " ".join(convert_to_page_texts(tmp_path, content, media_type)[-1].split())
    with pytest.raises(UnreadableFileError, match="truncated"):
        identify_content(tmp_path, content[: len(content) * 2 // 3])


def test_office_packages_are_distinguished_from_zip_archives(tmp_path):
    files = (
        serialize_document(make_workbook()),
        make_zip(make_odf_members(detection.ODS, "")),
        make_zip({"xl/notes.txt": ""}),
    )
    assert [identify_content(tmp_path, content) for content in files] == [detection.XLSX, detection.ODS, detection.ZIP]


def test_hidden_slide_preserves_page_numbers(tmp_path):
    deck = make_presentation("One", "Two", "Three")
    deck.slides[1].element.set("show", "0")
    assert [page.strip() for page in convert_to_page_texts(tmp_path, serialize_document(deck), detection.PPTX)] == [
        "One",
        "Two",
        "Three",
    ]


def test_sheet_keeps_all_cells_and_repeats_labels_and_header(tmp_path):
    header = ["Region", "Depot", *(f"Week{n}" for n in range(30))]
    rows = [
        ["North", f"Depot {n} of the long coastal road", *range(10**9 + 30 * n, 10**9 + 30 * n + 30)] for n in range(70)
    ]
    book = make_workbook(["Yearly totals"], header, *rows)
    sheet = book.active
    sheet.print_area, sheet.column_dimensions["C"].width, sheet.row_dimensions[5].height = "A1:B2", 3, 4
    sheet.merge_cells("A3:A72")
    sheet["B3"].comment = Comment("Recounted in May", "")
    long_text = " ".join(f"word{n}" for n in range(3600))
    book.create_sheet("Remarks").append([long_text, "=6*7", "\n".join(["line"] * 400)])
    book.create_sheet("Unseen").append(["Hidden sheet"])
    book["Unseen"].sheet_state = "hidden"

    *table, remarks = convert_to_page_texts(tmp_path, serialize_document(book), detection.XLSX)
    lines = [line for page in table for line in page.splitlines()]
    assert {" ".join(map(str, row)) for row in rows} <= set(lines)
    assert len(table) == lines.count(" ".join(header)) == 2
    assert "Recounted in May" in table[0]
    assert remarks.split() == ["Remarks", *long_text.split(), "42", *["line"] * 400]


def test_wrapped_label_stays_on_the_line_of_its_values(tmp_path):
    rows = [[f"Item {n} " + "with a very long description " * 4 + "ends", 100 + n, "first\nsecond"] for n in range(3)]
    [page] = convert_to_page_texts(tmp_path, serialize_document(make_workbook(*rows)), detection.XLSX)
    assert page.splitlines()[1:4] == [f"{label} {value} first second" for label, value, _ in rows]


def test_chart_is_not_split_across_pages(tmp_path):
    book, chart = make_workbook(["Pears", 417], ["Plums", 952]), BarChart()
    chart.title = "Harvest by fruit"
    chart.add_data(Reference(book.active, 2, 1, 2, 2))
    book.active.add_chart(chart, "H44")
    book.create_chartsheet().add_chart(copy.deepcopy(chart))
    sheet, chart_sheet = convert_to_page_texts(tmp_path, serialize_document(book), detection.XLSX)
    assert "Pears 417" in sheet
    assert "Harvest by fruit" in sheet
    assert "Harvest by fruit" in chart_sheet


@pytest.fixture
def private_files(tmp_path):
    """Files outside the conversion directory, and a local HTTP server that serves them and records requests."""
    (directory := tmp_path / "private").mkdir()
    (directory / "a.png").write_bytes(encode_image_file(make_image("PRIVATE picture").crop((80, 120, 400, 170))))
    (directory / "a.txt").write_text("PRIVATE text")
    requests = []

    class RecordingHandler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.requestline)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(RecordingHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield directory.as_uri(), f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def make_linking_odt(base_url):
    """An ODT with each link type, including those that LibreOffice's link setting does not block."""
    link = f'xlink:href="{base_url}/a.png"'
    namespaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    svg = base64.b64encode(
        f'<svg {namespaces} width="320" height="50"><image width="320" height="50" {link}/></svg>'.encode()
    )
    frames = "".join(
        f'<text:p><draw:frame text:anchor-type="as-char" svg:width="8cm" svg:height="2cm">{image}</draw:frame></text:p>'
        for image in (
            f"<draw:image {link}/>",
            f"<draw:image><office:binary-data>{svg.decode()}</office:binary-data></draw:image>",
        )
    )
    section = (
        f'<text:section text:name="s"><text:section-source xlink:href="{base_url}/a.txt"/><text:p/></text:section>'
    )
    background = f"<style:paragraph-properties><style:background-image {link}/></style:paragraph-properties>"
    body = f'<office:text><text:p>Own words</text:p>{frames}{section}<text:p text:style-name="P"/></office:text>'
    style = f'<style:style style:name="P" style:family="paragraph">{background}</style:style>'
    return make_zip(make_odf_members(detection.ODT, body, styles=style))


def extract_displayed_text(directory, content, media_type):
    (scratch := directory / "scratch").mkdir()
    return ExtractedPage(tasks.convert_to_pdf(write_file(directory, content), media_type, scratch)).text


def test_http_links_are_not_fetched_without_landlock(tmp_path, private_files, monkeypatch):
    monkeypatch.setattr(sandbox, "is_available", lambda: False)
    _, url, requests = private_files
    assert extract_displayed_text(tmp_path, make_linking_odt(url), detection.ODT) == "Own words"
    assert requests == []


def test_webservice_formula_sends_no_request(tmp_path, private_files):
    _, url, requests = private_files
    book = make_workbook(["Own words", f'=_xlfn.WEBSERVICE("{url}/a.txt")'])
    assert "PRIVATE" not in extract_displayed_text(tmp_path, serialize_document(book), detection.XLSX)
    assert requests == []


@pytest.mark.skipif(not sandbox.is_available(), reason="Landlock is unavailable. It needs Linux 5.13 or later.")
@pytest.mark.parametrize("media_type", [detection.ODT, detection.RTF])
def test_linked_local_file_is_not_rendered_with_landlock(tmp_path, private_files, media_type):
    field = rf'{{\field{{\*\fldinst INCLUDEPICTURE "{private_files[0]}/a.png" \\d}}{{\fldrslt }}}}'
    content = (
        make_linking_odt(private_files[0]) if media_type == detection.ODT else rf"{{\rtf1 Own words{field}}}".encode()
    )
    assert extract_displayed_text(tmp_path, content, media_type) == "Own words"


def test_macro_is_not_executed(tmp_path):
    target = "vnd.sun.star.script:Standard.Module1.Main?language=Basic&amp;location=document"
    listener = (
        f'<script:event-listener script:language="ooo:script" script:event-name="dom:load" xlink:href="{target}"/>'
    )
    scripts = f"<office:scripts><office:event-listeners>{listener}</office:event-listeners></office:scripts>"
    library = 'xmlns:library="http://openoffice.org/2000/library"'
    members = make_odf_members(detection.ODT, "<office:text><text:p>Own words</text:p></office:text>", scripts) | {
        "Basic/script-lc.xml": f'<library:libraries {library}><library:library library:name="Standard"'
        ' library:link="false"/></library:libraries>',
        "Basic/Standard/script-lb.xml": f'<library:library {library} library:name="Standard">'
        '<library:element library:name="Module1"/></library:library>',
        "Basic/Standard/Module1.xml": '<script:module xmlns:script="http://openoffice.org/2000/script" script:name='
        '"Module1" script:language="StarBasic">Sub Main\nThisComponent.Text.setString("Ran")\nEnd Sub</script:module>',
    }
    assert extract_displayed_text(tmp_path, make_zip(members), detection.ODT) == "Own words"


@pytest.mark.parametrize(
    ("content", "media_type"),
    [
        (make_zip({"[Content_Types].xml": "<", "word/document.xml": "<document/>"}), detection.DOCX),
        (rb"{\rtf1 Cut {\b sh", detection.RTF),
    ],
    ids=["docx", "rtf"],
)
def test_unconvertible_document_raises_conversion_error(tmp_path, content, media_type):
    with pytest.raises(UnreadableFileError, match="could not convert"):
        convert_to_page_texts(tmp_path, content, media_type)


def test_missing_component_error_names_the_component(tmp_path, monkeypatch):
    for directory in ("program", "share/registry"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "program" / "soffice").touch(0o755)
    monkeypatch.setenv("PATH", os.fspath(tmp_path / "program"))
    with pytest.raises(UnreadableFileError, match=r"without Calc.*apt-get install"):
        libreoffice.find_executable("calc")
