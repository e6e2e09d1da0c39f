"""Recording a net's forward pass, and the backward pass that mirrors it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from architectures.interface import IDENTITY, Array, Recorder
from architectures.interface import Activation as Function

from .core import CLOCK, Core
from .graph import Node
from .layers import Activation, Backward, Layout, Step
from .layers.base import SharedBatch
from .seeds import Purpose, generator


@dataclass(frozen=True)
class Flow:
    """A batch between two layers, and the backward passes that lead from it to the start of its chain."""

    array: Array
    layout: Layout
    needs_gradient: bool = False
    mask: Array | None = None
    time_axis: int | None = None  # the axis that the mask belongs to
    tape: list[tuple[str, Backward]] = field(default_factory=list)


class Trace:
    """`training` turns on dropout, batch statistics and gradients; `tracking` updates running statistics."""

    def __init__(
        self,
        core: Core,
        k: Recorder,
        training: bool = False,
        tracking: bool = False,
        shared: SharedBatch | None = None,
    ) -> None:
        assert k.batch is not None
        self.core, self.k, self.batch = core, k, k.batch
        self.training, self.tracking, self.shared = training, tracking, shared

    def forward(self, x: Array) -> Flow:
        """The net's output in plain order, for input in plain order."""
        graph = self.core.graph
        flow = self._chain(graph.nodes, Flow(x, Layout.plain(graph.input_shape)))
        self.k.label = "output"
        return self._arranged(flow, Layout.plain(graph.output_shape))

    def backward(self, flow: Flow, dy: Array) -> Array | None:
        for label, backward in reversed(flow.tape):
            self.k.label = f"{label} backward"
            dy = backward(dy)
        return dy

    def _chain(self, nodes: Sequence[Node], flow: Flow) -> Flow:
        fused = None
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if node is fused:
                continue
            self.k.label = f"{node.name} {type(node.layer).__name__}"
            if node.padding is not None and flow.time_axis != 0:
                flow = self._masked(flow, node.padding)
            flow = self._arranged(flow, node.x)
            needs_gradient = flow.needs_gradient or (self.training and node.trains)
            if node.branches:
                flow = self._residual(node, flow, needs_gradient)
                continue
            then = _fusable(node, following, needs_gradient)
            fused = following if then else None
            flow = self._layer(node, flow, then or IDENTITY, needs_gradient)
        return flow

    def _layer(self, node: Node, flow: Flow, then: Function, needs_gradient: bool) -> Flow:
        core, k, slots = self.core, self.k, node.slots
        trained = {key: slot for key, slot in slots.items() if self.training and slot.trainable}
        step = Step(
            k,
            self.batch,
            core.dtype,
            self.training,
            node.x,
            node.y,
            parameters={key: core.view(core.values, slot) for key, slot in slots.items()},
            gradients={key: core.view(core.gradients, slot) for key, slot in trained.items()},
            needs_dx=flow.needs_gradient,
            then=then,
            mask=flow.mask if flow.time_axis == 0 else None,
            shared=self.shared,
        )
        if node.layer.is_random:
            random = generator(core.seed, Purpose.MASKS, *node.name.encode())
            step.key, step.clock = int(random.integers(2**63)), core.counter(CLOCK)
        if self.tracking and node.name in core.graph.counted and not node.implied:
            step.counter = core.counter(node.name)
        y, backward = node.layer.record(step, flow.array)

        def through_activation(dy: Array) -> Array | None:
            dy = dy.reshape(y.shape)
            if then != IDENTITY:
                k.ActivationFunctionBackward(dy, dy, y, then)
            return backward(dy)

        if needs_gradient:
            flow.tape.append((k.label, through_activation))
        axis = None if flow.time_axis is None else node.layer.follow_axis(flow.time_axis, node.x.shape)
        return Flow(y, node.y, needs_gradient, flow.mask, axis, flow.tape)

    def _masked(self, flow: Flow, padding: float) -> Flow:
        flow = self._arranged(flow, Layout.plain(flow.layout.shape))
        mask = self.k.temporary(flow.array.shape[:2], self.core.dtype)
        self.k.SequenceMask(mask, flow.array, padding)
        return replace(flow, mask=mask, time_axis=0)

    def _residual(self, node: Node, flow: Flow, needs_gradient: bool) -> Flow:
        k, label = self.k, self.k.label
        body, shortcut = (
            self._arranged(self._chain(nodes, replace(flow, tape=[])), node.y) for nodes in node.branches
        )
        k.label, y = label, k.temporary(body.array.shape, self.core.dtype)
        k.Add(y, body.array, shortcut.array)

        def backward(dy: Array) -> Array | None:
            dy = spare = dy.reshape(y.shape)
            if body.needs_gradient and shortcut.needs_gradient:  # either branch may overwrite its gradient
                k.Copy(spare := k.temporary(y.shape, self.core.dtype), dy)
            dx, other = self.backward(body, spare), self.backward(shortcut, dy)
            if not flow.needs_gradient or dx is None or other is None:
                return None
            k.label = f"{label} backward"
            k.Add(dx, dx, other.reshape(dx.shape))
            return dx

        if needs_gradient:
            flow.tape.append((label, backward))
        return replace(body, array=y, needs_gradient=needs_gradient, tape=flow.tape)

    def _arranged(self, flow: Flow, layout: Layout) -> Flow:
        given = flow.layout
        if flow.needs_gradient and given.moves_to(layout):
            flow.tape.append((self.k.label, lambda dy: self._moved(dy, layout, given)))
        return replace(flow, array=self._moved(flow.array, given, layout), layout=layout)

    def _moved(self, array: Array, source: Layout, target: Layout) -> Array:
        for shape, axes in source.moves_to(target):
            moved = self.k.temporary((self.batch, *(shape[axis] for axis in axes)), self.core.dtype)
            self.k.Rearrange(moved, array.reshape(self.batch, *shape), (0, *(axis + 1 for axis in axes)))
            array = moved
        return array.reshape(self.batch, *target.stored)


def _fusable(node: Node, following: Node | None, needs_gradient: bool) -> Function | None:
    if not (node.layer.fuses_activation and following and isinstance(following.layer, Activation)):
        return None
    function = following.layer.function
    return None if function and function.needs_input and needs_gradient else function
