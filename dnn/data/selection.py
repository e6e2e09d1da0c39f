"""From the names, patterns, positions and expressions that a user gives to variables of a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from math import prod

import numpy as np

from .chain import split_outside_brackets
from .expressions import Expression
from .pipeline import Pipeline, Variable, total_size
from .tables import Table, listed

Choice = str | int | Sequence[str | int]


def select(choice: Choice, table: Table) -> list[tuple[Variable, bool]]:
    """Each chosen variable, and whether it was named singly and not swept up by a pattern or range."""
    chosen: dict[str, tuple[Variable, bool]] = {}
    for entry in [choice] if isinstance(choice, str | int) else choice:
        entry = unicodedata.normalize("NFC", entry) if isinstance(entry, str) else entry
        whole = isinstance(entry, int) or entry in table.columns
        for item in [entry] if whole else split_outside_brackets(str(entry), ","):
            try:
                variables, singly = _resolve(item, table)
            except ValueError as error:
                raise ValueError(f"{table.label}: {error}") from error
            for variable in variables:
                earlier, was_single = chosen.get(variable.name, (variable, False))
                if earlier != variable:
                    raise ValueError(f"two variables are named {variable.name!r}")
                chosen[variable.name] = variable, singly or was_single
    return list(chosen.values())


def select_one(choice: str | int | None, table: Table, option: str) -> str | None:
    """The expression of one value for each event, or None if the choice is empty."""
    if choice is None or choice == "":
        return None
    variables = [variable for variable, _ in select(choice, table)]
    if total_size(variables) != 1:
        raise ValueError(
            f"{option} takes one value for each event, but {choice!r} gives {total_size(variables)}"
        )
    return variables[0].expression


def _resolve(item: str | int, table: Table) -> tuple[list[Variable], bool]:
    names = list(table.columns)
    if isinstance(item, str) and item in table.columns:
        return [variable_of(item, table)], True
    if re.fullmatch(r"-?\d{1,9}", item := str(item)):
        if not -len(names) <= int(item) < len(names):
            raise ValueError(f"no column has position {item}; there are {len(names)}, counted from 0")
        return [variable_of(names[int(item)], table)], True
    if span := re.fullmatch(r"(-?\d{1,9})?:(-?\d{1,9})?", item):
        matches = names[int(span[1] or 0) : int(span[2] or len(names))]
    else:
        name, _, text = (part.strip() for part in item.rpartition(":="))
        try:
            return [replace(variable_of(text, table), name=name or text)], True
        except ValueError:
            if not re.fullmatch(r"[\w .\-\[\]]*[*?][\w .*?\-\[\]]*", item) or len(item) > 200:
                raise
            if not (matches := [name for name in names if fnmatchcase(name, item)]) and "*" in item[1:-1]:
                raise  # more likely a product with a misspelt factor
    if not matches:
        raise ValueError(f"no column matches {item!r}; the columns are {listed(names)}")
    return [variable_of(name, table) for name in matches], False


def variable_of(text: str, table: Table) -> Variable:
    shape = shape_of(text, table)
    return Variable(text, size=max(1, prod(shape)) if shape else None)


def shape_of(text: str, table: Table) -> tuple[int, ...]:
    """The shape of one event's value, found by computing the expression for no events."""
    expression = Expression(text, table.columns)
    nothing = {
        name: np.empty((0, *column.shape), object if column.kind == "text" else float)
        for name, column in zip(expression.columns, map(table.columns.get, expression.columns), strict=True)
        if column
    }
    return expression(nothing, 0).shape[1:]


def select_features(
    choice: Choice | None, table: Table, targets: Sequence[Variable], weight: str | None, notes: list[str]
) -> list[Variable]:
    """The features: by default every column of numbers, and never the target or weight."""
    roles = {weight: "weight"} if weight else {}
    roles |= {target.expression: "target" for target in targets}
    reserved = {name for text in roles for name in Expression(text, table.columns).columns}
    chosen = select(":" if choice is None else choice, table)
    features, unsuitable = [], []
    for variable, singly in chosen:
        column = table.columns.get(variable.expression)
        if singly:
            for text in [variable.expression, *Expression(variable.expression, table.columns).columns]:
                if text in roles:
                    raise ValueError(
                        f"{text!r} is the {roles[text]}, so the feature {variable.name!r} is not allowed"
                    )
        elif variable.expression in reserved:
            continue
        elif column and (column.kind != "number" or not column.titled or (column.ragged and choice is None)):
            unsuitable.append(variable.name)
            continue
        features.append(variable)
    given = {feature.expression.strip("`") for feature in features}
    for target in targets:
        if (read := Expression(target.expression, table.columns).columns) and given.issuperset(read):
            raise ValueError(
                f"the target {target.name!r} is computed from the features ({listed(read)}), "
                "so the net would only copy it; leave one of those out of --features"
            )
    if unsuitable:
        notes.append(
            f"not used as features (text, empty, untitled or of varying length): {listed(unsuitable)}"
        )
    if not features:
        raise ValueError(f"{table.label} has no column of numbers left to be a feature")
    return features


def match_model(pipeline: Pipeline, inputs: int, table: Table) -> tuple[Variable, ...]:
    """The variables of a table that feed a model of `inputs` values.

    Columns go by name. Where the file or the model has no names, they go by order, and the count must fit.
    """
    if not pipeline.features:
        features = tuple(select_features(None, table, pipeline.targets, pipeline.weight, []))
        if total_size(features) != inputs:
            raise ValueError(
                f"the model takes {inputs} values and has no names for them, but {table.label} has "
                f"{total_size(features)}; choose the columns, in order, with --features"
            )
        return features
    if not table.has_header:
        outcomes = {pipeline.weight, *(target.expression for target in pipeline.targets)}
        plain = [f.expression for f in pipeline.features if re.fullmatch(r"[\w. ]+", f.expression)]
        orders = [pipeline.file_columns, [name for name in pipeline.file_columns if name not in outcomes]]
        orders += [plain, pipeline.feature_names] if len(plain) == len(pipeline.features) else []
        if not (fitting := [order for order in orders if len(order) == len(table.columns)]):
            raise ValueError(
                f"{table.label} has no header, and its {len(table.columns)} columns cannot be matched to the "
                f"model's {inputs} features; add a header, or choose the columns, in order, with --features"
            )
        table.rename(fitting[0])
        if not pipeline.file_columns:
            table.notes.append(f"{table.label} has no header; its columns are taken as {listed(fitting[0])}")
    elif pipeline.file_columns and table.columns.keys().isdisjoint(pipeline.file_columns):
        raise ValueError(
            f"the model was trained on a file with no header, so it knows no name in {table.label}; "
            f"choose its {inputs} columns, in order, with --features (for example --features 0:{inputs})"
        )
    elif table.hand_written:
        _match_case([variable.expression for variable in (*pipeline.features, *pipeline.targets)], table)
    return tuple(part for feature in pipeline.features for part in _spread(feature, table))


def _match_case(wanted: Sequence[str], table: Table) -> None:
    """Give a column the model's name for it, if they differ only in case and no other could be meant."""
    own, theirs = (Counter(map(str.casefold, names)) for names in (table.columns, wanted))
    spellings = {
        name.casefold(): name for name in wanted if own[name.casefold()] == theirs[name.casefold()] == 1
    }
    table.rename([spellings.get(name.casefold(), name) for name in table.columns])


def _spread(feature: Variable, table: Table) -> list[Variable]:
    """An array that the file holds as one column for each element, as those columns."""
    if feature.size and feature.expression not in table.columns and f"{feature.name}[0]" in table.columns:
        return [Variable(f"{feature.name}[{index}]") for index in range(feature.size)]
    return [feature]
