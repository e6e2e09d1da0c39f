"""Control flow for routines that are emitted as LLVM vector code.

A Python `for` over `range` or `vectors` here runs its body while emitting, and leaves a native loop.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from . import host
from .values import ADDRESS, DOUBLE, FLOAT, INT32, INT64, Lanes, Pointer, Value, as_type, at_most


class Variable:
    """A value that changes as the routine runs."""

    def __init__(self, builder: ir.IRBuilder, slot: ir.Value, kind: ir.Type) -> None:
        self._builder, self._slot, self._kind = builder, slot, kind

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot, typ=self._kind))

    @value.setter
    def value(self, value: Any) -> None:
        self._builder.store(as_type(self._builder, value, self._kind), self._slot)


class Emitter:
    def __init__(self, function: ir.Function, dtype: np.dtype, unit: host.VectorUnit) -> None:
        self._prologue = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._prologue.position_before(self._prologue.branch(self.builder.block))
        self.dtype, self.unit, self.lanes = dtype, unit, unit.lanes(dtype)
        self.real = FLOAT if dtype == np.float32 else DOUBLE

    def constant(self, value: Any, kind: ir.Type = INT64) -> Value:
        return Value(self.builder, as_type(self.builder, value, kind))

    def vector(self, value: Any, element: ir.Type | None = None) -> Value:
        return self.constant(value, ir.VectorType(element or self.real, self.lanes))

    def lane_numbers(self, count: int) -> Value:
        return Value(self.builder, ir.Constant(ir.VectorType(INT32, count), list(range(count))))

    def variable(self, initial: Any) -> Variable:
        initial = initial if isinstance(initial, Value) else self.constant(initial)
        variable = Variable(self.builder, self._allocate(initial.type, 1), initial.type)
        variable.value = initial
        return variable

    def stack(self, count: int) -> Pointer:
        """Room for some integers."""
        return Pointer(self.builder, self._allocate(INT64, count), INT64)

    def _allocate(self, kind: ir.Type, count: int) -> ir.Value:
        slot = self._prologue.alloca(kind, count)
        slot.type = ADDRESS
        return slot

    def when(self, condition: Value) -> contextlib.AbstractContextManager[Any]:
        return self.builder.if_then(condition.ir)

    def either(self, condition: Value) -> Iterator[bool]:
        """Emit the body twice: for where the condition holds, and for where it does not."""
        with self.builder.if_else(condition.ir) as branches:
            for holds, branch in zip((True, False), branches, strict=True):
                with branch:
                    yield holds

    @contextlib.contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().ir, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def range(self, stop: Any, start: Any = 0, step: Any = 1) -> Iterator[Value]:
        return self.until(self.variable(start), stop, step)

    def until(self, index: Variable, stop: Any, step: Any) -> Iterator[Value]:
        """A range that starts where `index` stands, and leaves it where it ends."""
        with self.repeat_while(lambda: index.value < stop):
            current = index.value
            yield current
            index.value = current + step

    def blocks(self, total: Value, size: Any) -> Iterator[tuple[Value, Value]]:
        """The start and length of each piece of at most `size`."""
        for start in self.range(total, step=size):
            yield start, at_most(total - start, size)

    def whole(self, start: Any = 0) -> Lanes:
        return Lanes(self.constant(start), self.lanes)

    def partial(self, count: Value, start: Any = 0) -> Lanes:
        """The first `count` lanes, which must fit 32 bits."""
        return Lanes(self.constant(start), self.lanes, self.lane_numbers(self.lanes) < count.to(INT32))

    def vectors(self, count: Value, together: int = 1) -> Iterator[Lanes]:
        """Cover `count` elements: emit the body for whole vectors, and again for a masked last one.

        A long chain of dependent instructions runs faster on several vectors `together`, emitted first.
        """
        position = self.variable(0)
        for width in sorted({together * self.lanes, self.lanes}, reverse=True):
            for start in self.until(position, count - (width - 1), width):
                yield Lanes(start, width)
        with self.when(position.value < count):
            yield self.partial(count - position.value, position.value)
