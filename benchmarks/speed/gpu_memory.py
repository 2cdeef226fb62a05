"""Peak GPU memory and time of the in-process reader, SFT and GRPO at Qwen2.5-VL-7B's size, on random weights.

    python -m benchmarks.speed.gpu_memory DIRECTORY           # needs the `dev` and `train` extras, and 18 GB of disk
    python -m benchmarks.speed.gpu_memory DIRECTORY --tiny    # a tiny model, to check the script on a CPU

DIRECTORY keeps the model and the training data between runs. The tokenizer has one token per byte, so text takes
about four times its real token count. Prints one JSON line for each stage.
"""

import argparse
import gc
import json
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from benchmarks.speed.full_size import QWEN_7B, get_peak_memory
from folioscope.agent.options import RunOptions
from folioscope.domain.pages import EncodedImage
from folioscope.domain.readers import ImagePart, Message, Prompt
from folioscope.imaging.images import encode_image
from folioscope.models.hub import fetch_model
from folioscope.models.readers.local import LocalReader
from folioscope.runtime.model_loader import prepare_torch
from folioscope.training.episodes import EpisodeScore
from folioscope.training.grpo.learner import Learner
from folioscope.training.grpo.local_sampler import LocalSampler
from folioscope.training.grpo.objective import compute_call_advantages
from folioscope.training.grpo.rollouts import Rollout
from folioscope.training.grpo.sampling import SampleRequest
from folioscope.training.processes import join_processes, select_precision
from folioscope.training.recipe import list_builtin_recipes
from folioscope.training.sft import fine_tune
from folioscope.training.student import InitialModel, Student
from tests.tiny_models import make_noise_image, save_qwen2_5_vl
from tests.training.training_fixture import TrainingFixture

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_TEXT_TOKENS, _REPLY_TOKENS = 2000, 128
_REPLY_SCHEMA = {"type": "string", "minLength": 4 * _REPLY_TOKENS}  # so that no reply ends before `max_tokens`


def prepare_fixture(directory: Path, *, tiny: bool) -> TrainingFixture:
    """The `lora` recipe on a random base model, and distilled episodes for four generated questions."""
    fixture, base = TrainingFixture(directory), directory / "base"
    if not base.exists():
        with torch.device(_DEVICE):
            save_qwen2_5_vl(base, 128_000, dtype=torch.bfloat16, **({} if tiny else QWEN_7B))
    recipe = list_builtin_recipes()["lora"].read_text().replace("Qwen/Qwen2.5-VL-7B-Instruct", str(base))
    (directory / "recipe.toml").write_text(recipe)
    if not (directory / "distilled").exists():
        from examples.training.catalogs import generate_dataset
        from tests.service import run_service

        generate_dataset(directory, "train", 4)
        with run_service(directory / "data") as service:
            for path in (directory / "documents").iterdir():
                service.ingest(path.read_bytes(), path.name)
        with fixture.open_corpus() as corpus:
            fixture.run_distillation(corpus, directory / "distilled")
    return fixture


def make_prompt(options: RunOptions, image_count: int, seed: int) -> tuple[Prompt, dict[str, EncodedImage]]:
    """Each image has the most pixels that `options.page_pixels` allows on the 28 px grid."""
    columns = int((options.page_pixels / 2) ** 0.5) // 28
    size = (28 * columns, 28 * (options.page_pixels // 28**2 // columns))
    images = [encode_image(make_noise_image(*size, 100 * seed + index)) for index in range(image_count)]
    parts = (*(ImagePart(sha256=image.sha256) for image in images), "x" * (_TEXT_TOKENS + seed))
    messages = (Message(role="user", parts=parts),)
    prompt = Prompt(messages=messages, max_tokens=_REPLY_TOKENS, json_schema=_REPLY_SCHEMA, temperature=1)
    return prompt, {image.sha256: image for image in images}


def run_reader(fixture: TrainingFixture, _: Path) -> Any:
    """Each prompt is sent twice. The second call reuses the attention cache if that holds the prompt."""
    reader, options, calls = LocalReader(fetch_model(fixture.load_recipe().base), _DEVICE), RunOptions(), []
    for seed, image_count in enumerate([1, 4, options.max_images]):
        for prompt, images in [make_prompt(options, image_count, seed)] * 2:
            started = time.perf_counter()
            reply = reader.reply(prompt, images)
            seconds = round(time.perf_counter() - started, 1)
            calls.append({"tokens": [reply.input_tokens, reply.output_tokens], "seconds": seconds} | get_peak_memory())
    return calls


def run_sft(fixture: TrainingFixture, output_directory: Path) -> Any:
    steps: list[Any] = []
    fine_tune(fixture.load_recipe(), [fixture.directory / "distilled"], output_directory / "sft", steps.append)
    return steps


def run_grpo(fixture: TrainingFixture, output_directory: Path) -> Any:
    """One step through the serving loop. Replies are truncated and reward ties broken, or no update would run."""
    steps: list[Any] = []
    start, overrides = output_directory / "sft", ("grpo.steps=1", "grpo.questions=2", "grpo.save_every=1")
    fixture.run_grpo(fixture.open_corpus, start, output_directory / "grpo", *overrides, on_step=steps.append)
    return steps


def run_grpo_on_largest_prompts(fixture: TrainingFixture, _: Path) -> Any:
    """A random model's episodes end early, so this samples and learns from a batch with `max_images` a prompt."""
    recipe, device = fixture.load_recipe(), join_processes().device
    student = Student(InitialModel.from_recipe(recipe), recipe, device)
    learner = Learner(student, recipe.grpo, Accelerator(cpu=_DEVICE == "cpu", mixed_precision=select_precision(device)))
    seeds = range(recipe.grpo.rollout_batch)
    requests = [
        SampleRequest(*make_prompt(recipe.run, recipe.run.max_images, seed), random.Random(seed)) for seed in seeds
    ]
    replies: list[Any] = LocalSampler(student.local, student.encoder, len(requests)).sample_replies(requests)
    sampling = {"prompt_tokens": replies[0].reply.input_tokens, "sampling": get_peak_memory()}
    group = [Rollout(None, random.Random(), [reply], EpisodeScore(index)) for index, reply in enumerate(replies)]
    return sampling | learner.train_step(1, compute_call_advantages(group))


_STAGES: dict[str, Callable[[TrainingFixture, Path], Any]] = {
    "reader": run_reader,
    "sft": run_sft,
    "grpo": run_grpo,
    "grpo-largest": run_grpo_on_largest_prompts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tiny", action="store_true", help="use a tiny model")
    parser.add_argument("--stages", nargs="*", choices=_STAGES, default=list(_STAGES), help="grpo needs sft before it")
    parser.add_argument("--limit-gib", type=float, help="cap PyTorch's allocator, to simulate a smaller GPU")
    arguments = parser.parse_args()
    prepare_torch()
    if _DEVICE == "cpu" and (arguments.limit_gib or not arguments.tiny):
        parser.error("PyTorch sees no GPU. On a CPU, pass --tiny and omit --limit-gib.")
    fixture = prepare_fixture(arguments.directory.resolve(), tiny=arguments.tiny)
    if arguments.limit_gib:
        torch.cuda.set_per_process_memory_fraction(arguments.limit_gib * 2**30 / torch.cuda.mem_get_info()[1])
    with tempfile.TemporaryDirectory() as name:
        for stage in arguments.stages:
            gc.collect()
            if _DEVICE == "cuda":
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats()
            result = _STAGES[stage](fixture, Path(name))
            device = torch.cuda.get_device_name() if _DEVICE == "cuda" else _DEVICE
            print(json.dumps({"stage": stage, "device": device, **get_peak_memory(), "result": result}), flush=True)


if __name__ == "__main__":
    main()
