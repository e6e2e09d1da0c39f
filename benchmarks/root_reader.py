"""Scoring with the real TMVA::Reader, in a C++ loop. ROOT's own Python runs this file as a script."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

_LOOP = """
#include <TMVA/MethodBase.h>
#include <TMVA/Reader.h>

void score_rows(TMVA::Reader &reader, float *row, const float *x, long n, long width, float *y, long k) {
    auto net = dynamic_cast<TMVA::MethodBase *>(reader.FindMVA("net"));
    for (long i = 0; i < n; ++i, x += width, y += k) {
        std::copy_n(x, width, row);
        if (net->DoRegression()) std::copy_n(reader.EvaluateRegression(net).data(), k, y);
        else if (net->DoMulticlass()) std::copy_n(reader.EvaluateMulticlass(net).data(), k, y);
        else *y = reader.EvaluateMVA(net);
    }
}
"""


def root_python() -> str:
    return os.environ.get("ARCHNET_ROOT_PYTHON", sys.executable)


def has_root() -> bool:
    probe = "import importlib.util as util; raise SystemExit(util.find_spec('ROOT') is None)"
    return subprocess.run([root_python(), "-c", probe]).returncode == 0


def score(events: Mapping[Path, np.ndarray]) -> dict[Path, tuple[np.ndarray, float]]:
    """For each weight file, the Reader's outputs for its (events, variables) rows, and the loop's seconds."""
    with tempfile.TemporaryDirectory() as folder:
        jobs = {path: Path(folder, f"{index}.npz") for index, path in enumerate(events)}
        for path, job in jobs.items():
            np.savez(job, path=str(path), x=np.ascontiguousarray(events[path], np.float32))
        # ROOT's interpreter looks for a compiler, which a conda environment keeps beside its Python.
        search = f"{Path(root_python()).parent}{os.pathsep}{os.environ['PATH']}"
        command = [root_python(), "-P", __file__, *jobs.values()]
        run = subprocess.run(
            command, env=os.environ | {"PATH": search}, capture_output=True, errors="replace"
        )
        if run.returncode:
            raise RuntimeError(f"TMVA::Reader failed:\n{run.stdout[-1000:]}{run.stderr[:2000]}")
        results = {}
        for path, job in jobs.items():
            with np.load(job) as result:
                results[path] = result["y"], float(result["seconds"])
        return results


def _serve(jobs: list[str]) -> None:
    import ROOT

    ROOT.gInterpreter.Declare(_LOOP)
    for job in jobs:
        with np.load(job) as given:
            path, x = str(given["path"]), given["x"]
        print(path, flush=True)
        setup, reader = ElementTree.parse(path), ROOT.TMVA.Reader("Silent")
        row, spectator = np.zeros(x.shape[1], np.float32), np.zeros(1, np.float32)
        for index, variable in enumerate(setup.findall("Variables/Variable")):
            reader.AddVariable(variable.get("Expression"), row[index:])
        for variable in setup.findall("Spectators/Spectator"):
            reader.AddSpectator(variable.get("Expression"), spectator)
        method = reader.BookMVA("net", path)
        outputs = len(setup.findall("Classes/Class" if method.DoMulticlass() else "Targets/Target")) or 1
        y, start = np.empty((len(x), outputs), np.float32), time.perf_counter()
        ROOT.score_rows(reader, row, x.ravel(), *x.shape, y.ravel(), outputs)
        np.savez(job, y=y, seconds=time.perf_counter() - start)


if __name__ == "__main__":
    _serve(sys.argv[1:])
