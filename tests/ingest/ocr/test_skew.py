import math

import pytest

from folioscope.domain.geometry import Size
from folioscope.domain.pages import join_words
from folioscope.ingest import pipeline, tasks
from folioscope.structure import extract_page_structure
from tests.files import encode_image_file
from tests.ingest.ocr.scans import format_table, typeset_scan
from tests.ingest.pages import ExtractedPage, make_image_object, make_raw_pdf, make_text_line, write_file

ROWS = [("Fruit", "Crates"), ("Plums", "140"), ("Pears", "265"), ("Quinces", "32"), ("Apples", "418"), ("Figs", "77")]
TEXT = " ".join(cell for row in ROWS for cell in row)


# At 6 degrees, each label is level with a neighboring row's figure.
@pytest.mark.parametrize(("degrees", "file_format"), [(0, "PNG"), (2.5, "PNG"), (6, "PDF"), (-6, "PNG")])
def test_labels_stay_with_their_rows(extract_page, degrees, file_format):
    page = extract_page(
        encode_image_file(typeset_scan(format_table(ROWS), degrees=degrees), file_format, resolution=150)
    )
    assert page.text == TEXT
    assert math.degrees(page.content.skew) == pytest.approx(-degrees, abs=0.3)
    label, value = page.find_phrase_box("Pears"), page.find_phrase_box("265")
    size = Size(*page.image.size)
    slope = (value.center[1] - label.center[1]) * size.height / ((value.x0 - label.x0) * size.width)
    assert math.degrees(math.atan(slope)) == pytest.approx(-degrees, abs=1.5)  # the boxes fit the crooked image
    [table] = extract_page_structure(page.content, 1).tables
    assert [(fact.row_labels[0].text, fact.text) for fact in table.facts] == ROWS[1:]


def test_a_raised_mark_is_split_from_its_number(extract_page):
    body = "Staff 340#super(typographic: false)[1] in 2021\n\nCrates 7,200#super(typographic: false)[2]\n\nBoats 161"
    body += "\n\nMass 4 x 10#super(typographic: false)[5] kg"
    text = extract_page(encode_image_file(typeset_scan(body))).text
    assert text.startswith("Staff 340 1 in 2021 Crates 7,200 2 Boats 161") and text.endswith("10⁵ kg")


def test_a_reread_reorders_stored_words_without_ocr(tmp_path, monkeypatch):
    path = write_file(tmp_path, encode_image_file(typeset_scan(format_table(ROWS), degrees=4)))
    content = ExtractedPage(path).content
    top_down = sorted(content.words, key=lambda word: word.box.y0)
    previous = content.model_copy(
        update={"words": [word._replace(line=n) for n, word in enumerate(top_down)], "skew": 0}
    )
    incomplete = previous.model_copy(update={"words": previous.words[:2]})
    assert join_words(previous.words) != TEXT
    assert join_words(tasks.read_page(path, 1, incomplete)[0].words) == TEXT
    monkeypatch.delattr(pipeline, "recognize_text")
    assert join_words(tasks.read_page(path, 1, previous)[0].words) == TEXT


def test_a_reread_does_not_take_covered_text_for_ocr_words(tmp_path):
    picture = make_image_object(typeset_scan("Plums are ripe"))
    text = make_text_line("Orchard report") + make_text_line("Thornquist", 80, 420)
    cover = "q 420 0 0 260 50 380 cm /X Do Q"
    visible = ExtractedPage(write_file(tmp_path, make_raw_pdf(text, picture))).content
    path = write_file(tmp_path, make_raw_pdf(text + cover, picture))
    current = ExtractedPage(path).content
    previous = current.model_copy(update={"words": (*current.words, visible.words[-1]._replace(line=9))})
    assert join_words(tasks.read_page(path, 1, previous)[0].words) == "Orchard report Plums are ripe"
