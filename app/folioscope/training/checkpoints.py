"""The step log (`steps.jsonl`) and the checkpoints in a training stage's output directory."""

import json
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from folioscope.domain.errors import InvalidRequestError

StepCallback = Callable[[Mapping[str, float]], None]
_COMPLETE_MARKER = "complete"


def build_step_callback(output_directory: Path, state: Any, on_step: StepCallback) -> StepCallback:
    """Every process must call the callback for each step, before that step's checkpoint is saved."""
    started, truncated = time.monotonic(), False

    def log_step(metrics: Mapping[str, float]) -> None:
        nonlocal truncated
        if not all(map(math.isfinite, metrics.values())):
            raise build_divergence_error(f"The metrics of step {metrics['step']}")
        if state.is_main_process:
            metrics = {**metrics, "seconds": round(time.monotonic() - started)}
            with (output_directory / "steps.jsonl").open("a+b") as file:
                if not truncated:  # the steps after the last checkpoint are being repeated
                    file.seek(0)
                    file.truncate(sum(map(len, file.readlines()[: int(metrics["step"]) - 1])))
                    truncated = True
                file.write(f"{json.dumps(metrics)}\n".encode())
            on_step(metrics)

    return log_step


def build_divergence_error(subject: str) -> InvalidRequestError:
    hint = "Lower the recipe's learning_rate, and start again with another --out."
    return InvalidRequestError("training_diverged", f"{subject} are not finite, so the training has diverged.", hint)


def mark_complete(checkpoint: Path, state: Any) -> None:
    """Every process must call this after writing its part of `checkpoint`."""
    state.wait_for_everyone()
    if state.is_main_process:
        (checkpoint / _COMPLETE_MARKER).touch()


def list_checkpoints(output_directory: Path) -> list[Path]:
    """Oldest first."""
    return sorted(output_directory.glob("checkpoint-[0-9]*"), key=get_checkpoint_step)


def find_latest_checkpoint(output_directory: Path) -> Path | None:
    """Skips a checkpoint that a crash left incomplete."""
    return next(
        (
            directory
            for directory in reversed(list_checkpoints(output_directory))
            if (directory / _COMPLETE_MARKER).is_file()
        ),
        None,
    )


def get_checkpoint_step(checkpoint: Path) -> int:
    return int(checkpoint.name.split("-")[1])
