"""Small ONNX files, written node by node."""

import numpy as np
import pytest


def onnx_file(path, nodes, constants, shape, dtype=np.float32, outputs=("y",), **saving):
    """Each node is (operator, inputs, output) and maybe its attributes. The input is x."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(kind, inputs.split(), [output], **dict(*more)) for kind, inputs, output, *more in nodes],
        "model",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["n", *shape])],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    path.parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path, **saving)
    return path
