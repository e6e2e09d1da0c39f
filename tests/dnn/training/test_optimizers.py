import numpy as np
import pytest

import dnn
from tests.dnn.support import batch_for, build, fit, relative_error
from tests.dnn.torch_twin import Twin, torch

PAIRS = [
    (dnn.SGD(0.1), "SGD", {}),
    (dnn.SGD(0.1, 0.9), "SGD", {"momentum": 0.9}),
    (dnn.SGD(0.1, 0.9, nesterov=True), "SGD", {"momentum": 0.9, "nesterov": True}),
    (dnn.Adam(), "Adam", {}),
    (dnn.Adam(0.01, 0.8, 0.9, 1e-3), "Adam", {"betas": (0.8, 0.9), "eps": 1e-3}),
    (dnn.AdamW(0.05), "AdamW", {}),
    (dnn.Adagrad(), "Adagrad", {}),
    (dnn.RMSProp(), "RMSprop", {}),
    (dnn.RMSProp(momentum=0.5), "RMSprop", {"momentum": 0.5}),
    (dnn.Adadelta(), "Adadelta", {}),
]


@pytest.mark.parametrize(("optimizer", "name", "options"), PAIRS)
def test_training_follows_pytorch(arch, optimizer, name, options):
    net = build(
        arch,
        (2, 3),
        [dnn.Conv(3, 2, bias=False), dnn.Flatten(), dnn.BatchNorm(), dnn.Activation("tanh"), dnn.Dense(1)],
    )
    (x, y, w), twin, schedule = batch_for(net, 11, np.random.default_rng(0)), Twin(net), dnn.StepDecay(1, 0.5)
    trained = list(twin.trained.values())
    theirs = getattr(torch.optim, name)(trained, optimizer.learning_rate, **options)
    for epoch in range(3):
        theirs.param_groups[0]["lr"] = optimizer.learning_rate * schedule(epoch)
        for rows in (slice(0, 4), slice(4, 8), slice(8, 11)):
            theirs.zero_grad()
            weights = [twin.trained["0.weight"], twin.trained["4.weight"]]
            penalty = sum(0.01 * weight.abs().sum() + 0.02 * weight.square().sum() for weight in weights)
            (twin.loss(x[rows], y[rows], (w / w.mean())[rows]) + penalty).backward()
            torch.nn.utils.clip_grad_value_(trained, 0.3)
            torch.nn.utils.clip_grad_norm_(trained, 0.7)
            theirs.step()
    limits = {"l1": 0.01, "l2": 0.02, "clip_value": 0.3, "clip_norm": 0.7}
    fit(net, x, y, w, epochs=3, batch_size=4, optimizer=optimizer, shuffle=False, schedule=schedule, **limits)
    assert relative_error(net.get_weights(), twin.get_weights()) < 1e-9


@pytest.mark.parametrize(
    "make",
    [
        lambda: dnn.Adam(-1),
        lambda: dnn.Adam(beta1=1),
        lambda: dnn.Adam(epsilon=0),
        lambda: dnn.SGD(nesterov=True),
    ],
)
def test_wrong_settings_are_refused(make):
    with pytest.raises(ValueError, match=r"must|needs"):
        make()
