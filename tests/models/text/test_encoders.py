import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from folioscope.domain.errors import ConfigurationError
from folioscope.models.hub import fetch_model
from folioscope.models.text import encoders
from folioscope.models.text.encoders import is_quantized, load_encoders, load_tokenizer
from folioscope.models.text.torch_encoder import TorchEncoder
from folioscope.system.quantization import supports_int8

SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 1}
CONFIGS = {
    "with segments": lambda: transformers.BertConfig(**SIZES, intermediate_size=32, initializer_range=0.2),
    "without": lambda: transformers.DistilBertConfig(**SIZES, hidden_dim=32, initializer_range=0.2),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"


def save_model(directory, config, head):
    torch.manual_seed(0)
    getattr(transformers, head).from_config(config).save_pretrained(directory)
    tokenizer = Tokenizer(models.WordLevel({str(number): number for number in range(64)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A", pair="$A $B:1")
    tokenizer.save(str(directory / "tokenizer.json"))
    return fetch_model(str(directory))


def load_encoder(files, head):
    return load_encoders(files, head, "cpu").interactive


def encode_pairs(files):
    return [load_tokenizer(files).encode("3 4", " ".join(map(str, range(5, 5 + n)))) for n in (9, 1, 40, 3, 17)]


@pytest.mark.parametrize(
    ("kind", "head"), [("with segments", "AutoModelForSequenceClassification"), ("without", "AutoModel")]
)
def test_openvino_outputs_match_pytorch_in_input_order(tmp_path, cache, kind, head):
    files = save_model(tmp_path / "model", CONFIGS[kind](), head)
    expected = TorchEncoder(files, head, "cpu")(encode_pairs(files))
    converted = load_encoder(files, head)
    assert len(list(cache.rglob("model.xml"))) == 1
    (files.directory / "model.safetensors").unlink()  # a later load needs only the cached graph
    for encode in (converted, load_encoder(files, head)):
        for output, expected_output in zip(encode(encode_pairs(files)), expected, strict=True):
            np.testing.assert_allclose(output, expected_output, atol=0.12)
        assert encode([]) == []


@pytest.mark.skipif(not supports_int8(), reason="no model is quantized on this architecture")
@pytest.mark.parametrize("head", ["AutoModel", "AutoModelForSequenceClassification"])
def test_only_a_listed_model_is_quantized(tmp_path, cache, monkeypatch, head):
    files = save_model(tmp_path / "model", CONFIGS["with segments"](), head)
    assert not is_quantized(files.id, "cpu")
    monkeypatch.setattr(encoders, "_QUANTIZED_MODELS", [files.id.name])
    monkeypatch.setattr(encoders, "_encode_calibration_samples", lambda *_: encode_pairs(files))
    assert (is_quantized(files.id, "cpu"), is_quantized(files.id, "cuda")) == (True, False)
    outputs = np.concatenate(load_encoder(files, head)(encode_pairs(files)))
    expected = np.concatenate(TorchEncoder(files, head, "cpu")(encode_pairs(files)))
    assert "FakeQuantize" in next(cache.rglob("model.xml")).read_text()
    assert np.linalg.norm(outputs - expected) < 0.1 * np.linalg.norm(expected)


def test_corrupt_or_unwritable_graph_cache_falls_back_to_conversion(tmp_path, cache):
    files = save_model(tmp_path / "model", CONFIGS["with segments"](), "AutoModel")
    expected = load_encoder(files, "AutoModel")(encode_pairs(files))
    [weights] = cache.rglob("model.bin")
    weights.rename(tmp_path / "mapped.bin")
    weights.write_bytes(b"cut")
    np.testing.assert_allclose(load_encoder(files, "AutoModel")(encode_pairs(files))[0], expected[0], atol=1e-5)
    assert weights.stat().st_size > 1000
    cache.rename(tmp_path / "elsewhere")
    cache.write_text("a file is in the way")
    np.testing.assert_allclose(load_encoder(files, "AutoModel")(encode_pairs(files))[0], expected[0], atol=1e-5)


def test_missing_tokenizer_error_names_the_file(tmp_path):
    with pytest.raises(ConfigurationError, match=r"tokenizer\.json"):
        load_tokenizer(fetch_model(str(tmp_path)))


def test_openvino_is_imported_without_its_telemetry():
    program = (
        "import sys; from folioscope.ingest.ocr.engine import get_engine; get_engine(736, 736);"
        "print([name for name, module in sys.modules.items() if module and 'openvino' in name and 'telemetry' in name])"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "telemetry_stub" in loaded
    assert "openvino_telemetry" not in loaded


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere threads share one priority")
def test_bulk_encoder_lowers_only_its_own_thread_priority(tmp_path):
    def count_low_priority_threads():
        return sum(
            os.getpriority(os.PRIO_PROCESS, thread.id) > initial_niceness for thread in psutil.Process().threads()
        )

    files, initial_niceness = save_model(tmp_path / "model", CONFIGS["without"](), "AutoModel"), os.nice(0)
    initial_count = count_low_priority_threads()
    encode = load_encoders(files, "AutoModel", "cpu").bulk
    assert len(encode(encode_pairs(files))) == 5
    assert (count_low_priority_threads() > initial_count, os.nice(0)) == (True, initial_niceness)
