import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from dnn.data import Variable
from dnn.report import Scored, auc, metrics
from dnn.report.evaluation import permutation_importance


def test_auc_with_a_negative_weight():
    assert auc([1, 1, 0, 0, 0], [0.9, 0.4, 0.6, 0.5, 0.1], [1, 1, 2, -1, 1]) == 0.75


def test_weights_act_as_repeated_rows():
    assert auc([1, 0, 0, 1], [0.5, 0.7, 0.2, 0.9], [2, 1, 0, 1]) == auc([1, 1, 0, 1], [0.5, 0.5, 0.7, 0.9])


def test_agreement_with_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    y, w = rng.integers(2, size=4000), rng.random(4000)
    scores = (y + rng.normal(size=4000)).round(1)
    assert auc(y, scores, w) == pytest.approx(reference.roc_auc_score(y, scores, sample_weight=w))
    assert metrics.r_squared(y[:, None], scores[:, None], w) == pytest.approx(
        reference.r2_score(y, scores, sample_weight=w)
    )
    first, second = rng.normal(size=3000), rng.normal(0.05, size=2000)
    probability = metrics.kolmogorov_smirnov(first, np.full(3000, 7.0), second, np.ones(2000))
    assert probability == pytest.approx(
        stats.kstwobign.sf(stats.ks_2samp(first, second).statistic * 1200**0.5)
    )


def test_working_points():
    roc = metrics.Roc.of([1, 1, 0, 1, 0], [0.9, 0.8, 0.7, 0.6, 0.5], [3, 1, 1, 4, 9])
    assert roc.efficiency_at(0.01) == (0.5, 0.8)
    assert roc.efficiency_at(0.1) == (1, 0.6)
    assert roc.significance(4).max() == pytest.approx(32 / 6)


def test_one_class_has_no_auc():
    assert np.isnan(auc([1, 1], [0.2, 0.3]))


def test_importance_falls_on_the_feature_that_is_used():
    x = np.random.default_rng(0).normal(size=(2000, 4))
    scored = Scored.of(x[:, 2], (x[:, 2] > 0).astype(int), None)
    features = [Variable("a"), Variable("v", size=2), Variable("b")]
    importance = permutation_importance(lambda rows: rows[:, 2:3].copy(), x, scored, features)
    assert importance == {"a": 0, "v": pytest.approx(0.5, abs=0.03), "b": 0}
