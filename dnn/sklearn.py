"""Estimators for scikit-learn's pipelines and searches. This module needs the extra `sklearn`."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .data.dataset import assign_roles
from .data.events import label_text
from .data.parts import take
from .data.pipeline import Pipeline, Variable
from .data.transforms import Transform
from .layers import Dense, Layer
from .workflow.defaults import DENSE_WIDTHS
from .workflow.methods import Settings

__all__ = ["DeepNetClassifier", "DeepNetRegressor"]

_FLOATS = (np.float64, np.float32)
_FEWEST_HELD_OUT = 20  # with fewer, the choice of the best epoch would be noise


class _DeepNetEstimator(BaseEstimator):
    def __init__(
        self,
        hidden_layers: Sequence[int | Layer] | None = None,
        *,
        activation: str = "tanh",
        input_shape: Sequence[int] | None = None,
        transforms: str | Sequence[Transform] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        patience: int | None = None,
        validation_fraction: float = 0.1,
        architecture: Any = "cpu",
        dtype: str = "float32",
        threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_layers, self.activation, self.input_shape = hidden_layers, activation, input_shape
        self.transforms, self.epochs, self.batch_size = transforms, epochs, batch_size
        self.learning_rate, self.patience, self.validation_fraction = (
            learning_rate,
            patience,
            validation_fraction,
        )
        self.architecture, self.dtype, self.threads = architecture, dtype, threads
        self.random_state, self.verbose = random_state, verbose

    def _train(
        self, x: np.ndarray, y: np.ndarray, sample_weight: Any, outputs: int, **description: Any
    ) -> Self:
        if not 0 <= self.validation_fraction < 1:
            raise ValueError(f"validation_fraction must be from 0 to below 1, not {self.validation_fraction}")
        seed = int(check_random_state(self.random_state).randint(2**31))
        events, validation = (x, y, _checked_weights(sample_weight, len(x))), None
        if len(x) * self.validation_fraction >= _FEWEST_HELD_OUT:
            strata = y if y.ndim == 1 else np.zeros(len(y), int)
            held_out = assign_roles(strata, [1 - self.validation_fraction], np.random.default_rng(seed)) == 1
            events, validation = take(events, ~held_out), take(events, held_out)

        layers: Any = self.hidden_layers
        if layers is None and self.activation != "tanh":
            if self.input_shape is not None and len(self.input_shape) > 1:
                raise ValueError("for images and sequences, an activation needs hidden_layers to act on")
            layers = DENSE_WIDTHS
        if layers is not None:
            layers = [
                Dense(int(n), activation=self.activation) if isinstance(n, Integral) else n
                for n in ([layers] if isinstance(layers, Integral) else layers)
            ]
            layers.append(Dense(outputs))
        settings = Settings(
            layers,
            self.input_shape,
            self.transforms,
            self.epochs,
            self.batch_size,
            self.learning_rate,
            self.patience,
        )
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(x.shape[1])])
        pipeline = settings.with_transforms(
            Pipeline(features=tuple(Variable(str(n)) for n in names), flat=True, **description)
        )
        options = {"dtype": self.dtype, "seed": seed, "threads": self.threads}
        net = settings.build(pipeline.fit(*events), outputs, self.architecture, **options)
        x, y, weights = events
        self.history_ = settings.fit(
            net, len(x), x=x, y=y, sample_weight=weights, validation=validation, progress=self.verbose
        )
        self.net_ = net
        return self

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "net_")
        return self.net_.predict(validate_data(self, X, dtype=_FLOATS, reset=False)).astype(np.float64)


def _checked_weights(sample_weight: Any, events: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (events,):
        raise ValueError(f"sample_weight must have shape {(events,)}, not {weights.shape}")
    if weights.sum() <= 0:
        raise ValueError("the sample weights must sum to more than zero")
    return weights


class DeepNetClassifier(ClassifierMixin, _DeepNetEstimator):
    """A net with the defaults of `dnn train`, except that classes are not balanced.

    `hidden_layers` holds widths of dense layers with the `activation`, or any layers; the output layer is
    added. After `fit`, `net_` is the DeepNet and `history_` its losses.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        self.classes_, labels = np.unique(np.asarray(y), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, which leaves nothing to learn")
        task, outputs = ("binary", 1) if len(self.classes_) == 2 else ("multiclass", len(self.classes_))
        # Named as `dnn train` names them, so that `dnn evaluate` knows the labels of a saved `net_`.
        names = tuple(map(label_text if self.classes_.dtype.kind in "bf" else str, self.classes_))
        return self._train(x, labels, sample_weight, outputs, task=task, classes=names)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        scores = self._outputs(X)
        return (
            np.c_[1 - scores, scores] if scores.shape[1] == 1 else scores / scores.sum(axis=1, keepdims=True)
        )

    def predict(self, X: ArrayLike) -> np.ndarray:
        labels = self.predict_proba(X).argmax(axis=1)
        return self.classes_[labels]


class DeepNetRegressor(RegressorMixin, _DeepNetEstimator):
    """As DeepNetClassifier, for one or several targets, which are standardised for training."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, y = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True)
        self._target_shape = np.shape(y)[1:]
        targets = np.asarray(y, np.float64).reshape(len(x), -1)
        return self._train(x, targets, sample_weight, targets.shape[1], task="regression")

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._outputs(X).reshape(-1, *self._target_shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
