"""The command line's options. One that is left out is not passed on, so defaults live in `dnn.workflow`."""

import argparse
import re
from typing import Any, NoReturn

_FILES = "ROOT (file.root:tree), CSV, TSV, Parquet, .npy or .npz files, or glob patterns"
_MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}
_EXAMPLES = """examples:
  dnn train --signal data.root:sig --background data.root:bkg --features 'm_*' -o model.safetensors
  dnn train events.csv --target label -o model.safetensors --report report.html
  dnn predict model.safetensors new_events.csv -o scores.csv"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -1e9 and -5:-1 are values, not options

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        options, unknown = super().parse_known_args(args, namespace)
        if flags := [word.partition("=")[0] for word in unknown if word.startswith("-")]:
            from difflib import get_close_matches

            nearest = get_close_matches(flags[0], self._option_string_actions, n=1)
            self.error(f"unknown option {flags[0]}" + (f"; did you mean {nearest[0]}?" if nearest else ""))
        if unknown and self.get_default("files") is not None:  # files may also follow options
            options.files, unknown = [*options.files, *unknown], []
        return options, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dnn",
        description="Train, judge and apply neural nets on files of events.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, usage: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, usage=f"dnn {name} {usage}")

    labelled = "(FILE... --target COLUMN | --signal FILE... --background FILE...) [options]"
    _train(command("train", "train a model and judge it on held-out events", labelled))
    _predict(command("predict", "score every row of some files", "MODEL FILE... -o SCORES [options]"))
    _evaluate(command("evaluate", "judge a model on labelled files", "MODEL FILE... [options]"))
    _model(command("info", "show what a model reads and predicts, and its layers", "MODEL"))
    convert = command("convert", "write a model in another format", "IN OUT [--force]")
    convert.add_argument("source", metavar="IN", help="a .safetensors model or a TMVA .xml weight file")
    convert.add_argument("destination", metavar="OUT", help="a .safetensors, TMVA .xml or .onnx file")
    convert.add_argument("--force", action="store_true", help="replace an existing file")
    command("architectures", "list what nets can run on here", "")
    for name, subparser in commands.choices.items():
        subparser.prog = f"dnn {name}"
    return parser


def shape(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.split(r"[,x|]", text.strip("() "))))


def number_or_skip(text: str) -> float | str:
    return text if text == "skip" else float(text)


def _model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .safetensors model or a TMVA .xml weight file")


def _events(parser: argparse.ArgumentParser, features: str, labelled: bool) -> Any:
    parser.add_argument("files", nargs="*", default=[], metavar="FILE", help=_FILES)
    add = parser.add_argument_group(
        "events", "A COLUMN is a name, a pattern, a position from 0 (-1 is the last), or an expression."
    ).add_argument
    if labelled:
        add("--signal", **_MANY, metavar="FILE", help="files of signal events")
        add("--background", **_MANY, metavar="FILE", help="files of background events")
        add("--target", action="append", metavar="COLUMN", help="class labels, or values to predict")
        add("--weight", metavar="COLUMN", help="event weights, which may be negative")
    add("--features", **_MANY, metavar="COLUMN", help=features)
    add("--cut", metavar="EXPRESSION", help="use only rows that pass, as in 'pt > 20 && abs(eta) < 2.5'")
    add(
        "--missing",
        type=number_or_skip,
        metavar="NUMBER|skip",
        help="fill in missing values, or skip their rows",
    )
    return add


def _text(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text files", "Needed only where a file is ambiguous.").add_argument
    add("--separator", metavar="CHARACTER", help="what divides cells: a character, tab or space")
    add("--decimal", choices=".,", metavar="MARK", help="the decimal mark: . or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first line holds names")
    add("--skip-lines", type=int, metavar="N", help="lines to pass over at the top")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")


def _machine(parser: argparse.ArgumentParser, mpi: bool) -> Any:
    add = parser.add_argument_group("machine").add_argument
    add("--architecture", metavar="NAME", help="cpu (the default), cuda or reference")
    add("--threads", type=int, metavar="N", help="default: the cores that the process may use")
    if mpi:
        add("--mpi", action="store_true", help="share the work between the ranks that mpiexec started")
    return add


def _judgement(add: Any) -> None:
    add("--report", metavar="FILE.html", help="write a page of plots")
    add("--json", dest="as_json", action="store_true", help="print the figures as JSON, and nothing else")


def _train(parser: argparse.ArgumentParser) -> None:
    add = _events(parser, "default: every column of numbers but the target and weight", labelled=True)
    add("--task", metavar="TASK", help="binary, multiclass or regression (default: from the target)")
    add("--signal-class", metavar="LABEL", help="which of two labels scores 1")
    add("--test", type=float, metavar="SHARE", help="held out to judge the model (default: 0.2)")
    add("--validation", type=float, metavar="SHARE", help="held out to choose the epoch (default: 0.1)")
    add("--no-balance", dest="balance", action="store_false", help="leave the classes' total weights unequal")

    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        default="model.safetensors",
        metavar="MODEL",
        help=".safetensors, .xml or .onnx (default: %(default)s)",
    )
    _judgement(add)
    add("--force", action="store_true", help="replace an existing model or checkpoint")
    add("--resume", action="store_true", help="go on from MODEL.checkpoint")
    add("--quiet", action="store_true", help="show no progress")

    add = parser.add_argument_group(
        "net and training", "The defaults suit the size of the data."
    ).add_argument
    add("--layout", metavar="LAYERS", help="as in TMVA: 'DENSE|64|RELU,DENSE|1|LINEAR'")
    add("--input-shape", type=shape, metavar="SHAPE", help="channels,height,width or steps,features")
    add(
        "--transforms",
        "--transform",
        metavar="CHAIN",
        help="S (standardise; the default), N, D, P, G, U or None: 'G,D'",
    )
    add("--epochs", type=int, metavar="N", help="the most passes over the training events")
    add("--batch-size", type=int, metavar="N", help="events in a step, over all ranks")
    add("--learning-rate", type=float, metavar="RATE", help="at the start; it falls to zero")
    add(
        "--patience", type=int, metavar="N", help="stop after this many epochs with no better validation loss"
    )
    add("--seed", type=int, metavar="N", help="for the split, weights and order (default: 0)")
    add("--tmva-options", metavar="STRING", help="a MethodDL booking string, in place of the options above")

    add = _machine(parser, mpi=True)
    add("--memory", metavar="SIZE", help="memory for events, such as 500M; more are streamed (default: 4G)")
    add("--scratch", metavar="FOLDER", help="where streamed events are kept (default: the model's folder)")
    _text(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="SCORES", help="a .csv, .tsv, .parquet or .root file"
    )
    add = _events(parser, "in the model's order (default: its own, by name)", labelled=False)
    add("--keep", **_MANY, metavar="COLUMN", help="columns to copy in front of the scores")
    _machine(parser, mpi=True)
    _text(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    _judgement(parser.add_argument)
    _events(parser, "in the model's order (default: its own, by name)", labelled=True)
    _machine(parser, mpi=False)
    _text(parser)
