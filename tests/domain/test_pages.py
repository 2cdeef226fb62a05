import pytest

from folioscope.domain.pages import DocumentWarning


@pytest.mark.parametrize(
    ("pages", "expected"), [((), "Lost."), ((4,), "Page 4: Lost."), ((2, 3, 4, 7), "Pages 2-4, 7: Lost.")]
)
def test_warning_text_names_page_ranges(pages, expected):
    assert DocumentWarning(code="lost", message="Lost.", pages=pages).format_text() == expected
