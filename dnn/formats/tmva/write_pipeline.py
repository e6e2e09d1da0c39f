"""A Pipeline as a weight file's variables, classes and transforms."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from ...data.pipeline import Pipeline, Variable, element_names
from ...data.transforms import PCA, Cumulative, Decorrelate, Normalize, Standardize, Transform, Uniformize
from ..exporting import centre_and_scale, far_from_zero
from .document import add, add_matrix

_SECTIONS = {
    "Variable": ("NVar", "VarIndex"),
    "Spectator": ("NSpec", "SpecIndex"),
    "Target": ("NTrgt", "TargetIndex"),
}
_UNSMOOTHED_PDF = {"MinNSmooth": 0, "MaxNSmooth": 0, "InterpolMethod": 1}
_UNSMOOTHED_PDF |= {"KDE_type": 0, "KDE_iter": 1, "KDE_border": 1, "KDE_finefactor": 0}


def write_pipeline(root: Element, pipeline: Pipeline) -> None:
    """`pipeline` has a task, and names for all features, classes and targets."""
    features = _add_variables(root, "Variable", pipeline.features, pipeline.transforms)
    _add_variables(root, "Spectator", pipeline.spectators, ())
    classes = {"regression": ("Regression",), "binary": pipeline.classes[::-1]}
    names = classes.get(pipeline.task or "", pipeline.classes)
    section = add(root, "Classes", NClass=len(names))
    for index, name in enumerate(names):
        add(section, "Class", Name=name, Index=index)
    chains = [(pipeline.transforms, "Variable", features)]
    if pipeline.task == "regression":
        targets = _add_variables(root, "Target", pipeline.targets, pipeline.target_transforms)
        chains.append((pipeline.target_transforms, "Target", targets))
    section = add(root, "Transformations")
    for transforms, kind, entries in chains:
        for transform in transforms:
            chosen = [entries[i] for i in transform.columns or range(len(entries))]
            _add_transform(section, transform, kind, chosen)
    section.set("NTransformations", str(len(section)))


def _add_variables(
    root: Element, kind: str, variables: Sequence[Variable], transforms: Sequence[Transform]
) -> list[Element]:
    """The Reader finds a transform's variables by name, so there an array's elements each need their own."""
    count, position = _SECTIONS[kind]
    section = add(root, f"{kind}s")
    for variable in variables:
        for index, name in enumerate(element_names([variable])):
            names = {"Expression": variable.expression, "Label": variable.name, "Title": name, "Type": "F"}
            internal = re.sub(r"\W", "_", name)
            if variable.size and transforms:
                names |= {"Expression": f"{variable.expression}[{index}]", "Label": name}
            elif variable.size:
                names |= {"Title": f"[{index}]", "Type": "F[]"}
                internal = re.sub(r"\W", "_", variable.name) + f"[{index}]"
            add(section, kind, **{position: len(section)}, **names, Unit="", Internal=internal, Min=0, Max=0)
    section.set(count, str(len(section)))
    for name in ("Expression", "Label") if transforms else ():
        if len({entry.get(name) for entry in section}) < len(section):
            raise ValueError(f"TMVA cannot transform two variables that have the same {name.lower()}")
    return list(section)


def _add_transform(section: Element, transform: Transform, kind: str, chosen: list[Element]) -> None:
    def begin(name: str, **attributes: str) -> Element:
        element = add(section, "Transform", Name=name, **attributes)
        selection = add(element, "Selection")
        for side in ("Input", "Output"):
            listing = add(selection, side, **{f"N{side}s": len(chosen)})
            for entry in chosen:
                add(listing, side, Type=kind, Label=entry.get("Label"), Expression=entry.get("Expression"))
        return element

    match transform:
        case Standardize() | Normalize():
            for low, high in _ranges(*centre_and_scale(transform)):
                if (lost := low.astype(np.float32) == high.astype(np.float32)).any():
                    raise ValueError(
                        f"{chosen[lost.argmax()].get('Label')!r} is too large and varies too little for "
                        "TMVA's float32; subtract its mean, or leave it out"
                    )
                ranges = add(
                    add(begin("Normalize", UseOffsetOrNot="UseOffset"), "Class", ClassIndex=0), "Ranges"
                )
                for index in range(len(chosen)):
                    add(ranges, "Range", Index=index, Min=low[index], Max=high[index])
        case Cumulative():
            element = begin("Gauss", FlatOrGauss="Flat" if isinstance(transform, Uniformize) else "Gauss")
            for index, histogram in enumerate(zip(transform.edges, transform.cumulative, strict=True)):
                _add_cumulative(element, index, *histogram)
        case Decorrelate() if kind == "Variable":
            add_matrix(begin("Decorrelation"), "Matrix", transform.matrix)
        case PCA() if kind == "Variable":
            element, block = begin("PCA"), {"Class": "Combined", "ClassIndex": 0, "NRows": len(chosen)}
            add(element, "Statistics", transform.mean, **block)
            add(element, "Eigenvectors", transform.eigenvectors, **block, NCols=len(chosen))
        case _:
            raise ValueError(f"TMVA cannot express {transform.name} on {kind.lower()}s")


def _ranges(centre: np.ndarray, scale: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The (Min, Max) of normalisations that together give (x - centre) / scale.

    The Reader rounds both to float32. Where that would show, a second one corrects the first.
    """
    if not far_from_zero(centre, scale):
        return [(centre - scale, centre + scale)]
    reach = np.maximum(np.abs(scale), 2.0**-22 * np.abs(centre))
    low, high = ((centre + side * reach).astype(np.float32).astype(np.float64) for side in (-1, 1))
    first, last = (2 * (centre + side * scale - low) / (high - low) - 1 for side in (-1, 1))
    return [(low, high), (first, last)]


def _add_cumulative(transform: Element, index: int, edges: np.ndarray, cumulative: np.ndarray) -> None:
    block = add(add(transform, "Variable", VarIndex=index), "CumulativePDF_cls0")
    pdf = add(block, "PDF", Name=f"GaussTransform var{index} cls0", **_UNSMOOTHED_PDF)
    extent = {"NBins": len(cumulative), "XMin": edges[0], "XMax": edges[-1], "HasEquidistantBins": 0}
    add(pdf, "Histogram", cumulative, Name=f"Cumulative_Var{index}_cls0_original", **extent)
    add(pdf, "HistogramBinning", edges, NBins=len(cumulative))
