import contextlib
import random

import numpy as np
import pytest

from dnn.data import Variable
from dnn.data.chain import parse_transforms
from dnn.data.expressions import MAX_DEPTH, MAX_LENGTH, Expression

nan = np.nan
VALUES = {
    "pt": np.array([10.0, 30, 50], np.float32),
    "eta": np.array([0.0, -3, 2]),
    "n": np.array([2, 0, 1], np.uint8),
    "jets": np.array([[5.0, 7], [nan, nan], [25, nan]]),
    "b-tag": np.array([1, 0, 1]),
    "pi": np.array([1.0, 2, 3]),
    "lambda": np.array([4.0, 5, 6]),
    "mu.pt": np.array([1.0, 1, 2]),
    "kind": np.array(["e", "mu", ""], object),
}


def compute(text):
    return Expression(text, VALUES)(VALUES, 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pt > 20 && abs(eta) < 2.5", [0, 0, 1]),
        ("!(pt > 20) || eta == 2", [1, 0, 1]),
        ("-eta^2 + 1e1", [10, 1, 6]),
        ("TMath::Max(eta, 1) * min(n, 1)", [1, 0, 2]),
        ("n - 3", [-1, -3, -2]),
        ("n / 2", [1, 0, 0.5]),
        ("pt % 20", [10, 10, 10]),
        ("log(pt)", np.log([10, 30, 50])),
        ("(pt > 20) + (eta > 0)", [0, 1, 2]),
        ("where(n > 0, jets[0], -1)", [5, -1, 25]),
        ("jets[n - 1]", [7, nan, 25]),
        ("jets[0] > 20", [0, nan, 1]),
        ("n > 0 && jets[0] > 20", [0, 0, 1]),
        ("Sum$(jets * n) + Length$(jets)", [26, 0, 26]),
        ("Max$(jets) - Min$(jets)", [2, 0, 0]),
        ("b-tag", [1, 0, 1]),
        ("2 * `b-tag`", [2, 0, 2]),
        ("pi * lambda + mu.pt", [5, 11, 20]),
        ("TMath::Pi()", [np.pi] * 3),
        ('kind == "mu"', [0, 1, nan]),
    ],
)
def test_values(text, expected):
    np.testing.assert_allclose(compute(text), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(ptt)", "did you mean 'pt'"),
        ("tau * 2", "unknown column 'tau'"),
        ("pt >", "cannot read"),
        ("pt : eta", "not an operator"),
        ("sqrt(pt, 2)", "2 arguments"),
        ("kind + 1", "text can only be compared"),
        ("pt[0]", "only an array"),
        ("__import__('os').getcwd()", "expression"),
        ("pt+" * MAX_LENGTH + "1", "10000 characters"),
        ("-" * (MAX_DEPTH + 1) + "pt", "nested 200 deep"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, message):
    with pytest.raises(ValueError, match=message):
        compute(text)


def test_input_at_the_limits_works():
    np.testing.assert_allclose(compute("+".join(["n"] * MAX_DEPTH)), VALUES["n"] * float(MAX_DEPTH))
    np.testing.assert_allclose(compute("(" * 4000 + "n" + ")" * 4000), VALUES["n"])
    assert np.isinf(compute("9^9^9^9")).all()


def test_fuzzed_expressions_give_values_or_a_value_error():
    rng, computed = random.Random(0), 0
    atoms = [*VALUES, "1", "2.5", "1e999", "9" * 400, "007", '"e"', "true", "TMath::E()", "Length$"]
    forms = [
        "({})",
        "{}[{}]",
        "-{}",
        "!{}",
        "where({},{},{})",
        "Sum$({})",
        "Min$({})",
        "log({})",
        "max({},{})",
    ]
    forms += [f"{{}}{operator}{{}}" for operator in ("+", "%", "^", "/", "<", "==", "&&", "||")]

    def grow(depth):
        return rng.choice(forms).format(*(grow(depth - 1) for _ in "abc")) if depth else rng.choice(atoms)

    for _ in range(2000):
        text = grow(rng.randrange(4))
        if rng.random() < 0.3:
            cut = rng.randrange(len(text))
            text = text[:cut] + rng.choice("()[]`\"'$:.,\\\0é ") + text[cut + rng.randrange(2) :]
        with contextlib.suppress(ValueError):
            assert len(compute(text)) == 3
            computed += 1
    assert computed > 500


def test_fuzzed_transform_chains_give_transforms_or_a_value_error():
    rng, parsed = random.Random(0), 0
    pieces = [*"NDPGUS,,,+()_ `", "(a)", "(a,a)", "(_V9_)", "(_T_)", "_Signal", "(v[1])", "None", "()"]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randrange(6)))
        with contextlib.suppress(ValueError):
            inputs, _ = parse_transforms(text, [Variable("a"), Variable("v", size=2)], classes="bs")
            assert all(max(transform.columns or [0]) < 3 for transform in inputs)
            parsed += 1
    assert parsed > 500


@pytest.mark.parametrize("text", ["event % 2", f"event == {2**60 + 1}", "event != event + 1"])
def test_the_last_digits_of_long_integers_are_not_guessed(text):
    values = {"event": 2**60 + np.arange(3)}
    with pytest.raises(ValueError, match="not exact"):
        Expression(text, values)(values, 3)
    assert Expression("event != 0 && event != 1e30", values)(values, 3).all()
