from hypothesis import given
from hypothesis import strategies as st

from folioscope.domain.geometry import Box, Size, enclose_boxes
from folioscope.domain.pages import PageContent, Word, group_lines, join_words
from folioscope.store.queries.pages import build_page_row, load_layout
from folioscope.text.tokens import extract_terms

fractions = st.integers(0, 100_000).map(lambda units: units / 100_000)
boxes = st.builds(lambda xs, ys: Box(min(xs), min(ys), max(xs), max(ys)), *[st.tuples(fractions, fractions)] * 2)
texts = st.sampled_from(["otter", "well-", "Known", "4,817", "仓", "库", "é", '"\\', "\x00", "a\nb", "😀"])
pages = st.lists(st.builds(Word, texts, boxes, st.integers(0, 5)), max_size=25).map(
    lambda words: tuple(sorted(words, key=lambda word: word.line))
)


def round_trip_layout(words):
    return load_layout(
        build_page_row("v", 1, PageContent(size=Size(30, 40), words=words, label="iv\n", quarter_turns=3), "")
    )


@given(pages, boxes)
def test_stored_layout_returns_original_words(words, box):
    page = round_trip_layout(words)
    assert (page.size, page.label, page.quarter_turns) == (Size(30, 40), "iv\n", 3)
    assert page.get_words() == words
    assert page.get_words(box) == tuple(word for word in words if box.contains_center(word.box))


@given(pages.filter(bool))
def test_lines_and_passages_equal_joined_words(words):
    page, lines = round_trip_layout(words), group_lines(words)
    assert page.lines == [join_words(line) for line in lines]
    assert page.line_boxes.tolist() == [list(enclose_boxes(word.box for word in line)) for line in lines]
    for first in range(len(lines)):
        assert page.get_passage(first, len(lines)) == join_words([word for line in lines[first:] for word in line])


def test_blank_page_has_no_lines():
    assert (round_trip_layout(()).lines, round_trip_layout(()).text) == ([], "")


def test_cached_terms_equal_uncached_terms():
    text = f"The well-known otters ate 4,817 仓库 {'x' * 30}"
    assert (
        extract_terms(text)
        == extract_terms(text)
        == ["well", "known", "wellknown", "otter", "ate", "4817", "仓", "库", "仓库", "x" * 30]
    )
