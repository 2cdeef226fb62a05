import contextlib
import shutil

import pytest
import torch

from examples.training.catalogs import generate_dataset
from folioscope.training.sft import fine_tune
from tests.service import run_service
from tests.tiny_models import save_qwen2_5_vl
from tests.training.training_fixture import RECIPE, TrainingFixture


@contextlib.contextmanager
def force_float32():
    """A random model's logits are so close that bfloat16 rounding would change some tokens."""
    capabilities = {**torch.cpu.get_capabilities(), "avx512_bf16": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
        yield


@pytest.fixture(scope="module", autouse=True)
def float32_models():
    with force_float32():
        yield


@pytest.fixture(scope="session")
def training(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    generate_dataset(directory, "train", 4)
    (directory / "recipe.toml").write_text(RECIPE.format(base=save_qwen2_5_vl(directory / "base", 8192)))
    with run_service(directory / "data") as service:
        for path in (directory / "documents").iterdir():
            service.ingest(path.read_bytes(), path.name)
    shutil.copytree(directory / "data", directory / "spare-data")
    return TrainingFixture(directory)


@pytest.fixture(scope="module")
def corpus(training):
    with training.open_corpus() as corpus:
        yield corpus


@pytest.fixture(scope="session")
def dataset_directory(training, tmp_path_factory):
    """Uses a copy of the data directory, because a module's `corpus` fixture may hold the original's lock."""
    output_directory = tmp_path_factory.mktemp("distilled")
    with training.open_corpus("spare-data") as corpus:
        training.run_distillation(corpus, output_directory)
    return output_directory


@pytest.fixture(scope="session")
def sft_directory(training, dataset_directory, tmp_path_factory):
    """Trained until its replies terminate but are still partly random."""
    output_directory = tmp_path_factory.mktemp("sft")
    with force_float32():
        fine_tune(training.load_recipe("sft.epochs=8"), [dataset_directory], output_directory, lambda _: None)
    return output_directory
