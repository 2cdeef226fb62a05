"""Strike-through, superscripts and letter spacing."""

import pytest

from tests.ingest.pages import make_raw_pdf, make_text_line
from tests.ingest.pdf.builders import read_lines

PRICE = make_text_line("Price 8,250 7,900 net")  # the first number spans x = 96 to 131


@pytest.mark.parametrize(
    "line",
    ["96 704 35 0.7 re f", "96 703 m 131 703 l S 96 705 m 131 705 l S", "1 0 0 RG 94 703 m 133 705 l S"],
    ids=["rectangle", "double", "sloping"],
)
@pytest.mark.parametrize("transform", ["", "0 1 -1 0 800 0 cm "], ids=["upright", "rotated"])
def test_struck_text_is_omitted(line, transform):
    assert read_lines(transform + PRICE + line) == ["Price 7,900 net"]


@pytest.mark.parametrize(
    "content",
    [
        PRICE + "96 698 35 0.7 re f",
        PRICE + "96 712 35 0.7 re f",
        PRICE + "20 704 500 0.7 re f",
        PRICE + "1 g 96 704 35 0.7 re f",
        "1 1 0 rg 96 697 35 15 re f 0 g " + PRICE,
        "0.7 G 96 704 m 131 704 l S " + PRICE,
    ],
    ids=["underline", "overline", "table-rule", "white", "highlight", "line-behind-label"],
)
def test_other_lines_do_not_strike_text(content):
    assert read_lines(content) == ["Price 8,250 7,900 net"]


def test_strike_out_annotation_removes_its_text():
    annotation = "<</Subtype/StrikeOut/F 4/Rect[95 696 132 712]/QuadPoints[95 712 132 712 95 696 132 696]>>"
    assert read_lines(PRICE, annotation, page="/MediaBox[0 0 600 800]/Annots[6 0 R]") == ["Price 7,900 net"]


def test_ocr_does_not_restore_struck_text(extract_page):
    page = extract_page(
        make_raw_pdf(PRICE + make_text_line("Delivery is free of charge", y=660) + "60 664 158 0.5 re f")
    )
    assert page.text == "Price 8,250 7,900 net"


def make_superscript(base, mark, rest=" in all"):
    return f"BT /F 14 Tf 60 700 Td ({base}) Tj /F 9 Tf 5 Ts ({mark}) Tj /F 14 Tf 0 Ts ({rest}) Tj ET\n"


@pytest.mark.parametrize(
    ("base", "mark", "expected"),
    [
        ("3 x 10", "8", "3 x 10⁸"),
        ("10", "-12", "10⁻¹²"),
        ("2", "16", "2¹⁶"),
        ("75 m", "2", "75 m²"),
        ("revenue", "1,2", "revenue¹,²"),
        ("in 2019.", "3", "in 2019.³"),
        ("7,200", "2", "7,200 2"),
        ("the 21", "st", "the 21st"),
    ],
)
def test_superscript_is_distinct_from_its_base(base, mark, expected):
    assert read_lines(make_superscript(base, mark)) == [f"{expected} in all"]


@pytest.mark.parametrize(("base", "expected"), [("Boats 16", "Boats 16 2"), ("4 x 10", "4 x 10²"), ("9 m", "9 m²")])
def test_footnote_on_the_page_decides_only_for_an_ambiguous_base(base, expected):
    assert read_lines(make_superscript(base, "2") + make_text_line("2 Estimated", y=60))[0] == f"{expected} in all"


@pytest.mark.parametrize("tracking", [120, 250, 500, 1000])
@pytest.mark.parametrize("text", ["NOTICE OF DEFAULT", "Invoice 70412 is due"])
def test_letter_spacing_is_removed(text, tracking):
    glyphs = f" -{tracking} ".join(f"({character})" for character in text)
    assert read_lines(f"BT /F 12 Tf 60 700 Td [{glyphs}] TJ ET") == [text]


def test_heading_typed_with_spaces_is_joined():
    assert read_lines(make_text_line("R E C I T A L S")) == ["RECITALS"]


@pytest.mark.parametrize("text", ["A B C D E F", "S M T W T F S", "J F M A M J J A S O N D", "3 1 4 1 5", "Y N N Y Y"])
def test_labels_and_cells_of_one_character_stay_apart(text):
    cells = "".join(make_text_line(cell, x=60 + 22 * index) for index, cell in enumerate(text.split()))
    assert read_lines(cells + make_text_line(text, y=600)) == [text, text]
