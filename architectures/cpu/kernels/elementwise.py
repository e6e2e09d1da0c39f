"""Element-wise kernels."""

from ...interface import IDENTITY, Activation, random
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..plan.stage import Stage
from ..routines import elementwise, moves
from .passes import stream

_CHEAP = {"identity", "relu", "leaky_relu", "symmetric_relu"}


def Fill(plan: Plan, y: Tensor, value: float) -> None:
    stream(plan, moves.fill, writes={"y": y}, reads={}, value=value)


def Copy(plan: Plan, y: Tensor, x: Tensor) -> None:
    ActivationFunctionForward(plan, y, x, IDENTITY)


def Add(plan: Plan, y: Tensor, a: Tensor, b: Tensor) -> None:
    stream(plan, elementwise.combine, False, writes={"y": y}, reads={"a": a, "b": b}, beta=1.0, cost=3)


def Hadamard(plan: Plan, y: Tensor, a: Tensor, b: Tensor) -> None:
    stream(plan, elementwise.combine, True, writes={"y": y}, reads={"a": a, "b": b}, beta=1.0, cost=3)


def ScaleAdd(plan: Plan, y: Tensor, x: Tensor, beta: float) -> None:
    stream(plan, elementwise.combine, False, writes={"y": y}, reads={"a": y, "b": x}, beta=beta, cost=3)


def ActivationFunctionForward(plan: Plan, y: Tensor, x: Tensor, activation: Activation) -> None:
    if activation == IDENTITY and y.is_same_memory(x):
        return
    name, alpha = activation.name, activation.alpha
    cost = 2 if name in _CHEAP else 10
    stream(plan, elementwise.activation, name, writes={"y": y}, reads={"x": x}, alpha=alpha, cost=cost)


def ActivationFunctionBackward(
    plan: Plan, dx: Tensor, dy: Tensor, kept: Tensor, activation: Activation
) -> None:
    if activation == IDENTITY and dx.is_same_memory(dy):
        return
    routine, reads = elementwise.activation_gradient, {"dy": dy, "kept": kept}
    cost = 12 if activation.needs_input else 3
    stream(
        plan,
        routine,
        activation.name,
        writes={"dx": dx},
        reads=dict(reads),
        alpha=activation.alpha,
        cost=cost,
    )


def Softmax(plan: Plan, y: Tensor, x: Tensor) -> None:
    stream(plan, elementwise.softmax, writes={"y": y}, reads={"x": x}, width=x.width, cost=25)


def SoftmaxBackward(plan: Plan, dx: Tensor, dy: Tensor, y: Tensor) -> None:
    stream(
        plan, elementwise.softmax_gradient, writes={"dx": dx}, reads={"dy": dy, "y": y}, width=y.width, cost=8
    )


def DropoutForward(
    plan: Plan, y: Tensor, x: Tensor, counter: Tensor, rate: float, key: int, offset: int
) -> None:
    def emit(cut: Cut) -> None:
        settings = {"key": key, "threshold": random.threshold(rate), "scale": 1 / (1 - rate)}
        start = cut.first + int(offset) % 2**32
        cut.call(
            elementwise.dropout, y.dtype, y=y, x=x, counter=counter, offset=start, n=cut.count, **settings
        )

    plan.add(Stage(emit, y.size, 8 * y.size / plan.lanes(y.dtype), [x], [y], [counter]))
