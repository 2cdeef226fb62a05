"""Trains SmolVLM-256M with distillation, SFT and GRPO, compares the stages, and serves the result.

    python examples/training/demo.py DIRECTORY

Every step is a `folioscope` command, printed before it runs. The last line is JSON with the metrics.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE
from typing import Any

from catalogs import generate_dataset

from folioscope.store.data_directory import DataDirectory
from folioscope.training.grpo.rewards import compute_reward
from folioscope.training.recipe import load_recipe

RECIPE = Path(__file__).with_name("recipe.toml")
QUESTION_COUNTS = {"train": 28, "practice": 48, "trial": 32, "test": 48}
SERVED_QUESTION_COUNT = 12  # of the export, which repeats the GRPO model's episodes one at a time
FOLIOSCOPE = str(Path(sys.executable).with_name("folioscope"))


class TrainingDemo:
    def __init__(self, directory: Path, held_out_split: str) -> None:
        self.directory, self.started = directory.resolve(), time.monotonic()
        self.held_out_split = held_out_split
        self.held_out_arguments = f"{held_out_split}/questions.jsonl --collection {held_out_split}"
        # Drop FOLIOSCOPE_* variables, so that no existing installation is modified.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("FOLIOSCOPE_")}
        self.env |= {"FOLIOSCOPE_DATA_DIR": str(self.directory / "data"), "FOLIOSCOPE_PROFILE": "cpu"}

    def run_command(self, command: str, stdout: int | None = None) -> bytes:
        minutes = (time.monotonic() - self.started) / 60
        print(f"\n[{minutes:.1f} min, {get_cpu_minutes():.1f} of CPU] folioscope {command}", flush=True)
        arguments = [FOLIOSCOPE, *shlex.split(command)]
        result = subprocess.run(arguments, cwd=self.directory, env=self.env, stdout=stdout, check=False)
        if result.returncode:
            sys.exit(result.returncode)
        return result.stdout

    @contextlib.contextmanager
    def run_server(self, settings: dict[str, str]) -> Iterator[None]:
        log = self.directory / "serve.log"
        with log.open("w") as log_file:
            server = subprocess.Popen([FOLIOSCOPE, "serve", "--port", "0"], env=self.env | settings, stderr=log_file)
        try:
            while DataDirectory(self.directory / "data").read_server_info() is None:
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.5)
            yield
        finally:
            server.terminate()
            server.wait()

    def evaluate_served_model(self, name: str, settings: dict[str, str], question_count: int) -> tuple[float, float]:
        """Mean reward and accuracy (in percent) of `score` on held-out questions, asked through the API."""
        report = f"report-{self.held_out_split}-{name}"
        with self.run_server(settings):
            self.run_command(f"eval {self.held_out_arguments} --limit {question_count} --policy score --out {report}")
        results = json.loads((self.directory / report / "report.json").read_bytes())["results"]
        rewards = [compute_reward(run["coverage"], run["compactness"], correct=run["correct"]) for run in results]
        return round(statistics.fmean(rewards), 3), round(100 * statistics.fmean(r["correct"] for r in results), 1)

    def train_and_compare(self) -> dict[str, Any]:
        """Return the metrics of the SFT and the GRPO model on the held-out questions."""
        shutil.copy(RECIPE, self.directory)
        # After SFT the model fails mostly on the two-page questions, so GRPO practices those.
        lines = (self.directory / "practice/questions.jsonl").read_text(encoding="utf-8").splitlines(keepends=True)
        two_page_lines = [line for line in lines if len(json.loads(line)["pages"]) == 2]
        (self.directory / "practice/two-page.jsonl").write_text("".join(two_page_lines), encoding="utf-8")
        self.run_command("train distill train/questions.jsonl --collection train --recipe recipe.toml --out lessons")
        self.run_command("train sft lessons --recipe recipe.toml --out sft")
        self.run_command(
            "train grpo practice/two-page.jsonl --collection practice --from sft --recipe recipe.toml --out grpo"
        )
        options = f"--recipe recipe.toml --out report-{self.held_out_split} --json"
        sft, grpo = json.loads(self.run_command(f"train evaluate {self.held_out_arguments} sft grpo {options}", PIPE))
        return {
            "reward_sft": sft["reward"]["value"],
            "reward_grpo": grpo["reward"]["value"],
            "accuracy_sft": sft["accuracy"]["value"],
            "accuracy_grpo": grpo["accuracy"]["value"],
            "grpo_reward_gain": grpo["reward_gain"],
            "grpo_accuracy_gain": grpo["accuracy_gain"],
        }


def main(directory: Path, held_out_split: str) -> None:
    demo, recipe = TrainingDemo(directory, held_out_split), load_recipe(str(RECIPE))
    for split in ("train", "practice", held_out_split):
        generate_dataset(demo.directory / split, split, QUESTION_COUNTS[split])
        demo.run_command(f"ingest {split}/documents --collection {split}")
    same_budget = {
        f"FOLIOSCOPE_RUN_{key.upper()}": str(getattr(recipe.run, key)) for key in ("page_pixels", "max_turns")
    }
    reward_before, accuracy_before = demo.evaluate_served_model(
        "before", {"FOLIOSCOPE_READER_MODEL": recipe.base} | same_budget, QUESTION_COUNTS[held_out_split]
    )
    comparison = demo.train_and_compare()
    if not (export := demo.directory / "model-grpo").exists():
        demo.run_command(f"train export grpo --out {export.name}")
    # The model's card supplies the style and the run options.
    reward_served, accuracy_served = demo.evaluate_served_model(
        "served", {"FOLIOSCOPE_READER_MODEL": str(export)}, SERVED_QUESTION_COUNT
    )
    metrics = {
        "reward_before": reward_before,
        "accuracy_before": accuracy_before,
        **comparison,
        "reward_after": comparison["reward_grpo"],
        "accuracy_after": comparison["accuracy_grpo"],
        "served": {"questions": SERVED_QUESTION_COUNT, "reward": reward_served, "accuracy": accuracy_served},
        "questions": QUESTION_COUNTS[held_out_split],
        "minutes": round((time.monotonic() - demo.started) / 60, 1),
        "cpu_minutes": round(get_cpu_minutes(), 1),
    }
    print(f"\n{json.dumps(metrics)}")


def get_cpu_minutes() -> float:
    """Of the child processes that have ended."""
    times = os.times()
    return (times.children_user + times.children_system) / 60


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="For documents, models and reports. An earlier run is resumed.")
    parser.add_argument("--trial", action="store_true", help="Evaluate on the validation split, not the test split.")
    arguments = parser.parse_args()
    main(arguments.directory, "trial" if arguments.trial else "test")
