"""What a call, a class and a program are refused for, and what the refusal says."""

import numpy as np
import pytest

import architectures
from architectures import Architecture, Reference
from architectures.interface import KERNELS, RELU, Activation, ArchitectureUnavailable


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({"w": ones(3, 5)}, ValueError, r"w has shape \(3, 5\), but of its axes \(n, k\), k must be 4"),
        ({"x": ones(2, 4, 1)}, ValueError, r"its axes must be \(m, k\)"),
        ({"x": ones(2, 4, dtype="float64")}, TypeError, "mixed dtypes: y is float32, x is float64"),
        ({"x": ones(2, 4, dtype="float16")}, TypeError, "x is float16, not float32 or float64"),
        ({"x": ones(2, 4, dtype=">f4")}, TypeError, "x is >f4"),
        ({"x": ones(4, 2).T}, ValueError, "x must be contiguous"),
        ({"x": np.frombuffer(bytes(33), "float32", offset=1).reshape(2, 4)}, ValueError, "aligned"),
        ({"x": [[1.0] * 4] * 2}, TypeError, "x is a list; make it with Reference.asarray"),
        ({"x": None}, TypeError, "x must be an array"),
        ({"x": ones(0, 4)}, ValueError, "x is empty"),
        ({"y": np.frombuffer(bytes(24), "float32").reshape(2, 3)}, ValueError, "y is read-only"),
        ({"then": "relu"}, TypeError, "then must be Activation"),
        ({"scale": 2}, TypeError, "unexpected keyword"),
    ],
)
def test_a_bad_call_names_the_kernel_and_the_cause(changed, error, message):
    with pytest.raises(error, match=f"^MultiplyTranspose: .*{message}"):
        Reference.MultiplyTranspose(**{"y": ones(2, 3), "x": ones(2, 4), "w": ones(3, 4), **changed})


def test_only_declared_operands_may_share_memory():
    a = ones(2, 2)
    Reference.Add(a, a, a)
    Reference.Multiply(product := ones(2, 2), a, a)
    assert product.tolist() == [[8, 8], [8, 8]]
    with pytest.raises(ValueError, match="y overlaps a"):
        Reference.Multiply(a, a, ones(2, 2))
    with pytest.raises(ValueError, match="dx overlaps kept"):
        Reference.ActivationFunctionBackward(a, ones(2, 2), a, RELU)


def test_recording_checks_at_once_and_runs_nothing():
    recorder, y = Reference.record(), ones(3)
    recorder.label = "first"
    recorder.ScaleAdd(y, ones(3), 2)
    with pytest.raises(ValueError, match="ScaleAdd"):
        recorder.ScaleAdd(y, ones(4))
    program = recorder.finish()
    assert y.tolist() == [1, 1, 1]
    [(name, seconds)] = program.profile(steps=2)
    assert name == "first ScaleAdd" and seconds > 0 and y.tolist() == [5, 5, 5]


def test_map_refuses_rows_that_the_program_cannot_serve():
    recorder, x, y = Reference.record(batch=2), ones(2, 3), ones(2, 3)
    recorder.Copy(y, x)
    with pytest.raises(ValueError, match="a source and a result"):
        recorder.finish().map(ones(5, 3), ones(5, 3))
    program = recorder.finish(source=x, result=y)
    for results, sources in [
        (ones(4, 3), ones(5, 3)),
        (ones(5, 3), ones(5, 3, dtype=float)),
        (y, ones(3, 2).T),
    ]:
        with pytest.raises(ValueError, match="must be a contiguous float32 array"):
            program.map(results, sources)


def without(name):
    return {other: function for other, function in Reference.implementations.items() if other != name}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"implementations": without("Col2im")}, "does not implement Col2im"),
        ({"implementations": {**without("Copy"), "Copy": lambda x, y: None}}, r"Copy must take \(y, x\)"),
        ({"implementations": Reference.implementations, "Copy": None}, "must put Copy in `implementations`"),
    ],
)
def test_an_incomplete_architecture_is_refused(body, message):
    with pytest.raises(TypeError, match=message):
        type("Mine", (Architecture,), body)


def test_an_unavailable_architecture_runs_nothing():
    class Absent(Architecture):
        implementations = Reference.implementations

        @classmethod
        def require(cls):
            raise ArchitectureUnavailable("no device")

    for use in (Absent.record, lambda: Absent.Fill(ones(1), 0), lambda: architectures.resolve(Absent)):
        with pytest.raises(ArchitectureUnavailable, match="no device"):
            use()


def test_every_kernel_states_its_formula():
    assert all(getattr(Reference, name).__doc__ for name in KERNELS)
    assert set(KERNELS) <= set(dir(Reference))


def test_names_resolve_and_misspellings_get_a_suggestion():
    assert architectures.resolve("reference") is Reference
    with pytest.raises(ValueError, match="did you mean 'reference'"):
        architectures.resolve("refrence")
    with pytest.raises(ValueError, match="did you mean 'relu'"):
        Activation("rleu")


@pytest.mark.parametrize(("name", "alpha"), [("relu", 0.1), ("elu", -1), ("leaky_relu", np.nan)])
def test_a_bad_alpha_is_refused(name, alpha):
    with pytest.raises(ValueError, match="alpha"):
        Activation(name, alpha)
