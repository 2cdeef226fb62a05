"""Conversion preserves the values that an Office file displayed when it was saved."""

import datetime
import io
import re
import zipfile

import pytest
from lxml import etree

from folioscope.ingest import detection
from tests.ingest.office.files import (
    convert_with_libreoffice,
    make_presentation,
    make_word_document,
    make_workbook,
    make_zip,
    requires_libreoffice,
    serialize_document,
)
from tests.ingest.pages import convert_to_page_texts

pytestmark = requires_libreoffice
REVISION_ATTRIBUTES = 'w:author="A" w:date="2024-01-01T00:00:00Z" w:id="1"'


def replace_in_package(content, *replacements):
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        parts = {name: package.read(name) for name in package.namelist()}
    for pattern, replacement in replacements:
        parts = {name: re.sub(pattern.encode(), replacement.encode(), part) for name, part in parts.items()}
    return make_zip(parts)


def make_result_replacement(formula, value, kind="n"):
    return rf"><f>{formula}[^<]*</f><v ?/?>(</v>)?", rf' t="{kind}"><f>{formula}(B9)</f><v>{value}</v>'


def extract_text(directory, content, media_type):
    return " ".join(" ".join(convert_to_page_texts(directory, content, media_type)).split())


def make_run(inner_xml):
    return f"<w:r>{inner_xml}</w:r>"


def make_docx_with_body(body):
    return replace_in_package(serialize_document(make_word_document("MARK")), ("<w:r><w:t>MARK</w:t></w:r>", body))


def test_formulas_keep_saved_results_and_locale_dates_become_iso(tmp_path):
    book = make_workbook(["Stock", "=MYMACRO()"], ["Depot", "=_xlfn.XLOOKUP()"], ["Days", "=TODAY()"], ["New", "=6*7"])
    book.active.append(["Due", datetime.date(2024, 4, 3)])
    book.active.append(["Paid", True, "=LINES()", "=SPILT()", "=DATE(2024,1,2)"])
    book.active["B5"].number_format = "mm-dd-yy"  # Excel's locale-dependent short date
    results = (
        make_result_replacement("MYMACRO", 4711),
        make_result_replacement("_xlfn.XLOOKUP", "Leeds", "str"),
        make_result_replacement("TODAY", 12),
    )
    results += make_result_replacement("LINES", "12&#10;34", "str"), make_result_replacement("SPILT", "#SPILL!", "e")
    content = replace_in_package(serialize_document(book), (' fullCalcOnLoad="1"', ""), *results)
    expected = "Stock 4711 Depot Leeds Days 12 New 42 Due 2024-04-03 Paid TRUE 12 34 #SPILL! 01/02/24"
    assert expected in extract_text(tmp_path, content, detection.XLSX)


@pytest.mark.parametrize(
    "replacements",
    [
        [("<v ?/>|<v></v>", "<v>0</v>")],
        [("<v ?/>|<v></v>", "<v>0</v>"), (' fullCalcOnLoad="1"', "")],
        [("<v ?/>|<v></v>", ""), ("><f>", ' t="str"><f>'), (' fullCalcOnLoad="1"', "")],
    ],
    ids=["announced", "zero", "absent"],
)
def test_placeholder_result_is_recalculated(tmp_path, replacements):
    content = replace_in_package(serialize_document(make_workbook(["Total", "=6*7"])), *replacements)
    assert "Total 42" in extract_text(tmp_path, content, detection.XLSX)


@pytest.mark.parametrize("suffix", ["docx", "doc", "rtf", "odt"])
def test_tracked_changes_are_accepted(tmp_path, suffix):
    content = make_docx_with_body(
        make_run('<w:t xml:space="preserve">Pay within </w:t>')
        + f"<w:del {REVISION_ATTRIBUTES}>{make_run('<w:delText>30</w:delText>')}</w:del>"
        + f"<w:ins {REVISION_ATTRIBUTES}>{make_run('<w:t>45</w:t>')}</w:ins>"
    )
    content = content if suffix == "docx" else convert_with_libreoffice(tmp_path, content, "docx", suffix)
    assert extract_text(tmp_path, content, getattr(detection, suffix.upper())) == "Pay within 45"


def test_deleted_list_item_loses_its_number(tmp_path):
    document = make_word_document()
    for text in ("Rent", "Penalty", "Notice"):
        document.add_paragraph(text, "List Number")
    deleted_run = f"<w:del {REVISION_ATTRIBUTES}>{make_run('<w:delText>No</w:delText>')}</w:del>"
    deletion = f"<w:rPr><w:del {REVISION_ATTRIBUTES}/></w:rPr></w:pPr>{deleted_run}"
    content = replace_in_package(serialize_document(document), ("</w:pPr><w:r><w:t>Penalty</w:t></w:r>", deletion))
    assert extract_text(tmp_path, content, detection.DOCX) == "1. Rent 2. Notice"


def test_date_and_filename_fields_are_frozen_and_page_field_is_updated(tmp_path):
    def make_field(code, saved_result):
        begin, separate, end = (f'<w:fldChar w:fldCharType="{kind}"/>' for kind in ("begin", "separate", "end"))
        parts = begin, f"<w:instrText>{code}</w:instrText>", separate, f"<w:t>{saved_result}</w:t>", end, "<w:br/>"
        return "".join(map(make_run, parts))

    simple = f'<w:fldSimple w:instr=" FILENAME ">{make_run("<w:t>lease.docx</w:t>")}</w:fldSimple>'
    content = make_docx_with_body(make_field("DATE", "3 March 2019") + make_field("PAGE", "9") + simple)
    assert extract_text(tmp_path, content, detection.DOCX) == "3 March 2019 1 lease.docx"


def test_slide_date_field_is_frozen(tmp_path):
    deck = make_presentation("3 March 2019")
    [run] = deck.slides[0].element.findall(".//{*}r")
    run.tag = etree.QName(etree.QName(run).namespace, "fld")
    run.attrib.update({"id": "{5BCAD085-E8A6-8845-BD4E-CB4CCA059FC4}", "type": "datetime1"})
    assert extract_text(tmp_path, serialize_document(deck), detection.PPTX) == "3 March 2019"
