"""Stores a trained model's card in a file beside its weights, or in a model alias on the inference server."""

import base64
import os
import zlib
from pathlib import Path

from folioscope.domain.errors import ConfigurationError
from folioscope.domain.readers import TrainingCard

CARD_FILE = "folioscope.json"
_ALIAS_PREFIX = "folioscope-card-"
_MAX_CARD_BYTES = 100_000


def find_card(directory: Path) -> TrainingCard | None:
    path = directory / CARD_FILE
    return read_card(path) if os.path.isfile(path) else None  # noqa: PTH113 (False on a PermissionError)


def read_card(path: Path) -> TrainingCard:
    try:
        return TrainingCard.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        raise _build_invalid_card_error(str(path)) from error


def write_card(directory: Path, card: TrainingCard) -> None:
    (directory / CARD_FILE).write_text(card.model_dump_json(indent=1), encoding="utf-8")


def encode_card_alias(card: TrainingCard) -> str:
    """Encode `card` as a model name, the only model metadata that an OpenAI-compatible server reports."""
    payload = base64.urlsafe_b64encode(zlib.compress(card.model_dump_json().encode(), 9))
    return _ALIAS_PREFIX + payload.decode().rstrip("=")  # vLLM splits `--lora-modules` at "="


def decode_card_alias(alias: str) -> TrainingCard | None:
    if not alias.startswith(_ALIAS_PREFIX):
        return None
    try:
        payload = base64.urlsafe_b64decode(alias.removeprefix(_ALIAS_PREFIX) + "==")
        return TrainingCard.model_validate_json(zlib.decompressobj().decompress(payload, _MAX_CARD_BYTES))
    except (ValueError, zlib.error) as error:
        raise _build_invalid_card_error("the model's alias on its server") from error


def _build_invalid_card_error(location: str) -> ConfigurationError:
    hint = "Write it again with `folioscope train export`."
    return ConfigurationError("invalid_model_card", f"The trained model's card in {location} cannot be read.", hint)
