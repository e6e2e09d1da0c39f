"""Reference's updates against PyTorch's optimizers."""

import numpy as np
import pytest

from architectures import Reference

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("kernel", "state", "settings", "name", "options"),
    [
        ("SGDUpdate", [False], (0.9, True), "SGD", {}),
        ("SGDUpdate", [True], (0.9,), "SGD", {"momentum": 0.9}),
        ("SGDUpdate", [True], (0.9, True), "SGD", {"momentum": 0.9, "nesterov": True}),
        ("AdamUpdate", [True, True], (0.9, 0.999, 0.01, 0.2), "AdamW", {"eps": 0.01, "weight_decay": 0.2}),
        ("AdagradUpdate", [True], (0.01,), "Adagrad", {"eps": 0.01}),
        ("RMSPropUpdate", [True, False], (0.8, 0.01), "RMSprop", {"alpha": 0.8, "eps": 0.01}),
        (
            "RMSPropUpdate",
            [True, True],
            (0.8, 0.01, 0.5),
            "RMSprop",
            {"alpha": 0.8, "eps": 0.01, "momentum": 0.5},
        ),
        ("AdadeltaUpdate", [True, True], (0.8, 0.01), "Adadelta", {"rho": 0.8, "eps": 0.01}),
    ],
)
def test_several_steps(kernel, state, settings, name, options):
    w, *gradients = np.random.default_rng(0).normal(size=(6, 7))
    state = [np.zeros(7) if present else None for present in state]
    theirs = torch.tensor(w)
    optimizer = getattr(torch.optim, name)([theirs], lr=0.1, **options)
    for step, g in enumerate(gradients):
        count = [np.array([step])] if kernel == "AdamUpdate" else []
        getattr(Reference, kernel)(w, *state, g, np.array([0.1]), *count, *settings)
        theirs.grad = torch.tensor(g)
        optimizer.step()
        np.testing.assert_allclose(w, theirs.numpy(), rtol=1e-12)
