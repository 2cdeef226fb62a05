import random

import pytest

from folioscope.domain.elements import DocumentStructure
from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import PageContent, Word
from folioscope.ingest.pdf.bookmarks import read_bookmarks
from folioscope.structure import (
    Bookmark,
    build_document_structure,
    extract_page_structure,
    format_page_text,
)
from folioscope.structure.units import Measure, parse_measure
from tests.structure.chart_cases import generate_chart
from tests.structure.rendering import SENTENCE, create_pdf, encode_image, extract_document, render_pages, write_text
from tests.structure.table_cases import generate_table


def write_paragraph(pdf, text, style="", size=10):
    pdf.set_font(style=style, size=size)
    pdf.multi_cell(0, 1.3 * size, text, align="L", new_x="LMARGIN", new_y="NEXT")
    pdf.ln(10)


@pytest.fixture(scope="module")
def report():
    pdf = create_pdf()
    for number, (heading, size) in enumerate([("1 Harvest", 14), ("1.1 Fruit", 10), ("2 Outlook", 14)], 1):
        if number > 1:
            pdf.add_page()
        write_text(pdf, 50, 30, "Annual report")
        write_text(pdf, 300, 810, f"Page {number}")
        pdf.set_y(110)
        write_paragraph(pdf, heading, "B", size)
        write_paragraph(pdf, SENTENCE * 3)
        if number == 2:
            write_paragraph(pdf, "The weather was unremark-\nable in all regions.")
            write_paragraph(pdf, "- Apples were early.\n- Pears were late.")
            write_paragraph(pdf, "Table 1: Fruit picked, in tonnes")
            with pdf.table([("Site", "Apples", "Pears"), ("High Meadow", "925", "210"), ("Dover", "48", "17")]):
                pass
            pdf.ln(150)
            write_paragraph(pdf, "Figure 1: The orchard")
    return extract_document(pdf)


def test_outline_has_levels_and_page_ranges(report):
    assert [(entry.kind, entry.title, entry.level, entry.page, entry.last_page) for entry in report.outline] == [
        ("section", "1 Harvest", 1, 1, 2),
        ("section", "1.1 Fruit", 2, 2, 2),
        ("table", "Table 1: Fruit picked, in tonnes", 3, 2, 2),
        ("figure", "Figure 1: The orchard", 3, 2, 2),
        ("section", "2 Outlook", 1, 3, 3),
    ]


def test_blocks_have_their_kind_and_facts_their_section(report):
    page = report.pages[1]
    kinds = ["header", "footer", "heading", "paragraph", "paragraph", "list_item", "list_item", "caption", "caption"]
    assert [block.kind for block in page.blocks] == kinds
    assert {(fact.section_path, fact.unit) for fact in page.iter_facts()} == {(("1 Harvest", "1.1 Fruit"), "tonnes")}


def test_page_text_has_tables_with_headers_and_no_line_end_hyphens(report):
    text = format_page_text(report.pages[1])
    assert "The weather was unremarkable in all regions." in text
    assert "in tonnes\n\n| Site | Apples | Pears |\n| --- | --- | --- |\n| High Meadow | 925 | 210 |" in text


def test_structure_survives_json(report):
    assert DocumentStructure.model_validate_json(report.model_dump_json()) == report


def test_bookmark_makes_a_heading_of_plain_text(tmp_path):
    pdf = create_pdf()
    pdf.start_section("Methods")
    write_paragraph(pdf, "Methods")
    write_paragraph(pdf, SENTENCE * 3)
    pdf.output(tmp_path / "report.pdf")
    bookmarks = read_bookmarks(tmp_path / "report.pdf")
    assert bookmarks == [Bookmark("Methods", 1, 1)]
    page = extract_page_structure(render_pages(bytes(pdf.output()))[0][0], 1)
    assert build_document_structure([page]).outline == ()
    assert [entry.title for entry in build_document_structure([page], bookmarks).outline] == ["Methods"]


def test_image_is_loaded_once_for_a_chart_and_not_for_prose():
    prose = create_pdf(title="Notes")
    write_paragraph(prose, SENTENCE * 5)
    loaded = []
    for name, pdf in (("prose", prose), ("chart", generate_chart("grouped", 0)[0])):
        content, image = render_pages(bytes(pdf.output()))[0]
        extract_page_structure(content, 1, lambda name=name, image=image: loaded.append(name) or encode_image(image))
    assert loaded == ["chart"]


def test_unreadable_image_is_reported():
    content, _ = render_pages(bytes(generate_table(0)[0].output()))[0]
    with pytest.raises(ValueError, match="not a readable image"):
        extract_page_structure(content, 1, lambda: b"not an image")


def test_page_without_words_has_no_elements():
    page = extract_page_structure(PageContent(size=Size(100, 100), words=()), 1)
    assert (format_page_text(page), build_document_structure([page]).outline) == ("", ())


def disturb_words(content, generator):
    """Drop, move and replace some words, as a poor scan does."""
    texts = ["$", "%", ")", "(1)", "-", "2020", "0", "1,5", "Total", ":", "....", "a-", "\u4e00", "Table 1:", "\u2022"]
    rate = generator.choice([0.05, 0.2, 0.6])
    words = []
    for word in content.words:
        dx, dy = (generator.uniform(-0.03, 0.03) * (generator.random() < rate) for _ in range(2))
        box = Box(word.box.x0 + dx, word.box.y0 + dy, word.box.x1 + dx, word.box.y1 + dy)
        if generator.random() > rate:
            words.append(Word(generator.choice(texts) if generator.random() < rate else word.text, box, word.line))
    return PageContent(size=content.size, words=tuple(words))


@pytest.mark.parametrize("seed", range(6))
def test_disturbed_pages_give_consistent_structure(seed):
    generator = random.Random(seed)
    pdf, _ = generate_table(seed) if seed % 2 else generate_chart(["grouped", "pie", "lines"][seed // 2], seed)
    content, image = render_pages(bytes(pdf.output()))[0]
    encoded = encode_image(image)
    contents = [disturb_words(content, generator) for _ in range(8)]
    pages = [extract_page_structure(content, number, lambda: encoded) for number, content in enumerate(contents, 1)]
    assert pages[0] == extract_page_structure(contents[0], 1, lambda: encoded)
    for page in build_document_structure(pages).pages:
        text = format_page_text(page)
        assert all(fact.text.replace("|", "\\|") in text and fact.page == page.page for fact in page.iter_facts())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(Dollars in millions, except per share data)", Measure("$", 10**6)),
        ("Revenue (\u00a3m)", Measure("\u00a3", 10**6)),
        ("EUR '000", Measure("EUR", 1000)),
        ("Weight (kg)", Measure("kg")),
        ("% change", Measure("%")),
        ("Net income (loss)", Measure()),
        ("1.0 billion shares authorized", Measure()),
        ("Orders above 10,000", Measure()),
    ],
)
def test_unit_and_scale_of_a_label(text, expected):
    assert parse_measure(text) == expected


def test_page_above_the_phrase_limit_keeps_its_text():
    boxes = [(Box(x / 100, y / 90, (x + 0.2) / 100, (y + 0.2) / 90), y) for y in range(90) for x in range(100)]
    content = PageContent(size=Size(5000, 4500), words=tuple(Word("7", box, line) for box, line in boxes))
    page = extract_page_structure(content, 1)
    assert (page.tables, sum(len(block.words) for block in page.blocks)) == ((), len(boxes))
