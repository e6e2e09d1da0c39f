"""Transforms written as text, such as "N,D(var1,var2)": the syntax of TMVA's VarTransform, and S."""

import re
from collections.abc import Sequence

from architectures.interface.names import choose

from .pipeline import Variable, element_names, total_size
from .transforms import TRANSFORMS, Transform

MAX_LENGTH = 100_000
MAX_STEPS = 32

_CODES = {code: code for code in TRANSFORMS} | {
    "Standardize": "S",
    "Standardise": "S",
    "Norm": "N",
    "Normalise": "N",
    "Normalize": "N",
    "Deco": "D",
    "Decorrelate": "D",
    "PCA": "P",
    "Gauss": "G",
    "Uniform": "U",
    "None": "",
    "Ident": "",
    "Identity": "",
    "I": "",
}


def parse_transforms(
    text: str, features: Sequence[Variable], targets: Sequence[Variable] = (), classes: Sequence[str] = ()
) -> tuple[tuple[Transform, ...], tuple[Transform, ...]]:
    """The unfitted transforms of the features, and of the regression `targets`.

    With no list in brackets, S, N and U act on features and targets, and the others on features. A list holds
    names, `_V_` or `_T_` for all features or targets, and `_V0_` or `_T0_` for one by position. A suffix, as
    in `D_Signal`, fits a transform to one of the `classes`.
    """
    if len(text) > MAX_LENGTH or len(steps := split_outside_brackets(text, ",+")) > MAX_STEPS:
        raise ValueError(f"a chain of transforms may have {MAX_STEPS} steps and {MAX_LENGTH} characters")
    chains: tuple[list[Transform], list[Transform]] = ([], [])
    for step in steps:
        if not (match := re.fullmatch(r"([A-Za-z]+)(_\w+)?\s*(?:\((.*)\))?(_\w+)?", step, re.DOTALL)):
            raise ValueError(f"cannot read the transform {step!r}; write it like N or D(var1,var2)")
        name = next((name for name in _CODES if name.lower() == match[1].lower()), match[1])
        if not (code := _CODES[choose("transform", name, _CODES)]):
            continue
        label = _label((match[2] or match[4] or "_AllClasses")[1:], classes)
        subset = match[3] or ("_V_,_T_" if code in "SNU" else "_V_")
        chosen = _positions(split_outside_brackets(subset, ","), features, targets)
        if chosen[1] and code in "DP":
            raise ValueError(f"{step}: D and P cannot act on targets")
        for chain, columns, variables in zip(chains, chosen, (features, targets), strict=True):
            if columns is None or columns:
                whole = columns is None or columns == list(range(total_size(variables)))
                chain.append(TRANSFORMS[code](columns=None if whole else tuple(columns or ()), label=label))
    return tuple(chains[0]), tuple(chains[1])


def _label(name: str, classes: Sequence[str]) -> int | None:
    labels: dict[str, int | None] = {"Background": 0, "Signal": 1} if len(classes) == 2 else {}
    labels |= {"AllClasses": None} | {name: label for label, name in enumerate(classes)}
    return labels[choose("class", name, labels)]


def _positions(
    names: Sequence[str], features: Sequence[Variable], targets: Sequence[Variable]
) -> tuple[list[int] | None, list[int]]:
    """The chosen positions among the features (None: all, however many) and among the targets."""
    known: dict[str, tuple[int, range]] = {}
    for side, letter, variables in ((1, "T", targets), (0, "V", features)):
        first = 0
        for index, name in enumerate(element_names(variables)):
            known[name] = known[f"_{letter}{index}_"] = side, range(index, index + 1)
        for variable in variables:
            span = range(first, first := first + (variable.size or 1))
            known[variable.expression] = known[variable.name] = side, span
        known[f"_{letter}_"] = side, range(first)
    chosen: tuple[list[int], list[int]] = ([], [])
    for name in dict.fromkeys(names):
        side, span = known[choose("variable", name, known)]
        chosen[side].extend(span)
    return None if "_V_" in names else list(dict.fromkeys(chosen[0])), list(dict.fromkeys(chosen[1]))


def split_outside_brackets(text: str, separators: str) -> list[str]:
    """The non-empty parts of a list whose items may hold brackets and quoted text of their own."""
    parts, first, depth = [], 0, 0
    for mark in re.finditer(rf"""`[^`]*`|"[^"]*"|[][(){re.escape(separators)}]""", text):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if depth == 0 and mark[0] in separators:
            parts.append(text[first : mark.start()])
            first = mark.end()
    return [part.strip() for part in [*parts, text[first:]] if part.strip()]
