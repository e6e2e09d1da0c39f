"""A weight file's variables, classes and transforms, as a Pipeline."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from ...data.chain import MAX_STEPS
from ...data.pipeline import Pipeline, Variable
from ...data.transforms import PCA, Decorrelate, Gaussianize, Normalize, Transform, Uniformize
from . import codes
from .document import child, children, code, flag, matrix, numbers, real, text, whole

MAX_CUMULATIVES = 8192  # each becomes a table of 80 kB
MAX_REARRANGED = 4096  # variables that one transform puts in another order, by a square matrix

_SECTIONS = {"Variable": "NVar", "Target": "NTrgt", "Spectator": "NSpec"}

Slot = tuple[str, int]  # a key of _SECTIONS, and a position among those


def read_pipeline(root: Element) -> Pipeline:
    task = _task(root)
    entries = {
        kind: [] if (section := root.find(f"{kind}s")) is None else children(section, count)
        for kind, count in _SECTIONS.items()
    }
    if task == "regression" and not entries["Target"]:
        raise ValueError("the file is for regression, but lists no targets")
    chains = _transforms(child(root, "Transformations"), entries)
    return Pipeline(
        features=_variables(entries["Variable"]),
        targets=_variables(entries["Target"]) if task == "regression" else (),
        spectators=_variables(entries["Spectator"]),
        classes=_classes(root, task),
        task=task,
        transforms=tuple(chains["Variable"]),
        target_transforms=tuple(chains["Target"]) if task == "regression" else (),
        flat=True,
    )


def _task(root: Element) -> str:
    tasks = {analysis: task for task, analysis in codes.ANALYSIS_TYPES.items()}
    if (info := root.find("GeneralInfo/Info[@name='AnalysisType']")) is None:
        raise ValueError("<GeneralInfo> has no AnalysisType")
    return tasks[code(Element("Info", AnalysisType=text(info, "value")), "AnalysisType", tasks)]


def _classes(root: Element, task: str) -> tuple[str, ...]:
    if task == "regression":
        return ()
    entries = sorted(children(child(root, "Classes"), "NClass"), key=lambda entry: whole(entry, "Index", 0))
    names = [text(entry, "Name") for entry in entries]
    if len(names) < 2:
        raise ValueError(f"the file is for classification, but lists {len(names)} classes")
    if task == "multiclass":
        return tuple(names)
    signal = names.pop(names.index("Signal") if "Signal" in names else 0)
    return "+".join(names), signal


def _variables(entries: Sequence[Element]) -> tuple[Variable, ...]:
    variables: list[Variable] = []
    for entry in entries:
        expression = text(entry, "Expression")
        size = 1 if any(entry.get(mark, "").endswith("]") for mark in ("Type", "Internal")) else None
        variable = Variable(entry.get("Label") or expression, expression, size)
        if size and variables and variables[-1].size and variables[-1].expression == expression:
            variable = replace(variable, size=size + (variables.pop().size or 0))
        variables.append(variable)
    return tuple(variables)


def _transforms(section: Element, entries: dict[str, list[Element]]) -> dict[str, list[Transform]]:
    elements = list(section)  # NTransformations also counts the identity, which is not written
    if len(elements) > MAX_STEPS:
        raise ValueError(f"the file has {len(elements)} transforms; the limit is {MAX_STEPS}")
    if len(section.findall("Transform/Variable")) > MAX_CUMULATIVES:
        raise ValueError(f"the file exceeds the limit of {MAX_CUMULATIVES} cumulative distributions")
    positions = defaultdict(list)
    for kind, listed in entries.items():
        for position, entry in enumerate(listed):
            positions[kind, text(entry, "Expression")].append(position)
    chains: dict[str, list[Transform]] = {"Variable": [], "Target": []}
    for index, element in enumerate(elements):
        try:
            name = code(element, "Name", ("Normalize", "Decorrelation", "PCA", "Gauss"))
            sources, results = (_slots(element, side, positions) for side in ("Input", "Output"))
            if sorted(sources) != sorted(results) or [k for k, _ in sources] != [k for k, _ in results]:
                raise ValueError("its outputs are not its inputs")
            for kind, chain in chains.items():
                if chosen := [i for i, slot in enumerate(sources) if slot[0] == kind]:
                    read, written = (tuple(slots[i][1] for i in chosen) for slots in (sources, results))
                    everything = read == tuple(range(len(entries[kind])))
                    transform = _transform(element, name, chosen, len(sources))
                    chain.append(transform if everything else replace(transform, columns=read))
                    chain += _rearrangement(read, written)
        except ValueError as error:
            raise ValueError(f"transform {index}: {error}") from None
    return chains


def _slots(transform: Element, side: str, positions: dict[tuple[str, str], list[int]]) -> list[Slot]:
    """An array's elements share one expression. Training took them in turn, though the Reader does not."""
    slots, seen = [], Counter[tuple[str, str]]()
    for entry in children(child(child(transform, "Selection"), side), f"N{side}s"):
        key = code(entry, "Type", _SECTIONS), text(entry, "Expression")
        if seen[key] >= len(positions.get(key, ())):
            raise ValueError(f"it selects {key[1][:80]!r} more often than the file lists it")
        slots.append((key[0], positions[key][seen[key]]))
        seen[key] += 1
    return slots


def _transform(element: Element, name: str, chosen: list[int], width: int) -> Transform:
    """The part of a transform of `width` values that acts on those `chosen`."""
    if name == "Normalize":
        if element.get("UseOffsetOrNot", "UseOffset") != "UseOffset":
            raise ValueError("a normalisation with no offset is not supported")
        ranges = _indexed(child(child(element, "Class"), "Ranges").findall("Range"), "Index", width)
        low, high = (np.array([real(ranges[i], end) for i in chosen], np.float32) for end in ("Min", "Max"))
        if (low == high).any():
            raise ValueError("it normalises a constant variable, which gives NaN in TMVA")
        return Normalize(minimum=low, maximum=high)
    if name == "Gauss":
        variables = _indexed(element.findall("Variable"), "VarIndex", width)
        edges, cumulative = zip(*(_histogram(variables[i]) for i in chosen), strict=True)
        uniform = code(element, "FlatOrGauss", ("Flat", "Gauss")) == "Flat"
        return (Uniformize if uniform else Gaussianize)(edges=edges, cumulative=cumulative)
    if len(chosen) < width:
        raise ValueError("it mixes variables with targets or spectators, which a net is not given")
    if name == "Decorrelation":
        return Decorrelate(matrix=matrix(element, "Matrix", width, width))
    mean, eigenvectors = child(element, "Statistics"), child(element, "Eigenvectors")
    return PCA(mean=numbers(mean, width), eigenvectors=numbers(eigenvectors, width, width))


def _indexed(entries: list[Element], attribute: str, count: int) -> dict[int, Element]:
    found = {whole(entry, attribute, least=0): entry for entry in entries}
    if sorted(found) != list(range(count)):
        raise ValueError(f"it needs parameters for each {attribute} from 0 to {count - 1}")
    return found


def _histogram(variable: Element) -> tuple[np.ndarray, np.ndarray]:
    if not len(variable):
        raise ValueError("a <Variable> has no cumulative distribution")
    pdf = child(variable[-1], "PDF")
    histogram = child(pdf, "Histogram")
    if set((histogram.text or "").replace("-", "").split()) == {"nan"}:
        # What TMVA fits to a two-valued variable. In training and in the Reader it acts as all zeros.
        return np.arange(3.0), np.zeros(2)
    cumulative = numbers(histogram, bins := whole(histogram, "NBins")).astype(np.float32)
    if flag(histogram, "HasEquidistantBins"):
        return np.linspace(real(histogram, "XMin"), real(histogram, "XMax"), bins + 1), cumulative
    return numbers(child(pdf, "HistogramBinning"), bins + 1), cumulative


def _rearrangement(read: tuple[int, ...], written: tuple[int, ...]) -> list[Transform]:
    """With the option _REARRANGE_, a transform leaves its results in other columns than it took."""
    if read == written:
        return []
    if len(read) > MAX_REARRANGED:
        raise ValueError(f"it rearranges {len(read)} variables; the limit is {MAX_REARRANGED}")
    return [Decorrelate(columns=written, matrix=np.equal.outer(read, written))]
