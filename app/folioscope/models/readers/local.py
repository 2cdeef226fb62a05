"""A reader that runs in this process, on transformers: SmolVLM, Qwen2-VL, Qwen2.5-VL, Qwen3-VL or Qwen3.5."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from cachetools import LRUCache

from folioscope.domain.errors import ServiceUnavailableError
from folioscope.domain.pages import EncodedImage
from folioscope.domain.readers import Family, Prompt, Reply, Style
from folioscope.models.deferred import build_reader_card
from folioscope.models.devices import resolve_device
from folioscope.models.hub import ModelFiles
from folioscope.models.readers import cpu_attention
from folioscope.models.readers.constraints import ReplyConstraint
from folioscope.models.readers.image_features import ImageFeatureCache
from folioscope.models.readers.vlm import (
    build_vocabulary,
    check_context_overflow,
    compute_position_ids,
    encode_prompt,
    load_processor,
    load_serving_model,
)
from folioscope.system.memory import release_free_memory

_CACHED_TOKENS = {"guided": 1024, "agent": 8192}  # by style; a token of SmolVLM-500M takes 80 kB in float32
_CACHED_FEATURE_BYTES = {"guided": 32 * 2**20, "agent": 256 * 2**20}


@dataclass(frozen=True)
class _CachedPrefix:
    """The key-value cache of an earlier prompt."""

    token_ids: torch.Tensor
    cache: Any


class LocalReader:
    def __init__(
        self, files: ModelFiles, device: str, style: Style | None = None, family: Family | None = None
    ) -> None:
        self._device = resolve_device(device)
        self.card = build_reader_card(files, style, family)
        self._processor, self._model = load_processor(files), load_serving_model(files, self._device)
        self._vocabulary = build_vocabulary(self._model, self._processor.tokenizer)
        if self.card.family == "smolvlm" and self._device.type == "cpu" and self._model.dtype == torch.bfloat16:
            cpu_attention.enable_vision_attention(self._model)
        cached_tokens = _CACHED_TOKENS[self.card.style]
        self._prefixes: LRUCache[tuple[str, ...], _CachedPrefix] = LRUCache(cached_tokens, lambda p: len(p.token_ids))
        # The recurrent state of linear attention cannot be rolled back to a shared prefix.
        layer_types = getattr(self._model.config.get_text_config(), "layer_types", None) or ()
        self._max_prefix_tokens = 0 if "linear_attention" in layer_types else cached_tokens
        self._features = ImageFeatureCache(self._model, _CACHED_FEATURE_BYTES[self.card.style])
        self._lock = threading.Lock()

    def reply(self, prompt: Prompt, images: Mapping[str, EncodedImage]) -> Reply:
        with self._lock, torch.inference_mode():
            encoded = encode_prompt(self._processor, prompt, images)
            token_ids = encoded.inputs["input_ids"][0]
            if overflow := check_context_overflow(self._model, prompt, len(token_ids)):
                raise overflow
            constraint = ReplyConstraint(self._vocabulary, prompt)
            is_cacheable = bool(prompt.images) and len(token_ids) <= self._max_prefix_tokens
            try:
                cached_inputs = self._reuse_prefix_cache(token_ids, prompt) or self._features.build_inputs(
                    self._features.get_features(encoded)
                )
                self._free_memory(len(token_ids) if is_cacheable else 0)
                text_inputs = {
                    name: value.to(self._device) for name, value in encoded.inputs.items() if "pixel" not in name
                }
                # Without position_ids, Qwen resumes a cache with the position offsets of its previous prompt.
                text_inputs["position_ids"] = compute_position_ids(self._model, encoded).to(self._device)
                output = self._generate(text_inputs | cached_inputs, prompt, constraint)
            except torch.OutOfMemoryError as error:
                self._prefixes.clear()
                hint = "Free GPU memory, or serve the reader with vLLM."
                raise ServiceUnavailableError(
                    "reader_unavailable", "The reader ran out of GPU memory.", hint
                ) from error
            if is_cacheable:
                self._prefixes[tuple(prompt.images)] = _CachedPrefix(token_ids, output.cache)
            self._free_memory()
            new_ids = output.sequences[0, len(token_ids) :]
            return Reply(
                text=self._processor.tokenizer.decode(new_ids, skip_special_tokens=True).strip(),
                input_tokens=len(token_ids),
                output_tokens=len(new_ids),
                probability=round(min(constraint.token_probabilities), 4),
                truncated=not constraint.finished,
            )

    def _free_memory(self, incoming_token_count: int = 0) -> None:
        """Evict the prefixes that a new one would displace before it is computed, which lowers the peak."""
        while self._prefixes.currsize + incoming_token_count > self._prefixes.maxsize:
            self._prefixes.popitem()
        if self._device.type == "cpu":
            release_free_memory()

    def _generate(self, inputs: dict[str, Any], prompt: Prompt, constraint: ReplyConstraint) -> Any:
        sampling = {"temperature": prompt.temperature, "top_k": 0, "top_p": 1.0} if prompt.temperature else {}
        return self._model.generate(
            **inputs,
            **sampling,
            do_sample=bool(sampling),
            repetition_penalty=1.0,  # a penalty on the prompt's tokens would discourage quoting the page
            max_new_tokens=prompt.max_tokens,
            logits_processor=[constraint],
            stopping_criteria=[constraint.is_complete],
            return_dict_in_generate=True,
        )

    def _reuse_prefix_cache(self, token_ids: torch.Tensor, prompt: Prompt) -> dict[str, Any] | None:
        """Return the key-value cache of an earlier prompt with the same leading tokens and images, if any."""
        prefix = self._prefixes.pop(tuple(prompt.images), None)
        if prefix is None:
            return None
        max_length = min(len(token_ids) - 1, len(prefix.token_ids))
        shared_length = int((token_ids[:max_length] == prefix.token_ids[:max_length]).cumprod(0).sum())
        if (token_ids[shared_length:] == self._model.config.image_token_id).any():
            return None
        prefix.cache.crop(shared_length - prefix.cache.get_seq_length())
        return {"cache": prefix.cache}
