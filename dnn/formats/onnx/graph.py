"""A growing list of ONNX nodes. Values are known by name, and their first axis is the batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..exporting import far_from_zero

MAX_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB, of which the nodes need a little


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._bytes = 0

    def node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        return self.results(operator, 1, *inputs, **attributes)[0]

    def results(self, operator: str, count: int, *inputs: str | ArrayLike, **attributes: Any) -> list[str]:
        """Inputs that are not names become constants: int64 if they are whole, otherwise float32."""
        name = f"{operator.lower()}{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return outputs

    def constant(self, values: ArrayLike) -> str:
        array = np.asarray(values)
        array = array.astype(np.int64 if array.dtype.kind in "iu" else np.float32)
        self._bytes += array.nbytes
        if self._bytes > MAX_BYTES:
            raise ValueError("the net's weights and tables exceed the 2 GiB that an ONNX file can hold")
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def name_result(self, x: str, name: str) -> None:
        if not self.nodes or self.nodes[-1].output != [x]:
            self.node("Identity", x)
        self.nodes[-1].output[0] = name

    def reshape(self, x: str, old: Sequence[int], new: Sequence[int]) -> str:
        if tuple(old) == tuple(new):
            return x
        return self.node("Flatten", x) if len(new) == 1 else self.node("Reshape", x, [0, *new])

    def standardize(self, x: str, centre: np.ndarray, scale: np.ndarray) -> str:
        """(x - centre) / scale, with the digits of `centre` that float32 lacks taken off in a second step."""
        x = self.node("Sub", x, centre)
        if far_from_zero(centre, scale):
            x = self.node("Sub", x, centre - centre.astype(np.float32))
        return self.node("Mul", x, 1 / scale)
