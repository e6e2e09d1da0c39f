import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import dnn
from dnn.sklearn import DeepNetClassifier, DeepNetRegressor

SMALL = {"hidden_layers": (16,), "epochs": 30, "learning_rate": 0.02}


@parametrize_with_checks(
    [DeepNetClassifier(**SMALL), DeepNetRegressor(**SMALL)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": "minibatches"},
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_parallel_search_over_a_pipeline():
    x, y = load_wine(return_X_y=True)
    model = make_pipeline(QuantileTransformer(n_quantiles=50), DeepNetClassifier(epochs=30, random_state=0))
    grid = {"deepnetclassifier__hidden_layers": [(8,), (32, dnn.Dropout(0.1))]}
    searches = [
        GridSearchCV(model, grid, cv=2, n_jobs=jobs).fit(x, np.array(list("abc"))[y]) for jobs in (2, 1)
    ]
    assert searches[0].best_score_ > 0.9
    assert searches[0].cv_results_["mean_test_score"] == pytest.approx(
        searches[1].cv_results_["mean_test_score"]
    )


@pytest.mark.parametrize(("hidden_layers", "widths"), [(None, [64, 64, 64]), (8, [8])])
def test_the_activation_reaches_the_hidden_layers(hidden_layers, widths):
    model = DeepNetClassifier(hidden_layers, activation="relu", epochs=1).fit(*load_wine(return_X_y=True))
    assert list(model.net_.layers[:-1]) == [dnn.Dense(width, activation="relu") for width in widths]


@pytest.mark.parametrize("dtype", [bool, float])
def test_a_fitted_net_can_be_evaluated_on_a_file(dtype, tmp_path):
    x, y = load_wine(return_X_y=True)
    y = (y > 0).astype(dtype)
    model = DeepNetClassifier(epochs=2).fit(x, y)
    np.savez(path := tmp_path / "wine.npz", x=x, y=y)
    judged = dnn.evaluate(model.net_, path, features="x", target="y")
    assert judged.metrics["accuracy"] == pytest.approx(model.score(x, y))
