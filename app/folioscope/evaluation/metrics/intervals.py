"""95% confidence intervals over questions. A value is None if the metric does not apply to that question."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy import stats

from folioscope.domain.values import FrozenModel

_RESAMPLE_COUNT = 4000
_BATCH_SIZE = 200  # resamples that are in memory at once

MetricValues = Sequence[float | None]


class Estimate(FrozenModel):
    value: float
    low: float
    high: float
    count: int
    """The number of questions in the sample."""


def estimate_proportion(values: MetricValues) -> Estimate | None:
    """The Wilson interval of `values`, each 0 or 100. For 3 successes out of 3, a bootstrap would have zero width."""
    if not (successes := [bool(value) for value in values if value is not None]):
        return None
    result = stats.binomtest(sum(successes), len(successes))
    low, high = result.proportion_ci(method="wilson")
    return _build_estimate(100 * result.statistic, 100 * low, 100 * high, len(successes))


def estimate_mean(values: MetricValues) -> Estimate | None:
    return estimate_difference(values, [None if value is None else 0.0 for value in values])


def estimate_difference(values: MetricValues, reference: MetricValues) -> Estimate | None:
    """The mean of `values` minus the mean of `reference`, with a paired percentile bootstrap interval."""
    pairs = np.array([values, reference], dtype=float)
    pairs = pairs[:, ~np.isnan(pairs).all(axis=0)]
    if np.isnan(pairs).all(axis=1).any():
        return None
    count = pairs.shape[1]
    samples = tuple(pairs if count > 1 else pairs.repeat(2, axis=1))  # scipy requires two observations
    # A resample is NaN if one side has no value in it. scipy's own interval is then NaN too, so it is not used.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = stats.bootstrap(
            samples,
            _subtract_means,
            n_resamples=_RESAMPLE_COUNT,
            batch=_BATCH_SIZE,
            paired=True,
            method="percentile",
            rng=0,
        )
    low, high = np.nanpercentile(result.bootstrap_distribution, [2.5, 97.5])
    return _build_estimate(_subtract_means(*samples), low, high, count)


def _subtract_means(values: npt.NDArray[np.float64], reference: npt.NDArray[np.float64], axis: int = -1) -> Any:
    return np.nanmean(values, axis=axis) - np.nanmean(reference, axis=axis)


def _build_estimate(value: float, low: float, high: float, count: int) -> Estimate:
    value, low, high = (round(float(number), 3) + 0.0 for number in (value, low, high))  # + 0.0 turns -0.0 into 0.0
    return Estimate(value=value, low=low, high=high, count=count)
