import csv
import io
import random

import pytest

from folioscope.text.csv_dialect import detect_delimiter, iter_csv_rows


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
def test_delimiter_is_detected_below_a_title_row(delimiter):
    assert detect_delimiter("Totals\nname:stock\nShirt:12\n".replace(":", delimiter)) == delimiter


def test_known_header_overrides_row_regularity():
    text = "question,answer\nWho; and why?,Ann,\nWhen; and where?,May,,\n"
    assert detect_delimiter(text) == ";"
    assert detect_delimiter(text, lambda row: "answer" in row) == ","


def parse_rows(text):
    return list(iter_csv_rows(text, detect_delimiter(text)))


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    "rows",
    [
        [["Bolts", '"', "340"], ["Washers", "Aldana", "75"], ["Rivets", '"', "910"]],
        [["Bolts", '"', "340"], ["Rivets", '"', "910"], ["Nails", '"', "12"]],
        [["Bolts", '"', '"'], ["Rivets", "Osk", "910"]],
        [["Bolts", '"Big" Al', "340"], ['Pipe 12"', "Osk", "910"]],
        [['"Bolts', "Osk", "340"], ["Nails", "Osk", "1"], ['Pipe 12"', "Osk", "910"]],
        [["Bolts", '"Osk', "340"], ["Rivets", "Osk", "910"]],
    ],
    ids=["ditto", "adjacent-rows", "adjacent-cells", "partly-quoted", "closed-by-inch-mark", "unclosed"],
)
def test_stray_quotation_marks_are_literal(rows, delimiter):
    rows = [["Item", "Supplier", "Stock"], *rows]
    assert parse_rows("\n".join(map(delimiter.join, rows))) == rows


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_well_formed_csv_round_trips(delimiter):
    generator = random.Random(7)
    values = ["", "Mill", "1,50", 'the "Anchor"', "12 Mill Lane\nHarwick", "a, b; c", "one\n\ntwo, three", '"', "x\ty"]
    for _ in range(200):
        rows = [["id", "name", "note"], *([str(n), *generator.choices(values, k=2)] for n in range(5))]
        csv.writer(buffer := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
        assert list(iter_csv_rows(buffer.getvalue(), delimiter)) == rows


@pytest.mark.parametrize(
    "text",
    [
        "Betrag\n250,00\n1.075,50\n80",
        "250,00\n1.075,50\n-80,25",
        "Spenden 2026\n\nBetrag\n250,00 €\n1 075,50 €",
        "Betrag\nEUR 250,00\nEUR 19,90",
        "Amount\n1,250\n12,400,000\n$3,100.50",
        "Betrag, netto\n250,00\n19,90\nSumme: 269,90",
        "Name\nSmith, Ann\nJones, Bo\nLee",
    ],
)
def test_a_single_column_is_not_split_at_its_commas(text):
    assert parse_rows(text) == [[line] for line in text.split("\n") if line]


@pytest.mark.parametrize(
    ("text", "last_row"),
    [
        ("x,y\n1,2\n3,45", ["3", "45"]),
        ("Readings\nx,y\n1,2\n3,45", ["3", "45"]),
        ("2024,120\n2025,135\n2026,9", ["2026", "9"]),
        ("Totals\nPears,417\nPlums,95", ["Plums", "95"]),
        ("1,5;2,5;3,5\n4,5;5,5;6,5", ["4,5", "5,5", "6,5"]),
        ("Preis, netto;Menge\n1,50;2,25\n3,75;4", ["3,75", "4"]),
        ('"Betrag"\n"1,50"\n250,00', ["250,00"]),
        ('name,address\nAnn,"12 Mill Lane\nHarwick, Kent"', ["Ann", "12 Mill Lane\nHarwick, Kent"]),
        ("name, stock\nPears, 417\nPlums, 95", ["Plums", "95"]),
        ("sep=;\nPreis, netto\n1,50", ["1,50"]),
    ],
)
def test_commas_are_delimiters_only_between_columns(text, last_row):
    assert parse_rows(text)[-1] == last_row
