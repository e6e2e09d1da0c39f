"""The table is complete, and the check catches each kind of fault."""

import functools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from architectures import Architecture, Reference
from architectures.interface import KERNELS, Program
from architectures.interface.conformance import (
    CASES,
    ConformanceError,
    Trial,
    check_architecture,
    check_kernel,
    suite,
)
from architectures.interface.conformance.programs import check_programs
from architectures.interface.conformance.rejections import check_rejections
from architectures.interface.conformance.trial import trials_of


def reference_with(**faults):
    """Each fault is called with a kernel's arguments, after the right implementation."""

    def spoil(implementation, fault):
        @functools.wraps(implementation)
        def spoilt(**arguments):
            implementation(**arguments)
            fault(**arguments)

        return spoilt

    spoilt = {name: spoil(Reference.implementations[name], fault) for name, fault in faults.items()}
    return type("Faulty", (Architecture,), {"implementations": {**Reference.implementations, **spoilt}})


def beyond(array):
    return as_strided(array.reshape(-1), (array.size + 1,))[-1:]


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_has_a_full_case(kernel):
    case = CASES[kernel]
    assert {"tiny", "large"} <= set(case.time)
    assert all(Trial(case, size).shapes for size in case.time.values())
    for name, operand in case.kernel.operands.items():
        passed = {name in trial.shapes for trial in trials_of(case)}
        assert passed == ({True, False} if operand.optional else {True}), name
    assert case.rejects or case.kernel.require is None


def test_a_kernel_without_a_case_fails(monkeypatch):
    monkeypatch.delitem(CASES, "Copy")
    with pytest.raises(ConformanceError, match="no case for Copy"):
        check_kernel(Reference, "Copy")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda y, a, b: y[-1:].fill(np.nan), r"Add\(shape=\(1,\)\) in float32: y\[0\] of \(1,\) is nan"),
        (lambda y, a, b: np.add(y, 1e-5, out=y), "times the bound"),
        (lambda y, a, b: np.copyto(y, y.astype("float32")), "in float64.*times the bound"),
        (lambda y, a, b: a.fill(0), "changed its input a"),
        (lambda y, a, b: beyond(y).fill(0), r"wrote outside y, which has 1 elements, at \[1\]"),
        (lambda y, a, b: np.copyto(beyond(y), beyond(a)), "wrote outside y"),
        (lambda y, a, b: np.add(beyond(y), 0, out=beyond(y)), "wrote outside y"),
        (lambda y, a, b: np.add(y, 0 * beyond(a), out=y), "is nan"),
        (lambda y, a, b: np.add(a, b, out=y), "in_place=a"),
        (lambda y, a, b: y.fill(0) if y.ctypes.data % 32 else None, "unaligned"),
        (lambda y, a, b: 1 / (y.size - 17), r"shape=\(17,\).*raised ZeroDivisionError"),
    ],
)
def test_faults_are_caught_and_named(fault, message):
    with np.errstate(invalid="ignore"), pytest.raises(ConformanceError, match=message):
        check_kernel(reference_with(Add=fault), "Add")


def test_products_of_shortened_numbers_are_caught():
    def ten_bits(y, a, b):
        y[...] = a.astype("float16").astype(y.dtype) @ b

    with pytest.raises(ConformanceError, match="times the bound"):
        Trial(CASES["Multiply"], {"m": 8, "n": 8, "k": 130}).check(reference_with(Multiply=ten_bits))


def test_a_fast_route_is_held_to_its_promise():
    trial = next(t for t in trials_of(CASES["ConvLayerForward"]) if t.size["d"] == t.size["f"] == 16)
    trial.check(reference_with(ConvLayerForward=lambda y, **_: np.multiply(y, 1 + 5e-5, out=y)))
    with pytest.raises(ConformanceError, match="times the bound"):
        trial.check(reference_with(ConvLayerForward=lambda y, **_: np.multiply(y, 1 + 2e-4, out=y)))


def test_an_architecture_that_misses_overlaps_is_caught():
    careless, addresses = reference_with(), iter(range(0, 2**60, 2**30))
    careless.address = lambda array: next(addresses)
    with pytest.raises(ConformanceError, match="accepted y with an element of x"):
        check_rejections(careless, CASES["Copy"])


def test_a_program_that_ignores_the_step_count_is_caught():
    class Once(Program):
        def run(self, steps=1, reload=True):
            super().run()

    lazy = reference_with()
    lazy.build = lambda recording: Once(lazy, recording)
    with pytest.raises(ConformanceError, match="state at each pause"):
        check_programs(lazy)


def test_one_call_lists_every_faulty_kernel(monkeypatch):
    monkeypatch.setattr(suite, "KERNELS", ["Fill", "Copy", "Advance"])
    faulty = reference_with(Fill=lambda y, value: y.fill(7), Advance=lambda counter, by: counter.fill(7))
    with pytest.raises(ConformanceError) as caught:
        check_architecture(faulty)
    first, second, programs = str(caught.value).splitlines()
    assert first.startswith("Faulty.Fill(") and second.startswith("Faulty.Advance(") and "pause" in programs
