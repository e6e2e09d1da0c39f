"""Scoring held-out events for the summary and the report."""

from collections.abc import Iterable

import numpy as np

from ..data.dataset import Dataset
from ..data.parts import join
from ..data.pipeline import Events, Pipeline, total_size
from ..net import DeepNet
from ..report.evaluation import Evaluation, Scored, permutation_importance
from ..training.parallel import Team

STREAMED_SAMPLE = 250_000  # events judged from a part that does not fit in memory
IMPORTANCE_EVENTS, IMPORTANCE_VALUES = 20_000, 2_000_000


def scores_of(net: DeepNet, x: np.ndarray) -> np.ndarray:
    """(events, outputs) for flat rows, whatever the net's shapes."""
    flat = net.pipeline is not None and net.pipeline.flat
    scores = (
        net.predict(x if flat else x.reshape(len(x), *net.input_shape)) if len(x) else np.empty(0, net.dtype)
    )
    return scores.reshape(len(x), int(np.prod(net.output_shape)))


def score_all(net: DeepNet, chunks: Iterable[Events], team: Team) -> Scored:
    pieces = [(scores_of(net, x), y, weights) for x, y, weights in chunks]
    pieces = [piece for own in team.gather(pieces) for piece in own if len(piece[0])]
    if not pieces:
        raise ValueError("no events are left to judge the model on")
    return Scored.of(*join(pieces))


def importance_sample_size(pipeline: Pipeline) -> int:
    return int(np.clip(IMPORTANCE_VALUES // total_size(pipeline.features), 200, IMPORTANCE_EVENTS))


def importance_of(net: DeepNet, pipeline: Pipeline, sample: Events) -> dict[str, float]:
    x, y, weights = sample
    if len(pipeline.features) < 2 or (len(x) if weights is None else weights.sum()) <= 0:
        return {}
    scored = Scored.of(scores_of(net, x), y, weights)
    if np.isnan(scored.merit):
        return {}
    return permutation_importance(lambda rows: scores_of(net, rows), x, scored, pipeline.features)


def judge_training(net: DeepNet, data: Dataset, with_importance: bool) -> Evaluation:
    pipeline, most = net.pipeline, STREAMED_SAMPLE if data.streamed else max(data.sizes)
    assert pipeline is not None
    training, test = (
        score_all(net, data.parts[role].sample(most / data.sizes[role]), data.team) for role in (0, 2)
    )
    importance = (
        importance_of(net, pipeline, data.sample(2, importance_sample_size(pipeline)))
        if with_importance
        else {}
    )
    names, scale = pipeline.classes or pipeline.target_names, sum(data.sizes) / len(test.y)
    return Evaluation("", names, test, training, importance=importance, yield_scale=scale)
