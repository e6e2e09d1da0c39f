"""Trading a little arithmetic for memory traffic, before launches are lowered."""

import copy

from .lowering import Plan, Step
from .memory import Home

_LEAST_BYTES = 1 << 20  # a smaller tensor is likely to be in the cache still


def recompute_normalized(plan: Plan) -> None:
    """Normalise again in the backward pass, from the input that it reads anyway, and store no output."""
    for step in list(plan.steps):
        if isinstance(step, Step) and step.name == "BatchNormNormalize" and step.y.nbytes >= _LEAST_BYTES:
            _recompute(plan, step)


def _recompute(plan: Plan, normalize: Step) -> None:
    y = normalize.y
    if y.storage.home is not Home.TEMPORARY or y.nbytes != y.storage.size:
        return
    start = next(index for index, step in enumerate(plan.steps) if step is normalize) + 1
    later = {
        index: step for index, step in enumerate(plan.steps) if index >= start and isinstance(step, Step)
    }
    turn = next((index for index, step in later.items() if "total" in step.declaration.operands), None)
    readers = [
        i for i, step in later.items() if turn is not None and i > turn and step.touches(y, writes=False)
    ]
    # Behind a max pool the only reader is the ReLU's backward pass, which the pool's absorbs.
    if not readers or any(s.name == "Downsample" and s.x.overlaps(y) for s in later.values()):
        return
    needed = [y, *(tensor for _, tensor in normalize.operands(writes=False))]
    between = (step for index, step in later.items() if index <= readers[-1])
    if any(step.touches(tensor, writes=True) for step in between for tensor in needed):
        return
    again = copy.copy(normalize)
    again.y = plan.temporary(y.dtype, *y.shape)
    for index in readers:
        for name, tensor in list(later[index].operands(writes=False)):
            if tensor.storage is y.storage:
                setattr(
                    later[index], name, again.y.view(*tensor.shape, skip=tensor.offset // y.dtype.itemsize)
                )
    plan.steps.insert(readers[0], again)
