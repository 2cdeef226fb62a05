import torch
from sentence_transformers import MultiVectorEncoder

from folioscope.models.embedders.colqwen_layers import optimize_layers
from tests.tiny_models import make_noise_image, save_colqwen_adapter, save_evie


def assert_optimization_keeps_vectors(checkpoint):
    """Return the optimized model."""
    torch.manual_seed(0)
    model = MultiVectorEncoder(str(checkpoint), device="cpu", model_kwargs={"dtype": torch.float32})
    for parameter in model.parameters():
        if parameter.ndim == 1:  # norms and biases are initialized to constants, which would hide a lost weight
            parameter.data += 0.2 * torch.randn_like(parameter)
    images = [make_noise_image(280, 224), make_noise_image(56, 84)]
    expected = model.encode_document(images)
    optimize_layers(model)
    torch.testing.assert_close(model.encode_document(images), expected, atol=1e-4, rtol=0)
    assert not [module for module in model.modules() if isinstance(module, torch.nn.Conv3d)]
    return model


def test_colqwen_is_merged_and_aligned(tmp_path):
    adapter = save_colqwen_adapter(tmp_path / "adapter", tmp_path / "base", vision={"intermediate_size": 70})
    model = assert_optimization_keeps_vectors(adapter)
    assert not [name for name, _ in model.named_parameters() if "lora_" in name]
    assert model.transformers_model.visual.blocks[0].mlp.down_proj.weight.shape[1] == 128


def test_evie_keeps_its_vectors(tmp_path):
    assert_optimization_keeps_vectors(save_evie(tmp_path / "evie"))
