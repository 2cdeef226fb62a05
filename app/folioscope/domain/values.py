import itertools
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

MAX_REPORTED_ERRORS = 3


class FrozenModel(BaseModel):
    """An immutable record that can be stored as JSON and read back."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class StrictModel(FrozenModel):
    """A settings group or a request. Unknown keys are rejected."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _truncate_unknown_keys(cls, data: Any) -> Any:
        """Pydantic builds one error for each unknown key, so only those that are reported are passed on."""
        if not isinstance(data, dict) or len(data) <= len(cls.model_fields) + MAX_REPORTED_ERRORS:
            return data
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        unknown_keys = itertools.islice((key for key in data if key not in known_keys), MAX_REPORTED_ERRORS)
        return {key: data[key] for key in (*known_keys, *unknown_keys) if key in data}


class ModelId(FrozenModel):
    """Identifies a model's exact weights."""

    name: str
    revision: str | None
    """The hub commit, a digest of a local directory, or null if a remote server does not report it."""


class EmbedderCard(FrozenModel):
    """The parameters that determine an embedder's vectors. Vectors with different cards are not comparable."""

    model: ModelId
    dimensions: int
    recipe: dict[str, str | int]
    """The remaining parameters: loader, prefixes, patch limit and pooling."""
