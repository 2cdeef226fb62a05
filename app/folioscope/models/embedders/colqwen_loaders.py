"""The two libraries that can run a ColQwen checkpoint, behind one interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
from PIL import Image
from sentence_transformers import MultiVectorEncoder
from sentence_transformers.base.modules import Dense
from sentence_transformers.util import batch_to_device
from transformers import AutoConfig

from folioscope.domain.errors import ConfigurationError
from folioscope.models.devices import select_dtype
from folioscope.models.embedders.colqwen_attention import batch_windows
from folioscope.models.embedders.colqwen_checks import check_adapter, check_base, check_projections
from folioscope.models.embedders.colqwen_layers import optimize_layers


class ColQwenEncoder(Protocol):
    """The `prepare_*` methods run on the CPU and may overlap with `encode`. No method is itself thread-safe."""

    processor: Any
    query_prefix: str

    def prepare_images(self, images: Sequence[Image.Image]) -> Any: ...

    def prepare_query(self, query: str) -> Any: ...

    def encode(self, prepared: Any) -> list[torch.Tensor]:
        """Return CPU tensors with one row per token and no padding."""


class SentenceTransformersEncoder:
    """The checkpoint's chat template adds the query prefix and the augmentation tokens."""

    def __init__(self, directory: Path, device: torch.device) -> None:
        self._model = MultiVectorEncoder(
            str(directory), device=str(device), local_files_only=True, model_kwargs={"dtype": select_dtype(device)}
        )
        batch_windows(self._model.eval())
        projection_count = sum(isinstance(module, Dense) for module in self._model)
        check_projections(projection_count, directory)
        check_base(self._model.transformers_model)
        # A separate projection module is stored with its adapter weights already merged.
        check_adapter(self._model.transformers_model, directory, with_projection=not projection_count)
        optimize_layers(self._model)
        if not self._model.supports("image"):
            hint = "Choose a visual retriever, such as tencent/EVIE-Preview-4.5B."
            raise ConfigurationError("unsupported_model", "The embedder does not accept images.", hint)
        self.processor = self._model.processor
        probe, _ = self.prepare_query("PROBE")
        self.query_prefix: str = self.processor.tokenizer.decode(probe["input_ids"][0]).partition("PROBE")[0]

    def prepare_images(self, images: Sequence[Image.Image]) -> Any:
        return self._prepare(list(images), "document", "passage", "corpus")

    def prepare_query(self, query: str) -> Any:
        # A plain string that resembles an image path or URL would be opened as an image.
        return self._prepare([{"text": query}], "query")

    def encode(self, prepared: Any) -> list[torch.Tensor]:
        features, task = prepared
        with torch.inference_mode():
            output = self._model(batch_to_device(features, self._model.device), task=task)
        return _remove_padding(output["token_embeddings"], output["attention_mask"])

    def _prepare(self, inputs: list[Any], task: str, *fallback_prompt_names: str) -> Any:
        """Preprocess `inputs` with the prompt that `encode_query` or `encode_document` would select."""
        prompts, names = self._model.prompts, (task, *fallback_prompt_names, self._model.default_prompt_name)
        prompt = next((prompts[name] for name in names if name in prompts), None)
        return self._model.preprocess(inputs, prompt=prompt, task=task), task


class ColpaliEngineEncoder:
    query_prefix = "Query: "  # ColQwen2.5 was trained with it, but colpali-engine omits it since 0.3.13

    def __init__(self, directory: Path, device: torch.device) -> None:
        try:
            from colpali_engine.models import ColQwen2_5, ColQwen2_5_Processor
        except ImportError as error:
            hint = "Install `folioscope[colpali]`, or use the sentence-transformers loader."
            raise ConfigurationError("missing_extra", f"colpali-engine cannot be imported: {error}.", hint) from error
        if (model_type := AutoConfig.from_pretrained(directory).model_type) != "qwen2_5_vl":
            message = f"The colpali-engine loader supports only ColQwen2.5, but model_type is {model_type}."
            raise ConfigurationError("unsupported_model", message, "Use the sentence-transformers loader.")
        self._model = ColQwen2_5.from_pretrained(str(directory), dtype=select_dtype(device), device_map=device).eval()
        batch_windows(self._model)
        check_base(self._model)
        check_adapter(self._model, directory, with_projection=True)
        optimize_layers(self._model)
        self.processor = ColQwen2_5_Processor.from_pretrained(directory)
        self.processor.query_prefix = self.query_prefix

    def prepare_images(self, images: Sequence[Image.Image]) -> Any:
        return self.processor.process_images(images)

    def prepare_query(self, query: str) -> Any:
        return self.processor.process_queries([query])

    def encode(self, prepared: Any) -> list[torch.Tensor]:
        with torch.inference_mode():
            return _remove_padding(self._model(**prepared.to(self._model.device)), prepared["attention_mask"])


def _remove_padding(batch: torch.Tensor, masks: torch.Tensor) -> list[torch.Tensor]:
    """Masking on the GPU would synchronize once per page."""
    return [rows[mask] for rows, mask in zip(batch.cpu(), masks.cpu().bool(), strict=True)]
