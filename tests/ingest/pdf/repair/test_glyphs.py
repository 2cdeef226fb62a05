"""Glyphs whose text in the file is not the character that they show."""

import contextlib
import re
import zlib

import pytest
import typst

from folioscope.domain.geometry import WHOLE_PAGE
from folioscope.domain.pages import Word
from folioscope.ingest.pdf.repair.vowel_order import restore_vowel_order
from folioscope.ingest.reporting import collect_report
from tests.ingest.pages import FACT, FONT, make_raw_pdf, make_text_line
from tests.ingest.pdf.builders import make_remapped_font, read_lines, read_pdf_lines

LIGATURE_FONT = "/Type/Font/Subtype/Type1/BaseFont/Times-Roman/Encoding<</Differences[88/fi/fl]>>"  # X and Y
SYMBOL_FONT = "/Type/Font/Subtype/Type1/BaseFont/Symbol"


@pytest.mark.parametrize("hyphen", ["\xad", "\ufffd", "\ue001", "\x03"])
def test_visible_hyphen_is_kept_whatever_its_mapping(hyphen):
    text = "Balance -72.15 on 2031-04-18"
    assert read_lines(make_text_line(text, font="/G 14"), *make_remapped_font({"-": hyphen})) == [text]


def test_soft_hyphen_without_ink_is_dropped():
    assert read_lines(make_text_line("ware house", font="/G 14"), *make_remapped_font({" ": "\xad"})) == ["warehouse"]


@pytest.mark.parametrize(
    "mapped", [("\0", "\0"), ("\x0c", "\x02"), ("\ue001", "\ue002"), ("f", "f"), (" ", " "), ("Ɵ", "Ʃ")]
)
@pytest.mark.parametrize("matrix", ["1 0 0 1", "0 1 -1 0"])
def test_unmapped_ligature_is_read_from_the_rendered_word(mapped, matrix):
    font = make_remapped_font(dict(zip("XY", mapped, strict=True)), LIGATURE_FONT)
    content = f"BT /G 12 Tf {matrix} 200 300 Tm (The proXt of the reYex, as deXned) Tj ET"
    assert read_lines(content, *font) == ["The profit of the reflex, as defined"]


def test_ligature_that_a_unicode_map_omits_is_read():
    pdf = typst.compile(
        b"#set text(14pt)\nThe profit of the reflex, as defined in the annual report", ignore_system_fonts=True
    )
    assert read_pdf_lines(remove_ligature_mappings(pdf)) == [
        "The profit of the reflex, as defined in the annual report"
    ]


def remove_ligature_mappings(pdf):
    """Blank the entries that map a glyph to several characters. The file's length is kept, for its offsets."""
    for stream in re.findall(rb"stream\n(.*?)\nendstream", pdf, re.DOTALL):
        with contextlib.suppress(zlib.error):
            cmap, count = re.subn(rb"<\w{4}> <\w{8,}>\n", b"", zlib.decompress(stream))
            if count:
                cmap = re.sub(rb"\d+(?= beginbfchar)", lambda total, count=count: b"%d" % (int(total[0]) - count), cmap)
                return pdf.replace(stream, zlib.compress(cmap, 9).ljust(len(stream)))
    raise AssertionError("The PDF has no ligature mappings.")


def test_glyph_that_cannot_be_identified_gives_a_warning(extract_page):
    font = make_remapped_font({"a": "\ufffd"}, "/Type/Font/Subtype/Type1/BaseFont/ZapfDingbats")
    word = "BT /F 14 Tf 60 650 Td (The second depot shipped no pal) Tj /G 14 Tf (aaa) Tj /F 14 Tf (ets) Tj ET"
    page = extract_page(
        make_raw_pdf(
            make_text_line(FACT) + make_text_line(FACT, y=600) + word,
            *font,
        )
    )
    assert [warning.code for warning in page.content.warnings] == ["text_not_decoded"]


@pytest.mark.parametrize("offset", [0, 0xF000], ids=["latin", "private-use"])
def test_symbol_font_is_decoded(offset):
    font = make_remapped_font({code: chr(ord(code) + offset) for code in "m\xb3W"}, SYMBOL_FONT)
    content = "BT /F 14 Tf 60 700 Td (5 ) Tj /G 14 Tf (m) Tj /F 14 Tf (g at ) Tj /G 14 Tf (\xb3 8 W) Tj ET"
    assert read_lines(content, *font) == ["5 μg at ≥ 8 Ω"]


def test_correctly_mapped_symbol_font_is_unchanged():
    font = make_remapped_font({"\xb4": "\xd7", "m": "\xb5"}, SYMBOL_FONT)
    assert read_lines(make_text_line("2 \xb4 3 m", font="/G 14"), *font) == ["2 \xd7 3 \xb5"]


def test_private_use_code_of_another_font_is_not_taken_for_symbol():
    assert read_lines(make_text_line("W", font="/G 14"), *make_remapped_font({"W": "\uf06d"})) == ["\uf06d"]


def test_wingdings_boxes_are_words_of_their_own():
    content = "BT /G 14 Tf 60 700 Td (\xfe) Tj /F 14 Tf (Yes ) Tj /G 14 Tf (\xa8) Tj /F 14 Tf (No) Tj ET"
    assert read_lines(content, f"<<{FONT.replace('Helvetica', 'Wingdings-Regular')}>>") == ["☑ Yes ☐ No"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[(K) -111 (\xa8) 444 (onig)] TJ", "König"),
        ("[(gar) -83 (\xb8) 416 (con)] TJ", "garçon"),
        ("[(cafe) 444 (\xb4) -111 ( noir)] TJ", "café noir"),
        ("(Ecole du soir) Tj 2.5 3 Td (\xb4) Tj", "École du soir"),
        ("(run `ls` in ~a, 2^n) Tj", "run `ls` in ~a, 2^n"),
    ],
)
def test_accent_joins_the_letter_under_it(content, expected):
    assert read_lines(f"BT /F 14 Tf 60 700 Td {content} ET") == [expected]


@pytest.mark.parametrize(("text", "warning_count"), [("िकताब िस्थित", 1), ("किताब स्थिति", 0)])
def test_vowel_signs_in_drawing_order_are_reordered(text, warning_count):
    with collect_report() as report:
        words = restore_vowel_order([Word(word, WHOLE_PAGE, 0) for word in text.split()])
    assert [word.text for word in words] == ["किताब", "स्थिति"]
    assert len(report.warnings) == warning_count
