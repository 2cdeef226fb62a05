"""Verifies the claims of a small reader by binding them to the structure of the page."""

from collections.abc import Sequence

from folioscope.agent.decisions import Draft, DraftClaim
from folioscope.agent.episode import Episode
from folioscope.agent.verification.claims import ClaimCheck, ClaimLocation, LocatedClaim, Verification

_NOT_BOUND = "The cited region does not clearly tie this value to what was asked."


class BindingVerifier:
    def verify_draft(
        self, episode: Episode, draft: Draft, claims: Sequence[LocatedClaim], *, checks_answer: bool
    ) -> Verification:
        verdicts = (any(_is_bound(episode, item.claim, location) for location in item.locations) for item in claims)
        return Verification([ClaimCheck(None if is_bound else _NOT_BOUND) for is_bound in verdicts])


def _is_bound(episode: Episode, claim: DraftClaim, location: ClaimLocation) -> bool:
    """The bound occurrence of the value must be the cited one."""
    if not ((match := location.match) and match.exact):
        return False
    binding = episode.bind(episode.question, claim.value)
    return binding.result.outcome == "bound" and any(
        page.source == location.item.view.spot.source and match.box.contains_center(value.value_box)
        for page, value in zip(binding.pages, binding.result.evidence, strict=True)
    )
