"""Decides that the documents do not hold the answer, and names the missing period, row, field or entity."""

import re
from collections.abc import Sequence

from folioscope.agent.binding.documents import BindingDocument, Container, Scope
from folioscope.agent.binding.matching import Match
from folioscope.agent.binding.results import build_evidence, get_recency
from folioscope.domain.bindings import BindingResult
from folioscope.text import lexicon
from folioscope.text.queries import Query, Term
from folioscope.text.stems import extract_stems

_DERIVED_MEASURES = extract_stems("ratio turnover margin cycle return ebitda")
_MAX_SIMPLE_TERMS = 3


def find_absence(query: Query, scope: Scope, matches: Sequence[Match]) -> BindingResult | None:
    """`matches` are the nearest candidates, none of which is complete."""
    return None if query.is_visual else _find_absent_period(query, matches) or _find_absent_terms(query, scope, matches)


def find_absent_field(
    query: Query, scope: Scope, matches: Sequence[Match], typed_matches: Sequence[Match]
) -> BindingResult | None:
    """A form has a similar field of another type, such as "Invoice number" for the invoice date."""
    fields = [m for m in matches if m.has_label_match and not m.unmatched and m not in typed_matches and _is_field(m)]
    has_other = "total" in query.stems or any(
        match.has_label_match and (not match.narrowing or not match.unmatched) for match in typed_matches
    )
    if (
        not fields
        or not fields[0].narrowing
        or has_other
        or query.is_visual
        or not all(map(_is_all_text, scope.documents))
    ):
        return None
    name = query.text[query.terms[0].start : query.terms[-1].end]
    reason = f'The form has "{fields[0].narrowing[0]}", but not "{name}".'
    return BindingResult(
        outcome="absent", reason=reason, evidence=(build_evidence(fields[0]),), unmatched_terms=(name,)
    )


def _is_field(match: Match) -> bool:
    return any(fact.kind == "field" for fact in match.container.facts)


def find_missing_terms(query: Query, terms: Sequence[Term], stems: frozenset[str]) -> list[Term]:
    """Return the `terms` that are not in `stems`, either directly or as a synonym."""
    missing = [term for term in terms if term.stem not in stems]
    for run, alternative in query.alternatives if missing else ():
        if alternative <= stems:
            missing = [term for term in missing if term not in run]
    return missing


def _find_absent_period(query: Query, matches: Sequence[Match]) -> BindingResult | None:
    """The requested measure is there, but only for other periods, or for this period only as a plan."""
    covering = [match for match in matches if not match.unmatched]
    conflicts = [match for match in covering if match.period_status == "conflict" and not match.narrowing]
    if not conflicts or len(query.periods) != 1:
        return None
    for match in (match for match in matches if all(term.is_verb for term in match.unmatched)):
        if match.unmatched and (match.narrowing or not match.candidate.authority):
            continue
        is_qualified = any(
            extract_stems(text) & lexicon.QUALIFIERS for text in match.narrowing if len(text.split()) < 4
        )
        is_unrelated = (
            bool(match.container.facts) and not match.candidate.is_ambiguous and _has_unrelated_label(query, match)
        )
        is_related = match.has_label_match and not is_unrelated and not is_qualified
        if is_related and (
            match.period_status == "match" or (match.period_status == "narrower" and not match.narrowing)
        ):
            return None
    nearest = max(conflicts, key=lambda match: (match.rank, get_recency(match)))
    period = query.get_period_text(query.periods[0])
    reason = f'{nearest.container.document.name} states this for other periods, but not for "{period}".'
    return BindingResult(
        outcome="absent", reason=reason, evidence=(build_evidence(nearest),), unmatched_terms=(period,)
    )


def _has_unrelated_label(query: Query, match: Match) -> bool:
    return any(query.stems.isdisjoint(extract_stems(text)) for text in match.narrowing)


def _find_absent_terms(query: Query, scope: Scope, matches: Sequence[Match]) -> BindingResult | None:
    """A name or noun of the question is not where the rest of the question matched."""
    nouns = [term for term in query.required_terms if not term.is_verb]
    is_complete = scope.is_complete and all(document.is_complete for document in scope.documents)
    unknown = [term for term in nouns if _names_thing(term)]
    for document in scope.documents:
        unknown = find_missing_terms(query, unknown, document.stems)
    nearest = max(matches, key=lambda match: (match.coverage, match.score, match.rank), default=None)
    missing = [term for term in unknown if term.is_name] if is_complete and scope.documents else []
    if is_complete and scope.documents and 2 * len(unknown) > len(nouns) and all(map(_is_all_text, scope.documents)):
        missing = unknown
    if not missing and nearest and nearest.coverage >= 0.5 and _DERIVED_MEASURES.isdisjoint(query.stems):
        missing = [term for term in nearest.unmatched if not term.is_verb and _is_essential(term, query, nearest)]
        if not nearest.container.document.is_short and not _is_absent_from_long_document(query, nouns, nearest):
            return None
        if any(_has_all_terms(query, nouns, container) for d in scope.documents for container in d.containers):
            return None
    if not missing:
        return None
    texts = tuple(term.text for term in missing)
    where = "The documents do not mention" if set(missing) <= set(unknown) else "The matching values are not for"
    evidence = (build_evidence(nearest),) if nearest and nearest.coverage >= 0.5 else ()
    return BindingResult(
        outcome="absent", reason=f"{where} {quote_all(texts)}.", evidence=evidence, unmatched_terms=texts
    )


def _is_absent_from_long_document(query: Query, nouns: Sequence[Term], nearest: Match) -> bool:
    """No page has all the nouns, and the question is short enough that this is not just a paraphrase."""
    document = nearest.container.document
    terms = [term for term in nouns if term.stem not in document.subject_stems]
    is_simple = len(terms) <= _MAX_SIMPLE_TERMS and bool(query.periods or nearest.container.facts)
    is_named = all(term.is_name for term in nearest.unmatched) and not nearest.narrowing
    return (is_simple or is_named) and all(find_missing_terms(query, terms, s) for s in document.page_stems.values())


def _is_all_text(document: BindingDocument) -> bool:
    """Whether the document is short and has no image that could hold the answer."""
    pages = document.structure.pages
    has_image = any(figure.chart_id is None for page in pages for figure in page.figures)
    return document.is_short and not has_image and len(document.page_stems) == len(pages)


def _has_all_terms(query: Query, terms: Sequence[Term], container: Container) -> bool:
    """Whether a paragraph may hold the answer in a form that the sentence parser does not recognize."""
    terms = [term for term in terms if term.stem not in container.document.subject_stems]
    return container.block is not None and not find_missing_terms(query, terms, container.stems)


def _is_essential(term: Term, query: Query, nearest: Match) -> bool:
    """Whether `term` names a thing. Another unmatched word may be only a paraphrase."""
    if not _names_thing(term) or term.text == nearest.candidate.text or _is_form_subject(term, query, nearest):
        return False
    if term.is_name or term.is_head or term.text[0].isdigit():
        return True
    modifies = any(other.start - term.end == 1 and not other.is_verb for other in query.terms)
    is_object = re.search(r"\b(?:in|for|at|of|from|by|did|does)(?: the)? $", query.text[: term.start]) is not None
    is_known = term.stem in lexicon.KNOWN_MEASURES and len(query.required_terms) <= _MAX_SIMPLE_TERMS
    return modifies or is_object or bool(nearest.narrowing) or is_known


def _names_thing(term: Term) -> bool:
    return term.is_name or term.stem not in lexicon.RELATION_WORDS | lexicon.GENERIC_NOUNS


def _is_form_subject(term: Term, query: Query, nearest: Match) -> bool:
    """Whether `term` may be the party that a form is about, which one field names and the others leave out."""
    if not _is_field(nearest) or nearest.narrowing:
        return False
    page = next(page for page in nearest.container.document.structure.pages if page.page == nearest.container.page)
    if term.is_name:
        return any(term.stem in extract_stems(field.text) for field in page.fields)
    is_subject = re.search(r"\b(?:does|did|do) (?:the|this) $", query.text[: term.start]) is not None
    return is_subject and term.stem in nearest.container.document.stems


def quote_all(texts: Sequence[str]) -> str:
    return ", ".join(f'"{text}"' for text in texts)
