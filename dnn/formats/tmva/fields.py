"""The single values in TMVA's option strings."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection

from architectures.interface.names import choose

MAX_TEXT = 100_000
MAX_FIELD = 200

_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}


def split(text: str, separator: str) -> list[str]:
    """The parts that are not empty; like TMVA, this lets a stray separator pass."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"an option string has {len(text)} characters; the limit is {MAX_TEXT}")
    return [part.strip() for part in text.split(separator) if part.strip()]


def name(what: str, text: str, known: Collection[str]) -> str:
    """The known name that `text` spells in any case."""
    return next((n for n in known if n.lower() == text.lower()), "") or choose(what, text[:MAX_FIELD], known)


def real(what: str, text: str, least: float = 0) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{what} must be a number, not {text[:MAX_FIELD]!r}")
    if value < least:
        raise ValueError(f"{what} must be at least {least}, not {value:g}")
    return value


def whole(what: str, text: str, least: int = 1, most: int = 2**31 - 1) -> int:
    value = real(what, text, least)
    if not value.is_integer() or value > most:
        raise ValueError(f"{what} must be a whole number of at most {most}, not {value:g}")
    return int(value)


def is_formula(text: str) -> bool:
    return re.fullmatch(r"[-+*/^().\d\snN]+", text) is not None


def formula(text: str, variables: int) -> int:
    """Arithmetic in N, the number of variables, rounded down."""

    def value(node: ast.expr) -> float:
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.Name("N"):
                return float(variables)
            case ast.BinOp(left, operation, right) if type(operation) in _ARITHMETIC:
                return _ARITHMETIC[type(operation)](value(left), value(right))
        raise ValueError

    if len(text) > MAX_FIELD:
        raise ValueError(f"a width has {len(text)} characters; the limit is {MAX_FIELD}")
    try:
        width = value(ast.parse(text.upper().replace("^", "**"), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError):
        raise ValueError(f"cannot compute the width {text!r}; use numbers, N and + - * / ^ ( )") from None
    if not (width == 0 or 1 <= width < 2**31):
        raise ValueError(f"the width {text!r} comes to {width:g}")
    return int(width)
