import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.geometry import Box, Size
from folioscope.domain.layout import PageLayout
from folioscope.domain.pages import PageContent, PageRef, Word
from folioscope.retrieval.exact import ExactPhrase, build_exact_hit, build_index_entry
from tests.retrieval.phrase_cases import MATCHES, MISMATCHES

SOURCE = PageRef(document_id="doc", document_name="file.pdf", version_id="ver", page=1)


def make_layout(text):
    """Each character is 0.01 wide, and each line 0.01 high."""
    words = [
        Word(word[0], Box(word.start() / 100, index / 100, word.end() / 100, (index + 1) / 100), index)
        for index, line in enumerate(text.split("\n"))
        for word in re.finditer(r"\S+", line)
    ]
    return PageLayout.from_content(PageContent(size=Size(1000, 1000), words=tuple(words)))


def find_matches(query, text):
    """Return the matched substrings, after checking that the index entry agrees with them."""
    phrase, layout = ExactPhrase.parse(query), make_layout(text)
    stored_text, terms = build_index_entry(layout)
    spans = phrase.find_spans(layout)
    assert bool(spans) == bool(phrase.literal in stored_text or re.search(phrase.pattern, stored_text))
    assert not spans or set(phrase.terms) <= set(terms.split())
    return [layout.text[start:end] for start, end in spans]


@pytest.mark.parametrize(("query", "text"), MATCHES)
def test_phrase_matches(query, text):
    assert len(find_matches(query, f"Before.\n{text}\nAfter.")) == 1


@pytest.mark.parametrize(("query", "text"), MISMATCHES)
def test_phrase_does_not_match(query, text):
    assert find_matches(query, text) == []


@given(st.lists(st.text("abAB1-.\u00e9\u6771", min_size=1, max_size=5), min_size=1, max_size=12), st.data())
def test_any_run_of_words_is_found_whatever_the_line_breaks(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    query = " ".join(["x", *words[start:]])
    words = [*words[:start], "x", *words[start:]]
    text = "".join(word + data.draw(st.sampled_from([" ", "\n"])) for word in words)
    text = re.sub(r"(?<=[abAB])(?=[abAB])", lambda _: data.draw(st.sampled_from(["", "-\n"])), text)
    assert len(find_matches(query.swapcase(), text)) == 1


@given(st.text(min_size=1, max_size=30))
def test_any_text_contains_itself(text):
    layout = make_layout(f"start {text} end")
    assert build_exact_hit(SOURCE, layout, ExactPhrase.parse("\n".join(layout.lines))).match_count == 1


def test_hit_has_a_box_for_each_line_and_a_snippet_with_highlights():
    text = "word\n" * 40 + "The ﬁnal pay-\nment is the FINAL PAYMENT.\n" + "word\n" * 40 + "final payment"
    result = build_exact_hit(SOURCE, make_layout(text), ExactPhrase.parse("final payment"))
    assert (result.match_count, result.hit.score) == (3, 3)
    assert result.boxes[:3] == [(0.04, 0.4, 0.13, 0.41), (0, 0.41, 0.04, 0.42), (0.12, 0.41, 0.26, 0.42)]
    assert result.hit.region == (0, 0.4, 0.13, 0.42)
    assert [result.hit.text[start:end] for start, end in result.highlights] == ["ﬁnal pay-ment", "FINAL PAYMENT"]
    assert re.fullmatch("(word )+The .*( word)+", result.hit.text)
    assert len(result.hit.text) < 260


def test_box_covers_only_the_matching_characters_of_an_unspaced_line():
    result = build_exact_hit(SOURCE, make_layout("当社は継続企業の前提"), ExactPhrase.parse("継続企業"))
    assert result.boxes == [(0.03, 0, 0.07, 0.01)]


@pytest.mark.parametrize("query", ["-", "\u200b", "a " * 501, "\ufdfa" * 100])
def test_empty_or_long_phrase_is_rejected(query):
    with pytest.raises(InvalidRequestError, match="The phrase has"):
        ExactPhrase.parse(query)
