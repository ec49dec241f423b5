"""An ONNX graph with its matrix products in 8-bit integers."""

import logging
from pathlib import Path

import numpy as np


def quantise(path: Path) -> None:
    """The graph then takes one row at a time, since the inputs of a product share one scale across a batch."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    graph = onnx.load(path)
    weights = {part.name: part for part in graph.graph.initializer}
    products = [node for node in graph.graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    # The layer that only averages passes its tokens through such matrices, and rounding them there gains nothing.
    kept = [node.name for node in products if _is_diagonal(onnx.numpy_helper.to_array(weights[node.input[1]]))]
    del graph.graph.value_info[:]  # the quantiser infers shapes anew
    for part in (*graph.graph.input, *graph.graph.output):
        part.type.tensor_type.shape.dim[0].dim_value = 1
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        # Seven-bit weights give the same answers on processors without VNNI, where wider sums overflow.
        quantize_dynamic(graph, path, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_exclude=kept)
    finally:
        logging.disable(before)
    path.with_name(f"{path.name}.data").unlink(missing_ok=True)


def _is_diagonal(matrix: np.ndarray) -> bool:
    return matrix.ndim == 2 and bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()) > 0)
