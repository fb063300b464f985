"""Turns an ONNX model's products with its weights into 8-bit ones.

ONNX Runtime's own quantiser takes one scale for a whole batch, so a text's vector would depend on
its neighbours. Here each token has its own.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]
from onnx import helper, numpy_helper

_RUNTIME = "com.microsoft"


def is_faster_here() -> bool:
    """Without these instructions 8 bits gain little, and their sums can overflow."""
    return bool(__cpu_features__.get("AVX512VNNI"))


def quantised(path: Path) -> bytes:
    model = onnx.load(path)
    graph, nodes = model.graph, []
    weights = {each.name: each for each in graph.initializer}
    constants = {"step": np.float32(1 / 127), "one": np.float32(1), "middle": np.uint8(128)}
    added = {name: np.asarray(value) for name, value in constants.items()}
    done = set()
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in weights:
            nodes.append(node)
            continue
        (tokens, name), [result] = node.input, node.output
        matrix = numpy_helper.to_array(weights[name])
        added[f"{name}/scale"] = scale = np.abs(matrix).max(0) / np.float32(127)
        weights[name].CopyFrom(numpy_helper.from_array(np.rint(matrix / scale).astype("i1"), name))
        if tokens not in done:
            done.add(tokens)
            nodes += _to_bytes(tokens)
        inputs = [f"{tokens}/bytes", name, "one", f"{name}/scale", "middle"]
        nodes += [
            helper.make_node("MatMulIntegerToFloat", inputs, [f"{result}/raw"], domain=_RUNTIME),
            helper.make_node("Mul", [f"{result}/raw", f"{tokens}/scale"], [result]),
        ]
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in added.items())
    del graph.node[:]
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid(_RUNTIME, 1))
    return bytes(model.SerializeToString())


def _to_bytes(name: str) -> list[onnx.NodeProto]:
    size, most, scale, scaled = (f"{name}/{step}" for step in ("size", "most", "scale", "scaled"))
    return [
        helper.make_node("Abs", [name], [size]),
        helper.make_node("ReduceMax", [size], [most], axes=[-1]),
        helper.make_node("Mul", [most, "step"], [scale]),
        helper.make_node("Div", [name, scale], [scaled]),
        helper.make_node("QuantizeLinear", [scaled, "one", "middle"], [f"{name}/bytes"]),
    ]
