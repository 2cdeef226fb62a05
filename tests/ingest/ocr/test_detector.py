import numpy as np
import pytest
from PIL import Image, ImageDraw

from folioscope.ingest.ocr.detector import MODEL_PATH, build_graph
from folioscope.system.openvino import SINGLE_THREAD_FLOAT32, import_openvino


@pytest.fixture(scope="module")
def models():
    core = import_openvino().Core()
    return [core.compile_model(graph, "CPU", SINGLE_THREAD_FLOAT32) for graph in (MODEL_PATH, build_graph())]


@pytest.mark.parametrize("size", [(320, 96), (160, 224)])
def test_rewritten_graph_has_the_probabilities_of_the_original(models, size):
    image = Image.new("RGB", size, "lightyellow")
    ImageDraw.Draw(image).text((10, 20), "Total 1,234\ntonnes", fill="navy", font_size=24)
    pixels, (original, rewritten) = np.array(image)[None], models
    expected = original(pixels.transpose(0, 3, 1, 2).astype(np.float32) / 127.5 - 1)[0]
    assert expected.max() > 0.9
    np.testing.assert_allclose(rewritten(pixels)[0], expected, atol=1e-3)
