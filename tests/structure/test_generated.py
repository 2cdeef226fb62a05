"""Every fact of a generated page is found with exactly its labels."""

import random

import pytest

from tests.structure.chart_cases import CHART_KINDS, generate_chart
from tests.structure.form_cases import FORM_LAYOUTS, generate_form
from tests.structure.rendering import collect_fact_keys, extract_document, extract_pages, render_pages, simulate_scan
from tests.structure.table_cases import generate_table


@pytest.mark.parametrize("seed", range(30))
def test_table_cells_have_their_header_paths(seed):
    pdf, expected = generate_table(seed)
    assert collect_fact_keys(extract_document(pdf)) == expected


@pytest.mark.parametrize("seed", [*range(30, 42), 2105, 2126])
def test_skewed_table_with_noisy_boxes_has_the_same_cells(seed):
    pdf, expected = generate_table(seed)
    degrees = random.Random(seed).uniform(-2, 2)
    pages = [simulate_scan(content, image, degrees, seed) for content, image in render_pages(bytes(pdf.output()))]
    assert collect_fact_keys(extract_pages(pages)) == expected


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", [kind for kind in CHART_KINDS if kind != "lines"])
def test_chart_points_have_their_category_and_series(kind, seed):
    pdf, expected = generate_chart(kind, seed)
    document = extract_document(pdf)
    assert collect_fact_keys(document) == expected
    assert [chart.title.text for chart in document.pages[0].charts] == ["Output by site"]


def test_points_of_crossing_lines_have_the_right_series_or_are_ambiguous():
    found_count = expected_count = 0
    for seed in range(8):
        pdf, expected = generate_chart("lines", seed)
        found = collect_fact_keys(extract_document(pdf))
        assert found <= expected
        found_count, expected_count = found_count + len(found), expected_count + len(expected)
    assert found_count > 0.7 * expected_count


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", FORM_LAYOUTS)
def test_form_values_have_their_labels(layout, seed):
    pdf, expected = generate_form(layout, seed)
    assert collect_fact_keys(extract_document(pdf)) == expected
