"""The report's plots. Each draws on one pair of axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from .evaluation import BACKGROUND_RATES, Evaluation

COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#6a3d9a",
    "#8c564b",
    "#555",
    "#a6a600",
)
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#8a93a0"
MOST_CLASSES, MOST_TARGETS, MOST_FEATURES, MOST_POINTS = len(COLOURS), 4, 15, 600


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    draw: Callable[[Axes], None]


def plots_of(evaluation: Evaluation) -> Iterator[Plot]:
    """The plots that apply."""
    test = evaluation.test

    def plot(title: str, caption: str, draw: Callable[..., None], **options: Any) -> Plot:
        return Plot(title, caption, partial(draw, evaluation, **options))

    if test.is_regression:
        for index, name in enumerate(evaluation.names[:MOST_TARGETS]):
            yield plot(
                f"Prediction of {name}", "A perfect model stays on the diagonal.", _scatter, index=index
            )
            yield plot(f"Residuals of {name}", "Predicted minus true value.", _residuals, index=index)
    else:
        some = f" The first {MOST_CLASSES} classes are shown." * (len(evaluation.names) > MOST_CLASSES)
        what = "Dots mark fixed background rates." if test.is_binary else "Each class against all others."
        yield plot("ROC curve", f"{what} Events count by their weights.{some}", _roc)
        what = (
            "Each class has unit area." if test.is_binary else "The score given to each event's true class."
        )
        if evaluation.training is not None:
            what += " Training (points) should follow test (lines);"
            what += " a small Kolmogorov-Smirnov p means overtraining."
        yield plot("Score distributions", what + some, _scores)
        if test.is_binary and test.rocs[0].defined:
            yield plot(
                "Significance against cut",
                "S and B are summed weights, scaled to all events read.",
                _significance,
            )
        rule = "a score of 0.5 or more" if test.is_binary else "the highest score"
        yield plot("Confusion matrix", f"The share of each true class, when {rule} decides.", _confusion)
    if evaluation.history:
        yield plot("Loss", "The weights of the epoch with the lowest validation loss are kept.", _loss)
    if evaluation.importance:
        caption = f"The fall in {evaluation.merit_name} when one feature is shuffled among the events."
        caption += f" The top {MOST_FEATURES} are shown." * (len(evaluation.importance) > MOST_FEATURES)
        yield plot("Permutation importance", caption, _importance)


def _short(name: str) -> str:
    """A user's text, cut to fit and without the control characters that XML forbids."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= 28 else name[:27] + "…"


def _legend(axes: Axes, entries: list[tuple[Any, str]], **options: Any) -> None:
    if entries:
        axes.legend(*zip(*entries, strict=True), fontsize=8.5 if len(entries) < 6 else 7.5, **options)


def _logarithmic(axes: Axes) -> None:
    """The usual labels of such an axis are math text, which is off so that names stay as they are."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    if np.divide(*axes.get_ylim()) > 1 / 200:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def _thinned(*curves: np.ndarray) -> np.ndarray:
    """Indices evenly spaced along a curve."""
    length = np.r_[0, sum(np.abs(np.diff(curve)) for curve in curves).cumsum()]  # type: ignore[union-attr]
    return np.unique(
        np.searchsorted(length, np.linspace(0, length[-1], MOST_POINTS)).clip(0, len(length) - 1)
    )


def _loss(evaluation: Evaluation, axes: Axes) -> None:
    assert evaluation.history is not None
    for key, label, colour in (("loss", "training", BLUE), ("validation_loss", "validation", ORANGE)):
        losses = np.array(evaluation.history.get(key, ()), float)
        known = np.flatnonzero(np.isfinite(losses))
        axes.plot(known + 1, losses[known], color=colour, label=label, marker="." * (len(known) < 20))
    if evaluation.best_epoch:
        axes.axvline(
            evaluation.best_epoch, color=GREY, ls="--", lw=1, label=f"best: epoch {evaluation.best_epoch}"
        )
    if 0 < 20 * min(evaluation.history["loss"]) < max(evaluation.history["loss"]):
        _logarithmic(axes)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="epoch", ylabel="loss")
    axes.legend()


def _roc(evaluation: Evaluation, axes: Axes) -> None:
    test, entries = evaluation.test, []
    names = ["test" if evaluation.training else "these events"] if test.is_binary else evaluation.names
    curves = list(zip(test.rocs, names, COLOURS, "-" * MOST_CLASSES, strict=False))
    if test.is_binary and evaluation.training:
        curves.append((evaluation.training.rocs[0], "training", GREY, ":"))
    for roc, name, colour, style in curves:
        if roc.defined:
            signal, background = roc.efficiencies
            shown = _thinned(signal, background)
            [line] = axes.plot(signal[shown], 1 - background[shown], color=colour, ls=style)
            entries.append((line, f"{_short(name)}: AUC {roc.area:.4f}"))
    if test.is_binary and test.rocs[0].defined:
        for rate, marker in zip(BACKGROUND_RATES, "os^", strict=True):
            efficiency = test.rocs[0].efficiency_at(rate)[0]
            [dot] = axes.plot(efficiency, 1 - rate, marker, color=ORANGE, ms=5)
            entries.append((dot, f"efficiency {efficiency:.3f} at {rate:.0%} background"))
    axes.set(xlabel="signal efficiency", ylabel="background rejection", xlim=(0, 1.02), ylim=(0, 1.02))
    _legend(axes, entries, loc="lower left")


def _density(values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A histogram of unit area, and its errors."""
    area = weights.sum() * (edges[1] - edges[0])
    sums, squares = (np.histogram(values, edges, weights=w)[0] for w in (weights, weights**2))
    return sums / area, np.sqrt(np.maximum(squares, 0)) / area


def _scores(evaluation: Evaluation, axes: Axes) -> None:
    test, entries, peaks = evaluation.test, [], []
    bins = int(np.clip(np.sqrt(len(test.y) / len(evaluation.names)) * 0.6, 15, 40))
    edges = np.linspace(min(0, test.scores.min()), max(1, test.scores.max()), bins + 1)
    colours = (ORANGE, BLUE) if test.is_binary else COLOURS
    for label, (name, colour) in enumerate(zip(evaluation.names, colours, strict=False)):
        if test.of_class(label)[1].sum() <= 0:
            continue
        density = _density(*test.of_class(label), edges)[0]
        peaks.append(np.sort(density)[-bins // 4 :])
        steps = axes.stairs(density, edges, color=colour, lw=1.4)
        axes.stairs(density, edges, color=colour, fill=True, alpha=0.15 * test.is_binary)
        if evaluation.training and evaluation.training.of_class(label)[1].sum() > 0:
            density, errors = _density(*evaluation.training.of_class(label), edges)
            centres, shown = (edges[1:] + edges[:-1]) / 2, density != 0
            axes.errorbar(
                centres[shown], density[shown], errors[shown], fmt="o", ms=2.5, lw=0.8, color=colour
            )
        check = f": KS p = {evaluation.overtraining[name]:.2g}" if evaluation.overtraining else ""
        entries.append((steps, _short(name) + check))
    if any(peak[-1] > 12 * peak[0] for peak in peaks):  # a well separated class is one tall bin
        _logarithmic(axes)
    axes.margins(y=0.2)
    axes.set(xlabel="score", ylabel="density", xlim=edges[[0, -1]])
    _legend(
        axes, entries, loc="upper center" if test.is_binary else "upper left", ncols=1 + (len(entries) > 5)
    )


def _significance(evaluation: Evaluation, axes: Axes) -> None:
    roc, figures = evaluation.test.rocs[0], evaluation.metrics
    cuts, significance = roc.cuts[1:], roc.significance(evaluation.yield_scale)[1:]
    signal, background = (efficiency[1:] for efficiency in roc.efficiencies)
    shown = _thinned(cuts, signal, background)
    [line] = axes.plot(cuts[shown], significance[shown], color=COLOURS[2], lw=2)
    [best] = axes.plot(figures["best_cut"], figures["significance"], "o", color=COLOURS[2])
    axes.set(xlabel="cut on the score", ylabel="S / √(S + B)", ylim=(0, 1.35 * figures["significance"] or 1))
    right = axes.twinx()
    entries = [((line, best), f"best {figures['significance']:.4g} at {figures['best_cut']:.3f}")]
    for efficiency, name, colour in ((signal, "signal", BLUE), (background, "background", ORANGE)):
        entries.append((right.plot(cuts[shown], efficiency[shown], color=colour, lw=1, ls="--")[0], name))  # type: ignore[arg-type]
    right.set(ylabel="efficiency", ylim=(0, 1.35), yticks=np.linspace(0, 1, 6))
    right.grid(False)
    right.spines.right.set_visible(True)
    _legend(right, entries, loc="upper center", ncols=3)


def _confusion(evaluation: Evaluation, axes: Axes) -> None:
    sums = evaluation.test.confusion
    totals = sums.sum(axis=1, keepdims=True)
    shares, classes = sums / np.where(totals > 0, totals, np.nan), len(sums)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if classes <= 25:
        names = list(map(_short, evaluation.names))
        slant: Any = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 50 else {}
        axes.set_xticks(range(classes), names, **slant)
        axes.set_yticks(range(classes), names)
    for row, column in np.argwhere(np.abs(shares) >= 0.0005) if classes <= 12 else ():
        share = shares[row, column]
        text, size = (f"{share:.1%}", 11) if classes <= 5 else (f"{share:.0%}", 8)
        axes.text(column, row, text, ha="center", va="center", size=size, color="w" if share > 0.6 else "k")
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.grid(False)


def _importance(evaluation: Evaluation, axes: Axes) -> None:
    ranked = sorted(evaluation.importance.items(), key=lambda entry: -entry[1])[:MOST_FEATURES]
    bars = axes.barh(range(len(ranked)), [fall for _, fall in ranked], color=BLUE, height=0.65)
    axes.bar_label(bars, fmt="%.3f", padding=3, size=8)
    axes.set_yticks(range(len(ranked)), [_short(name) for name, _ in ranked])
    axes.set(xlabel=f"fall in {evaluation.merit_name}", ylim=(max(len(ranked), 4) - 0.4, -0.6))
    axes.margins(x=0.12)
    axes.grid(False, axis="y")


def _scatter(evaluation: Evaluation, axes: Axes, index: int) -> None:
    test = evaluation.test
    shown = np.random.default_rng(0).permutation(len(test.y))[:5000]
    true, predicted = test.y[shown, index], test.scores[shown, index]
    axes.scatter(
        true, predicted, s=9, color=BLUE, alpha=0.5 if len(shown) < 1000 else 0.2, lw=0, rasterized=True
    )
    axes.axline((true[0], true[0]), slope=1, color=GREY, lw=1)
    axes.set(xlabel="true value", ylabel="predicted value")


def _residuals(evaluation: Evaluation, axes: Axes, index: int) -> None:
    entries, test = [], evaluation.test
    reach = np.quantile(np.abs(test.scores[:, index] - test.y[:, index]), 0.995) * 1.1 or 1
    edges = np.linspace(-reach, reach, int(np.clip(np.sqrt(len(test.y)) * 1.5, 10, 50)) + 1)
    samples = [
        (test, "test" if evaluation.training else "these events", BLUE),
        (evaluation.training, "training", GREY),
    ]
    for scored, name, colour in samples:
        if scored is not None:
            residuals = scored.scores[:, index] - scored.y[:, index]
            mean, square = (np.average(r, weights=scored.weights) for r in (residuals, residuals**2))
            density = _density(residuals, scored.weights, edges)[0]
            steps = axes.stairs(density, edges, color=colour, lw=1.4)
            axes.stairs(density, edges, color=colour, fill=True, alpha=0.15 * (scored is test))
            entries.append((steps, f"{name}: mean {mean:.3g}, RMS {np.sqrt(max(square, 0)):.3g}"))
    axes.margins(y=0.25)
    axes.set(xlabel="residual", ylabel="density")
    _legend(axes, entries, loc="upper left")
