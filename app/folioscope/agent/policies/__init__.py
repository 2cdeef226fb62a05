"""The five policies, and their versions. Each owns control flow only."""

POLICY_VERSIONS = {"auto": "3", "score": "3", "taec": "3", "react": "3", "single": "3"}
"""Raise a policy's version with any change, also in shared code, to its prompts, steps or conclusions."""

_VERSION_BY_SOURCE_HASH = {"d4b191d4de4bf355": "1"}  # release 0.1.0 recorded a hash of its source text


def normalize_policy_version(recorded_version: str) -> str:
    return _VERSION_BY_SOURCE_HASH.get(recorded_version, recorded_version)
