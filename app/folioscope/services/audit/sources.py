"""The `sources.json` member of a bundle: what was searched, and which files the evidence is from."""

from pydantic import Field, JsonValue

from folioscope.domain.values import FrozenModel


class QuestionScope(FrozenModel):
    collection: str
    collections: list[str] | None = Field(default=None, exclude_if=lambda names: names is None)
    document_ids: list[str] | None = None
    filter: dict[str, JsonValue] | None = None


class BundleSourceFile(FrozenModel):
    document_id: str
    version_id: str
    version: int
    name: str
    sha256: str
    """The SHA-256 of the file as it was uploaded."""
    size_bytes: int


class BundleSources(FrozenModel):
    question_scope: QuestionScope
    files: list[BundleSourceFile]
    """The files from which the bundle contains an image."""
