"""From the values of a target column to a task and its classes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from ..training.parallel import Team
from .events import label_text
from .tables import listed
from .tables.text_layout import to_number

SAMPLE_CLASSES = ("background", "signal")
MAX_CLASSES = 1000
MAX_INFERRED_CLASSES = 20  # whole numbers with more distinct values than this are a quantity

_SIGNAL_WORDS = ("signal", "sig", "s", "true", "yes", "positive", "pos")
_BACKGROUND_WORDS = ("background", "bkg", "bg", "false", "no", "negative", "neg", "noise")


@dataclass(frozen=True)
class Outcome:
    task: str
    classes: tuple[str, ...]
    convert: Callable[[np.ndarray], np.ndarray]  # from stored targets to those that a net trains on


class LabelCensus:
    """Notes the distinct targets that go by, and gives text labels numbers under which to store them."""

    def __init__(self, name: str, class_names: tuple[str, ...] = ()) -> None:
        """`class_names` stand for the labels 0, 1 and so on."""
        self.name, self._class_names = name, class_names
        self._stored: dict[str, float] = {}
        self._counts: Counter[str] = Counter()
        self._is_text = False

    def store(self, y: np.ndarray) -> np.ndarray:
        if y.dtype != object:
            if len(self._stored) <= MAX_CLASSES:
                values, counts = (part[: MAX_CLASSES + 1] for part in np.unique(y, return_counts=True))
                self._stored |= dict(zip(map(label_text, values), values, strict=True))
                self._counts.update(dict(zip(map(label_text, values), counts, strict=True)))
            return y
        self._is_text = True
        self._counts.update(y)
        for label in self._counts:
            self._stored.setdefault(label, len(self._stored))
        if len(self._stored) > MAX_CLASSES:
            raise ValueError(
                f"the target {self.name!r} holds text with more than {MAX_CLASSES} distinct values"
            )
        return np.fromiter(map(self._stored.__getitem__, y), float, len(y))[:, None]

    def conclude(self, task: str | None, signal: str | None, team: Team) -> Outcome:
        """Settle the task, unless it is given, and the order of the classes."""
        counts = sum(team.gather(self._counts), Counter[str]())
        labels = sorted(counts)
        is_text = any(team.gather(self._is_text))
        if len(labels) < 2:
            only = self._class_names[int(labels[0])] if self._class_names else labels[0]
            raise ValueError(f"every event has the target {only!r}, which leaves nothing to learn")
        if not is_text:
            labels.sort(key=float)
            if signal is not None and (number := to_number(str(signal), ".")) is not None:
                signal = label_text(number)  # 1.0 and true are both the label 1
            whole = all(float(label).is_integer() for label in labels)
            countable = len(labels) == 2 or (whole and len(labels) <= MAX_INFERRED_CLASSES)
            if task == "regression" or (task is None and not countable):
                return Outcome("regression", (), lambda y: y)
        self._check(labels, task)
        if task is None and len(labels) > 2 and (lone := [label for label in labels if counts[label] == 1]):
            raise ValueError(
                f"the target {self.name!r} is {lone[0]!r} in one event only, too few for a class; "
                "mend that label, leave it out with --cut, or say what is meant with --task"
            )
        task = task or ("binary" if len(labels) == 2 else "multiclass")
        if signal is not None and (task != "binary" or signal not in labels):
            raise ValueError(
                f"--signal-class must be one of two classes, and the classes are {listed(labels)}"
            )
        if task == "binary":
            guess = labels[0].lower() in _SIGNAL_WORDS or labels[1].lower() in _BACKGROUND_WORDS
            labels = labels[::-1] if (guess if signal is None else signal == labels[0]) else labels
        known = sorted(self._stored, key=self._stored.__getitem__)
        keys = np.array([self._stored[label] for label in known])
        indices = np.array([labels.index(label) for label in known], np.int64)
        return Outcome(
            task, self._class_names or tuple(labels), lambda y: indices[np.searchsorted(keys, y[:, 0])]
        )

    def _check(self, labels: Sequence[str], task: str | None) -> None:
        if len(labels) > (most := 2 if task == "binary" else MAX_CLASSES):
            raise ValueError(f"the target {self.name!r} has more than {most} classes: {listed(labels, 6)}")
        spellings: dict[str, str] = {}
        for label in labels if task is None else ():
            if (
                other := spellings.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
            ) != label:
                raise ValueError(
                    f"the target {self.name!r} has the labels {other!r} and {label!r}; spell them alike, "
                    f"or if they are different classes give --task {'multiclass' if labels[2:] else 'binary'}"
                )


def class_indices(y: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Labels, as text or as a column of numbers, as positions among a model's classes.

    For a model trained on a signal and a background sample, a label may also be 1 or 0.
    """
    known = {name: index for index, name in enumerate(classes)}
    if tuple(name.lower() for name in classes) == SAMPLE_CLASSES:
        known |= {"0": 0, "1": 1, "background": 0, "signal": 1}
    labels, places = np.unique(y, return_inverse=True)
    names = [label if isinstance(label, str) else label_text(label) for label in labels]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"the label {unknown[0]!r} is none of the model's classes: {listed(classes)}")
    return np.array([known[name] for name in names], np.int64)[places.ravel()]
