"""Checking what `fit` is given, before anything changes, and turning it into feeds."""

import numbers
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core import Core
from ..inputs import Events, Intake, chunks
from .batching import Batching
from .feeds import Feed, MemoryFeed, StreamFeed
from .parallel import Team
from .store import Store
from .streams import ArrayStream, Blocks, Stream, held_out_rows, is_mapped, joined
from .weighting import Weighting

KEPT_BYTES = 1 << 25  # a set up to this size is copied into a store that outlives the call
BLOCKS_PER_WINDOW = 128  # where arrays are streamed
VALIDATION = "validation "


class Stores:
    """One small store for each role, kept with its programs for the next call."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.kept: dict[str, Store] = {}

    def holding(self, role: str, events: Events) -> Store:
        if events.x.nbytes + events.y.nbytes > KEPT_BYTES:
            return Store.over(self.core.architecture, events)
        store, weighted = self.kept.get(role), events.w is not None
        if store is None or len(store.x) < len(events.x) or (store.w is not None) != weighted:
            store = self.kept[role] = Store.empty(self.core, len(events.x), weighted)
        store.load(events)
        return store


def checksum(events: Events) -> int:
    total = 0
    for array in events:
        if array is not None:
            for chunk in chunks(len(array), array[:1].size):
                total = zlib.crc32(np.ascontiguousarray(array[chunk]).data, total)
    return total


def _fraction_of(validation: Any) -> float:
    if not isinstance(validation, numbers.Real):
        return 0.0
    if not 0 <= float(validation) < 1:
        raise ValueError(f"validation must be a fraction from 0 to below 1, not {validation}")
    return float(validation)


def _require_both(training: int, held: int, fraction: float) -> None:
    if fraction and not (training and held):
        raise ValueError(
            f"validation={fraction} of {training + held} samples leaves one of the two sets empty"
        )


@dataclass
class Loader:
    """Makes the feeds of one call. `intake` gains a fitted pipeline, and `checksums` identify the data."""

    stores: Stores
    intake: Intake
    team: Team
    balance: bool = False
    buffer_size: int = 1 << 27
    checksums: list[int] | None = None

    def __post_init__(self) -> None:
        has_classes = self.intake.loss.function or (self.intake.pipeline and self.intake.pipeline.classes)
        if self.balance and not has_classes:
            raise ValueError(
                "balance_classes needs a cross-entropy loss, or a pipeline that names the classes"
            )
        row_bytes = self.intake.row_values * self.intake.dtype.itemsize + 8  # with its place in the order
        free = self.stores.core.architecture.free_memory()
        room = min(self.team.gather(2**62 if free is None else free // 2))  # the rest is for activations
        self.device_rows = room // row_bytes
        self.window_rows = max(min(self.buffer_size, room) // 2 // row_bytes, 1)

    def feeds(
        self, data: tuple[Any, ...], validation: Any, training: Batching, judging: Batching
    ) -> list[Feed]:
        """The training set's feed, and the validation set's if there is one."""
        fraction, source = _fraction_of(validation), self._source(data, "")
        other = None
        if isinstance(validation, tuple | list) and len(validation) in (2, 3):
            other = self._source((*validation, None)[:3], VALIDATION)
        elif not isinstance(validation, numbers.Real | None):
            if not isinstance(validation, Stream):
                raise TypeError("validation must be a fraction, (x, y), (x, y, w) or a Stream")
            other = self._source((validation, None, None), VALIDATION)
        if isinstance(source, Events):
            rows = len(source.x)
            held = round(rows * fraction)
            _require_both(rows - held, held, fraction)
            mask = held_out_rows(rows, held, self.seed) if held else None
            parts = [np.arange(rows)] if mask is None else [np.flatnonzero(~mask), np.flatnonzero(mask)]
            self._fit_pipeline(lambda: self._checked_chunks(source, mask), shared=False)
            feeds = self._from_memory("training", source, parts, [training, judging], ["", VALIDATION])
        else:
            blocks = Blocks(source, self.intake, fraction, False, self.seed)
            held_out = Blocks(source, self.intake, fraction, True, self.seed)
            _require_both(self._total(blocks), self._total(held_out), fraction)
            self._fit_pipeline(lambda: map(blocks.read, self._own(blocks)), shared=True)
            feeds = [self._from_stream(blocks, training, "")]
            if fraction:
                feeds.append(self._from_stream(held_out, judging, VALIDATION))
        return feeds if other is None else [*feeds, self._whole("validation", other, judging, VALIDATION)]

    def scoring(self, data: tuple[Any, ...], batching: Batching) -> Feed:
        return self._whole("scoring", self._source(data, ""), batching, "")

    @property
    def seed(self) -> int:
        return self.stores.core.seed

    def _source(self, data: tuple[Any, ...], prefix: str) -> Events | Stream:
        """Arrays if the events fit in memory and on the architecture, and otherwise a stream.

        Ranks may all pass the same events, or each its own share. Shares that fit in memory are joined.
        """
        (x, y, w), intake = data, replace(self.intake, prefix=prefix)
        if hasattr(x, "block_sizes"):
            if y is not None or w is not None:
                raise ValueError(
                    "a stream holds its own targets and weights, so y and sample_weight must be None"
                )
            return self._stream_or_events(Blocks(x, intake))
        architecture = self.stores.core.architecture
        x, y, w = (
            architecture.to_numpy(a) if architecture.owns(a) and not isinstance(a, np.ndarray) else a
            for a in data
        )
        events = intake.events(x, y, w, allow_empty=self.team.size > 1)
        mapped = is_mapped(events.x) and len(events.x) > self.window_rows
        mapped, is_share = any(self.team.gather(mapped)), False
        if self.team.size > 1:
            sample = events.take(slice(None, None, len(events.x) // 64 + 1)) if mapped else events
            is_share = len(set(self.team.gather((len(events.x), checksum(sample))))) > 1
            if is_share and not mapped:
                shares = self.team.gather(events)
                events, is_share = joined([share for share in shares if len(share.x)] or [events]), False
            if not (is_share or len(events.x)):
                raise ValueError(f"{prefix}x is empty")
        if mapped or len(events.x) > self.device_rows:
            return ArrayStream(events, -(-self.window_rows // BLOCKS_PER_WINDOW), is_share)
        return events

    def _stream_or_events(self, blocks: Blocks) -> Events | Stream:
        if len(set(self.team.gather(blocks.is_share or blocks.whole.tobytes()))) > 1:
            raise ValueError("every rank must be given the same stream, or its own with is_share set")
        if not (rows := self._total(blocks)):
            raise ValueError(f"the {blocks.intake.prefix}stream is empty")
        if rows > self.window_rows:
            return blocks.stream
        owner = self.team.rank * blocks.is_share
        # Each block is copied at once, in case the stream reuses its buffer.
        parts = self.team.gather(
            {(owner, index): joined([blocks.read(index)]) for index in self._own(blocks)}
        )
        return joined([events for _, events in sorted(item for part in parts for item in part.items())])

    def _own(self, blocks: Blocks) -> list[int]:
        return blocks.filled if blocks.is_share else blocks.filled[self.team.rank :: self.team.size]

    def _total(self, blocks: Blocks) -> int:
        return sum(self.team.gather(blocks.rows)) if blocks.is_share else blocks.rows

    def _checked_chunks(self, events: Events, held_out: np.ndarray | None) -> Iterator[Events]:
        for chunk in chunks(len(events.x), self.intake.row_values):
            self.intake.check_values(part := events.take(chunk), chunk.start)
            if len((part := part if held_out is None else part.take(~held_out[chunk])).x):
                yield part

    def _fit_pipeline(self, read: Any, shared: bool) -> None:
        pipeline = self.intake.pipeline
        if pipeline is not None and not pipeline.fitted:
            pipeline = pipeline.fit_chunks(read, self.team.gather if shared and self.team.size > 1 else None)
            self.intake = replace(self.intake, pipeline=self.team.broadcast(pipeline))

    def _whole(self, role: str, source: Events | Stream, batching: Batching, prefix: str) -> Feed:
        if isinstance(source, Events):
            return self._from_memory(role, source, [np.arange(len(source.x))], [batching], [prefix])[0]
        return self._from_stream(Blocks(source, replace(self.intake, prefix=prefix)), batching, prefix)

    def _from_memory(
        self,
        role: str,
        raw: Events,
        parts: list[np.ndarray],
        batchings: Iterable[Batching],
        prefixes: list[str],
    ) -> list[Feed]:
        """One feed for each part of the rows, with weights scaled within the part."""
        x, y, w = replace(self.intake, prefix=prefixes[0]).convert_all(raw)
        scaled = np.empty(len(x), x.dtype) if self.balance or w is not None else None
        for part, prefix in zip(parts, prefixes, strict=False):
            if scaled is None:
                break
            weighting = Weighting(self.intake.loss, self.balance, prefix)
            pieces = [chunk if len(parts) == 1 else part[chunk] for chunk in chunks(len(part), y.shape[1])]
            tallies = [weighting.tally(y[rows], None if w is None else w[rows]) for rows in pieces]
            factors = weighting.factors(np.sum(tallies, axis=0))
            for rows in pieces:
                scaled[rows] = weighting.scaled(y[rows], None if w is None else w[rows], factors)
        if self.checksums is not None:
            self.checksums.append(checksum(raw))
        store = self.stores.holding(role, Events(x, y, scaled))
        return [
            MemoryFeed(store, part, batching, self.seed)
            for part, batching in zip(parts, batchings, strict=False)
        ]

    def _from_stream(self, blocks: Blocks, batching: Batching, prefix: str) -> Feed:
        """Reads the stream once, to check every event and to sum the weights."""
        intake = replace(self.intake, prefix=blocks.intake.prefix)
        weighting = Weighting(intake.loss, self.balance, prefix)
        tally, weighted, digest = weighting.tally(np.empty((0, intake.loss.width)), None), self.balance, 0
        for index in self._own(blocks):
            events = blocks.read(index, intake.checked)
            tally += weighting.tally(events.y, events.w)
            weighted |= events.w is not None
            if self.checksums is not None:
                digest += checksum(events) * (index + 1)
        tallies, flags, digests = zip(*self.team.gather((tally, weighted, digest)), strict=True)
        if self.checksums is not None:
            self.checksums.append(sum(digests) % 2**32)
        scaling = (weighting, weighting.factors(np.sum(tallies, axis=0))) if any(flags) else None
        rows = self.window_rows // 4 if prefix else self.window_rows  # validation needs no mixing
        return StreamFeed(self.stores.core, blocks, intake, scaling, batching, rows)
