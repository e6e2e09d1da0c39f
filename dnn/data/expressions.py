"""Expressions of columns in the syntax of ROOT's TTreeFormula, parsed by formulate and computed by NumPy.

NaN stands for an unknown value. It passes through comparisons and logic, except where the other side of
`&&` or `||` decides, so `n > 0 && pt[0] > 20` is false for an event with no `pt`.
"""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from architectures.interface.names import choose

from .tables import has_long_integers

MAX_LENGTH = 10_000
MAX_DEPTH = 200

Values = Mapping[str, np.ndarray]
Node = Callable[[Values], Any]

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)` | "(?P<text>[^"]*)" | '(?P<text2>[^']*)'
      | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?
      | (?P<name>[^\W\d]\w*(?:(?:\.|::)\w+)*\$?) (?P<call>\s*\()?""",
    re.VERBOSE,
)
_SPELLINGS = {
    "fabs": "abs",
    "min": "TMath::Min",
    "max": "TMath::Max",
    "fmin": "TMath::Min",
    "fmax": "TMath::Max",
}
_BARE_CONSTANTS = ("pi", "true", "false")


def _truth(test: Callable[..., Any]) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        result = np.asarray(test(*operands), float)
        for operand in operands:
            result = np.where(operand == "" if _is_text(operand) else np.isnan(operand), np.nan, result)
        return result

    return compute


def _exact(operation: Callable[..., Any], combine: Callable[..., bool]) -> Callable[..., Any]:
    """An operation whose result hangs on the last digit, which float64 drops from a long event number."""

    def compute(*operands: Any) -> Any:
        if combine(not _is_text(x) and has_long_integers(x) for x in operands):
            raise ValueError("%, == and != are not exact for integers of 16 digits or more")
        return operation(*operands)

    return compute


def _special(name: str) -> Callable[[Any], Any]:
    def compute(x: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return compute


def _over_elements(reduce: Callable[..., Any]) -> Callable[[Any], Any]:
    """As in ROOT, an event with no elements gives 0."""

    def compute(x: Any) -> Any:
        x = np.atleast_1d(x)
        axes = tuple(range(1, x.ndim))
        return np.where(np.isnan(x).all(axes), 0, reduce(x, axes))

    return compute


_NUMPY_FUNCTIONS = (
    "abs sqrt exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan "
    "sinh cosh tanh arcsinh arccosh arctanh ceil floor"
)
# By number of operands, then by formulate's name.
_OPERATIONS: dict[int, dict[str, Callable[..., Any]]] = {
    1: {name: getattr(np, name) for name in _NUMPY_FUNCTIONS.split()}
    | {
        "pos": np.positive,
        "neg": np.negative,
        "inv": _truth(np.logical_not),
        "erf": _special("erf"),
        "erfc": _special("erfc"),
        "sum": _over_elements(np.nansum),
        "min": _over_elements(lambda x, axes: np.fmin.reduce(x, axes, initial=np.inf)),
        "max": _over_elements(lambda x, axes: np.fmax.reduce(x, axes, initial=-np.inf)),
        "length": _over_elements(lambda x, axes: np.sum(~np.isnan(x), axes, float)),
    },
    2: {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": np.divide,
        "mod": _exact(lambda a, b: np.fmod(np.trunc(a), np.trunc(b)), any),
        "pow": np.power,
        "arctan2": np.arctan2,
        "tmath_min": np.minimum,
        "tmath_max": np.maximum,
        "lt": _truth(np.less),
        "lte": _truth(np.less_equal),
        "gt": _truth(np.greater),
        "gte": _truth(np.greater_equal),
        "eq": _exact(_truth(np.equal), all),
        "neq": _exact(_truth(np.not_equal), all),
        "and": lambda a, b: np.where((a == 0) | (b == 0), 0, _truth(np.logical_and)(a, b)),
        "or": lambda a, b: np.where((np.abs(a) > 0) | (np.abs(b) > 0), 1, _truth(np.logical_or)(a, b)),
    },
    3: {"where": lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test != 0, a, b))},
}


class Expression:
    """Text bound to a table's columns. Any column's name stands for itself, and in backticks inside more."""

    def __init__(self, text: str, columns: Collection[str]) -> None:
        self.text = text
        self.columns: list[str] = []  # those that it reads
        self.is_column = text in columns
        self._symbols: dict[str, Node] = {}
        if self.is_column:
            self.columns.append(text)
        elif len(text) > MAX_LENGTH:
            raise ValueError(f"an expression may have {MAX_LENGTH} characters, and one has {len(text)}")
        elif re.fullmatch(r"\s*[^\W\d][\w ]*", text) and text.strip() not in columns:
            choose("column", text, columns)
        else:
            self._root = self._parse(_TOKEN.sub(lambda token: self._bind(token, columns), text))

    def __call__(self, values: Values, rows: int) -> np.ndarray:
        """The value for each of `rows` events."""
        if self.is_column:
            return values[self.text]
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(self._root(values))
        except ValueError as error:
            raise ValueError(f"cannot compute {self.text!r}: {error}") from error
        return np.broadcast_to(result, (rows, *result.shape[1:]))

    def _bind(self, token: re.Match[str], columns: Collection[str]) -> str:
        """Put a plain symbol for a name or text, which formulate might refuse or take for a constant."""
        name, text = token["name"], token["text"] if token["text2"] is None else token["text2"]
        if token["call"]:
            name = name.removeprefix("std::")
            return f"{_SPELLINGS.get(name, name)}("
        if name in _BARE_CONSTANTS and name not in columns:
            return name
        symbol = f"_{len(self._symbols)}"
        if text is not None:
            self._symbols[symbol] = lambda values: np.asarray(text, object)
        elif name is not None or token["quoted"] is not None:
            column = choose("column", name or token["quoted"], columns)
            self._symbols[symbol] = lambda values: _widened(values[column])
            if column not in self.columns:
                self.columns.append(column)
        else:
            return token[0]
        return f" {symbol} "

    def _parse(self, plain: str) -> Node:
        import formulate

        try:
            return self._compile(formulate.from_root(plain), MAX_DEPTH)
        except (formulate.ParseError, SyntaxError) as error:
            raise ValueError(
                f"cannot read the expression {self.text[:200]!r}; write it as in ROOT, for example "
                "'pt > 20 && abs(eta) < 2.5', with `backticks` around a name that has spaces or signs"
            ) from error
        except (ValueError, OverflowError) as error:
            raise ValueError(f"in the expression {self.text[:200]!r}: {error}") from error

    def _compile(self, node: Any, depth: int) -> Node:
        from formulate import AST, identifiers

        if depth == 0:
            raise ValueError(f"operations may be nested {MAX_DEPTH} deep")
        match node:
            case AST.Symbol(name) if name in self._symbols:
                return self._symbols[name]
            case AST.Symbol(name):
                constants = identifiers.NUMEXPR_CONSTANTS | {"inf": np.inf}
                constant = np.float64(constants[choose("constant", name, constants)])
                return lambda values: constant
            case AST.Literal(value):
                number = np.float64(value)
                return lambda values: number
            case AST.Matrix(array, indices):
                parts = [self._compile(part, depth - 1) for part in (array, *indices)]
                return lambda values: _element(*(part(values) for part in parts))
            case AST.UnaryOperator(name, operand):
                operands = [operand]
            case AST.BinaryOperator(name, left, right):
                operands = [left, right]
            case _:
                name, operands = node.function, node.arguments
        if name == "multi_out":
            raise ValueError("':' is not an operator; for a choice, write where(test, a, b)")
        if not (operation := _OPERATIONS.get(len(operands), {}).get(name)):
            raise ValueError(f"{name} with {len(operands)} arguments is not supported")
        parts = [self._compile(operand, depth - 1) for operand in operands]
        return lambda values: operation(*_aligned(name, [part(values) for part in parts]))


def _is_text(values: Any) -> bool:
    return values.dtype == object


def _widened(values: np.ndarray) -> np.ndarray:
    return values if _is_text(values) else values.astype(np.float64, copy=False)


def _aligned(operation: str, operands: list[Any]) -> list[Any]:
    """The operands with one number of axes, so that an event's scalar meets each element of its array."""
    text = list(map(_is_text, operands))
    if any(text) and not (all(text) and operation in ("eq", "neq")):
        raise ValueError("text can only be compared with text, by == or !=")
    axes = max(map(np.ndim, operands))
    return [x.reshape(x.shape + (1,) * (axes - x.ndim)) if x.ndim else x for x in operands]


def _element(array: Any, *indices: Any) -> np.ndarray:
    """array[i][j] for each event, or NaN where the event has no such element."""
    for index in indices:
        if array.ndim < 2 or _is_text(array) or _is_text(index) or index.ndim > 1:
            raise ValueError("only an array takes an index, which is one number")
        index = np.broadcast_to(index, len(array))
        present = (index >= 0) & (index < array.shape[1])
        elements = np.full((len(array), *array.shape[2:]), np.nan)
        elements[present] = array[present, index[present].astype(np.intp)]
        array = elements
    return array
