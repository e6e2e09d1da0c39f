import json
import pickle

import numpy as np
import pytest
from scipy import stats

from dnn.data import PCA, Decorrelate, Gaussianize, Normalize, Pipeline, Standardize, Uniformize, Variable
from dnn.data.chain import parse_transforms

KINDS = [Standardize, Normalize, Decorrelate, PCA, Gaussianize, Uniformize]
FEATURES = [Variable("a"), Variable("b", "log(c)"), Variable("v", size=2)]


def skewed(events=5000):
    rng = np.random.default_rng(0)
    return rng.exponential(size=(events, 3)) @ rng.normal(size=(3, 3)) + 5, rng.uniform(0.5, 2, events)


def test_standardize_keeps_digits_far_from_zero():
    x = 1e9 + np.array([[-1.0], [0], [1]])
    np.testing.assert_allclose(
        Standardize().fit(x).apply(x, np.float32)[:, 0], [-1.224745, 0, 1.224745], 1e-6
    )


def test_standardize_shares_statistics_within_a_group():
    x, _ = skewed()
    fitted = Standardize(groups=(0, 0, 1)).fit(x)
    np.testing.assert_allclose(fitted.mean, [x[:, :2].mean()] * 2 + [x[:, 2].mean()])
    np.testing.assert_allclose(fitted.scale, [x[:, :2].std()] * 2 + [x[:, 2].std()])


def test_normalize_is_not_clipped():
    assert Normalize().fit([[1.0], [3.0]]).apply([[1], [2], [5]]).ravel().tolist() == [-1, 0, 3]


def test_decorrelation_is_symmetric_and_whitens_in_mixed_units():
    x, w = skewed()
    x *= [1e-4, 1, 1e5]
    fitted = Decorrelate().fit(x, w)
    np.testing.assert_allclose(fitted.matrix, fitted.matrix.T)
    np.testing.assert_allclose(np.cov(fitted.apply(x).T, aweights=w, ddof=0), np.eye(3), atol=1e-6)


def test_pca_orders_by_weighted_variance():
    x, w = skewed()
    variances = np.linalg.eigvalsh(np.cov(x.T, aweights=w, ddof=0))[::-1]
    np.testing.assert_allclose(
        np.cov(PCA().fit(x, w).apply(x).T, aweights=w, ddof=0), np.diag(variances), atol=1e-10
    )


@pytest.mark.parametrize(("kind", "law"), [(Gaussianize, "norm"), (Uniformize, "uniform")])
def test_cumulative_transforms_reach_their_distribution(kind, law):
    x, _ = skewed(30_000)
    assert stats.kstest(kind().fit(x).apply(x)[:, 0], law).statistic < 0.002


def test_common_extreme_values_go_to_their_middle_rank():
    x = np.repeat([0.0, 1.0], [600, 400])[:, None]
    np.testing.assert_allclose(Uniformize().fit(x).apply([[0], [1]]).ravel(), [0.3, 0.8], atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_in_sorted_chunks_and_on_two_ranks_matches_the_whole(kind):
    x, w = skewed(20_000)
    x = x[np.argsort(x[:, 0])]
    chunks = [(x[i : i + 3000], x[i : i + 3000], w[i : i + 3000]) for i in range(0, len(x), 3000)]
    pipeline, offered = Pipeline(transforms=[kind()]), []
    pipeline.fit_chunks(lambda: chunks[:2], lambda summary: offered.append(summary) or offered)
    merged = pipeline.fit_chunks(lambda: chunks[2:], lambda summary: [*offered, None, summary])
    error = np.abs(merged.prepare(x, float) - kind().fit(x, w).apply(x))
    assert np.quantile(error, 0.99) < (0.02 if kind in (Gaussianize, Uniformize) else 1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_subset_is_undone_and_leaves_the_rest(kind):
    x, w = skewed()
    fitted = kind(columns=(2, 0)).fit(x, w)
    moved = fitted.apply(x)
    assert (moved[:, 1] == x[:, 1]).all()
    assert (moved[:, 0] != x[:, 0]).all()
    np.testing.assert_allclose(fitted.invert(moved), x, atol=1e-6)


@pytest.mark.parametrize("kind", [Standardize, Normalize, PCA, Gaussianize, Uniformize])
def test_a_constant_stays_finite_and_nan_stays_in_its_event(kind):
    fitted = kind().fit(np.c_[np.full(50, 0.1), np.arange(50)])
    out = fitted.apply([[0.1, 3], [0.1, np.nan]])
    assert np.isfinite(out[0]).all()
    assert np.isnan(out[1, 1])


@pytest.mark.parametrize("kind", KINDS)
def test_a_subset_of_many_columns_is_as_those_columns_alone(kind):
    x, _ = skewed()
    wide = np.c_[np.ones((len(x), 30)), x]
    np.testing.assert_allclose(
        kind(columns=(30, 31, 32)).fit(wide).apply(wide)[:, 30:], kind().fit(x).apply(x)
    )


def test_a_pipeline_survives_its_record_and_pickling():
    x, w = skewed()
    pipeline = Pipeline(
        features=["a", "b", "c"],
        targets=["t"],
        transforms=[kind() for kind in KINDS],
        target_transforms=[Normalize()],
        cut="a > 0",
    ).fit(x, x[:, :1], w)
    record, arrays = pipeline.to_record()
    for twin in (
        Pipeline.from_record(json.loads(json.dumps(record)), arrays),
        pickle.loads(pickle.dumps(pipeline)),
    ):
        assert twin == pipeline
        assert (twin.prepare(x) == pipeline.prepare(x)).all()
    np.testing.assert_allclose(pipeline.restore(pipeline.prepare_targets(x[:, :1], float)), x[:, :1])
    del arrays["transforms.0.scale"]
    with pytest.raises(ValueError, match="damaged"):
        Pipeline.from_record(record, arrays)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Decorrelate().fit(np.ones((9, 1)) * np.arange(9)[:, None] * [1, 2]), "linear combination"),
        (lambda: Standardize().fit([[np.nan]]), "NaN"),
        (lambda: Standardize().apply([[1.0]]), "not been fitted"),
        (lambda: Standardize(mean=[0], scale=[1]).apply([[1.0, 2.0]]), "fitted to 1"),
        (lambda: Normalize(minimum=[0, 1], maximum=[1]), "do not fit"),
        (lambda: parse_transforms("Gaus", FEATURES), "did you mean 'Gauss'"),
        (lambda: parse_transforms("N(aa)", FEATURES), "did you mean 'a'"),
        (lambda: parse_transforms("D(t)", FEATURES, [Variable("t")]), "cannot act on targets"),
        (lambda: parse_transforms("N," * 33, FEATURES), "32 steps"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_chains_as_text():
    inputs, targets = parse_transforms("N, d(log(c),v)+G(_V0_),None", FEATURES, [Variable("t")])
    assert inputs == (Normalize(), Decorrelate(columns=(1, 2, 3)), Gaussianize(columns=(0,)))
    assert targets == (Normalize(),)


def test_a_transform_fitted_to_one_class():
    transforms, _ = parse_transforms("N_Signal", [Variable("a")], classes=("b", "s"))
    [fitted] = Pipeline(transforms=transforms).fit([[0.0], [2], [3], [9]], [0, 1, 1, 0]).transforms
    assert (fitted.minimum, fitted.maximum) == (2, 3)
