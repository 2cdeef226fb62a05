"""Evidence admission (TAEC section 3.2). The paper does not publish its weights; these are ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from folioscope.domain.corpus import Hit
from folioscope.text.tokens import extract_terms

CANDIDATE_COUNT, ADMITTED_COUNT = 25, 5
_ALPHA_SUPPORT, _BETA_RELEVANCE, _ETA_REDUNDANCY = 0.5, 1.0, 0.3

SlotCoverage = Mapping[str, float]
"""For each requirement slot, the fraction that the pages so far support."""


@dataclass(frozen=True)
class AdmittedHit:
    hit: Hit
    support: float
    """The mean fraction of each slot's terms that occur in the hit's caption."""


def admit_hits(candidates: Sequence[Hit], coverage: SlotCoverage, count: int) -> list[AdmittedHit]:
    """Admit the top hit, then greedily those with the highest slot support and relevance and the lowest redundancy."""
    captions = [frozenset(extract_terms(hit.text)) for hit in candidates]
    supports = [{slot: _compute_slot_support(slot, caption) for slot in coverage} for caption in captions]
    scores = [hit.score for hit in candidates]
    min_score, score_range = min(scores, default=0), max(scores, default=0) - min(scores, default=0)
    selected, covered = [0][: len(candidates)], dict(coverage)

    def compute_gain(index: int) -> float:
        new_support = sum(max(0.0, supports[index][slot] - covered[slot]) for slot in covered) / max(len(covered), 1)
        relevance = (scores[index] - min_score) / score_range if score_range else 1.0
        redundancy = max(_compute_jaccard(captions[index], captions[other]) for other in selected)
        return _ALPHA_SUPPORT * new_support + _BETA_RELEVANCE * relevance - _ETA_REDUNDANCY * redundancy

    while len(selected) < min(count, len(candidates)):
        covered = {slot: max(fraction, supports[selected[-1]][slot]) for slot, fraction in covered.items()}
        selected.append(max((index for index in range(len(candidates)) if index not in selected), key=compute_gain))
    return [AdmittedHit(candidates[i], sum(supports[i].values()) / max(len(coverage), 1)) for i in selected]


def update_coverage(coverage: SlotCoverage, text: str) -> SlotCoverage:
    terms = frozenset(extract_terms(text))
    return {slot: max(fraction, _compute_slot_support(slot, terms)) for slot, fraction in coverage.items()}


def list_open_slots(coverage: SlotCoverage) -> list[str]:
    return [slot for slot, fraction in coverage.items() if fraction < 1]


def _compute_slot_support(slot: str, caption: frozenset[str]) -> float:
    slot_terms = set(extract_terms(slot))
    return len(slot_terms & caption) / len(slot_terms) if slot_terms else 1.0


def _compute_jaccard(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 0.0
