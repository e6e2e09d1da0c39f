from contextlib import closing

import numpy as np
import pytest

from dnn.data import Variable
from dnn.data.dataset import Dataset, Split, parse_memory
from dnn.data.labels import LabelCensus
from dnn.data.parts import join
from dnn.training.parallel import Team


@pytest.mark.parametrize("memory", [1 << 30, 1000])
def test_a_split_is_stratified_shuffled_and_loses_nothing(tmp_path, memory):
    labels = np.repeat(np.array(["b", "a"], object), [9000, 1000])
    x = np.arange(10_000.0)[:, None]
    chunks = [(x[i : i + 2500], labels[i : i + 2500], x[i : i + 2500, 0] + 1) for i in range(0, 10_000, 2500)]
    with closing(Dataset([Variable("x")], Split(0.1, 0.2, seed=0), memory, tmp_path, Team())) as data:
        data.load(chunks, LabelCensus("label"), None, None)
        parts = [join(list(part.blocks())) for part in data.parts]
        assert data.streamed == (memory == 1000)
    assert not list(tmp_path.iterdir())
    assert sorted(join(parts)[0].ravel()) == list(range(10_000))
    for (x, y, w), share in zip(parts, (0.7, 0.1, 0.2), strict=True):
        np.testing.assert_allclose(np.bincount(y), [1000 * share, 9000 * share], atol=4)
        assert (y == (x[:, 0] < 9000)).all()
        assert (w == x[:, 0] + 1).all()
        assert abs(x.mean() - 5000) < 300


@pytest.mark.parametrize(
    ("values", "options", "task", "classes"),
    [
        ([1, -1], (None, None), "binary", ("-1", "1")),
        ([10, 2, 1], (None, None), "multiclass", ("1", "2", "10")),
        ([10, 2, 1], ("regression", None), "regression", ()),
        ([0.5, 1, 2], (None, None), "regression", ()),
        (range(21), (None, None), "regression", ()),
        (["signal", "zz"], (None, None), "binary", ("zz", "signal")),
        (["g", "h"], (None, "g"), "binary", ("h", "g")),
        (["b", "B"], ("binary", None), "binary", ("B", "b")),
    ],
)
def test_the_task_follows_from_the_target(values, options, task, classes):
    census, values = LabelCensus("y"), [*values] * 2
    stored = census.store(
        np.array(values, object) if isinstance(values[0], str) else np.c_[values].astype(float)
    )
    outcome = census.conclude(*options, Team())
    assert (outcome.task, outcome.classes) == (task, classes)
    if classes:
        assert [classes[index] for index in outcome.convert(stored)] == list(map(str, values))


@pytest.mark.parametrize(
    ("labels", "message"),
    [("aa", "nothing to learn"), ("gGh", "spell them alike"), ("gghhj", "'j' in one event only")],
)
def test_doubtful_labels_are_refused(labels, message):
    census = LabelCensus("y")
    census.store(np.array(list(labels), object))
    with pytest.raises(ValueError, match=message):
        census.conclude(None, None, Team())


def test_amounts_of_memory():
    assert list(map(parse_memory, [4096, "500M", "1.5 GiB"])) == [4096, 500 << 20, 3 << 29]
    with pytest.raises(ValueError, match="such as 500M"):
        parse_memory("lots")
