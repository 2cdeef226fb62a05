"""Builds a verified claim with its citations."""

from collections import Counter
from collections.abc import Sequence

from folioscope.agent.episode import Episode
from folioscope.agent.evidence import zoom
from folioscope.agent.evidence.grounding import ValueMatch, locate_list_items
from folioscope.agent.verification.bound_answers import build_bound_citations
from folioscope.agent.verification.claims import ClaimCheck, ClaimLocation, LocatedClaim
from folioscope.domain.answers import Citation, Claim, Verdict

_CROP_PIXELS = 1_048_576
_MAX_CROPS_PER_ENTRY = 12  # beyond this, the citations of an entry show the image that the reader saw


def build_claims(
    episode: Episode, located_claims: Sequence[LocatedClaim], checks: Sequence[ClaimCheck], *, is_disputed: bool
) -> tuple[Claim, ...]:
    counts = Counter(location.item.entry.number for located in located_claims for location in located.locations)
    claims = []
    for located, check in zip(located_claims, checks, strict=True):
        citations = [
            citation
            for location in located.locations
            for citation in _cite_location(
                episode, located, location, check, crops=counts[location.item.entry.number] <= _MAX_CROPS_PER_ENTRY
            )
        ]
        verdict: Verdict = "disputed" if is_disputed else "unsupported" if check.failure else "supported"
        claim = located.claim
        claims.append(
            Claim(text=claim.text, value=claim.value, verdict=verdict, citations=tuple(citations), reason=check.failure)
        )
    return tuple(claims)


def _cite_location(
    episode: Episode, located: LocatedClaim, location: ClaimLocation, check: ClaimCheck, *, crops: bool
) -> list[Citation]:
    claim, view, entry_number = located.claim, location.item.view, location.item.entry.number
    if (binding := check.binding) and binding.pages[0].source == view.spot.source:
        return build_bound_citations(episode, view, binding.result.evidence, entry_number, binding.label_pages)

    def build_citation(match: ValueMatch | None) -> Citation:
        box = match.box if match else claim.box
        crop = episode.view(zoom.zoom_to_box(view.spot, box), _CROP_PIXELS) if box and crops else view
        return Citation(
            source=view.spot.source,
            label=view.spot.label,
            box=box or view.spot.box,
            quote=match.quote if match else None,
            entry=entry_number,
            image=view.image,
            crop=crop.image,
        )

    if location.match or claim.quote == "":
        return [build_citation(location.match)]
    matches = locate_list_items(claim.value, view.words, f"{claim.question} {claim.text}")
    return [build_citation(match) for match in matches] or [build_citation(None)]
