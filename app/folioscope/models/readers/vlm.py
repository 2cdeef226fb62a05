"""Loads a vision-language model and encodes prompts for it. Serving and training share this code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import llguidance.hf
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from folioscope.domain.errors import ContextOverflowError
from folioscope.domain.pages import EncodedImage
from folioscope.domain.readers import ImagePart, Prompt
from folioscope.imaging.images import decode_image
from folioscope.models.devices import select_dtype
from folioscope.models.hub import ModelFiles, fetch_base, read_architecture
from folioscope.models.readers.constraints import escape_special_tokens
from folioscope.models.readers.cpu_weights import compute_in_float32

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class EncodedPrompt:
    inputs: Tensors
    """The model's inputs for a whole prompt."""
    images: list[tuple[str, Tensors]]
    """Each image's SHA-256 and its slice of `inputs`, in the vision tower's input format."""


def load_processor(files: ModelFiles) -> Any:
    return AutoProcessor.from_pretrained((fetch_base(files) or files).directory)


def load_model(files: ModelFiles, device: torch.device, dtype: torch.dtype | None = None) -> Any:
    """A plain transformers model. A LoRA adapter is merged into its base, so it costs nothing at run time."""
    # cuDNN plans attention again for each sequence length, so for each generated token. That doubles a reply's time.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if (base := fetch_base(files)) is None:
        return AutoModelForImageTextToText.from_pretrained(
            files.directory, dtype=dtype or select_dtype(device), device_map=device
        ).eval()
    from peft import PeftModel

    adapted = PeftModel.from_pretrained(load_model(base, device, dtype), files.directory, torch_device=str(device))
    return adapted.merge_and_unload().eval()


def load_serving_model(files: ModelFiles, device: torch.device) -> Any:
    """As `load_model`, for inference only. A bfloat16 checkpoint is not expanded to float32 in memory."""
    architecture = read_architecture(files)
    is_bfloat16 = "bfloat16" in (architecture.get("dtype"), architecture.get("torch_dtype"))
    # Merging an adapter in bfloat16 would round away most of it.
    if select_dtype(device) != torch.float32 or not is_bfloat16 or fetch_base(files):
        return load_model(files, device)
    model = load_model(files, device, torch.bfloat16)
    compute_in_float32(model)
    return model


def build_vocabulary(model: Any, tokenizer: Any) -> llguidance.LLTokenizer:
    """The size is that of the model's logits, which may exceed the tokenizer's vocabulary."""
    return llguidance.hf.from_tokenizer(tokenizer, model.config.get_text_config().vocab_size, tokenizer.eos_token_id)


def check_context_overflow(model: Any, prompt: Prompt, prompt_tokens: int) -> ContextOverflowError | None:
    """Return an error if `prompt_tokens` plus `prompt.max_tokens` exceeds the context length."""
    context_tokens = model.config.get_text_config().max_position_embeddings
    if prompt_tokens + prompt.max_tokens <= context_tokens:
        return None
    message = f"The prompt has {prompt_tokens} tokens; the reader's context length is {context_tokens}."
    return ContextOverflowError("context_overflow", message, "Ask a shorter question.")


def encode_prompt(processor: Any, prompt: Prompt, images: Mapping[str, EncodedImage]) -> EncodedPrompt:
    """Images are already aligned to the model's grid, so none is resized."""
    messages = [
        {
            "role": message.role,
            "content": [
                {"type": "image"}
                if isinstance(part, ImagePart)
                else {"type": "text", "text": escape_special_tokens(processor.tokenizer, part)}
                for part in message.parts
            ],
        }
        for message in prompt.messages
    ]
    # Qwen3.5's template opens a thinking block by default, and the constrained reply would be generated inside it.
    thinking_switch = {"enable_thinking": False} if "enable_thinking" in str(processor.chat_template) else {}
    text = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False, **thinking_switch)
    decoded = [decode_image(images[sha256].data) for sha256 in prompt.images]
    if not decoded:
        return EncodedPrompt(dict(processor(text=[text], return_tensors="pt")), [])
    options = {"do_resize": False, "return_text_replacement_offsets": True, "return_tensors": "pt"}
    inputs = dict(processor(text=[text], images=[decoded], **options))
    [expansions] = inputs.pop("text_replacement_offsets")
    token_counts = [expansion["replacement"].count(processor.image_token) for expansion in expansions]
    return EncodedPrompt(inputs, list(zip(prompt.images, _split_by_image(inputs, token_counts), strict=True)))


def compute_position_ids(model: Any, encoded: EncodedPrompt) -> torch.Tensor:
    """Shape (1, tokens), or for Qwen (3, 1, tokens) with a row each for time, height and width."""
    inputs, token_ids = encoded.inputs, encoded.inputs["input_ids"]
    position_ids = torch.arange(token_ids.shape[1])[None]
    if get_index := getattr(model.base_model, "get_rope_index", None):
        position_ids, _ = get_index(token_ids, inputs["mm_token_type_ids"], image_grid_thw=inputs.get("image_grid_thw"))
    return position_ids


def _split_by_image(inputs: Tensors, token_counts: list[int]) -> list[Tensors]:
    """Qwen's patches and SmolVLM's tiles are concatenated by image, in proportion to each image's token count."""
    axis = 0 if "image_grid_thw" in inputs else 1
    sizes = [count * inputs["pixel_values"].shape[axis] // sum(token_counts) for count in token_counts]
    slices = {name: torch.split(tensor, sizes, axis) for name, tensor in inputs.items() if "pixel" in name}
    if "image_grid_thw" in inputs:
        slices["image_grid_thw"] = torch.split(inputs["image_grid_thw"], 1)
    return [dict(zip(slices, image, strict=True)) for image in zip(*slices.values(), strict=True)]
