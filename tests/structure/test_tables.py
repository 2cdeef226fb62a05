import pytest

from tests.structure.rendering import SENTENCE, collect_fact_keys, create_pdf, extract_document, write_text


def write_rows(pdf, rows, xs=(50, 330, 420), top=130, pitch=15):
    """The first cell is left-aligned and indented by its leading spaces. The others are right-aligned."""
    for number, row in enumerate(rows):
        for index, (x, text) in enumerate(zip(xs, row, strict=False)):
            indent = 0 if index else 5 * (len(text) - len(text.lstrip()))
            if text:
                write_text(pdf, x + indent, top + number * pitch, text.strip(), "R" if index else "L")


def index_facts(document):
    return {fact.text: fact for fact in document.iter_facts()}


def list_texts(labels):
    return [label.text for label in labels]


@pytest.fixture(scope="module")
def statement():
    pdf = create_pdf()
    for y, text in ((70, "STATEMENTS OF INCOME"), (83, "(dollars in millions, except per share data)")):
        write_text(pdf, 235, y, text, "C")
    write_text(pdf, 350, 104, "12 Weeks Ended", "C")
    write_rows(pdf, [("", "May 7,", "May 8,"), ("", "2023", "2022")], top=118, pitch=11)
    rows = [
        ("Revenue:",),
        ("  Net sales", "5,100", "4,900"),
        ("  Fees (1)", "210", "(35)"),
        ("    Total revenue", "5,310", "4,865"),
        ("Income before taxes and",),
        ("  other items", "820", "-"),
        ("Net income per share:",),
        ("  Basic", "3.07", "2.99"),
        ("Shares used in calculation (000s)",),
        ("  Basic", "443,837", "443,377"),
    ]
    write_rows(pdf, rows, top=148)
    for x in (265, 350):
        write_text(pdf, x, 163, "$")
    return extract_document(pdf)


def test_statement_cell_has_section_headers_title_unit_and_scale(statement):
    fact = index_facts(statement)["(35)"]
    assert list_texts(fact.row_labels) == ["Revenue", "Fees"]
    assert list_texts(fact.column_labels) == ["12 Weeks Ended", "May 8, 2022"]
    assert (fact.title.text, fact.unit, fact.scale) == ("STATEMENTS OF INCOME", "$", 10**6)


def test_detached_currency_symbol_joins_its_number(statement):
    assert list_texts(index_facts(statement)["$4,900"].row_labels) == ["Revenue", "Net sales"]


def test_wrapped_label_is_one_label_outside_the_closed_section(statement):
    facts = index_facts(statement)
    assert list_texts(facts["820"].row_labels) == ["Income before taxes and other items"]
    assert facts["5,310"].is_total
    assert not facts["820"].is_total


def test_per_share_rows_and_share_counts_have_their_own_scale(statement):
    facts = index_facts(statement)
    assert (facts["3.07"].scale, facts["443,837"].scale) == (1, 1000)


def test_amount_and_percentage_share_the_header_above_both():
    pdf = create_pdf()
    write_text(pdf, 290, 112, "June 30, 2023", "C")
    write_text(pdf, 450, 112, "June 30, 2022", "C")
    rows = [("Net sales", "3,211", "100.0%", "2,716", "99.0%"), ("Costs", "2,004", "62.4%", "1,690", "62.2%")]
    write_rows(pdf, rows, xs=(50, 280, 340, 440, 500))
    keys = collect_fact_keys(extract_document(pdf))
    assert {(("Costs",), ("June 30, 2023",), "62.4%"), (("Costs",), ("June 30, 2022",), "1,690")} <= keys


def test_footnote_mark_is_neither_a_value_nor_part_of_one():
    pdf = create_pdf()
    write_rows(pdf, [("Site", "2020", "2021"), ("Alder", "500", "12"), ("Dover", "7", "9")])
    pdf.set_font(size=6)
    write_text(pdf, 331, 141, "1")
    assert sorted(index_facts(extract_document(pdf))) == ["12", "500", "7", "9"]


def test_tables_side_by_side_keep_their_own_row_labels():
    pdf = create_pdf()
    write_rows(pdf, [("Site", "Staff"), ("Alder", "11"), ("Dover", "12")], xs=(50, 180))
    write_rows(pdf, [("Product", "Price"), ("Bolt", "21"), ("Washer", "22")], xs=(320, 450))
    keys = collect_fact_keys(extract_document(pdf))
    assert keys == {
        ((row,), (column,), value)
        for row, column, value in [
            ("Alder", "Staff", "11"),
            ("Dover", "Staff", "12"),
            ("Bolt", "Price", "21"),
            ("Washer", "Price", "22"),
        ]
    }


def test_table_beside_a_text_column_takes_no_words_from_it():
    pdf = create_pdf()
    pdf.set_y(110)
    pdf.multi_cell(220, 15, SENTENCE * 4)
    write_rows(pdf, [("Site", "2020", "2021"), ("Alder", "1", "2"), ("Dover", "3", "4")], xs=(300, 440, 520), top=132.5)
    page = extract_document(pdf).pages[0]
    assert [list_texts(row.labels) for row in page.tables[0].rows] == [["Alder"], ["Dover"]]
    assert [block.text for block in page.blocks] == [(SENTENCE * 4).strip()]


def test_second_header_starts_a_second_table():
    pdf = create_pdf()
    rows = [("Alder", "1", "2"), ("Dover", "3", "4")]
    write_rows(pdf, [("Site", "2020", "2021"), *rows, (), ("Site", "Road", "Rail"), *rows])
    tables = extract_document(pdf).pages[0].tables
    assert [[column.labels[0].text for column in table.columns] for table in tables] == [
        ["2020", "2021"],
        ["Road", "Rail"],
    ]


@pytest.mark.parametrize("offset", [0, 7.5])
def test_group_label_applies_to_all_rows_of_its_group(offset):
    pdf = create_pdf()
    write_text(pdf, 50, 130, "Region")
    write_rows(pdf, [("Site", "Staff"), ("Alder", "1"), ("Dover", "2"), ("Glen", "3"), ("Irving", "4")], xs=(150, 330))
    write_text(pdf, 50, 145 + offset, "North")
    write_text(pdf, 50, 175 + offset, "South")
    facts = index_facts(extract_document(pdf))
    assert [facts[value].row_labels[0].text for value in "1234"] == ["North", "North", "South", "South"]


@pytest.mark.parametrize("borders", ["ALL", "NONE", "HORIZONTAL_LINES"])
def test_text_cells_with_wrapped_lines(borders):
    pdf = create_pdf()
    role = "Head of research and development for all sites in Europe"
    rows = [
        ("Name", "Role", "Office"),
        ("Ann Lee", role, "Paris"),
        ("Bo Kim", "Clerk", "Oslo"),
        ("Cy Roe", "Driver", "Rome"),
    ]
    with pdf.table(rows, borders_layout=borders, text_align="LEFT", v_align="TOP", line_height=12, padding=4):
        pass
    expected = {((row[0],), (rows[0][index],), row[index]) for row in rows[1:] for index in (1, 2)}
    assert collect_fact_keys(extract_document(pdf)) == expected


def test_cells_without_a_header_are_ambiguous():
    pdf = create_pdf()
    write_rows(pdf, [("Alder", "1", "2"), ("Dover", "3", "4")])
    assert [fact.is_ambiguous for fact in extract_document(pdf).iter_facts()] == [True] * 4


def create_two_page_table(second_title=None):
    pdf = create_pdf(title="Staff by site")
    write_rows(pdf, [("Site", "2020", "2021"), ("North:",), ("  Alder", "1", "2"), ("  Dover", "3", "4")])
    pdf.add_page()
    if second_title:
        write_text(pdf, 50, 100, second_title)
    write_rows(pdf, [("  Glen", "5", "6"), ("  Irving", "7", "8")])
    return extract_document(pdf)


def test_continued_table_cites_headers_on_the_earlier_page():
    document = create_two_page_table()
    fact = index_facts(document)["8"]
    assert [(label.text, label.page) for label in (*fact.row_labels, *fact.column_labels)] == [
        ("North", 1),
        ("Irving", 2),
        ("2021", 1),
    ]
    assert (fact.page, fact.row_index, fact.container_id, fact.is_ambiguous) == (2, 4, "p1-table1", False)
    assert [(entry.page, entry.last_page) for entry in document.outline if entry.kind == "table"] == [(1, 2)]


def test_table_with_its_own_caption_inherits_no_headers():
    fact = index_facts(create_two_page_table("Table 2: Vehicles"))["8"]
    assert (fact.column_labels, fact.is_ambiguous) == ((), True)


def test_title_at_the_end_of_the_previous_page_gives_the_scale():
    pdf = create_pdf(title="Balance sheet")
    write_text(pdf, 50, 100, "(in thousands)")
    pdf.add_page()
    write_rows(pdf, [("", "2020", "2021"), ("Cash", "1", "2"), ("Debt", "3", "4")])
    fact = index_facts(extract_document(pdf))["4"]
    assert (fact.title.text, fact.title.page, fact.scale) == ("Balance sheet", 1, 1000)


def test_rows_after_a_wide_gap_keep_the_header():
    pdf = create_pdf()
    write_rows(pdf, [("Site", "2020", "2021"), ("Alder", "1", "2"), ("Dover", "3", "4")])
    write_rows(pdf, [("Glen", "5", "6"), ("Irving", "7", "8")], top=220)
    assert (("Irving",), ("2021",), "8") in collect_fact_keys(extract_document(pdf))


def test_note_below_the_headers_applies_to_all_columns():
    pdf = create_pdf()
    xs = (50, 300, 370, 450, 520)
    for x, text, y in ((315, "Three Months", 100), (465, "Nine Months", 100), (390, "(In millions)", 130)):
        write_text(pdf, x, y, text, "C")
    rows = [("", "2023", "2022", "2023", "2022"), (), ("Rooms", "10", "9", "30", "28"), ("Food", "5", "6", "7", "8")]
    write_rows(pdf, rows, xs, top=115)
    fact = index_facts(extract_document(pdf))["30"]
    assert (list_texts(fact.column_labels)[:2], fact.scale, fact.is_ambiguous) == (
        ["Nine Months", "2023"],
        10**6,
        False,
    )


def test_values_that_look_like_years_do_not_start_a_table():
    pdf = create_pdf()
    write_rows(
        pdf, [("Year", "Alder", "Dover"), ("2020", "130", "88"), ("2021", "2010", "2015"), ("2022", "140", "99")]
    )
    assert (("2022",), ("Dover",), "99") in collect_fact_keys(extract_document(pdf))


def test_invoice_total_next_to_its_amount_is_a_row():
    pdf = create_pdf()
    rows = [("Item", "Qty", "Price", "Amount"), ("Bolt", "12", "0.40", "4.80"), ("Washer", "100", "0.05", "5.00")]
    write_rows(pdf, [*rows, ("", "", "Tax", "1.96"), ("", "", "Total due", "11.76")], xs=(50, 200, 300, 400))
    keys = collect_fact_keys(extract_document(pdf))
    assert {(("Washer",), ("Price",), "0.05"), (("Total due",), ("Amount",), "11.76")} <= keys
