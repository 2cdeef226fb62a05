"""A policy with some of its components disabled, named like `score-consolidation`."""

from collections.abc import Iterable
from typing import NamedTuple, get_args

from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.readers import PolicyName
from folioscope.schemas.requests import Component


class Variant(NamedTuple):
    policy: str
    without: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "-".join((self.policy, *self.without))


def parse_variants(texts: Iterable[str]) -> list[Variant]:
    policies, components = get_args(PolicyName), get_args(Component)
    variants = []
    for name in (name.strip().lower() for text in texts for name in text.split(",")):
        policy, *without = name.split("-")
        if policy not in (*policies, "all"):
            raise InvalidRequestError(
                "unknown_policy", f"`{policy}` is not a policy.", f"Use {', '.join(policies)} or all."
            )
        if unknown := [component for component in without if component not in components]:
            raise InvalidRequestError(
                "unknown_component", f"`{unknown[0]}` is not a component.", f"Use {', '.join(components)}."
            )
        variants += [
            Variant(policy_name, tuple(sorted(set(without))))
            for policy_name in (policies if policy == "all" else [policy])
        ]
    return list(dict.fromkeys(variants))
