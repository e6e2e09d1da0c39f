"""Convolution with filters in the lanes: the register tile reads a padded chunk through a pass's tables."""

from dataclasses import replace

from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..plan.stage import Stage, affordable_slabs
from ..routines.tile import Form
from .epilogue import Epilogue
from .operands import Right, Scattered, rows_worth_a_pass
from .passes import SlabSum
from .product import Product
from .sweeps import Pass


def cycles(plan: Plan, work: Pass) -> float:
    groups, dtype = work.groups.merged(), work.padded.x.dtype
    products = sum(groups.cycles(len(sweep.targets), len(sweep.depth), dtype) for sweep in work.sweeps)
    return work.samples * (products + work.padded.scratch / 20)


def convolve(plan: Plan, work: Pass, w: Tensor, epilogue: Epilogue) -> None:
    y, padded, groups = epilogue.y, work.padded, work.groups.merged()
    weights = work.weights(plan, w, groups)

    def emit(cut: Cut) -> None:
        source = padded.place(cut, cut.rows(padded.x), cut.count, cut.size)
        for sweep in work.sweeps:
            Product(
                y.dtype,
                Scattered(cut.rows(y), sweep.table(cut, "targets", cut.size, y.size // work.samples)),
                Scattered(
                    source, sweep.table(cut, "sources", cut.size, padded.size), sweep.table(cut, "depth")
                ),
                weights.right(cut, sweep.skip),
                cut.count * len(sweep.targets),
                cut.size * len(sweep.targets),
                len(sweep.depth),
                groups.outputs,
                epilogue=epilogue,
                form=Form.LANEWISE if groups.lanewise else Form.BROADCAST,
                batch=groups.batch(weights.group_step),
            ).emit(cut, shared=True)

    grain = -(-rows_worth_a_pass(weights.tensor) // len(work.sweeps[0].targets))
    reads, whole = [padded.x, epilogue.gate], [weights.tensor, *epilogue.reads_whole]
    plan.add(
        Stage(
            emit,
            work.samples,
            cycles(plan, work),
            reads,
            [y],
            whole,
            grain=grain,
            scratch=padded.scratch,
            divisible=True,
        )
    )


def weight_gradient(plan: Plan, work: Pass, dw: Tensor, dy: Tensor) -> None:
    """The forward tables with their roles exchanged: taps are the rows, and pixels the depth."""
    padded, (sweep,), groups, total = work.padded, work.sweeps, work.groups.merged(), SlabSum(plan, dw)
    used, idle = work.weight_rows(dw)

    def emit(cut: Cut) -> None:
        source = padded.place(cut, cut.rows(padded.x), cut.count, cut.size)
        product = Product(
            dw.dtype,
            Scattered(cut.accumulator(total.partial), cut.table((emit, "used"), used.view)),
            Scattered(source, sweep.table(cut, "depth"), sweep.table(cut, "sources", cut.size, padded.size)),
            Right(cut.rows(dy), dy.width),
            len(used),
            len(used),
            cut.count * work.pixels,
            groups.outputs,
            accumulate=cut.continues,
            form=Form.LANEWISE if groups.lanewise else Form.BROADCAST,
            batch=groups.batch(groups.outputs),
        )
        product.emit(cut, shared=True)
        if len(idle):  # a product of no depth writes their zeros
            rows = cut.table((emit, "idle"), idle.view)
            c, a = product.c._replace(rows=rows), product.a._replace(rows=rows)
            replace(product, c=c, a=a, rows=len(idle), most_rows=len(idle), depth=0).emit(cut, shared=True)

    estimate = cycles(plan, work)
    plan.add(
        Stage(
            emit,
            work.samples,
            estimate,
            [padded.x, dy],
            partial=total.partial,
            grain=-(-2 * rows_worth_a_pass(dw) // work.pixels),
            most_slabs=affordable_slabs(estimate, dw, 0.05),
            scratch=padded.scratch,
            divisible=True,
        )
    )
    total.finish(plan)
