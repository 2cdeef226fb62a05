"""Visual detail allocation (TAEC section 3.4). The paper does not publish its constants; these are ours."""

import math
from collections.abc import Sequence

_KAPPA_ENERGY_WEIGHT, _TAU_SHARPNESS = 0.5, 2.0
_FULL_PRESSURE_CHARS = 12_000
_DENSE_CAPTION_CHARS = 600


def estimate_detail(caption: str, slot_support: float) -> float:
    """Estimate a page's benefit from resolution, from 0 to 1. It grows with text density and `slot_support`."""
    return (min(1.0, len(caption) / _DENSE_CAPTION_CHARS) + slot_support) / 2


def allocate_pixels(
    energies: Sequence[float], details: Sequence[float], pixel_budget: int, context_chars: int
) -> list[int]:
    """Split `pixel_budget` among the images. It grows with `context_chars`, up to twofold, to balance the text."""
    budget = pixel_budget * (1 + min(1.0, context_chars / _FULL_PRESSURE_CHARS))
    benefits = [_TAU_SHARPNESS * energy * detail for energy, detail in zip(energies, details, strict=True)]
    weights = [math.exp(benefit - max(benefits)) for benefit in benefits]
    return [
        math.floor(
            budget
            * (_KAPPA_ENERGY_WEIGHT * energy / sum(energies) + (1 - _KAPPA_ENERGY_WEIGHT) * weight / sum(weights))
        )
        for energy, weight in zip(energies, weights, strict=True)
    ]
