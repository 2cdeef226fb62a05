import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cut_tree, linkage

from folioscope.domain.embedding import normalize_rows
from folioscope.domain.geometry import Size
from folioscope.domain.layout import PageLayout
from folioscope.domain.pages import PageContent
from folioscope.retrieval.hits import count_reranked_pages
from folioscope.retrieval.index import ScoredPage
from folioscope.retrieval.passages import find_term_matches, select_passages
from folioscope.retrieval.plan import CandidateScores, QueryPlan, fuse_scores
from folioscope.retrieval.references import list_page_anchors, parse_query_anchors
from folioscope.retrieval.statements import contains_statement, parse_statement_request
from folioscope.retrieval.vectors import pool_query_rows
from folioscope.text.questions import strip_format_instructions
from folioscope.text.tokens import extract_terms
from tests.agent.evidence.test_grounding import make_words
from tests.files import make_pdf


@pytest.mark.parametrize(
    ("query", "anchors"),
    [
        ("What is on page 14?", ["page:14"]),
        ("Compare slides three and 7", ["page:3", "page:7"]),
        ("See pp. 4-6", ["page:4", "page:5", "page:6"]),
        ("the 2nd slide and the last page", ["page:2", "page:last"]),
        ("Who is on the cover?", ["page:1"]),
        ("How do I remove the cover?", []),
        ("Fig. 3 against Table II", ["fig:3", "tab:ii"]),
        ("Is the table a good one?", []),
        ("How many pages are there?", []),
    ],
)
def test_parse_query_anchors(query, anchors):
    assert parse_query_anchors(query) == anchors


def test_page_anchors_include_captions_but_not_mentions():
    words = make_words("Figure 2: Rainfall", "Table 1 shows the totals", "TABLE IV", "Figure 3.1 Yield")
    assert list_page_anchors(9, 9, "vii", make_layout(words).lines) == [
        "page:9",
        "page:last",
        "page:vii",
        "fig:2",
        "tab:iv",
        "fig:3.1",
    ]


@pytest.mark.parametrize(
    ("question", "subject"),
    [
        ("What is the margin? Round to two decimals.", "What is the margin?"),
        ("I live in the U.S. What number do I call?", "I live in the U.S. What number do I call?"),
        ("See the report. Give the answer of round 2.", "See the report. Give the answer of round 2."),
        ("List the ports. Your answer should be a list.", "List the ports."),
        ("Who signed? And which answer did she give?", "Who signed? And which answer did she give?"),
        ("What is the fee? Look at the 2019 contract.", "What is the fee? Look at the 2019 contract."),
    ],
)
def test_strip_format_instructions(question, subject):
    assert strip_format_instructions(question) == subject


@pytest.mark.parametrize(
    ("query", "page_text"),
    [
        ("shipping", "shipped"),
        ("4817", "4,817"),
        ("theiere", "Théière"),
        ("office", "o\ufb03ce"),
        ("refrigeration", "refrig-eration"),
        ("known", "well-known"),
        ("乌龙茶", "包装了乌龙茶。"),
        ("2021", "FY2021"),
    ],
)
def test_a_query_matches_other_spellings(query, page_text):
    assert set(extract_terms(query)) <= set(extract_terms(page_text))


@given(st.text())
def test_any_text_can_be_a_query(text):
    assert all(extract_terms(text))
    assert parse_statement_request(text).rank_index >= 1
    assert all(":" in anchor for anchor in parse_query_anchors(text))
    assert bool(strip_format_instructions(text)) == bool(text.split())


def make_layout(words):
    return PageLayout.from_content(PageContent(size=Size(1000, 1000), words=tuple(words)))


def test_best_passage_contains_the_query_terms():
    words = make_words(*["filler words here"] * 20, "otter census", *["filler words here"] * 9)
    [passage] = select_passages(make_layout(words), find_term_matches(make_layout(words), "otters"), length=9)
    assert "otter" in passage.split()
    assert len(passage.split()) < 12


@pytest.mark.parametrize(
    ("other_line", "gap_lines", "expected_count"), [("badger count", 20, 2), ("otter count", 20, 1), ("badger", 0, 1)]
)
def test_second_passage_must_be_elsewhere_and_have_another_term(other_line, gap_lines, expected_count):
    layout = make_layout(make_words("otter census", *["filler words here"] * gap_lines, other_line, *["more text"] * 9))
    passages = select_passages(layout, find_term_matches(layout, "otter census badger"), length=3 if gap_lines else 9)
    assert (len(passages), "census" in passages[0]) == (expected_count, True)


@pytest.mark.parametrize(
    ("scores", "expected_count"), [([], 0), ([9, 1], 2), ([9, 1, 0, 0], 3), ([3, 3, 2, 2, 1.8, 1.7], 5), ([1] * 20, 8)]
)
def test_pages_far_behind_the_best_are_not_reranked(scores, expected_count):
    assert count_reranked_pages(scores) == expected_count


def test_fusion_boosts_neighboring_and_referenced_pages():
    stage_scores = [ScoredPage("v", page, score) for page, score in ((5, 9), (1, 2), (6, 1.9), (9, 0))]
    assert [page.page for page in fuse_scores(CandidateScores(stage_scores, [], []), QueryPlan())] == [5, 6, 1, 9]
    assert fuse_scores(CandidateScores(stage_scores, [stage_scores], [ScoredPage("v", 9, 0)]), QueryPlan())[0].page == 9


def test_referenced_page_is_found_without_matching_terms(service, collection):
    service.ingest(make_pdf(*["Cars appear here"] * 70, "A photograph"), collection=collection)
    assert 71 in [hit["page"] for hit in service.search("How many cars appear on page 71?", collection=collection, k=2)]


def test_additional_candidates_do_not_change_top_scores():
    def compute_top_scores(count):
        stage_scores = [ScoredPage("v", 2 * rank, 1 / rank) for rank in range(1, count + 1)]
        return fuse_scores(CandidateScores(stage_scores, [stage_scores, stage_scores], []), QueryPlan())[:10]

    assert compute_top_scores(200) == compute_top_scores(48)


INCOME_LINES = ["Revenue 900", "Cost of sales 500", "Operating income 120", "Net income 80"]
BALANCE_LINES = ["Inventories 70", "Goodwill 15", "Total assets 640", "Total current liabilities 210"]
CASH_FLOW_LINES = ["Operating activities 95", "Depreciation 12", "Investing activities (40)"]
STATEMENT_PAGES = {
    "income": ["Consolidated Statements of Operations", *INCOME_LINES],
    "balance": ["Consolidated Balance Sheets", *BALANCE_LINES],
    "cash_flow": ["Consolidated Statements of Cash Flows", *CASH_FLOW_LINES],
}


def matches_requested_statement(query, lines):
    return any(contains_statement(lines, statement) for statement in parse_statement_request(query).statements)


@pytest.mark.parametrize(
    ("query", "expected_names"),
    [
        ("What is the acid-test ratio for 2024?", ["balance"]),
        ("Return on average assets in FY2024", ["income", "balance"]),
        ("What was the operating margin?", ["income"]),
        ("How much was capex?", ["cash_flow"]),
        ("Use the statement of financial position", ["balance"]),
        ("Why did revenue fall?", []),
        ("What is the revenue on page 4?", []),
        ("What is the staff turnover?", []),
        ("What is the aspect ratio of the screen?", []),
    ],
)
def test_query_selects_statements(query, expected_names):
    names = [name for name, lines in STATEMENT_PAGES.items() if matches_requested_statement(query, lines)]
    assert names == expected_names


@pytest.mark.parametrize(
    ("lines", "is_statement"),
    [
        (["CONDENSED CONSOLIDATED BALANCE SHEETS (Unaudited)", *BALANCE_LINES], True),
        (["Harbor Mills, Inc. Consolidated Balance Sheets", *BALANCE_LINES], True),
        (["Group statement of financial position as at 31 March 2024", *BALANCE_LINES], True),
        (["Consolidated Balance Sheets.", *BALANCE_LINES], False),
        (["Leases are shown on the Consolidated Balance Sheets", *BALANCE_LINES], False),
        (["Balance Sheet Location", *BALANCE_LINES], False),
        (["Consolidated Balance Sheets", "Consolidated Statements of Cash Flows", "Notes"], False),
        ([], False),
    ],
)
def test_statement_needs_a_title_and_line_items(lines, is_statement):
    assert matches_requested_statement("current ratio", lines) == is_statement


def make_annual_report(company):
    """Pages 1 to 12 are prose about ratios and revenue. Pages 13 to 15 are the statements."""
    prose = f"{company} watches its inventory turnover ratio\nand its revenue in the North"
    return make_pdf(*[prose] * 12, *map("\n".join, STATEMENT_PAGES.values()))


def test_statements_of_the_best_document_follow_the_best_page(service, collection):
    _, document = (service.ingest(make_annual_report(name), collection=collection) for name in ("Alder", "Birch"))
    hits = service.search("What is the inventory turnover ratio of Birch?", collection=collection, k=4)
    assert [hit["document_id"] for hit in hits[:3]] == [document["id"]] * 3
    assert [hit["page"] for hit in hits[1:3]] == [13, 14]
    assert len({(hit["document_id"], hit["page"]) for hit in hits}) == 4
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    assert service.search("Birch revenue in the North", collection=collection, k=3)[2]["page"] == 13


def test_page_without_a_statement_title_is_not_promoted(service, collection):
    pdf = make_pdf(*["The quick ratio is stable"] * 3, "Appendix", "\n".join(BALANCE_LINES))
    service.ingest(pdf, collection=collection)
    assert {hit["page"] for hit in service.search("quick ratio", collection=collection, k=3)} == {1, 2, 3}


def test_best_page_is_not_repeated_as_a_statement(service, collection):
    service.ingest(make_pdf("\n".join(STATEMENT_PAGES["balance"]), "Directors"), collection=collection)
    assert [hit["page"] for hit in service.search("total assets", collection=collection, k=5)] == [1, 2]


@given(st.integers(2, 30), st.integers(1, 12), st.integers(0, 100))
def test_query_rows_are_summed_by_ward_cluster(row_count, count, seed):
    rows = normalize_rows(np.random.default_rng(seed).normal(size=(row_count, 16)))
    labels = cut_tree(linkage(rows, "ward"), count).ravel() if count < row_count else np.arange(row_count)
    pooled, scale = pool_query_rows(rows, count)
    np.testing.assert_allclose(scale * pooled, [rows[labels == label].sum(axis=0) for label in set(labels)], atol=1e-4)
    assert np.linalg.norm(pooled, axis=1).max() == pytest.approx(1)


@pytest.mark.parametrize(("row_count", "count"), [(1, 4), (10, 4)])
def test_identical_query_rows_keep_their_total_weight(row_count, count):
    rows = np.repeat(normalize_rows(np.ones((1, 16))), row_count, axis=0)
    pooled, scale = pool_query_rows(rows, count)
    assert len(pooled) == min(row_count, count)
    np.testing.assert_allclose(scale * pooled.sum(axis=0), rows.sum(axis=0), atol=1e-5)
