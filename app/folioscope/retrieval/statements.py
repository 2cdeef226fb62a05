"""Finds the financial statements that a query needs. The patterns are English.

A statement is mostly numbers and never prints "quick ratio", so prose about the same subject outranks it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from folioscope.retrieval.index import IndexScope, PageIndex, ScoredPage, VectorQuery
from folioscope.retrieval.references import parse_query_anchors
from folioscope.retrieval.vectors import build_query_terms
from folioscope.text.tokens import split_tokens

_CANDIDATE_COUNT = 4  # per statement; notes and summaries repeat its line items
_MIN_LINE_ITEM_COUNT = 3  # a table of contents has the title but no line items
_MAX_TITLE_CHARS = 120
_TITLE_PREFIX = r"(?:.* (?:inc|corp|corporation|company|ltd|limited|plc|subsidiaries) )?"
_TITLE_MODIFIERS = r"(?:(?:consolidated|condensed|combined|unaudited|audited|interim|standalone|group|company) )*"
_TITLE_SUFFIX = r"(?: (?:unaudited|continued|loss|and comprehensive \w+|(?:in|as at|as of|for the) .*))*"
_STATEMENT_OF = r"statements? of (?:consolidated )?"
_EXPLANATION_REQUEST = re.compile(r"\b(?:why|explain|describe|drove|reasons?|polic(?:y|ies)|how (?:do|does|is|are))\b")
_CROSS_STATEMENT_MEASURES = (
    r"return on (?:\w+ ){0,2}(?:assets?|equity|capital)|ro(?:a|e|ce|ic)|cash conversion cycle|d[sip]o"
    r"|(?:assets?|inventory|receiv\w+|payables?|capital) turnover|days (?:\w+ ){1,2}outstanding"
)


class Statement(NamedTuple):
    """The patterns match lowercase words that are separated by single spaces."""

    title_pattern: str
    measure_pattern: str
    """The measures that are calculated from the statement's line items."""
    line_item_pattern: str
    search_text: str
    """The statement's typical words, for BM25."""


_STATEMENTS = (
    Statement(
        rf"(?:income|profit (?:and )?loss) (?:statements?|account)"
        rf"|{_STATEMENT_OF}(?:income|operations|earnings|profit (?:or |and )?loss)",
        rf"{_CROSS_STATEMENT_MEASURES}|(?:gross|operating|net|profit) (?:\w+ )?margins?|ebit(?:da)?|interest coverage"
        r"|times interest earned|effective (?:income )?tax rat(?:e|io)|payout ratio",
        r"revenues?|net sales|cost of (?:sales|goods)|cogs|gross profit"
        r"|(?:operating|net) (?:income|earnings|profit|loss)|finance costs"
        r"|(?:interest|tax|operating|administrative) expenses?|income tax(?:es)?|per (?:\w+ )?share|eps"
        r"|(?:before|after) tax|profit for the (?:year|period)",
        "consolidated statements income operations earnings profit loss revenue sales cost gross operating "
        "administrative expenses interest before tax net per share basic diluted",
    ),
    Statement(
        rf"balance sheets?|{_STATEMENT_OF}financial (?:position|condition)",
        rf"{_CROSS_STATEMENT_MEASURES}|(?:working|invested) capital|capital employed|debt to \w+|net debt|book value"
        r"|(?:current|quick|acid test|cash|cash flow|debt|equity|leverage|capitali[sz]ation) ratio|equity multiplier",
        r"(?:total|current|net|intangible|fixed) (?:assets?|liabilit(?:y|ies))|(?:total|term) debt|goodwill"
        r"|(?:total|(?:share|stock)holders?(?: s)?) equity|inventor(?:y|ies)|receivables?|(?:accounts|trade) payables?"
        r"|cash equivalents|retained earnings|accru\w+ (?:liabilities|expenses)|(?:plant|property) and equipment",
        "consolidated balance sheets financial position total current assets liabilities cash equivalents receivable "
        "inventories property goodwill payable equity retained",
    ),
    Statement(
        rf"cash flows? statements?|{_STATEMENT_OF}cash flows?",
        r"free cash flows?|fcf|ebitda|cash flow ratio|payout ratio",
        r"cash flows?|(?:operating|investing|financing) activities|capex|capital expenditures?|depreciation"
        r"|dividends paid|cash (?:provided|used|generated|from)",
        "consolidated statements cash flows operating investing financing activities net provided used depreciation "
        "proceeds beginning end",
    ),
)


class StatementRequest(NamedTuple):
    statements: list[Statement]
    rank_index: int
    """The number of best pages that stay ahead of the statements."""


def parse_statement_request(query: str) -> StatementRequest:
    """Return the statements that `query` names, or whose line items or measures it asks for."""
    text = " ".join(split_tokens(query))
    if _EXPLANATION_REQUEST.search(text) or parse_query_anchors(query):
        return StatementRequest([], 1)
    required = [s for s in _STATEMENTS if _count_matches(f"{s.title_pattern}|{s.measure_pattern}", text)]
    statements = [s for s in _STATEMENTS if s in required or _count_matches(s.line_item_pattern, text)]
    # A line item may be qualified, as in the revenue of one segment, and then another page has the answer.
    return StatementRequest(statements, 1 if required else 2)


def search_statement_candidates(
    index: PageIndex, scope: IndexScope, version_id: str, statements: Sequence[Statement]
) -> list[list[ScoredPage]]:
    """Return for each of `statements` the pages of `version_id` that have most of its typical words, best first."""
    queries = [VectorQuery("terms", build_query_terms(s.search_text), _CANDIDATE_COUNT) for s in statements]
    return index.search(replace(scope, only_versions=[version_id], hidden_versions=()), queries) if queries else []


def contains_statement(lines: Sequence[str], statement: Statement) -> bool:
    """Whether one of `lines` is the title of `statement`, and its line items follow."""
    title = re.compile(f"{_TITLE_PREFIX}{_TITLE_MODIFIERS}(?:{statement.title_pattern}){_TITLE_SUFFIX}")
    texts = [" ".join(split_tokens(line)) for line in lines]
    for index, text in enumerate(texts):
        is_prose = len(text) > _MAX_TITLE_CHARS or lines[index].islower() or lines[index].endswith((".", ",", ";"))
        if not is_prose and title.fullmatch(text):
            return _count_matches(statement.line_item_pattern, " ".join(texts[index + 1 :])) >= _MIN_LINE_ITEM_COUNT
    return False


def _count_matches(pattern: str, text: str) -> int:
    """Return the number of distinct matches."""
    return len(set(re.findall(rf"\b(?:{pattern})\b", text)))
