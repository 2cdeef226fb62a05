"""Content that LibreOffice omits. Each format has one file with every kind, since a conversion takes seconds."""

import io
import zipfile

import pytest
import xlsxwriter
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from lxml import etree
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.chart.xmlwriter import ChartXmlWriter
from pptx.enum.chart import XL_CHART_TYPE

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import detection
from folioscope.ingest.office.charts import MAX_CHART_ROWS, read_ooxml_chart
from folioscope.ingest.office.package import OfficePackage
from folioscope.ingest.office.preparation import prepare_package
from folioscope.ingest.reporting import collect_report
from tests.ingest.email.messages import make_message
from tests.ingest.office.files import (
    convert_with_libreoffice,
    make_presentation,
    make_word_document,
    make_workbook,
    make_zip,
    requires_libreoffice,
    serialize_document,
)
from tests.ingest.pages import convert_to_page_texts, write_file

SCHEMAS = "http://schemas.openxmlformats.org"
NAMESPACES = " ".join(
    f'xmlns:{prefix}="{uri}"'
    for prefix, uri in {
        "w": f"{SCHEMAS}/wordprocessingml/2006/main",
        "m": f"{SCHEMAS}/officeDocument/2006/math",
        "r": f"{SCHEMAS}/officeDocument/2006/relationships",
        "wp": f"{SCHEMAS}/drawingml/2006/wordprocessingDrawing",
        "a": f"{SCHEMAS}/drawingml/2006/main",
        "c": f"{SCHEMAS}/drawingml/2006/chart",
        "a14": "http://schemas.microsoft.com/office/drawing/2010/main",
        "v": "urn:schemas-microsoft-com:vml",
    }.items()
)
EQUATION = (
    "<m:oMath><m:f><m:num><m:r><m:t>37</m:t></m:r></m:num><m:den><m:r><m:t>20</m:t></m:r></m:den></m:f></m:oMath>"
)
BOX_LINES = [f"Clause {number} applies." for number in range(1, 7)]
CHUNK_TYPES = {
    "html": "text/html",
    "mht": "message/rfc822",
    "rtf": "application/rtf",
    "docx": f"{detection.DOCX}.main+xml",
}


def make_chart_data(values=(437, 291.5), categories=("Birchwood", "Heath"), number_format="General"):
    data = CategoryChartData(number_format)
    data.categories = categories
    data.add_series("Kilograms", values)
    return data


def make_run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def make_text_box(lines, height_pt):
    paragraphs = "".join(f"<w:p>{make_run(line)}</w:p>" for line in lines)
    shape = f'<v:rect style="width:200pt;height:{height_pt}pt"><v:textbox><w:txbxContent>{paragraphs}</w:txbxContent>'
    return f"<w:p><w:r><w:pict>{shape}</v:textbox></v:rect></w:pict></w:r></w:p>"


def make_checkbox(state, label):
    data = f"<w:ffData><w:checkBox><w:sizeAuto/>{state}</w:checkBox></w:ffData>"
    markers = f'<w:fldChar w:fldCharType="begin">{data}</w:fldChar>', "<w:instrText>FORMCHECKBOX</w:instrText>"
    runs = "".join(f"<w:r>{marker}</w:r>" for marker in (*markers, '<w:fldChar w:fldCharType="end"/>'))
    return f"<w:p>{runs}{make_run(label)}</w:p>"


def append_markup(document, markup):
    for element in list(parse_xml(f"<w:body {NAMESPACES}>{markup}</w:body>")):
        document.element.body[-1].addprevious(element)


def add_part(document, name, content_type, content, kind):
    part = Part(PackURI(f"/word/{name}"), content_type, content, document.part.package)
    return document.part.relate_to(part, f"{SCHEMAS}/officeDocument/2006/relationships/{kind}")


def make_report():
    document = make_word_document("Cover", "Results")
    table = document.add_table(4, 3)
    for row, texts in zip(
        table.rows, ["Region Town Total", "Uplands Arden 37", "- Elmet -", "Coast Osk 5"], strict=True
    ):
        for cell, text in zip(row.cells, texts.split(), strict=True):
            cell.text = text.strip("-")
    for column in (0, 2):
        table.cell(1, column).merge(table.cell(2, column))
    chart_xml = ChartXmlWriter(XL_CHART_TYPE.COLUMN_CLUSTERED, make_chart_data()).xml.encode()
    chart_type = "application/vnd.openxmlformats-officedocument.drawingml.chart+xml"
    chart_id = add_part(document, "charts/chart1.xml", chart_type, chart_xml, "chart")
    append_markup(
        document,
        f"<w:p>{make_run('The factor is ')}{EQUATION}{make_run(' here.')}</w:p>"
        + make_checkbox('<w:default w:val="1"/><w:checked w:val="0"/>', "Vaccinated")
        + make_checkbox('<w:default w:val="0"/><w:checked/>', "Insured")
        + make_text_box(["A note that fits."], 60)
        + make_text_box(BOX_LINES, 44)
        + '<w:p><w:r><w:drawing><wp:inline><wp:extent cx="3000000" cy="1500000"/><wp:docPr id="1" name="Chart"/>'
        + f'<a:graphic><a:graphicData uri="{SCHEMAS}/drawingml/2006/chart"><c:chart r:id="{chart_id}"/>'
        + "</a:graphicData></a:graphic></wp:inline></w:drawing></w:r></w:p>",
    )
    return document


def convert_to_texts(directory, content, media_type):
    return [" ".join(page.split()) for page in convert_to_page_texts(directory, content, media_type)]


@requires_libreoffice
@pytest.mark.parametrize("suffix", ["docx", "odt"])
def test_word_content_is_read_on_its_page(tmp_path, suffix):
    content = serialize_document(make_report())
    content = content if suffix == "docx" else convert_with_libreoffice(tmp_path, content, "docx", suffix)
    cover, page = convert_to_texts(tmp_path, content, getattr(detection, suffix.upper()))
    page = page.replace("\u2610", "[ ]").replace("\u2612", "[x]")
    assert cover == "Cover"
    for expected in (
        "Uplands Arden 37 Uplands Elmet Coast",
        "The factor is 37/20 here.",
        "[ ] Vaccinated [x] Insured",
        "A note that fits.",
        "Birchwood 437 Heath 291.5",
        *BOX_LINES,
    ):
        assert page.count(expected) == 1, page


@requires_libreoffice
def test_embedded_files_are_read_in_place(tmp_path):
    document, archive = make_word_document("Minutes"), make_message()
    archive.set_content("<p>Grüße from the archive</p>", subtype="html", cte="quoted-printable")
    nested = make_word_document("Nested document")
    append_markup(nested, '<w:p><w:del w:id="1" w:author="A"><w:r><w:delText>30</w:delText></w:r></w:del></w:p>')
    chunks = {
        "html": "<h1>Café</h1><table><tr><th>Item<th>Count<tr><td>Stands<td>26</table>".encode("utf-16"),
        "mht": archive.as_bytes(),
        "rtf": rb"{\rtf1\ansi Rich text\par}",
        "docx": serialize_document(nested),
    }
    for suffix, content in chunks.items():
        chunk_id = add_part(document, f"chunk.{suffix}", CHUNK_TYPES[suffix], content, "aFChunk")
        append_markup(document, f'<w:altChunk r:id="{chunk_id}"/>')
    append_markup(document, f'<w:altChunk r:id="absent"/><w:p>{make_run("End")}</w:p>')
    with collect_report() as report:
        text = " ".join(convert_to_texts(tmp_path, serialize_document(document), detection.DOCX))
    assert text == "Minutes Café Item Count Stands 26 Grüße from the archive Rich text Nested document End"
    assert [warning.code for warning in report.warnings] == ["embedded_file_not_read"]


@requires_libreoffice
@pytest.mark.parametrize("suffix", ["pptx", "odp"])
def test_notes_charts_and_equations_are_read_on_their_slides(tmp_path, suffix):
    deck = make_presentation("Harvest", "Factor ", "Move")
    deck.slides[0].shapes.add_chart(XL_CHART_TYPE.BAR_CLUSTERED, 0, 2_000_000, 6_000_000, 4_000_000, make_chart_data())
    deck.slides[2].notes_slide.notes_text_frame.text = "The forklift costs 6,420 euros.\nBook it early."
    if suffix == "pptx":
        deck.slides[1].element.find(".//{*}p").append(etree.fromstring(f"<a14:m {NAMESPACES}>{EQUATION}</a14:m>"))
    slide_ids = deck.element.find("{*}sldIdLst")
    slide_ids.insert(0, slide_ids[2])
    content = serialize_document(deck)
    content = content if suffix == "pptx" else convert_with_libreoffice(tmp_path, content, "pptx", suffix)
    notes, chart, equation = convert_to_texts(tmp_path, content, getattr(detection, suffix.upper()))
    assert notes == "Move Speaker notes The forklift costs 6,420 euros. Book it early."
    assert chart.endswith("Category Kilograms Birchwood 437 Heath 291.5")
    assert equation == ("Factor 37/20" if suffix == "pptx" else "Factor")


@requires_libreoffice
def test_a_sign_shown_only_by_color_is_written(tmp_path):
    formats = ["0.00;[Red]0.00", '"$"0.00;[Red]"$"0.00;"nil"', "0.00_);[Red](0.00)", "0.00;[Red]-0.00", "0%;[Red]0%"]
    book = make_workbook([-4.5] * len(formats), [2] * len(formats))
    for row in book.active:
        for cell, number_format in zip(row, formats, strict=True):
            cell.number_format = number_format
    [page] = convert_to_texts(tmp_path, serialize_document(book), detection.XLSX)
    assert page == "Sheet -4.50 -$4.50 (4.50) -4.50 -450% 2.00 $2.00 2.00 2.00 200%"


def read_chart_rows(data, chart_type=XL_CHART_TYPE.LINE, edit=lambda xml: xml):
    archive = zipfile.ZipFile(io.BytesIO(make_zip({"chart.xml": edit(ChartXmlWriter(chart_type, data).xml)})))
    tables = [supplement.blocks[0] for supplement in read_ooxml_chart(OfficePackage(archive), "chart.xml", 1)]
    return [[cell.strip() for cell in row] for table in tables for row in table.rows[1:]]


def test_chart_values_keep_their_units_and_gaps():
    assert read_chart_rows(make_chart_data([None, 0.285], number_format="0.0%")) == [["Heath", "28.5%"]]
    assert read_chart_rows(make_chart_data([-1e6], ["Loss"], '"$"#,##0')) == [["Loss", "-$1000000"]]
    scatter = XyChartData()
    scatter.add_series("Load").add_data_point(0.1 + 0.2, 7)
    assert read_chart_rows(scatter, XL_CHART_TYPE.XY_SCATTER) == [["0.3", "7"]]


def test_a_chart_with_data_labels_needs_no_table_and_a_long_one_has_a_warning():
    labels = '<c:dLbls><c:showVal val="1"/></c:dLbls><c:cat>'
    assert read_chart_rows(make_chart_data(), edit=lambda xml: xml.replace("<c:cat>", labels)) == []
    with collect_report() as report:
        assert len(read_chart_rows(make_chart_data(range(500), range(500)))) == MAX_CHART_ROWS
    assert [(warning.code, warning.pages) for warning in report.warnings] == [("chart_not_read", (1,))]


def test_a_workbook_chart_is_listed_only_if_its_sheet_is_hidden(tmp_path):
    for is_hidden in (False, True):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
            dashboard, data, chart = (
                book.add_worksheet(),
                book.add_worksheet("Ann's data"),
                book.add_chart({"type": "bar"}),
            )
            data.write_column("A1", [437, 291])
            chart.add_series({"values": ["Ann's data", 0, 0, 1, 0]})
            dashboard.insert_chart("A1", chart)
            if is_hidden:
                data.hide()
        values = [row[1] for supplement in prepare_package(path) for row in supplement.blocks[0].rows[1:]]
        assert values == (["437", "291"] if is_hidden else [])


def test_an_embedded_icon_and_a_linked_picture_have_warnings(tmp_path):
    body = f'<w:document {NAMESPACES}><OLEObject DrawAspect="Icon"/><a:blip r:link="rId1"/></w:document>'
    with collect_report() as report:
        prepare_package(write_file(tmp_path, make_zip({"word/document.xml": body})))
    assert [warning.code for warning in report.warnings] == ["embedded_file_not_read", "linked_content_not_loaded"]


def test_a_part_that_cannot_be_prepared_fails_the_document(tmp_path):
    package = make_zip({"word/document.xml": "<document><del>30</del></document>", "word/footer1.xml": "<ftr>&nbsp;"})
    with pytest.raises(UnreadableFileError) as raised:
        prepare_package(write_file(tmp_path, package))
    assert raised.value.code == "damaged_file"
