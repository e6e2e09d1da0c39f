"""NVRTC builds every variant of every kernel, which needs neither a GPU nor a driver."""

import re

import pytest

from architectures.cuda.source import signatures
from architectures.interface.declaration import REALS
from tests.architectures.cuda.modules import FILES, variants

OPTIONS = ["--std=c++17", "-ftz=true", "--device-as-default-execution-space"]  # those that CuPy adds
PTX_BYTES = {"8": 1, "32": 4, "64": 8}


@pytest.fixture(scope="module")
def nvrtc():
    bindings = pytest.importorskip("cuda.bindings.nvrtc")
    try:
        bindings.nvrtcVersion()
    except RuntimeError as error:
        pytest.skip(f"NVRTC does not load: {error}")
    return bindings


def build(nvrtc, code, target):
    """The compiler's log, the PTX and the machine code."""
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"module.cu", 0, [], [])
    options = [option.encode() for option in (*OPTIONS, f"-arch={target}", "--ptxas-options=-v")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)

    def fetch(part):
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{part}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{part}")(program, buffer)
        return bytes(buffer)

    log = fetch("ProgramLog").decode()
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
    built = log, fetch("PTX").decode(), fetch("CUBIN")
    nvrtc.nvrtcDestroyProgram(program)
    return built


def parameter_sizes(ptx):
    """For each kernel, the bytes that the device compiler expects in each argument."""
    return {
        name: [
            PTX_BYTES[bits] * int(count or 1)
            for bits, count in re.findall(r"\.[bfsu](\d+) [^,\[]*(?:\[(\d+)\])?", parameters)
        ]
        for name, parameters in re.findall(r"\.entry (\w+)\(([^)]*)\)", ptx)
    }


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("real", REALS, ids=str)
@pytest.mark.parametrize("name", FILES)
def test_module_compiles_to_what_the_launch_code_expects(nvrtc, name, real, target):
    packed = {
        kernel: [each.dtype.itemsize for each in given] for kernel, given in signatures(name, real).items()
    }
    for module in variants(name, real):
        log, ptx, cubin = build(nvrtc, module.code, target)
        assert cubin.startswith(b"\x7fELF")
        assert "warning" not in log
        assert parameter_sizes(ptx) == packed
        assert not re.search(r"\s(atom|red)\.", ptx), "atomics would let the order of a sum vary"
        assert not re.search(r"\sw?mma\.", ptx), "tensor cores would round the operands"
        assert ".local" not in ptx, "an array or an argument did not stay in registers"
