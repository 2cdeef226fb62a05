"""Layouts of other generators and of earnings releases."""

import random
import re

import pytest

from folioscope.structure import format_page_text
from tests.structure.chart_cases import CHART_KINDS, generate_chart
from tests.structure.form_cases import FORM_LAYOUTS, generate_form
from tests.structure.rendering import (
    collect_fact_keys,
    create_pdf,
    extract_document,
    extract_pages,
    render_pages,
    write_text,
)
from tests.structure.table_cases import generate_table
from tests.structure.test_document import disturb_words
from tests.structure.test_tables import index_facts, list_texts, write_rows

COLORS = [(31, 119, 180), (255, 127, 14)]


@pytest.mark.parametrize("seed", range(18))
def test_page_text_has_every_word(seed):
    generator = random.Random(seed)
    pdf, _ = [
        lambda: generate_table(seed),
        lambda: generate_chart(generator.choice(CHART_KINDS), seed),
        lambda: generate_form(generator.choice(FORM_LAYOUTS), seed),
    ][seed % 3]()
    content, image = render_pages(bytes(pdf.output()))[0]
    for variant in (content, disturb_words(content, generator), disturb_words(content, generator)):
        text = re.sub(r"\W", "", format_page_text(extract_pages([(variant, image)]).pages[0]))
        words = [re.sub(r"\W", "", word.text) for word in variant.words if word.text != "(1)"]  # a footnote mark
        assert [word for word in words if word not in text] == []


def test_sentence_between_rows_is_whole_and_labels_no_row():
    pdf = create_pdf()
    sentence = [("The nursery planted",), ("2,755 saplings.",)]
    write_rows(pdf, [("Rice", "1.10"), ("Oats", "2.20"), *sentence, ("Soap", "3.30"), ("Leeks", "4.40")])
    rows = extract_document(pdf).pages[0].tables[0].rows
    assert [list_texts(row.labels) for row in rows[2:4]] == [["The nursery planted 2,755 saplings."], ["Soap"]]


def test_section_that_ends_with_an_abbreviation_labels_its_rows():
    pdf = create_pdf()
    rows = [("", "2023", "2022"), ("Sales", "90", "80"), ("Income per share attributable to Alder Inc.",)]
    write_rows(pdf, [*rows, ("  Basic", "1.10", "1.20")])
    assert list_texts(index_facts(extract_document(pdf))["1.20"].row_labels) == [rows[2][0], "Basic"]


def test_headers_on_a_dark_fill_with_invisible_rules_stay_apart():
    pdf = create_pdf()
    pdf.rect(45, 120, 380, 20, "F")
    for index in range(12):
        pdf.rect((45, 240, 335)[index % 3], 120 + 20 * (index // 3), (195, 95, 90)[index % 3], 20)
    write_rows(pdf, [("Alder", "11", "12"), ("Dover", "13", "14"), ("Glen", "15", "16")], top=150, pitch=20)
    pdf.set_text_color(255)
    write_rows(pdf, [("Site", "Road", "Rail")])
    assert (("Dover",), ("Rail",), "14") in collect_fact_keys(extract_document(pdf))


def test_spanning_headers_of_widely_spaced_rows():
    pdf = create_pdf()
    write_text(pdf, 225, 100, "Urban", "C")
    write_text(pdf, 365, 100, "Rural", "C")
    rows = [("Site", "Road", "Rail", "Road", "Rail"), ("Alder", "1", "2", "3", "4"), ("Dover", "5", "6", "7", "8")]
    write_rows(pdf, rows, xs=(50, 200, 270, 340, 410), top=134, pitch=34)
    assert (("Dover",), ("Rural", "Road"), "7") in collect_fact_keys(extract_document(pdf))


@pytest.mark.parametrize("alignment", [0, 0.5, 1])
@pytest.mark.parametrize("sizes", [(2, 3, 3), (3, 3, 2), (4, 2, 3)])
def test_groups_of_unequal_size_have_their_label(sizes, alignment):
    pdf = create_pdf()
    regions = ["North", "South", "West"]
    expected = [region for region, size in zip(regions, sizes, strict=True) for _ in range(size)]
    sites = [(site, str(10 + size)) for size in sizes for site in ("Alder", "Dover", "Glen", "Irving")[:size]]
    write_text(pdf, 50, 130, "Region")
    write_rows(pdf, [("Site", "Staff"), *sites], xs=(150, 330), pitch=18)
    for region, size in zip(regions, sizes, strict=True):
        write_text(pdf, 50, 148 + 18 * (expected.index(region) + alignment * (size - 1)), region)
    assert [fact.row_labels[0].text for fact in extract_document(pdf).iter_facts()] == expected


def test_unaudited_note_under_one_date_does_not_split_the_column_pairs():
    pdf = create_pdf()
    for x, lines in ((285, ("January 28,", "2023", "(Unaudited)")), (445, ("January 29,", "2022"))):
        for index, line in enumerate(lines):
            write_text(pdf, x, 92 + 12 * index, line, "C")
    rows = [("Net sales", "3,211,400", "100.0%", "2,716,900", "99.0%"), ("Costs", "2,004", "62.4%", "1,690", "62.2%")]
    write_rows(pdf, rows, xs=(50, 290, 335, 450, 495))
    facts = index_facts(extract_document(pdf))
    assert list_texts(facts["62.4%"].column_labels) == ["January 28, 2023", "(Unaudited)"]
    assert list_texts(facts["62.2%"].column_labels) == ["January 29, 2022"]


def test_fields_without_colons_can_start_with_a_lowercase_value():
    pdf = create_pdf()
    fields = [("Status", "approved"), ("Terms", "net 30 days"), ("Amount", "$1,204.50"), ("Employer", "Alder Ltd.")]
    for index, field in enumerate(fields):
        for x, text in zip((50, 200), field, strict=True):
            write_text(pdf, x, 130 + 16 * index, text)
    assert collect_fact_keys(extract_document(pdf)) == {((label,), (), value) for label, value in fields}


def test_bold_integers_are_a_header():
    pdf = create_pdf()
    write_rows(pdf, [("Steel", "41", "79"), ("Brass", "55", "102"), ("Nylon", "12", "22")], top=145)
    pdf.set_font(style="B")
    write_rows(pdf, [("Size", "10", "20")])
    assert (("Brass",), ("20",), "102") in collect_fact_keys(extract_document(pdf))


def test_narrower_table_after_a_gap_has_its_own_header():
    pdf = create_pdf()
    rows = [("Site", "Road", "Rail", "Air"), ("Alder", "1", "2", "3"), ("Dover", "4", "5", "6")]
    write_rows(pdf, rows, xs=(50, 250, 330, 420))
    write_rows(pdf, [("Item", "Amount"), ("Rent", "70"), ("Power", "80")], xs=(50, 330), top=195)
    assert (("Power",), ("Amount",), "80") in collect_fact_keys(extract_document(pdf))


def test_release_exhibit_has_its_title_and_ordinal_labels():
    pdf = create_pdf()
    write_text(pdf, 420, 60, "Exhibit 4", "R")
    write_text(pdf, 235, 100, "STORE UPDATE", "C")
    write_rows(pdf, [("Fiscal 2022", "Opened", "Closed")])
    for y, number, suffix, values in ((145, "1", "st", ("10", "3")), (160, "2", "nd", ("7", "4"))):
        pdf.set_font(size=10)
        write_text(pdf, 50, y, number)
        pdf.set_font(size=6)
        write_text(pdf, 56, y - 3, suffix)
        pdf.set_font(size=10)
        write_rows(pdf, [("Quarter", *values)], xs=(65, 330, 420), top=y)
    fact = index_facts(extract_document(pdf))["7"]
    assert (list_texts(fact.row_labels), fact.title.text) == (["2nd Quarter"], "STORE UPDATE")


def draw_grouped_bars(pdf, categories, degrees=0, left=100, values=((40, 55), (70, 30), (62, 85))):
    """Wide outlined bars next to the value axis, with an axis title close below the middle category."""
    for tick in range(0, 101, 25):
        write_text(pdf, left - 5, 400 - 2 * tick, str(tick), "R")
    for index, (category, pair) in enumerate(zip(categories, values, strict=True)):
        x = left + 52 + 130 * index
        for offset, value, color in zip((-45, 0), pair, COLORS, strict=True):
            pdf.set_fill_color(*color)
            pdf.rect(x + offset, 400 - 2 * value, 45, 2 * value, "DF")
            write_text(pdf, x + offset + 22, 392 - 2 * value, str(value), "C")
        with pdf.rotation(degrees, x, 410):
            write_text(pdf, x, 410, category, "R" if degrees else "C")
    if not degrees:
        write_text(pdf, left + 182, 423, "Product", "C")
    for x, name, color in zip((200, 300), ("2022", "2023"), COLORS, strict=True):
        pdf.set_fill_color(*color)
        pdf.rect(x, 176, 20, 8, "DF")
        write_text(pdf, x + 27, 180, name)
    return {
        ((category,), (name,), str(value))
        for category, pair in zip(categories, values, strict=True)
        for name, value in zip(("2022", "2023"), pair, strict=True)
    }


@pytest.mark.parametrize("degrees", [0, 30, 45])
def test_outlined_bars_have_their_category_and_series(degrees):
    pdf = create_pdf()
    expected = draw_grouped_bars(pdf, ["Type 3", "Cable and wire", "Nuts"], degrees)
    assert collect_fact_keys(extract_document(pdf)) == expected


def test_stacked_bar_whose_only_label_is_zero_gives_no_fact():
    pdf = create_pdf()
    for x, inner, outer in ((100, "0", "40"), (180, "7", "50")):
        for top, color in zip((300, 350), COLORS, strict=True):
            pdf.set_fill_color(*color)
            pdf.rect(x, top, 50, 50, "F")
        write_text(pdf, x + 25, 375, inner, "C")
        write_text(pdf, x + 25, 292, outer, "C")
    assert collect_fact_keys(extract_document(pdf)) == set()


def test_raised_word_of_full_size_is_no_footnote_mark():
    pdf = create_pdf()
    for x, y, text in ((50, 130, "Sales"), (77, 127, "for"), (92, 130, "exports"), (128, 130, "rose")):
        write_text(pdf, x, y, text)
    assert "for" in format_page_text(extract_document(pdf).pages[0])


def test_unread_labels_inside_a_chart_are_no_fields():
    pdf = create_pdf()
    expected = draw_grouped_bars(pdf, ["Bolts", "Cable", "Nuts"])
    write_text(pdf, 120, 230, "Target:")
    write_text(pdf, 160, 230, "90")
    document = extract_document(pdf)
    assert collect_fact_keys(document) == expected
    assert "Target: 90" in format_page_text(document.pages[0])


def test_running_header_is_not_the_title_of_a_chart():
    pdf = create_pdf()
    for page in range(3):
        if page:
            pdf.add_page()
        write_text(pdf, 200, 40, "HARBOR RESEARCH CENTER")
        write_text(pdf, 280, 160, "Orders by product", "C")
        draw_grouped_bars(pdf, ["Bolts", "Cable", "Nuts"])
    assert [page.charts[0].title.text for page in extract_document(pdf).pages] == ["Orders by product"] * 3


def test_charts_side_by_side_have_only_their_own_panel_title():
    pdf = create_pdf(title="Approval of the plan among the residents of the district, by age")
    for x, name, values in ((130, "Among men", (40, 75, 58)), (350, "Among women", (66, 31, 90))):
        write_text(pdf, x + 70, 100, name)
        for index, (category, value) in enumerate(zip(("Young", "Adult", "Senior"), values, strict=True)):
            pdf.set_fill_color(*COLORS[0])
            pdf.rect(x, 160 + 30 * index, 1.8 * value, 18, "F")
            write_text(pdf, x + 1.8 * value + 4, 169 + 30 * index, str(value))
            write_text(pdf, 125, 169 + 30 * index, category if x == 130 else "", "R")
    fact = index_facts(extract_document(pdf))["31"]
    assert [text for text in list_texts((fact.title, *fact.context)) if "Among" in text] == ["Among women"]


def test_value_on_a_line_has_the_label_below_it():
    pdf = create_pdf()
    fields = [("Name", "Mara Quill"), ("City, state", "Salem, OR"), ("Policy number", "PX-4482"), ("Weight", "312")]
    for index, (label, value) in enumerate(fields):
        x, y = 50 + 260 * (index % 2), 130 + 45 * (index // 2)
        pdf.set_font(size=11)
        write_text(pdf, x, y, value)
        pdf.line(x, y + 8, x + 200, y + 8)
        pdf.set_font(size=8)
        write_text(pdf, x, y + 16, label)
    assert collect_fact_keys(extract_document(pdf)) == {((label,), (), value) for label, value in fields}


@pytest.mark.parametrize("is_vertical", [False, True])
@pytest.mark.parametrize("style", ["brackets", "cross", "letter", "filled"])
@pytest.mark.parametrize("checked", [(), ("Rail",), ("Road", "Sea freight")])
def test_check_boxes_give_the_checked_options(checked, style, is_vertical):
    pdf = create_pdf()
    write_text(pdf, 50, 130, "Transport:")
    for index, option in enumerate(["Road", "Rail", "Sea freight"]):
        x, y = (60, 148 + 18 * index) if is_vertical else (150 + 90 * index, 130)
        if style == "brackets":
            write_text(pdf, x, y, f"[{'X' if option in checked else ' '}] {option}")
            continue
        pdf.rect(x, y - 5, 10, 10, "DF" if style == "filled" and option in checked else "D")
        if option in checked and style == "cross":
            pdf.line(x, y - 5, x + 10, y + 5)
            pdf.line(x, y + 5, x + 10, y - 5)
        elif option in checked and style == "letter":
            write_text(pdf, x + 5, y, "X", "C")
        write_text(pdf, x + 15, y, option)
    expected = {(("Transport",), (), ", ".join(checked))} if checked else set()
    assert collect_fact_keys(extract_document(pdf)) == expected
