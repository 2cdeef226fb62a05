"""Selects and loads the models. Each is loaded lazily, and only by a process that needs it."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from folioscope.agent.fingerprint import require_current_prompts
from folioscope.domain.embedding import Embedder
from folioscope.domain.readers import Reader, ReaderCard, TextReader, TrainingCard
from folioscope.domain.values import ModelId
from folioscope.models.deferred import DeferredReader, DeferredTextReader, build_reader_card
from folioscope.models.hub import ModelFiles, fetch_base, fetch_model
from folioscope.models.presets.hardware import estimate_deferred_gpu_gib
from folioscope.models.readers.remote import RemoteReader
from folioscope.models.readers.server.transport import create_http_client
from folioscope.models.readers.training_card import find_card, read_card
from folioscope.schemas.operations import EmbedderSpec
from folioscope.settings import Profile, ReaderSettings, Settings
from folioscope.system.lazy import Lazy
from folioscope.system.memory import release_free_memory

if TYPE_CHECKING:
    from folioscope.models.text.reranker import Reranker

log = structlog.get_logger()
_DEFAULT_READERS = {"cpu": "HuggingFaceTB/SmolVLM-500M-Instruct", "gpu": "Qwen/Qwen2.5-VL-7B-Instruct"}
_DEFAULT_EMBEDDERS = {"cpu": "intfloat/e5-small-v2", "gpu": "tencent/EVIE-Preview-4.5B"}
_PAPERS_EMBEDDER = "vidore/colqwen2.5-v0.2"
_EMBEDDER_GIB, _READER_GIB = 11, 20  # bfloat16 weights plus activations
_LOAD_LOCK = threading.RLock()  # transformers changes process-wide state while it loads a model


def get_profile_embedder(profile: Profile, loader: str | None = None) -> dict[str, str]:
    if profile == "gpu" and loader == "colpali-engine":  # it loads only ColQwen2.5
        return {"model": _PAPERS_EMBEDDER, "loader": loader}
    return {"model": _DEFAULT_EMBEDDERS[profile], "loader": "text" if profile == "cpu" else "sentence-transformers"}


def detect_profile(settings: Settings) -> Profile:
    if not _may_have_gpu():
        return "cpu"
    prepare_torch()
    from folioscope.models.devices import measure_free_gpu_gib

    url, model = settings.reader.url, settings.reader.model or ""
    required_gib = _EMBEDDER_GIB + (estimate_deferred_gpu_gib(url, model) if url else _READER_GIB)
    return "gpu" if measure_free_gpu_gib(settings.device or "cuda") >= required_gib else "cpu"


def prepare_torch() -> None:
    """Set the environment defaults that the libraries read at import time."""
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # idle threads that spin longer starve OCR and each other
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("USE_HUB_KERNELS", "0")  # on a GPU, loading a model would download code and run it
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")  # 1024 keep 130 MB of a released encoder's kernels
    if not _may_have_gpu():  # PyTorch would import this GPU compiler, which takes a second and 70 MB
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ModelConfig:
    """The settings, with the profile's defaults filled in."""

    settings: Settings
    profile: Profile
    indexed_with: EmbedderSpec | None = None
    """The spec of the current index, if any. It overrides the embedder settings."""

    @property
    def device(self) -> str:
        return self.settings.device or ("cuda" if self.profile == "gpu" else "cpu")

    @property
    def reader(self) -> ModelId:
        return ModelId(
            name=self.settings.reader.model or _DEFAULT_READERS[self.profile], revision=self.settings.reader.revision
        )

    @property
    def embedding(self) -> EmbedderSpec:
        configured = {"revision": None} | self.settings.embedder.model_dump(exclude_none=True)
        defaults = get_profile_embedder(self.profile, self.settings.embedder.loader)
        return self.indexed_with or EmbedderSpec.model_validate(defaults | configured)

    @property
    def embedder(self) -> ModelId:
        return ModelId(name=self.embedding.model, revision=self.embedding.revision)

    @property
    def embeds_text(self) -> bool:
        return self.embedding.loader == "text"

    @property
    def reranks(self) -> bool:
        return self.embeds_text if self.settings.text.rerank is None else self.settings.text.rerank

    def list_local_models(self) -> dict[str, ModelId]:
        """Return the models that run in this process, keyed by role."""
        text = self.settings.text
        models = {"embedder": self.embedder, "text reader": ModelId(name=text.reader, revision=None)}
        if self.reranks:
            models["reranker"] = ModelId(name=text.reranker, revision=None)
        return models if self.settings.reader.url else {"reader": self.reader, **models}

    def pull_models(self) -> dict[str, ModelFiles]:
        files_by_role = {
            role: fetch_model(model.name, model.revision) for role, model in self.list_local_models().items()
        }
        return files_by_role | {
            f"{role}'s base": base for role, files in files_by_role.items() if (base := fetch_base(files))
        }


class ModelLoader:
    def __init__(self, config: ModelConfig) -> None:
        prepare_torch()
        self.config = config
        # A remote reader may hang, so it does not take the lock that the other models need.
        self.reader = Lazy(self._load_reader, None if config.settings.reader.url else _LOAD_LOCK)
        self.text_reader = Lazy(self._load_text_reader, _LOAD_LOCK)
        self.embedder = Lazy(self._load_embedder, _LOAD_LOCK)
        self.reranker = Lazy(self._load_reranker, _LOAD_LOCK)
        self._reranker_id = Lazy(lambda: fetch_model(config.settings.text.reranker).id)

    def preload_readers(self) -> None:
        """Load the weights of the local readers, which otherwise wait for their first call."""
        # A remote reader may still be starting.
        for reader in (self.text_reader(), None if self.config.settings.reader.url else self.reader()):
            if isinstance(reader, DeferredReader | DeferredTextReader):
                reader.load()
        release_free_memory()

    def rerank(self, query: str, passages: Sequence[str]) -> list[float]:
        return self.reranker().rerank(query, passages)

    def get_reranker_id(self) -> ModelId | None:
        return self._reranker_id() if self.config.reranks else None

    def list_quantized_models(self, *models: ModelId | None) -> tuple[str, ...]:
        from folioscope.models.text.encoders import is_quantized

        return tuple(model.name for model in models if model and is_quantized(model, self.config.device))

    def _load_reader(self) -> Reader:
        options, model = self.config.settings.reader, self.config.reader
        configured_card = read_card(options.card) if options.card else None
        if options.url:
            api_key = options.api_key.get_secret_value() if options.api_key else None
            http = create_http_client(options.url, api_key, options.timeout_s)
            server_options = options.model_dump(
                include={"dialect", "family", "style", "attempts", "context_tokens", "thinking_tokens"}
            )
            remote = RemoteReader(http, model, training=configured_card, **server_options)
            if remote.card.training:
                require_current_prompts(model.name, remote.card.training.prompting)
            return remote
        files, device = fetch_model(model.name, model.revision), self.config.device

        def load_weights() -> Reader:
            _prepare_loading(files)
            from folioscope.models.readers.local import LocalReader

            return LocalReader(files, device, options.style, options.family)

        card = build_reader_card(files, options.style, options.family)
        card = _apply_training_card(card, configured_card or find_card(files.directory), options)
        return DeferredReader(card, Lazy(load_weights, _LOAD_LOCK))

    def _load_text_reader(self) -> TextReader:
        files = fetch_model(self.config.settings.text.reader)

        def load_weights() -> TextReader:
            _prepare_loading(files)
            from folioscope.models.text.span_reader import SpanReader

            return SpanReader(files)

        return DeferredTextReader(files.id, Lazy(load_weights, _LOAD_LOCK))

    def _load_reranker(self) -> "Reranker":
        files = fetch_model(self.config.settings.text.reranker)
        _prepare_loading(files, for_torch=False)
        from folioscope.models.text.reranker import Reranker

        return Reranker(files, self.config.device)

    def _load_embedder(self) -> Embedder:
        options = self.config.embedding
        files = fetch_model(options.model, options.revision)
        _prepare_loading(files, for_torch=not self.config.embeds_text)
        if self.config.embeds_text:
            from folioscope.models.embedders.text import TextEmbedder

            return TextEmbedder(files, self.config.device)
        from folioscope.models.embedders.colqwen import load_colqwen

        return load_colqwen(
            files,
            device=self.config.device,
            loader="colpali-engine" if options.loader == "colpali-engine" else "sentence-transformers",
            batch_size=self.config.settings.embedder.batch_size,
            **options.model_dump(include={"max_patches", "pool_factor"}),
        )


def _apply_training_card(card: ReaderCard, training: TrainingCard | None, options: ReaderSettings) -> ReaderCard:
    if training is None:
        return card
    require_current_prompts(card.model.name, training.prompting)
    family, style = options.family or training.prompting.family, options.style or training.prompting.style
    return ReaderCard(model=card.model, family=family, style=style, training=training)


def _prepare_loading(files: ModelFiles, *, for_torch: bool = True) -> None:
    log.info("loading_model", model=files.id.name, revision=files.id.revision)
    if for_torch:
        from transformers import logging

        logging.disable_progress_bar()


def _may_have_gpu() -> bool:
    """Whether an NVIDIA or AMD driver is installed. Importing PyTorch to ask it takes seconds."""
    if "torch" in sys.modules or Path("/dev/kfd").exists() or Path("/dev/dxg").exists():
        return True
    with contextlib.suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return False
