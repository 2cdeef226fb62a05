import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from folioscope.imaging.images import rotate_image
from folioscope.ingest.ocr import tesseract
from tests.files import encode_image_file
from tests.ingest.ocr.scans import format_paragraphs, format_table, typeset_scan

needs_tesseract = pytest.mark.requires_program("tesseract")
LINES = {
    "ru": ["Склад получил 1250 коробок чая", "Станок Siemens передан заводу"],
    "ko": ["창고에 설탕 540 포대가 도착했습니다", "담당자는 Samsung 제품을 검사했다"],
    "ar": ["سلم المورد 540 كيسا من السكر", "تم شراء Dell Latitude في عام 2024"],
    "hi": ["कुल राशि 81,000 रुपये है", "कंपनी ने Microsoft Office खरीदा"],
}


@pytest.fixture(scope="module")
def russian_scan():
    return encode_image_file(typeset_scan(format_paragraphs(LINES["ru"])))


@needs_tesseract
@pytest.mark.parametrize(("language", "quarter_turns"), [("ru", 1), ("ko", 0), ("ar", 0), ("hi", 2)])
def test_a_script_is_read_with_its_digits_and_latin_words(extract_page, language, quarter_turns):
    scan = typeset_scan(format_paragraphs(LINES[language]), language, degrees=1)
    page = extract_page(encode_image_file(rotate_image(scan, -quarter_turns)))
    assert page.text == " ".join(LINES[language])
    assert (page.content.quarter_turns, page.content.warnings) == (quarter_turns, ())


@needs_tesseract
def test_a_right_to_left_table_is_read_from_the_right(extract_page):
    rows = [("اسم المنتج", "عدد الصناديق"), ("السكر الأبيض", "540"), ("الشاي الأخضر", "265")]
    page = extract_page(encode_image_file(typeset_scan(format_table(rows), "ar")))
    assert page.text == " ".join(cell for row in rows for cell in row)
    assert page.find_phrase_box("540").x1 < page.find_phrase_box("الأبيض").x0 < page.find_phrase_box("السكر").x0


@needs_tesseract
def test_a_table_of_short_labels_is_read(extract_page):
    rows = [("Товар", "Цена"), ("Сахар", "540"), ("Чай", "3"), ("Итого", "543")]  # noqa: RUF001
    page = extract_page(encode_image_file(typeset_scan(format_table(rows, "0.5pt"), degrees=2)))
    assert page.text == " ".join(cell for row in rows for cell in row)


@needs_tesseract
def test_a_missing_model_is_named(extract_page, russian_scan, monkeypatch):
    monkeypatch.setattr(tesseract, "list_models", dict)
    [warning] = extract_page(russian_scan).content.warnings
    assert (warning.code, warning.pages) == ("ocr_model_missing", (1,))
    assert "tesseract-ocr-script-cyrl" in warning.message


def test_a_missing_executable_is_named(extract_page, russian_scan, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    [warning] = extract_page(russian_scan).content.warnings
    assert warning.code == "ocr_model_missing" and "Install tesseract-ocr" in warning.message


def test_a_failing_executable_is_reported(extract_page, russian_scan, monkeypatch, tmp_path):
    (tmp_path / "tesseract").write_text("#!/bin/sh\nexit 3\n")
    (tmp_path / "tesseract").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    [warning] = extract_page(russian_scan).content.warnings
    assert (warning.code, warning.message) == ("ocr_failed", "Tesseract exited with status 3.")


def make_blurred_text():
    return typeset_scan("#lorem(60)").filter(ImageFilter.GaussianBlur(5))


def make_photo():
    noise = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    return Image.fromarray(noise).resize((800, 600), Image.Resampling.BICUBIC)


def make_blank_scan():
    """Noisy paper with a dark edge and two punched holes."""
    scan = Image.fromarray(np.random.default_rng(0).normal(235, 5, (800, 600)).astype(np.uint8))
    draw = ImageDraw.Draw(scan)
    draw.rectangle((0, 0, 600, 12), 20)
    for y in (300, 500):
        draw.circle((30, y), 10, 20)
    return scan


@pytest.mark.parametrize(
    ("make_page", "expected_codes"),
    [(make_blurred_text, ["text_not_recognized"]), (make_photo, []), (make_blank_scan, [])],
)
def test_a_page_without_words_has_a_warning_only_if_it_shows_writing(extract_page, make_page, expected_codes):
    content = extract_page(encode_image_file(make_page())).content
    assert (content.words, [warning.code for warning in content.warnings]) == ((), expected_codes)
