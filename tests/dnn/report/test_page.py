import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from dnn.report import Evaluation, Scored

NAMES = ["<script>alert(1)</script>", "_$\\frac{$ 信号\x07", "c"]
CLASSIFIER = ["ROC curve", "Score distributions", "Confusion matrix"]


def scored(task, seed):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(-0.2, 1, 300)
    if task == "regression":
        y = rng.normal(size=(300, 1))
        return Scored.of(y + rng.normal(size=y.shape), y, weights)
    outputs = 1 if task == "binary" else 3
    return Scored.of(rng.random((300, outputs)), rng.integers(2, size=300), weights)  # no event of class c


@pytest.mark.parametrize(
    ("task", "names", "titles"),
    [
        ("binary", NAMES[:2], [*CLASSIFIER, "Significance against cut"]),
        ("multiclass", NAMES, CLASSIFIER),
        ("regression", NAMES[:1], ["Prediction of", "Residuals of"]),
    ],
)
def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path, task, names, titles):
    history = {"loss": [2.0, 0.01], "validation_loss": [2.0, 1.5]}
    extras = {"importance": dict.fromkeys(NAMES, 0.1), "facts": {"Task": NAMES[0]}, "notes": NAMES[:1]}
    Evaluation(NAMES[0], names, scored(task, 0), scored(task, 1), history, 2, **extras).write_report(
        tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<script" not in page
    assert all(f"<h2>{title}" in page for title in [*titles, "Loss", "Permutation importance"])
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == len(titles) + 2
    images = [
        ElementTree.fromstring(base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")))
        for s in sources
    ]
    assert "mathdefault" not in "".join(images[-2].itertext())
    assert NAMES[1][:-1] in "".join(images[-1].itertext())


def test_overtraining_is_called_out():
    test = scored("binary", 0)
    memorised = Scored.of(test.y * 0.9 + test.scores[:, 0] / 10, test.y, None)
    assert "overtraining" in str(Evaluation("", "bs", test, memorised))
    assert not Evaluation("", "bs", test, scored("binary", 1)).warnings
