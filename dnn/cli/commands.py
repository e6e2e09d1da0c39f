"""Each command calls its function in `dnn.workflow`, and prints the outcome."""

import json
from typing import Any

from .. import workflow
from ..report import Evaluation
from ..workflow.models import tabulate
from ..workflow.outputs import printable


def world() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(f"--mpi needs mpi4py (the extra `mpi`) and an MPI library: {error}") from error
    return MPI.COMM_WORLD


def _speaks(options: dict[str, Any]) -> bool:
    return "communicator" not in options or options["communicator"].Get_rank() == 0


def _show(evaluation: Evaluation, facts: dict[str, str], as_json: bool, *written: str | None) -> None:
    if as_json:  # which has no NaN
        print(json.dumps(json.loads(json.dumps(evaluation.metrics), parse_constant=lambda _: None)))
        return
    print(printable(f"{tabulate(facts)}\n\n{evaluation}"))
    if any(written):
        print("\nWrote", " and ".join(filter(None, written)))


def train(as_json: bool = False, quiet: bool = False, **options: Any) -> None:
    evaluation = workflow.train(**options, progress=not (quiet or as_json)).evaluation
    facts = {name: text for name, text in evaluation.facts.items() if quiet or name == "Training"}
    if _speaks(options):
        _show(evaluation, facts, as_json, options["output"], options.get("report"))


def evaluate(as_json: bool = False, **options: Any) -> None:
    evaluation = workflow.evaluate(**options)
    _show(evaluation, dict(evaluation.facts), as_json, options.get("report"))


def predict(**options: Any) -> None:
    rows = workflow.predict(**options)
    if _speaks(options):
        print(f"Wrote {rows:,} rows to {options['output']}")


def info(model: str) -> None:
    print(printable(workflow.info(model)))


def convert(**options: Any) -> None:
    workflow.convert(**options)
    print("Wrote", options["destination"])


def architectures() -> None:
    print(tabulate(workflow.list_architectures()))
