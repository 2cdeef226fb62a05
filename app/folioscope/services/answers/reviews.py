"""Combines the reviews of an answer. A review supersedes only the earlier reviews of the same key."""

from collections.abc import Sequence

from folioscope.domain.errors import ConflictError
from folioscope.schemas.responses import Answer, Review, ReviewVerdict
from folioscope.services.erasure.review_redaction import PLACEHOLDER

# The limit per key prevents one reviewer from using up the answer's limit and locking out the others.
MAX_REVIEWS_PER_ANSWER, MAX_REVIEWS_PER_KEY = 200, 20


def select_effective_reviews(reviews: Sequence[Review]) -> list[Review]:
    """Each key's latest review, oldest first; only the `wrong` ones if there are any.

    The `review` filter in `store/queries/answers.py` applies the same rule in SQL.
    """
    latest_indexes = {review.key_id: index for index, review in enumerate(reviews)}
    latest = [reviews[index] for index in sorted(latest_indexes.values())]
    return [review for review in latest if review.verdict == "wrong"] or latest


def get_review_verdict(reviews: Sequence[Review]) -> ReviewVerdict | None:
    return select_effective_reviews(reviews)[-1].verdict if reviews else None


def select_label_review(answer: Answer) -> Review | None:
    """The review that gives the expected answer. None if there is none, if they conflict, or if it is redacted."""
    effective = select_effective_reviews(answer.reviews)
    labeled = [review for review in effective if review.verdict == "right" or review.correction or review.unanswerable]
    expected_answers = {get_expected_answer(answer, review) for review in labeled}
    repeats_rejected_answer = len(labeled) < len(effective) and answer.answer in expected_answers
    is_redacted = any(PLACEHOLDER in (review.correction or "") for review in labeled)
    return labeled[-1] if len(expected_answers) == 1 and not (repeats_rejected_answer or is_redacted) else None


def get_expected_answer(answer: Answer, review: Review) -> str | None:
    return None if review.unanswerable else review.correction or answer.answer


def check_review_limits(reviews: Sequence[Review], key_id: str) -> None:
    """Raise ConflictError if `key_id` may not add to `reviews`."""
    if len(reviews) >= MAX_REVIEWS_PER_ANSWER:
        message = f"The answer has reached the limit of {MAX_REVIEWS_PER_ANSWER} reviews."
    elif sum(review.key_id == key_id for review in reviews) >= MAX_REVIEWS_PER_KEY:
        message = f"Key {key_id} has reached the limit of {MAX_REVIEWS_PER_KEY} reviews of one answer."
    else:
        return
    raise ConflictError("too_many_reviews", message, "Rerun the question and review the new answer.")
