"""The text of a CUDA module, and the packing of arguments by the declarations in it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from ..interface import Cell, random
from ..interface.activation import FORMULAS

THREADS = 256  # in a block, unless a module says otherwise
BURST = 4  # loads that a thread of a memory-bound kernel has in flight

ACTIVATION_CODES = {name: code for code, name in enumerate(FORMULAS)}
CELL_CODES = {cell: code for code, cell in enumerate(Cell)}

ADDRESS = np.dtype("uint64")
_NUMBERS = {"int": "int32", "int64": "int64", "double": "float64"}
_KERNEL = re.compile(r"^(?:KERNEL |extern .*__global__.*\n)(\w+)\(([^)]*)\)", re.MULTILINE)
_STRUCT = re.compile(r"^struct (\w+) \{([^(){}]*)\};", re.MULTILINE)
_VARIABLE = re.compile(r"(const )?(\w+)(\*)? (\w+)")


@dataclass(frozen=True)
class Module:
    """One of the `.cu` files, for one real type and one choice of its compile-time settings."""

    name: str
    real: np.dtype
    threads: int = THREADS
    settings: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of_integers(cls, name: str) -> "Module":
        """For a kernel that has no real operand."""
        return cls(name, np.dtype("float32"))

    @property
    def code(self) -> str:
        macros = {
            "THREADS": self.threads,
            "BURST": BURST,
            "GOLDEN": f"{random.GOLDEN}ull",
            "MIX_32": _rounds(random.ROUNDS_32, "u"),
            "MIX_64": _rounds(random.ROUNDS_64, "ull"),
            **{name.upper(): code for name, code in ACTIVATION_CODES.items()},
            **{f"CELL_{cell.name}": code for cell, code in CELL_CODES.items()},
            **dict(self.settings),
        }
        lines = [f"#define {name} {value}" for name, value in macros.items()]
        lines.append(f"typedef {'float' if self.real == np.float32 else 'double'} real;")
        return "\n".join([*lines, _text(f"{self.name}.cu")])


@dataclass(frozen=True)
class Variable:
    """A kernel's parameter or a struct's field."""

    name: str
    dtype: np.dtype
    target: np.dtype | None = None  # what a pointer points to
    writes: bool = False
    fields: tuple["Variable", ...] = ()


@dataclass(frozen=True)
class Use:
    """An array that a kernel is given."""

    array: Any
    writes: bool


def _rounds(rounds: tuple[tuple[int, int], ...], suffix: str) -> str:
    return " ".join(f"x = (x ^ x >> {shift}) * {factor}{suffix};" for shift, factor in rounds)


@cache
def _text(file: str) -> str:
    """With its includes in place, so that CuPy's cache of compiled code sees changes in them."""
    text = (files(__package__) / "kernels" / file).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda match: _text(match[1]), text, flags=re.MULTILINE)


@cache
def signatures(module: str, real: np.dtype) -> dict[str, tuple[Variable, ...]]:
    """The parameters of each kernel in a module."""
    text = re.sub("//.*", "", _text(f"{module}.cu"))
    structs = dict(_STRUCT.findall(text))

    def variables(declarations: str) -> Iterator[Variable]:
        for const, kind, pointer, name in _VARIABLE.findall(declarations):
            fields = tuple(variables(structs[kind])) if kind in structs else ()
            if fields:
                dtype = np.dtype([(field.name, field.dtype) for field in fields], align=True)
            else:
                dtype = real if kind == "real" else np.dtype(_NUMBERS[kind])
            if pointer:
                yield Variable(name, ADDRESS, dtype, writes=not const)
            else:
                yield Variable(name, dtype, fields=fields)

    return {name: tuple(variables(parameters)) for name, parameters in _KERNEL.findall(text)}


def pack(parameters: tuple[Variable, ...], arguments: Mapping[str, Any]) -> tuple[tuple[Any, ...], list[Use]]:
    """A launch's arguments as CuPy passes them by value, and the arrays among them.

    A struct is given as a dict, in which a missing field is zero.
    """
    uses: list[Use] = []

    def plain(variable: Variable, value: Any) -> Any:
        if variable.fields:
            if unknown := value.keys() - {field.name for field in variable.fields}:
                raise TypeError(f"{variable.name} has no field {unknown.pop()}")
            return tuple(plain(field, value.get(field.name, _zero(field))) for field in variable.fields)
        if variable.target is None:
            return value
        if value is None:
            return 0
        if not variable.target.names and value.dtype != variable.target:
            raise TypeError(f"{variable.name} points to {variable.target}, not {value.dtype}")
        uses.append(Use(value, variable.writes))
        return value.data.ptr

    if arguments.keys() != (names := {parameter.name for parameter in parameters}):
        raise TypeError(f"the kernel takes {sorted(names)}, not {sorted(arguments)}")
    with np.errstate(over="ignore"):  # a setting beyond float32 becomes an infinity
        packed = tuple(np.array(plain(each, arguments[each.name]), each.dtype) for each in parameters)
    return packed, uses


def _zero(variable: Variable) -> Any:
    return {} if variable.fields else 0 if variable.target is None else None
