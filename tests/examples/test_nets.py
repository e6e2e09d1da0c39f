import runpy
from pathlib import Path

import numpy as np

import dnn
from tests.dnn.support import assert_gradients_match_differences, batch_for, build

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_digits(capsys):
    runpy.run_path(str(EXAMPLES / "digits.py"))
    *_, accuracy, agreement = capsys.readouterr().out.splitlines()
    assert float(accuracy.split()[-1]) > 0.97 and agreement.startswith("Reference and Cpu agree")


def test_the_custom_layer_trains_and_has_exact_gradients(capsys):
    gate = runpy.run_path(str(EXAMPLES / "custom_layer.py"), run_name="__main__")["Gate"]
    assert float(capsys.readouterr().out.split()[-1]) > 0.95
    net = build("reference", (3,), [gate(), dnn.Dense(4), gate(1.0, trainable=False), gate()])
    assert_gradients_match_differences(net, batch_for(net, 4, np.random.default_rng(0)))
