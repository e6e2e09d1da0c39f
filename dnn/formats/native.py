"""The project's own model file: safetensors, with the net's description as JSON metadata."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy

from architectures import Architecture, resolve
from architectures.interface.names import choose

from .. import checks
from ..core import Core, State
from ..graph import MAX_LAYERS, MAX_NESTING, SIZE_RULE, Graph
from ..layers import BUILT_IN, Layer
from ..layers.residual import as_layers
from . import PathLike, atomic_write

if TYPE_CHECKING:
    from ..data.pipeline import Pipeline
    from ..net import DeepNet

KEY, VERSION = "archnet", 1
PIPELINE, TRAINING = "pipeline.", "training."  # prefixes of the arrays that are not weights
CUSTOM = "custom:"
MAX_HEADER_BYTES = 1 << 24
DTYPES = ("F32", "F64", "I64")

Record = dict[str, Any]
Arrays = dict[str, np.ndarray]


def write(net: "DeepNet", path: PathLike) -> None:
    write_file(path, *pack(net._core, net._core.state()))


def read(
    path: PathLike,
    architecture: type[Architecture] | str,
    custom_layers: Sequence[type[Layer]] = (),
    dtype: Any = None,
    threads: int | None = None,
    scratch_limit: int | None = None,
) -> "DeepNet":
    from ..net import DeepNet

    architecture = resolve(architecture)
    kinds = {_type_name(kind): kind for kind in (*BUILT_IN, *custom_layers)}
    record, arrays = read_file(path)
    with reading(path):
        _check_bulk(record["layers"])
        layers = as_layers("layers", _decode(record["layers"], kinds))
        graph = Graph(record["input_shape"], layers)
        if unknown := [
            name for name in arrays if not (name in graph.slots or name.startswith((PIPELINE, TRAINING)))
        ]:
            raise ValueError(f"no layer has a weight named {unknown[0]!r}")
        return DeepNet(
            architecture,
            graph.input_shape,
            layers,
            record["loss"],
            choose("dtype", record["dtype"], ("float32", "float64")) if dtype is None else dtype,
            record["seed"],
            threads,
            scratch_limit=scratch_limit,
            initializer=record["initializer"],
            pipeline=take_pipeline(record, arrays),
            state=take_state(graph, record, arrays),
        )


def describe(core: Core) -> Record:
    """The net apart from its state."""
    return {
        "input_shape": core.graph.input_shape,
        "layers": _encode(core.graph.layers),
        "loss": core.loss.name,
        "dtype": core.dtype.name,
        "seed": core.seed,
        "initializer": core.initializer,
    }


def pack(core: Core, state: State) -> tuple[Record, Arrays]:
    pipeline, arrays = core.pipeline.to_record() if core.pipeline else (None, {})
    record = describe(core) | {"counters": state.counters, "epochs": state.epochs, "pipeline": pipeline}
    return record, state.weights | {PIPELINE + name: array for name, array in arrays.items()}


def take_weights(graph: Graph, arrays: Arrays, prefix: str = "", trainable_only: bool = False) -> Arrays:
    """Every weight of the graph. So a file cannot make the reader allocate much more than it holds."""
    weights = {}
    for name, slot in graph.slots.items():
        if slot.trainable or not trainable_only:
            if (array := arrays.get(prefix + name)) is None or array.shape != slot.parameter.shape:
                raise ValueError(f"it lacks {prefix}{name} of shape {slot.parameter.shape}")
            weights[name] = array
    return weights


def take_state(graph: Graph, record: Record, arrays: Arrays, prefix: str = "") -> State:
    return State(take_weights(graph, arrays, prefix), dict(record["counters"]), record["epochs"])


def take_pipeline(record: Record, arrays: Arrays) -> "Pipeline | None":
    if record["pipeline"] is None:
        return None
    from ..data.pipeline import Pipeline

    own = {name.removeprefix(PIPELINE): array for name, array in arrays.items() if name.startswith(PIPELINE)}
    return Pipeline.from_record(record["pipeline"], own)


def _type_name(kind: type[Layer]) -> str:
    return kind.__name__ if kind in BUILT_IN else CUSTOM + kind.__name__


def _encode(value: Any) -> Any:
    if isinstance(value, Layer):
        options = {
            option.name: _encode(getattr(value, option.name)) for option in fields(value) if option.init
        }
        return {"type": _type_name(type(value)), "options": options}
    if not isinstance(value, tuple | str | int | float | None):
        raise TypeError(
            f"a layer's options must be numbers, text, layers or tuples to be saved, not {value!r}"
        )
    return [_encode(entry) for entry in value] if isinstance(value, tuple) else value


def _check_bulk(layers: Any) -> None:
    """Refuse a description that would take long even to decode. An activation counts as a layer here."""
    level, count, values = [layers], 0, 0
    for _ in range(2 * MAX_NESTING + 6):
        described = [value["options"].values() for value in level if isinstance(value, dict)]
        holders = [*described, *(value for value in level if isinstance(value, list))]
        count, values = count + len(described), values + sum(map(len, holders))
        if (
            count > 2 * MAX_LAYERS
            or values > 50 * MAX_LAYERS
            or max(map(len, holders), default=0) > MAX_LAYERS
        ):
            break
        if not (level := [value for holder in holders for value in holder]):
            return
    raise ValueError(SIZE_RULE)


def _decode(value: Any, kinds: Mapping[str, type[Layer]]) -> Any:
    if isinstance(value, list):
        return [_decode(entry, kinds) for entry in value]
    if not isinstance(value, dict):
        return value
    name = str(value["type"])[:100]
    if name.startswith(CUSTOM) and name not in kinds:
        raise ValueError(
            f"it uses the layer {name.removeprefix(CUSTOM)!r}; pass that class in custom_layers="
        )
    options = {option: _decode(entry, kinds) for option, entry in value["options"].items()}
    return kinds[choose("layer", name, kinds)](**options)


def _text(record: Record) -> str:
    return json.dumps(record, sort_keys=True, separators=(",", ":"), default=np.generic.item)


def as_json(record: Record) -> Record:
    """The record as it will be when read back."""
    return json.loads(_text(record))


def _checksum(record: Record, arrays: Arrays) -> int:
    total = zlib.crc32(_text(record).encode())
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].data, total)
    return total


def write_file(path: PathLike, record: Record, arrays: Arrays) -> None:
    record = as_json({"version": VERSION} | record)
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    content = safetensors.numpy.save(arrays, {KEY: _text(record | {"checksum": _checksum(record, arrays)})})
    _check_header_size(content[:8])
    with atomic_write(path) as partial:
        partial.write_bytes(content)


def _check_header_size(start: bytes) -> None:
    if (size := int.from_bytes(start, "little")) > MAX_HEADER_BYTES:
        raise ValueError(f"its header would take {size} bytes, and the limit is {MAX_HEADER_BYTES}")


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Whatever a damaged file sets off becomes a ValueError that names the file."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"cannot open {path}: its description lacks {error}") from None
    except (
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        safetensors.SafetensorError,
    ) as error:
        raise ValueError(f"cannot open {path}: {str(error)[:500]}") from None


def read_file(path: PathLike) -> tuple[Record, Arrays]:
    with open(path, "rb") as file:
        start = file.read(9)
    with reading(path):
        if start[8:] != b"{":
            raise ValueError("it is not a safetensors file")
        _check_header_size(start[:8])
        with safetensors.safe_open(path, "np") as content:
            if KEY not in (metadata := content.metadata() or {}):
                raise ValueError("it holds weights but no description of a net; use set_weights for those")
            record = json.loads(metadata[KEY])
            if checks.whole("version", record["version"]) > VERSION:
                raise ValueError(f"it has format version {record['version']}; upgrade archnet to read it")
            names = content.keys()
            if odd := [name for name in names if content.get_slice(name).get_dtype() not in DTYPES]:
                raise ValueError(f"{odd[0]} has a dtype other than {', '.join(DTYPES)}")
            arrays = {name: content.get_tensor(name) for name in names}
        if (checksum := record.pop("checksum", None)) is not None and checksum != _checksum(record, arrays):
            raise ValueError("it is damaged: its checksum does not match")
    return record, arrays
