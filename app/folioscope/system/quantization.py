"""Static 8-bit quantization of the matrix products and 1x1 convolutions in an OpenVINO graph.

Each activation channel has its own scale, which is folded into the weights as in SmoothQuant (Xiao et al., 2023),
and each layer's mean error is subtracted from its bias.
"""

import functools
import platform
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from folioscope.system.openvino import SINGLE_THREAD_FLOAT32, get_constant, import_openvino

_Array = NDArray[np.float32]
_VERSION = 2  # increment it when the same graph and samples give a different result
_MAX_LEVEL = 255
_MAX_WEIGHT = 63  # without VNNI, two products are summed in 16 bits, which 8-bit weights would saturate
_SHARED_RANGE_PERCENTILE = 98  # only outlier channels get their own range; a few samples underestimate the others
_RANGE_MARGIN = 1.1
_SWAP_NAME = "swap_channels"


class _ChannelStatistics(NamedTuple):
    low: _Array
    high: _Array
    mean: _Array


def supports_int8() -> bool:
    """OpenVINO's 8-bit kernels are measured to be faster than its float kernels only on x86-64."""
    return platform.machine().lower() in ("x86_64", "amd64")


def get_recipe() -> str:
    """Identify what `quantize_graph` produces on this machine, for a cache key."""
    return f"int8 v{_VERSION} vnni={has_vnni()}" if supports_int8() else "float"


@functools.cache
def has_vnni() -> bool:
    """Whether OpenVINO's 8-bit kernels sum in 32 bits. CPU flags would miss a limit such as ONEDNN_MAX_CPU_ISA."""
    openvino = import_openvino()
    ops, shape = openvino.opset13, (1, 16, 4, 4)
    source = ops.parameter(shape, np.float32)
    weights, scales = np.full((16, 16), 127), np.ones((16, 1), np.float32)
    graph = openvino.Model([_build_product(_round_to_levels(source), weights, scales, (1, -1, 1, 1))], [source])
    sums = openvino.Core().compile_model(graph, "CPU", SINGLE_THREAD_FLOAT32)([np.full(shape, 255, np.float32)])[0]
    return bool(sums.min() == 16 * 127 * 255)


def quantize_graph(
    graph: Any, samples: Iterable[Sequence[Any]], is_selected: Callable[[Any], bool] = lambda _: True
) -> None:
    """Quantize in place the layers that `is_selected` accepts. `samples` are graph inputs that set the ranges.

    The resulting graph runs on any CPU, but its speed depends on `has_vnni()` being the same there.
    """
    layers_by_input = defaultdict(list)
    for layer in graph.get_ordered_ops():
        if _is_supported(layer) and is_selected(layer):
            layers_by_input[layer.input_value(0)].append(layer)
    groups = list(layers_by_input.values())
    for layers, statistics in zip(groups, _collect_statistics(graph, groups, samples), strict=True):
        _quantize_layers(layers, statistics)
    graph.validate_nodes_and_infer_types()


def _is_supported(layer: Any) -> bool:
    if layer.get_type_name() not in ("MatMul", "Convolution"):
        return False
    if (weights := get_constant(layer.input_value(1))) is None:
        return False
    if _is_convolution(layer):
        return weights.shape[2:] == (1, 1) and layer.get_attributes()["strides"] == [1, 1]
    return len(layer.input_value(0).get_partial_shape()) == 3


def _is_convolution(layer: Any) -> bool:
    return bool(layer.get_type_name() == "Convolution")


def _collect_statistics(
    graph: Any, groups: Sequence[Sequence[Any]], samples: Iterable[Sequence[Any]]
) -> list[_ChannelStatistics]:
    openvino = import_openvino()
    ops = openvino.opset13
    outputs = [
        reduce(layer.input_value(0), np.array([0, 2, 3] if _is_convolution(layer) else [0, 1])).output(0)
        for layer, *_ in groups
        for reduce in (ops.reduce_min, ops.reduce_max, ops.reduce_mean)
    ]
    probe = openvino.Core().compile_model(openvino.Model(outputs, graph.get_parameters()), "CPU", SINGLE_THREAD_FLOAT32)
    values = [np.stack(column) for column in zip(*(probe(list(sample)).to_tuple() for sample in samples), strict=True)]
    return [
        _ChannelStatistics(low.min(axis=0), high.max(axis=0), mean.mean(axis=0))
        for low, high, mean in zip(values[::3], values[1::3], values[2::3], strict=True)
    ]


def _quantize_layers(layers: Sequence[Any], statistics: _ChannelStatistics) -> None:
    """`layers` share their input, as the query, key and value projections do."""
    ops, source = import_openvino().opset13, layers[0].input_value(0)
    low, high, mean = statistics
    ranges = np.maximum(high - low, 1e-6)
    steps = _RANGE_MARGIN * np.maximum(ranges, np.percentile(ranges, _SHARED_RANGE_PERCENTILE)) / _MAX_LEVEL
    mean_levels = np.where(high - low > 1e-6, (mean - low) / ranges, 0.5) * _MAX_LEVEL
    # Without VNNI, OpenVINO's 8-bit matrix product is slower than float32, but its 8-bit convolution is faster.
    is_transposed = not _is_convolution(layers[0]) and not has_vnni()
    shape = (1, -1, 1, 1) if _is_convolution(layers[0]) else (1, -1, 1) if is_transposed else (1, 1, -1)
    scaled = ops.multiply(_transpose_channels(source) if is_transposed else source, _build_vector(1 / steps, shape))
    levels = _round_to_levels(ops.add(scaled, _build_vector(mean_levels - mean / steps, shape)))
    for layer in layers:
        weights, (last_node, bias) = _read_weights(layer), _read_bias(layer)
        scales = np.maximum(np.abs(weights * steps).max(axis=1, keepdims=True), 1e-20) / _MAX_WEIGHT
        rounded = np.rint(weights * steps / scales)
        corrected_bias = bias + weights @ mean - (scales * rounded) @ mean_levels
        output = ops.add(_build_product(levels, rounded, scales, shape), _build_vector(corrected_bias, shape)).output(0)
        output = _transpose_channels(output) if is_transposed else output
        for consumer in last_node.output(0).get_target_inputs():
            consumer.replace_source_output(output)


def _transpose_channels(source: Any) -> Any:
    """Swap the last two of three axes. It cancels an earlier swap, so that OpenVINO fuses a GELU into its layer."""
    ops, node = import_openvino().opset13, source.get_node()
    if node.get_type_name() == "Gelu":
        return ops.gelu(_transpose_channels(node.input_value(0)), node.get_attributes()["approximation_mode"]).output(0)
    if node.get_friendly_name() == _SWAP_NAME:
        return node.input_value(0)
    return ops.transpose(source, np.array([0, 2, 1]), name=_SWAP_NAME).output(0)


def _read_bias(layer: Any) -> tuple[Any, _Array | float]:
    """Return the node that adds a constant to the output of `layer`, and the constant. Without one, `layer` and 0."""
    consumer, *others = (target.get_node() for target in layer.output(0).get_target_inputs())
    if consumer.get_type_name() == "Add" and not others and not _is_convolution(layer):
        for bias in map(get_constant, consumer.input_values()):
            if bias is not None and bias.shape[-1:] == (bias.size,):
                return consumer, bias.ravel()
    return layer, 0.0


def _read_weights(layer: Any) -> _Array:
    """Shape (output channels, input channels)."""
    weights = get_constant(layer.input_value(1))
    assert weights is not None
    if _is_convolution(layer):
        return weights[:, :, 0, 0]
    return weights if layer.get_attributes()["transpose_b"] else weights.T


def _build_product(levels: Any, rounded: NDArray[Any], scales: _Array, channel_shape: tuple[int, ...]) -> Any:
    """A matrix product if the channel axis, which is -1 in `channel_shape`, is the last. Otherwise a convolution."""
    ops, rank = import_openvino().opset13, len(channel_shape) - 2
    if channel_shape[-1] == -1:
        return ops.matmul(levels, _build_weights(rounded, scales), False, True)
    weights = _build_weights(*(array.reshape(*array.shape, *[1] * rank) for array in (rounded, scales)))
    return ops.convolution(levels, weights, [1] * rank, [0] * rank, [0] * rank, [1] * rank)


def _build_weights(rounded: NDArray[Any], scales: _Array) -> Any:
    ops = import_openvino().opset13
    constant = ops.constant(np.ascontiguousarray(rounded, np.int8))
    return ops.multiply(ops.convert(constant, np.float32), scales.astype(np.float32))


def _build_vector(values: NDArray[Any], shape: tuple[int, ...]) -> _Array:
    return values.reshape(shape).astype(np.float32)


def _round_to_levels(source: Any) -> Any:
    limits = np.float32(0), np.float32(_MAX_LEVEL)
    return import_openvino().opset13.fake_quantize(source, *limits, *limits, _MAX_LEVEL + 1)
