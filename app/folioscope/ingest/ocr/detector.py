"""RapidOCR's text detector, on an equivalent graph that takes a fifth less time."""

import functools
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidocr.ch_ppocr_det import TextDetector
from rapidocr.ch_ppocr_det.utils import DBPostProcess, DetPreProcess

from folioscope.system.openvino import get_constant, import_openvino

MODEL_PATH = str(files("rapidocr") / "models" / "PP-OCRv6_det_small.onnx")
_POSTPROCESS_KEYS = ("thresh", "box_thresh", "max_candidates", "unclip_ratio", "use_dilation", "score_mode")
_HALF_RANGE = 127.5  # the model expects pixel values from -1 to 1
_Image = NDArray[np.uint8]


class Detector(TextDetector):  # type: ignore[misc]
    def __init__(self, config: Any, side_px: int) -> None:
        """An image is downscaled to at most `side_px`. The base constructor would compile the original graph."""
        self._resize = DetPreProcess(side_px, "max").resize
        self.postprocess_op = DBPostProcess(**{key: config[key] for key in _POSTPROCESS_KEYS})

    def get_preprocess(self) -> Callable[[_Image], _Image | None]:
        return self._resize  # type: ignore[no-any-return]

    def session(self, image: _Image) -> Any:
        """Return each pixel's probability of text. The array is valid until the next call."""
        return _load_model().infer([image[None]], share_outputs=True)[0]


def build_graph() -> Any:
    """The graph takes 8-bit pixels with their channels last."""
    openvino = import_openvino()
    graph = openvino.Core().read_model(MODEL_PATH)
    _replace_upsampling(graph)
    processor = openvino.preprocess.PrePostProcessor(graph)
    processor.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    processor.input().model().set_layout(openvino.Layout("NCHW"))
    processor.input().preprocess().convert_element_type(openvino.Type.f32).mean(_HALF_RANGE).scale(_HALF_RANGE)
    return processor.build()


@functools.cache
def _load_model() -> Any:
    """Pages run in parallel, so it has one thread. With pinning, every renderer would use the same core."""
    options = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    return import_openvino().Core().compile_model(build_graph(), "CPU", options).create_infer_request()


def _replace_upsampling(graph: Any) -> None:
    """The graph ends with two transposed 2x2 convolutions, which are slow on so few channels.

    Each is a 1x1 convolution with an output channel for each subpixel, so the pixels are rearranged only at the end.
    """
    ops, nodes = import_openvino().opset13, graph.get_ordered_ops()
    first, second = (node for node in nodes if node.get_type_name() == "ConvolutionBackpropData")
    first_bias, second_bias = (
        get_constant(node.input_value(1)) for node in nodes[nodes.index(first) :] if node.get_type_name() == "Add"
    )
    first_weights, second_weights = (get_constant(node.input_value(1)) for node in (first, second))
    assert first_bias is not None and first_weights is not None and second_weights is not None

    def convolve(source: Any, weights: NDArray[np.float32], bias: Any) -> Any:
        kernel = np.ascontiguousarray(weights[:, :, None, None])
        return ops.add(ops.convolution(source, kernel, [1, 1], [0, 0], [0, 0], [1, 1]), bias)

    # Hidden channels are ordered by row, column and channel of the 2x2 block, and outputs by row and column of 4x4.
    hidden_weights = first_weights.transpose(2, 3, 1, 0).reshape(-1, len(first_weights))
    hidden = ops.relu(convolve(first.input_value(0), hidden_weights, np.tile(first_bias, (1, 4, 1, 1))))
    identity = np.eye(2, dtype=np.float32)
    output_weights = np.einsum("ap,bq,cde->adbepqc", identity, identity, second_weights[:, 0]).reshape(16, -1)
    output = ops.depth_to_space(ops.sigmoid(convolve(hidden, output_weights, second_bias)), "blocks_first", 4)
    graph.get_result().input(0).replace_source_output(output.output(0))
    graph.validate_nodes_and_infer_types()
