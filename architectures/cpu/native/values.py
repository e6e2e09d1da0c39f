"""LLVM values and pointers with Python's operators. Using one emits instructions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

INT32, INT64 = ir.IntType(32), ir.IntType(64)
FLOAT, DOUBLE, ADDRESS, VOID = ir.FloatType(), ir.DoubleType(), ir.PointerType(), ir.VoidType()


def element_of(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def shaped_like(kind: ir.Type, element: ir.Type) -> ir.Type:
    return ir.VectorType(element, kind.count) if isinstance(kind, ir.VectorType) else element


def bits_of(element: ir.Type) -> int:
    return element.width if isinstance(element, ir.IntType) else 32 if element == FLOAT else 64


def mangled(kind: ir.Type) -> str:
    element = element_of(kind)
    name = ("i" if isinstance(element, ir.IntType) else "f") + str(bits_of(element))
    return f"v{kind.count}{name}" if isinstance(kind, ir.VectorType) else name


def call(builder: ir.IRBuilder, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an intrinsic or a function of the C library."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


def as_type(builder: ir.IRBuilder, value: Any, kind: ir.Type) -> ir.Value:
    """A Python number as a constant of `kind`, or a scalar spread over its lanes."""
    element = element_of(kind)
    if not isinstance(value, Value):
        scalar = ir.Constant(element, int(value) if isinstance(element, ir.IntType) else float(value))
        return scalar if kind == element else ir.Constant(kind, [scalar] * kind.count)
    if value.type == kind:
        return value.ir
    if value.type != element:
        raise TypeError(f"cannot use {value.type} as {kind}")
    first = builder.insert_element(ir.Constant(kind, ir.Undefined), value.ir, INT32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT32, kind.count), None))


def unify(*values: Any) -> tuple[ir.IRBuilder, list[ir.Value]]:
    widest = max((v for v in values if isinstance(v, Value)), key=lambda v: isinstance(v.type, ir.VectorType))
    return widest.builder, [as_type(widest.builder, value, widest.type) for value in values]


def _arithmetic(on_integers: str, on_reals: str = "", swap: bool = False) -> Callable[..., "Value"]:
    def operate(self: "Value", other: Any) -> "Value":
        builder, operands = unify(other, self) if swap else unify(self, other)
        return Value(builder, getattr(builder, on_reals if self.is_real else on_integers)(*operands))

    return operate


def _comparison(operator: str) -> Callable[..., "Value"]:
    def compare(self: "Value", other: Any) -> "Value":
        builder, operands = unify(self, other)
        on_reals = builder.fcmp_unordered if operator == "!=" else builder.fcmp_ordered
        return Value(builder, (on_reals if self.is_real else builder.icmp_signed)(operator, *operands))

    return compare


class Value:
    """A scalar or a vector. Arithmetic is IEEE's, unfused; `//`, `%` and `>>` are unsigned."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir, self.type = builder, value, value.type

    __add__, __radd__ = _arithmetic("add", "fadd"), _arithmetic("add", "fadd", swap=True)
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swap=True)
    __mul__, __rmul__ = _arithmetic("mul", "fmul"), _arithmetic("mul", "fmul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swap=True)
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return Value(self.builder, self.builder.fneg(self.ir)) if self.is_real else 0 - self

    def __invert__(self) -> "Value":
        return self ^ 1

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("this value is known only at run time; use `when` or `where`")

    @property
    def is_real(self) -> bool:
        return not isinstance(element_of(self.type), ir.IntType)

    @property
    def bits(self) -> int:
        return bits_of(element_of(self.type))

    def like(self, value: Any) -> "Value":
        return Value(self.builder, as_type(self.builder, value, self.type))

    def to(self, element: ir.Type) -> "Value":
        """The same number in another type."""
        if element == element_of(self.type):
            return self
        wider = bits_of(element) > self.bits
        if isinstance(element, ir.IntType):
            operation = "zext" if self.bits == 1 else "sext" if wider else "trunc"
        else:
            operation = "sitofp" if not self.is_real else "fpext" if wider else "fptrunc"
        return Value(self.builder, getattr(self.builder, operation)(self.ir, shaped_like(self.type, element)))

    def reinterpreted(self) -> "Value":
        """A real's bits as an integer, or the reverse."""
        element = ir.IntType(self.bits) if self.is_real else FLOAT if self.bits == 32 else DOUBLE
        return Value(self.builder, self.builder.bitcast(self.ir, shaped_like(self.type, element)))

    def shuffle(self, other: "Value", picks: Sequence[int]) -> "Value":
        mask = ir.Constant(ir.VectorType(INT32, len(picks)), list(picks))
        return Value(self.builder, self.builder.shuffle_vector(self.ir, other.ir, mask))

    def across(self, combine: Callable[["Value", "Value"], "Value"] = lambda a, b: a + b) -> "Value":
        """The lanes' sum, or another reduction, in a fixed order."""
        value = self
        while (half := value.type.count // 2) >= 1:
            value = combine(value.shuffle(value, range(half)), value.shuffle(value, range(half, 2 * half)))
        return Value(self.builder, self.builder.extract_element(value.ir, INT32(0)))


def intrinsic(name: str, *values: Any) -> Value:
    builder, operands = unify(*values)
    kind = operands[0].type
    return Value(builder, call(builder, f"llvm.{name}.{mangled(kind)}", kind, *operands))


def fma(a: Any, b: Any, c: Any) -> Value:
    return intrinsic("fmuladd", a, b, c)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def where(condition: Value, yes: Any, no: Any) -> Value:
    builder, operands = unify(yes, no)
    if isinstance(condition.type, ir.VectorType):
        kind = shaped_like(condition.type, element_of(operands[0].type))
        operands = [as_type(builder, Value(builder, operand), kind) for operand in operands]
    return Value(builder, builder.select(condition.ir, *operands))


def at_least(x: Value, floor: Any) -> Value:
    """max(x, floor), which keeps a NaN in x."""
    return where(x < floor, floor, x)


def at_most(x: Value, ceiling: Any) -> Value:
    """min(x, ceiling), which keeps a NaN in x."""
    return where(x > ceiling, ceiling, x)


@dataclass(frozen=True)
class Lanes:
    """An index that stands for a vector of consecutive elements. Those outside `mask` read as zero."""

    start: Value
    count: int
    mask: Value | None = None

    def __add__(self, offset: Any) -> "Lanes":
        return Lanes(self.start + offset, self.count, self.mask)

    def keep(self, value: Value, otherwise: Any = 0) -> Value:
        return value if self.mask is None else where(self.mask, value, otherwise)


class Pointer:
    """Indexed by an integer for one element, or by Lanes for a vector."""

    def __init__(self, builder: ir.IRBuilder, address: ir.Value, element: ir.Type) -> None:
        self.builder, self.ir, self.element = builder, address, element

    @classmethod
    def at(cls, address: Value, element: ir.Type) -> "Pointer":
        return cls(address.builder, address.builder.inttoptr(address.ir, ADDRESS), element)

    @property
    def address(self) -> Value:
        return Value(self.builder, self.builder.ptrtoint(self.ir, INT64))

    @property
    def given(self) -> Value:
        return self.address.differs(0)

    def __add__(self, offset: Any) -> "Pointer":
        index = as_type(self.builder, offset, INT64)
        return Pointer(
            self.builder, self.builder.gep(self.ir, [index], source_etype=self.element), self.element
        )

    def __getitem__(self, index: Any) -> Value:
        place, kind, mask = self._locate(index)
        if mask is None:
            return Value(self.builder, self.builder.load(place, typ=kind, align=self._alignment))
        name = f"llvm.masked.load.{mangled(kind)}.p0"
        loaded = call(self.builder, name, kind, place, INT32(self._alignment), mask.ir, kind(None))
        return Value(self.builder, loaded)

    def __setitem__(self, index: Any, value: Any) -> None:
        place, kind, mask = self._locate(index)
        stored = as_type(self.builder, value, kind)
        if mask is None:
            self.builder.store(stored, place, align=self._alignment)
        else:
            name = f"llvm.masked.store.{mangled(kind)}.p0"
            call(self.builder, name, VOID, stored, place, INT32(self._alignment), mask.ir)

    def publish(self, index: Lanes, value: Value) -> None:
        """Store an aligned vector past the caches, for other cores to read in a later phase.

        Between chiplets, overwriting a line that another core has read costs several times as much.
        """
        if index.mask is not None:
            self[index] = value
            return
        store = self.builder.store(value.ir, (self + index.start).ir, align=index.count * self._alignment)
        store.set_metadata("nontemporal", self.builder.module.add_metadata([INT32(1)]))

    def prefetch(self, level: int = 1, to_write: bool = False) -> None:
        """Ask for this cache line. The address need not be valid."""
        call(
            self.builder, "llvm.prefetch.p0", VOID, self.ir, INT32(int(to_write)), INT32(4 - level), INT32(1)
        )

    @property
    def _alignment(self) -> int:
        return bits_of(self.element) // 8

    def _locate(self, index: Any) -> tuple[ir.Value, ir.Type, Value | None]:
        if isinstance(index, Lanes):
            return (self + index.start).ir, ir.VectorType(self.element, index.count), index.mask
        return (self + index).ir, self.element, None
