import pytest

from folioscope.domain.errors import InvalidRequestError
from folioscope.evaluation.metrics import intervals
from folioscope.evaluation.metrics.coverage import PageKey, compute_compactness, compute_coverage
from folioscope.evaluation.metrics.definitions import QuestionResult, estimate_differences, estimate_metrics
from folioscope.evaluation.variants import Variant, parse_variants


def make_results(*rows):
    return [
        QuestionResult(policy="auto", question_id=str(index), answerable=answerable, status=status, correct=correct)
        for index, (answerable, status, correct) in enumerate(rows)
    ]


def test_each_metric_counts_only_applicable_questions_and_no_outages():
    estimates = estimate_metrics(
        make_results(
            (True, "answered", True),
            (True, "uncertain", True),
            (True, "answered", False),
            (True, "not_found", False),
            (True, "outage", None),
            (False, "answered", False),
            (False, "uncertain", False),
            (False, "uncertain", False),
            (False, "not_found", True),
            (False, "outage", None),
        )
    )
    assert {key: (estimate.value, estimate.count) for key, estimate in estimates.items() if estimate} == {
        "accuracy": (50, 4),
        "answered_precision": (33.333, 3),
        "answered_share": (37.5, 8),
        "answered_right": (25, 4),
        "declined_unanswerable": (75, 4),
        "not_found_unanswerable": (25, 4),
    }


def test_coverage_and_compactness_distinguish_documents():
    gold, chain = (
        {PageKey("a", 1), PageKey("a", 2)},
        {PageKey("a", 1), PageKey("b", 2), PageKey("a", 3), PageKey("a", 4)},
    )
    assert (compute_coverage(chain, gold), compute_compactness(chain, gold)) == (0.5, 0.25)
    assert (compute_coverage(set(), gold), compute_compactness(set(), gold)) == (0, 0)
    assert (compute_coverage(chain, set()), compute_compactness(chain, set())) == (None, None)


@pytest.mark.parametrize(("success_count", "count", "low", "high"), [(3, 3, 43.85, 100), (50, 100, 40.38, 59.62)])
def test_rate_uses_the_wilson_interval(success_count, count, low, high):
    estimate = intervals.estimate_proportion([100] * success_count + [0] * (count - success_count))
    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=0.01)


def test_paired_difference_detects_a_small_constant_gain():
    slow = [float(seconds) for seconds in range(1, 101)]
    fast = [seconds - 0.5 for seconds in slow]
    assert intervals.estimate_mean(slow).high - intervals.estimate_mean(slow).low == pytest.approx(
        2 * 1.96 * 2.887, rel=0.05
    )
    difference = intervals.estimate_difference(fast, slow)
    assert (difference.value, difference.low, difference.high) == (-0.5, -0.5, -0.5)


def test_differences_pair_by_question_and_exclude_outages():
    current = make_results((True, "uncertain", True), (True, "uncertain", False), (True, "outage", None))
    reference = make_results((True, "answered", True), (True, "outage", None), (True, "answered", False))
    differences = estimate_differences(current, reference[::-1])
    assert (differences["accuracy"].value, differences["accuracy"].count) == (0, 1)
    assert differences["answered_precision"] is None
    assert set(estimate_differences(current[2:], reference).values()) == {None}


def test_variants_are_named_by_their_disabled_components():
    assert parse_variants(["score-zoom-consolidation, taec", "score-consolidation-zoom"]) == [
        Variant("score", ("consolidation", "zoom")),
        Variant("taec"),
    ]
    assert [variant.name for variant in parse_variants(["all"])] == ["auto", "score", "taec", "react", "single"]
    for text, message in (("best", "not a policy"), ("score-luck", "not a component")):
        with pytest.raises(InvalidRequestError, match=message):
            parse_variants([text])


def test_resamples_without_a_value_on_one_side_are_ignored():
    difference = intervals.estimate_difference([100, None, None], [0, 0, 0])
    assert (difference.value, difference.low, difference.high, difference.count) == (100, 100, 100, 3)
