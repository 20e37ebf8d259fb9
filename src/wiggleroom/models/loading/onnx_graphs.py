"""What an ONNX file's graph shows: where its weights lie, and whether it is affine."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wiggleroom.models.loading.backend import Activation

if TYPE_CHECKING:
    import onnx

_ACTIVATIONS: dict[str, Activation] = {"Sigmoid": "sigmoid", "Softmax": "softmax", "LogSoftmax": "log_softmax"}
_RESHAPES = {"Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze"}
_AFFINE_IN_ALL = {"Add", "Sub", "Sum", "Mean", "Concat"}
_AFFINE_IN_ONE_FACTOR = {"Mul", "MatMul", "Gemm", "Conv"}
_AFFINE_IN_FIRST = _RESHAPES | {
    *("Div", "Neg", "Transpose", "Slice", "Split", "Gather", "Expand", "Tile", "Pad", "Scaler"),
    *("ReduceMean", "ReduceSum", "AveragePool", "GlobalAveragePool", "BatchNormalization", "Dropout"),
}


class AffineGraph(NamedTuple):
    model: bytes  # the graph up to its last activation
    activation: Activation | None


def weight_files(path: Path) -> list[Path]:
    """The other files in which the model keeps tensors."""
    import onnx

    model = onnx.load(path, load_external_data=False)
    entries = (entry for tensor in _tensors(model.graph) for entry in tensor.external_data)
    return [path.parent / name for name in sorted({entry.value for entry in entries if entry.key == "location"})]


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for inner in (attribute.g, *attribute.graphs):
            yield from _tensors(inner)


def affine_graph(path: Path) -> AffineGraph | None:
    """None unless every operator between the input and the last activation is affine in what depends on the input."""
    import onnx

    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [port for port in graph.input if port.name not in constants]
    element = inputs[0].type.tensor_type.elem_type
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
    if len(graph.output) != 1 or element not in floats:
        return None

    end, activation = _before_activation(graph)
    varying = {inputs[0].name}
    for node in graph.node:
        if end in varying:
            break
        places = [place for place, name in enumerate(node.input) if name in varying]
        if any(attribute.HasField("g") for attribute in node.attribute):  # A branch or a loop may read anything.
            return None
        if places and node.op_type not in ("Shape", "Size"):
            if not _is_affine(node, places, floats):
                return None
            varying.update(node.output)

    del graph.output[:]
    graph.output.append(onnx.helper.make_empty_tensor_value_info(end))
    onnx.load_external_data_for_model(model, str(path.parent))
    return AffineGraph(model.SerializeToString(), activation)


def _before_activation(graph: onnx.GraphProto) -> tuple[str, Activation | None]:
    makers = {name: node for node in graph.node for name in node.output}
    node = makers.get(graph.output[0].name)
    while node is not None and node.op_type in _RESHAPES:
        node = makers.get(node.input[0])
    if node is None or node.op_type not in _ACTIVATIONS:
        return graph.output[0].name, None
    return node.input[0], _ACTIVATIONS[node.op_type]


def _is_affine(node: onnx.NodeProto, places: list[int], floats: tuple[int, ...]) -> bool:
    """`places` are those of its inputs that depend on the model's."""
    settings = {attribute.name: attribute.i for attribute in node.attribute}
    if node.domain not in ("", "ai.onnx", "ai.onnx.ml") or settings.get("training_mode"):
        return False
    if node.op_type == "Cast":
        return settings["to"] in floats
    if node.op_type in _AFFINE_IN_ONE_FACTOR:
        return not {0, 1} <= set(places)
    return node.op_type in _AFFINE_IN_ALL or (node.op_type in _AFFINE_IN_FIRST and places == [0])
