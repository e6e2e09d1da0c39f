"""What a product does to its results before storing them, including work taken over from the next launch."""

from dataclasses import dataclass
from typing import Any

from ...interface import IDENTITY, RELU, Activation
from ..plan.affine import Number
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..routines.tile import RELU_AFTER_NORM, RELU_BEFORE_NORM
from .normalization import inference_coefficients, relu_input_behind

PLAIN = {"bias": None, "relu": 0, "norm": None, "norm_pitch": 0, "gate": None}


@dataclass(frozen=True)
class Epilogue:
    y: Tensor
    bias: Tensor | None = None
    relu: int = 0
    norm: Tensor | None = None
    gate: Tensor | None = None  # results are zeroed where this is not positive
    rest: Activation = IDENTITY  # for a stage of its own

    @classmethod
    def forward(cls, plan: Plan, y: Tensor, bias: Tensor | None, then: Activation) -> "Epilogue":
        if then not in (IDENTITY, RELU):
            return cls(y, bias, rest=then)
        relu = RELU_BEFORE_NORM if then == RELU else 0
        norm = plan.upcoming("BatchNormForwardInference")
        if not (norm and norm.x.is_same_memory(y) and norm.x.width == y.width and plan.may_bypass(y, norm.y)):
            return cls(y, bias, relu)
        plan.absorb()
        coefficients = inference_coefficients(
            plan, norm.gamma, norm.beta, norm.mean, norm.variance, norm.epsilon
        )
        if norm.then == RELU:
            return cls(norm.y.view(*y.shape), bias, relu | RELU_AFTER_NORM, coefficients)
        return cls(norm.y.view(*y.shape), bias, relu, coefficients, rest=norm.then)

    @classmethod
    def backward(cls, plan: Plan, dx: Tensor) -> "Epilogue":
        gate = relu_input_behind(plan, dx)
        if gate is not None:
            plan.absorb()
        return cls(dx, gate=gate)

    @property
    def reads_whole(self) -> list[Tensor | None]:
        return [self.bias, self.norm]

    def arguments(self, cut: Cut, column: Number = 0) -> dict[str, Any]:
        """For a routine whose first column is `column` of y."""
        return {
            "bias": self.bias and cut.whole(self.bias) + column,
            "relu": self.relu,
            "norm": self.norm and cut.whole(self.norm) + column,
            "norm_pitch": self.y.width,
            "gate": self.gate and cut.rows(self.gate) + column,
        }
