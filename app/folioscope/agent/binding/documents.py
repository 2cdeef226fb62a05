"""The documents that a question is bound to, with a lazily built index of their tables and paragraphs."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from folioscope.agent.binding.candidates import (
    Candidate,
    ValueType,
    build_fact_candidates,
    find_default_period,
    parse_label,
)
from folioscope.agent.binding.periods import FiscalCalendar
from folioscope.agent.binding.sentences import build_sentence_candidates
from folioscope.domain.elements import DocumentStructure, Fact, PageStructure, TextBlock
from folioscope.text.dates import Period, find_periods
from folioscope.text.stems import extract_stems

_FISCAL_YEAR = re.compile(r"(?:fi|\ufffd)scal (?:year )?((?:19|20)\d\d)\b|\bFY ?(20\d\d)", re.IGNORECASE)
_CAPITALIZED_WORD = re.compile(r"\b[A-Z][\w&]+")
MAX_COMPARISONS = 15_000
_MIN_SENTENCE_WORDS = 5
_SHORT_DOCUMENT_PAGES = 8


@dataclass(eq=False)
class Container:
    """A table, a chart, the fields of a page, or a paragraph."""

    document: "BindingDocument"
    page: int
    stems: frozenset[str]
    facts: Sequence[Fact] = ()
    block: TextBlock | Fact | None = None
    page_headings: Sequence[str] = ()
    _candidates: dict[ValueType, list[Candidate]] = field(default_factory=dict)

    def get_candidates(self, value_type: ValueType) -> list[Candidate]:
        """Return all facts, or the values of `value_type` in a paragraph."""
        key = value_type if self.block else "text"
        if key not in self._candidates:
            if self.block:
                self._candidates[key] = build_sentence_candidates(self.block, value_type)
            else:
                self._candidates[key] = build_fact_candidates(self.facts, self.page_headings)
        return self._candidates[key]


@dataclass(frozen=True, eq=False)
class BindingDocument:
    """One document in scope. The instance caches its index, so reuse it for later questions."""

    document_id: str
    name: str
    structure: DocumentStructure
    title: str = ""
    page_count: int | None = None
    """The number of pages in the file, if `structure` may have only some of them."""

    @property
    def is_complete(self) -> bool:
        return self.page_count in (None, len(self.structure.pages))

    @property
    def is_short(self) -> bool:
        return (self.page_count or len(self.structure.pages)) <= _SHORT_DOCUMENT_PAGES

    @cached_property
    def containers(self) -> list[Container]:
        containers = []
        tables: dict[str, list[Fact]] = {}
        for page in self.structure.pages:
            for table in page.tables:
                tables.setdefault(table.id, []).extend(table.facts)
        for page in self.structure.pages:
            headings = [block.text for block in page.blocks if block.kind == "heading"]
            groups: list[Sequence[Fact]] = [tables.pop(table.id) for table in page.tables if table.id in tables]
            groups += [chart.facts for chart in page.charts] + [(fact,) for fact in page.fields]
            for facts in filter(None, groups):
                page_headings = headings if len(page.tables) == 1 and not facts[0].title else ()
                containers.append(Container(self, page.page, _extract_fact_stems(facts), facts, None, page_headings))
            for block in _iter_prose(page):
                stems = extract_stems(" ".join((block.text, *block.section_path)))
                containers.append(Container(self, page.page, stems, block=block))
        return containers

    @cached_property
    def page_stems(self) -> dict[int, frozenset[str]]:
        pages = itertools.groupby(self.containers, key=lambda container: container.page)
        return {page: frozenset().union(*(container.stems for container in group)) for page, group in pages}

    @cached_property
    def stem_counts(self) -> Counter[str]:
        """The number of tables and paragraphs that have each stem."""
        return Counter(stem for container in self.containers for stem in container.stems)

    @cached_property
    def stems(self) -> frozenset[str]:
        pages = self.structure.pages
        tables = [table for page in pages for table in page.tables]
        labels = [label for table in tables for row in table.rows for label in row.labels]
        labels += [label for table in tables for column in table.columns for label in column.labels]
        labels += [label for page in pages for chart in page.charts for label in (*chart.categories, *chart.series)]
        labels += [figure.caption for page in pages for figure in page.figures if figure.caption]
        stems = extract_stems(" ".join({label.text for label in labels}))  # includes the labels of empty rows
        return stems.union(self.subject_stems, *self.page_stems.values())

    @cached_property
    def subject_stems(self) -> frozenset[str]:
        """What the whole document is about: its name, its title and its owner."""
        words = re.findall(r"[^\W\d_]+", " ".join(self._titles))
        joined = [first + second for first, second in itertools.pairwise(words)]
        return self.owner_stems | extract_stems(" ".join([*self._titles, *joined]))

    @cached_property
    def owner_stems(self) -> frozenset[str]:
        """Names that are on the first page and recur, such as the company of an annual report."""
        texts = [" ".join(block.text for block in page.blocks) for page in self.structure.pages]
        words = _CAPITALIZED_WORD.findall(texts[0]) if texts else []
        page_words = [{word.lower() for word in _CAPITALIZED_WORD.findall(text)} for text in texts]
        names = {
            word
            for word in set(words)
            if sum(word.lower() in item for item in page_words) >= max(3, len(texts) // 8) and self._is_name(word)
        }
        pairs = [pair for pair in itertools.pairwise(words) if names.issuperset(pair)]
        return extract_stems(" ".join([*names, *map("".join, pairs)]))

    @cached_property
    def period(self) -> Period | None:
        """The period in the title or name, which applies to a value that states none."""
        return find_default_period(reversed(self._titles))

    @cached_property
    def calendar(self) -> FiscalCalendar:
        periods = [
            period
            for container in self.containers
            for labels in {tuple(label.text for label in fact.column_labels) for fact in container.facts}
            for period in parse_label(" ".join(labels)).periods
            if period.year and period.month and period.day
        ]
        dates = Counter((period.year or 0, period.month) for period in periods)
        if not dates:
            return FiscalCalendar()
        year, month = max(date for date, count in dates.items() if 2 * count >= max(dates.values()))
        first_page = " ".join(block.text for block in self.structure.pages[0].blocks)
        mentions = _FISCAL_YEAR.findall(first_page)[:1] or _FISCAL_YEAR.findall(self._prose)
        counts = Counter(int(long or short) for long, short in mentions)
        fiscal_year = max((name for name, count in counts.items() if count >= 0.6 * max(counts.values())), default=year)
        periods = find_periods(f"{first_page[:600]} {self._titles[0]}".replace("\ufffd", "fi"))
        named = next((period for period in periods if period.quarter), Period())
        fiscal_year = named.year or fiscal_year
        return FiscalCalendar(fiscal_year - year if abs(fiscal_year - year) == 1 else 0, year, month, named.quarter)

    @cached_property
    def _prose(self) -> str:
        return " ".join(block.text for page in self.structure.pages for block in page.blocks)

    @cached_property
    def _titles(self) -> list[str]:
        """The first heading is a title only if it is not one of several sections of its level."""
        headings = [block for page in self.structure.pages for block in page.blocks if block.kind == "heading"]
        titles = [re.sub(r"\.\w{2,4}$", "", self.name).replace("_", " "), self.title]
        if headings and headings[0].page == 1:
            peers = [block for block in headings[1:] if block.level == headings[0].level]
            if not peers or not self.is_short:
                titles.append(headings[0].text)
        return titles

    def _is_name(self, word: str) -> bool:
        capitalized_count = self._prose.count(word.capitalize()) + self._prose.count(word.upper())
        return 8 * self._prose.count(f" {word.lower()}") < capitalized_count


def _iter_prose(page: PageStructure) -> Iterator[TextBlock | Fact]:
    for block in page.blocks:
        if not any(
            block.text.endswith(field.text) and block.text.startswith(field.row_labels[0].text)
            for field in page.fields
            if field.row_labels
        ):
            yield block
    for label in dict.fromkeys(label for table in page.tables for row in table.rows for label in row.labels):
        if label.page == page.page and label.text.endswith(".") and label.text.count(" ") >= _MIN_SENTENCE_WORDS - 1:
            yield TextBlock(kind="paragraph", text=label.text, words=(), box=label.box, page=page.page)
    for fact in page.iter_facts():
        if fact.text.count(" ") >= _MIN_SENTENCE_WORDS - 1:
            yield fact


def _extract_fact_stems(facts: Sequence[Fact]) -> frozenset[str]:
    first = facts[0]
    texts = {label.text for fact in facts for label in (*fact.row_labels, *fact.column_labels)}
    stems = frozenset().union(*(parse_label(text).stems for text in texts))
    texts |= {label.text for label in (first.title, *first.context, *first.row_dimensions) if label}
    texts |= {text for fact in facts for text in (fact.text, fact.unit or "")}
    return stems | extract_stems(" ".join((*texts, *first.section_path)))


class ComparisonLimitError(Exception):
    """A question needs more than `MAX_COMPARISONS` for each document in scope."""


@dataclass
class Scope:
    """The documents of one question."""

    documents: Sequence[BindingDocument]
    ranked_pages: Sequence[tuple[str, int]] = ()
    is_complete: bool = True
    comparison_count: int = 0

    def count_comparisons(self, count: int) -> None:
        """The limit is a count rather than a timeout, so that the result does not depend on the load."""
        self.comparison_count += count
        if self.comparison_count > MAX_COMPARISONS * len(self.documents):
            raise ComparisonLimitError

    @cached_property
    def _page_ranks(self) -> dict[tuple[str, int], int]:
        return {page: rank for rank, page in enumerate(self.ranked_pages)}

    def get_page_rank(self, container: Container) -> int:
        return self._page_ranks.get((container.document.document_id, container.page), len(self.ranked_pages))
