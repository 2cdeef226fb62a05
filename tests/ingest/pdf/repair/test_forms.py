"""Combs, drawn check boxes, and values that are drawn apart from their labels."""

import pytest

from tests.ingest.pages import make_stream, make_text_line
from tests.ingest.pdf.builders import read_lines

LABEL = make_text_line("Account")


def make_cells(text, x=200, y=700, outline="{x} {y} 20 20 re S "):
    return "".join(
        outline.format(x=x + 20 * index, y=y - 5) + make_text_line(character, x + 20 * index + 6, y)
        for index, character in enumerate(text)
    )


def make_columns(*columns, pitch=24):
    return "".join(
        make_text_line(cell, 60 + 170 * column_index, 700 - pitch * row_index, "/F 11")
        for column_index, column in enumerate(columns)
        for row_index, cell in enumerate(column)
    )


@pytest.mark.parametrize("outline", ["{x} {y} 20 20 re S ", "{x} {y} 0.5 9 re f "], ids=["boxes", "ticks"])
@pytest.mark.parametrize("value", ["11007352", "DE LUCA"])
def test_printed_comb_is_one_value(outline, value):
    assert read_lines(LABEL + make_cells(value, outline=outline)) == [f"Account {value}"]


def test_table_of_digits_and_rating_scale_are_not_combs():
    content = make_cells("2718") + make_cells("9046", y=680) + make_cells("12345", y=500)
    assert read_lines(content) == ["2 7 1 8", "9 0 4 6", "1 2 3 4 5"]


@pytest.mark.parametrize(("value", "displayed"), [("55012", "55012"), ("AB 12", "AB 12"), ("55012", " 5012")])
def test_comb_field_is_one_value(value, displayed):
    widget = f"<</Subtype/Widget/FT/Tx/T(a)/F 4/Ff 16777216/MaxLen 5/V({value})/Rect[200 695 300 715]/AP<</N 7 0 R>>>>"
    appearance = make_stream(
        make_cells(displayed, 0, 5, ""), "/Subtype/Form/BBox[0 0 100 20]/Resources<</Font<</F 5 0 R>>>>"
    )
    options = {"page": "/MediaBox[0 0 600 800]/Annots[6 0 R]", "catalog": "/AcroForm<</Fields[6 0 R]>>"}
    assert read_lines(LABEL, widget, appearance, **options) == [f"Account {value}"]


def test_adjacent_fields_of_one_character_are_one_value():
    widgets = [
        f"<</Subtype/Widget/FT/Tx/T(f{n})/F 4/V({digit})/DA(/F 12 Tf)/Rect[{200 + 20 * n} 695 {219 + 20 * n} 715]>>"
        for n, digit in enumerate("907")
    ]
    references = "[6 0 R 7 0 R 8 0 R]"
    form = f"/AcroForm<</Fields{references}/DR<</Font<</F 5 0 R>>>>/NeedAppearances true>>"
    assert read_lines(LABEL, *widgets, page=f"/MediaBox[0 0 600 800]/Annots{references}", catalog=form) == [
        "Account 907"
    ]


@pytest.mark.parametrize(
    ("mark", "expected"),
    [
        ("", "[ ]"),
        ("40 699 m 54 713 l S 40 711 m 52 699 l S", "[x]"),
        ("42 705 m 45 701 l 50 709 l S", "[x]"),
        (make_text_line("X", 42, 701, "/F 11"), "[x]"),
    ],
)
def test_drawn_check_box_is_read(mark, expected):
    assert read_lines(f"40 699 12 12 re S {mark} {LABEL}") == [f"{expected} Account"]


def test_legend_keys_are_not_check_boxes():
    content = "40 699 12 12 re S 40 679 12 12 re f " + make_text_line("Plan") + make_text_line("Actual", y=680)
    assert read_lines(content) == ["Plan", "Actual"]


@pytest.mark.parametrize(
    "columns",
    [
        (["Rent", "Service charge", "Parking"], ["1,150", "85", "40.50"]),
        (["Part", "Bolt", "Hinge"], ["Origin", "Chile", "Peru"], ["Stock", "310", "72"]),
        (["Name:", "Town:"], ["Ines Varga", "Porto"]),
        (["2021", "2022", "2023"], ["18.5", "11.0", "27.5"]),
    ],
)
def test_table_drawn_by_column_is_read_by_row(columns):
    assert read_lines(make_columns(*columns)) == [" ".join(row) for row in zip(*columns, strict=True)]


def test_value_replaces_the_blank_under_it():
    content = make_text_line("Name: ____________ Age: ____") + make_text_line("Signed", y=600)
    values = make_text_line("Ines", 110, 702) + make_text_line("41", 240, 702)
    assert read_lines(content + values) == ["Name: Ines Age: 41", "Signed"]


@pytest.mark.parametrize(
    ("columns", "pitch"),
    [
        ((["Bill to:", "Varga Ltd", "4 Mill Road"], ["Ship to:", "Osk Inc", "9 Dock Street"]), 13),
        ((["The survey found that", "most of the adults in", "the region had moved"], ["46", "Total", "28"]), 18),
        ((["- Apples", "- Pears", "- Plums"], ["- Leeks", "- Beans", "- Peas"]), 24),
        ((["30", "20", "10"], ["27", "19", "12"]), 24),
    ],
    ids=["addresses", "prose-beside-chart", "lists", "axis"],
)
def test_independent_columns_keep_their_order(columns, pitch):
    assert read_lines(make_columns(*columns, pitch=pitch)) == [cell for column in columns for cell in column]
