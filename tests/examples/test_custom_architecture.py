import re
import runpy
from pathlib import Path


def test_an_outside_architecture_conforms_and_trains(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/custom_architecture.py"), run_name="__main__")
    verdict, losses = capsys.readouterr().out.splitlines()
    first, last = map(float, re.findall(r"\d\.\d+", losses))
    assert verdict == "NumPy conforms" and last < first / 2
