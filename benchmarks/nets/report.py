"""Ratios, tables and the chart."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..output import figure, percent, print_table
from .contest import Outcome, Result
from .contestants import ENTRIES, OURS
from .job import TASKS

_WORST = 8


@dataclass(frozen=True)
class Standing:
    """Ours against the fastest peer, on one net and task. What was not measured is None."""

    net: str
    seconds: float | None = None
    peer: str = ""
    ratio: float | None = None  # the peer's median time over ours
    lowest: float | None = None  # of the ratios round by round
    highest: float | None = None
    target: float | None = None
    share_of_peak: float | None = None
    memory: int | None = None
    pytorch_memory: int | None = None  # at its most frugal setting


def standing(outcome: Outcome, task: str, peaks: Mapping[str, float]) -> Standing:
    workload, peers = outcome.workload, dict(outcome.results[task])
    if (ours := peers.pop(OURS, None)) is None:
        return Standing(workload.name)
    facts: dict[str, Any] = {"seconds": ours.seconds, "memory": ours.peak_memory}
    if workload.dtype in peaks:
        flops = workload.flops(task == "train") / (workload.batch if task == "event" else 1)
        facts["share_of_peak"] = flops / ours.seconds / peaks[workload.dtype]
    if peers:
        name = min(peers, key=lambda name: peers[name].seconds)
        ratios = [theirs / mine for theirs, mine in zip(peers[name].rounds, ours.rounds, strict=False)]
        facts |= {"peer": name, "ratio": peers[name].seconds / ours.seconds}
        facts |= {"lowest": min(ratios), "highest": max(ratios)}
    pytorch = [result.peak_memory for name, result in peers.items() if ENTRIES[name].library == "pytorch"]
    facts["pytorch_memory"] = min(filter(None, pytorch), default=None)
    return Standing(workload.name, target=workload.target if task == "train" else None, **facts)


class Report:
    def __init__(self, outcomes: Sequence[Outcome], peaks: Mapping[str, float]) -> None:
        self.outcomes = {outcome.workload.name: outcome for outcome in outcomes}
        by_task = {
            task: [standing(o, task, peaks) for o in outcomes if o.results.get(task)] for task in TASKS
        }
        self.standings = {task: standings for task, standings in by_task.items() if standings}

    def ratios(self, task: str) -> dict[str, float]:
        return {s.net: s.ratio for s in self.standings[task] if s.ratio}

    def print(self, worst: bool) -> None:
        for task in self.standings:
            self._print_task(task)
            if ratios := self.ratios(task):
                mean = statistics.geometric_mean(ratios.values())
                losses = sum(ratio < 1 for ratio in ratios.values())
                print(f"Geometric mean {mean:.2f}, lowest {min(ratios.values()):.2f}, {losses} under 1.\n")
            if ratios and worst:
                for net in sorted(ratios, key=ratios.__getitem__)[:_WORST]:
                    print(f"- {ratios[net]:.2f} {net}: {self.outcomes[net].workload}")
                print()
        self._print_absences()

    def _print_task(self, task: str) -> None:
        unit, scale = ("µs", 1e6) if task == "event" else ("ms", 1e3)
        print(f"## {TASKS[task]}, in {unit}\n")
        rows = []
        for s in self.standings[task]:
            results = self.outcomes[s.net].results[task]
            rows.append(
                {"net": s.net, "fastest peer": s.peer}
                | {name: _time(results.get(name), scale) for name in ENTRIES}
                | {
                    "ratio": figure(s.ratio),
                    "spread": s.peer and f"{figure(s.lowest)} to {figure(s.highest)}",
                }
                | {"target": f"{s.target:g}" if s.target else "", "of peak": percent(s.share_of_peak)}
                | {"MB": figure(s.memory and s.memory / 1e6)}
                | {"PyTorch MB": figure(s.pytorch_memory and s.pytorch_memory / 1e6)}
            )
        columns = [column for column in rows[0] if any(row[column] for row in rows)]
        print_table(
            columns, ([row[column] for column in columns] for row in rows), 1 + ("fastest peer" in columns)
        )

    def _print_absences(self) -> None:
        nets: dict[str, list[str]] = {}
        for net, outcome in self.outcomes.items():
            for verdict, reasons in (("left out", outcome.excused), ("FAILED", outcome.failed)):
                for name, reason in reasons.items():
                    nets.setdefault(f"{name} {verdict} ({reason})", []).append(net)
        for line, where in nets.items():
            print(f"{line}: {', '.join(where)}")

    def record(self) -> dict[str, Any]:
        nets = {}
        for name, outcome in self.outcomes.items():
            results = {
                task: {who: {"seconds": result.seconds, **asdict(result)} for who, result in entrants.items()}
                for task, entrants in outcome.results.items()
            }
            nets[name] = {
                "net": str(outcome.workload),
                "excused": outcome.excused,
                "failed": outcome.failed,
                **results,
            }
        return {
            "standings": {task: list(map(asdict, rows)) for task, rows in self.standings.items()},
            "nets": nets,
        }

    def draw(self, path: Path, caption: str) -> None:
        """Bars of the ratios in training and in predicting a large set, with the rounds' spread."""
        from matplotlib.figure import Figure

        titles = {"train": "Training", "predict": "Prediction", "batch": "One batch", "event": "One event"}
        tasks = [task for task in self.standings if self.ratios(task)][:2]
        if not tasks:
            print(f"{path} is not drawn: a chart needs ours and a peer")
            return
        chart = Figure(figsize=(5.2 * len(tasks), 1.5 + 0.34 * len(self.outcomes)), layout="constrained")
        for task, axes in zip(tasks, chart.subplots(1, len(tasks), squeeze=False)[0], strict=True):
            bars = [(s.net, s.peer, s.ratio, s.lowest, s.highest) for s in self.standings[task] if s.ratio]
            nets, peers, ratios, lowest, highest = zip(*bars, strict=True)
            axes.barh(nets, ratios, 0.65, color=["#2a6fb0" if ratio >= 1 else "#c8553d" for ratio in ratios])
            axes.hlines(nets, lowest, highest, color="black", linewidth=1)
            for net, peer, ratio, end in zip(nets, peers, ratios, highest, strict=True):
                label = f"{ratio:.1f}x {peer}"
                axes.annotate(label, (end, net), (4, 0), textcoords="offset points", va="center", fontsize=8)
            axes.axvline(1, color="grey", linestyle="--", linewidth=1)
            axes.set_title(f"{titles[task]}: geometric mean {statistics.geometric_mean(ratios):.1f}x")
            axes.set(xlabel="fastest peer's time over archnet's", xlim=(0, 1.6 * max(*highest, 1)))
            axes.invert_yaxis()
            axes.spines[["top", "right"]].set_visible(False)
        chart.supxlabel(caption, fontsize=8)
        path.parent.mkdir(parents=True, exist_ok=True)
        chart.savefig(path, dpi=130)


def _time(result: Result | None, scale: float) -> str:
    return figure(result.seconds * scale) if result else ""
