"""The native loop that every thread enters once, and the layout of what it reads.

A step is a list of tasks, grouped in phases; the tasks of one phase are independent. Tasks are numbered on
from step to step, and a run is a range of those numbers. Each thread takes its own share of a phase first,
so that rows stay in its cache, and then what others have not begun, so that no one waits for a thread that
is not running. A task runs its code once for each chunk of its rows.
"""

import time
from collections.abc import Callable, Iterator
from enum import IntEnum

from llvmlite import ir

from ..native import host
from ..native.emitter import Emitter
from ..native.routine import Int, Ints, emitted
from ..native.values import ADDRESS, INT32, INT64, VOID, Pointer, Value, at_least, at_most, call, where

LINE = 16  # words between two that different threads write
MOST_ARGUMENTS = 32
MOST_LOOPS = 4

# What an argument can depend on. Each open loop adds two more: its position and the length of its piece.
Variable = IntEnum("Variable", "FIRST COUNT SLAB CONTINUES SCRATCH ARENA SOURCE RESULT LOOPS", start=0)
# An instruction is this header, its arguments, and triples (argument, variable, factor) to add to them.
Header = IntEnum("Header", "FUNCTION OWNER ARGUMENTS TERMS SIZE", start=0)
# In place of a function. Their arguments: (variable, start, stop, piece, stride, where to jump).
LOOP_BEGIN, LOOP_END = 0, 1
# SAMPLE_STEP is 0 unless the rows are samples, and then the multiple at which a slab should start.
Task = IntEnum("Task", "CODE CODE_END FIRST END CHUNK SLAB SAMPLE_STEP PHASE_END SIZE", start=0)
Run = IntEnum(
    "Run",
    "CODE TASKS STEP_TASKS THREADS BEGIN END ARENA SCRATCH SCRATCH_BYTES BATCH ROWS SOURCES RESULTS "
    "SOURCE_BYTES RESULT_BYTES FLUSH_DENORMALS CLOCKS CLOCKS_PITCH POOL",
    start=0,
)
DONE = 2 * LINE  # within a run's block; each thread's cursor follows, a LINE apart
Pool = IntEnum("Pool", "EPOCH RUN", start=0)  # an odd epoch means that RUN is open
INSIDE, OWNED, POOL_SIZE = LINE, 2 * LINE, 3 * LINE

_ARRAY_DATA = object.__basicsize__ // 8  # NumPy's ABI puts the data pointer right after the object's header
_SPINS_BEFORE_STEALING, _SPINS_BEFORE_YIELDING = 100, 600
_IDLE_NANOSECONDS = 300_000


@emitted
def lead(e: Emitter, *, run: Ints) -> None:
    """Do a run, with the pool's help if it has one and no other caller is using it."""
    threads, pool = e.variable(1), Pointer.at(run[Run.POOL], INT64)
    with e.when(run[Run.THREADS] > 1), e.when(_swap(pool + OWNED, e.constant(0), e.constant(1))):
        threads.value = run[Run.THREADS]
    run[DONE] = run[Run.BEGIN]
    for thread in e.range(threads.value):
        run[DONE + (thread + 1) * LINE] = 0
    with e.when(threads.value > 1):
        pool[Pool.RUN] = run.address
        _add(pool + Pool.EPOCH, 1)
    _work(e, run, e.constant(0), threads.value)
    with e.when(threads.value > 1):
        _add(pool + Pool.EPOCH, 1)
        _wait(e, lambda: _read(pool + INSIDE).differs(0))
        _add(pool + OWNED, -1)


@emitted
def serve(e: Emitter, *, pool: Ints, thread: Int) -> None:
    """Help with runs, and return when none has come for a moment."""
    served, deadline = e.variable(0), e.variable(_clock(e) + _IDLE_NANOSECONDS)
    with e.repeat_while(lambda: _clock(e) < deadline.value):
        epoch = _read(pool + Pool.EPOCH)
        for is_new in e.either((epoch & 1).equals(1) & epoch.differs(served.value)):
            if not is_new:
                call(e.builder, "sched_yield", INT32)
                continue
            served.value = epoch
            _add(pool + INSIDE, 1)
            with e.when(_read(pool + Pool.EPOCH).equals(epoch)):
                run = Pointer.at(pool[Pool.RUN], INT64)
                with e.when(thread < run[Run.THREADS]):
                    _work(e, run, thread, run[Run.THREADS])
                    deadline.value = _clock(e) + _IDLE_NANOSECONDS
            _add(pool + INSIDE, -1)


def _work(e: Emitter, run: Pointer, thread: Value, threads: Value) -> None:
    variables = e.stack(Variable.LOOPS + 2 * MOST_LOOPS)
    variables[Variable.ARENA] = run[Run.ARENA]
    variables[Variable.SCRATCH] = run[Run.SCRATCH] + thread * run[Run.SCRATCH_BYTES]
    sources, results = (Pointer.at(run[field], INT64)[_ARRAY_DATA] for field in (Run.SOURCES, Run.RESULTS))
    tasks, step_tasks, end = Pointer.at(run[Run.TASKS], INT64), run[Run.STEP_TASKS], run[Run.END]
    position = e.variable(run[Run.BEGIN])
    for _ in _flushing_denormals(e, run[Run.FLUSH_DENORMALS]):
        with e.repeat_while(lambda: position.value < end):
            begin = position.value
            step = begin // step_tasks
            origin = step * step_tasks
            stop = at_most(origin + tasks[(begin - origin) * Task.SIZE + Task.PHASE_END], end)
            variables[Variable.SOURCE] = sources + step * run[Run.SOURCE_BYTES]
            variables[Variable.RESULT] = results + step * run[Run.RESULT_BYTES]
            rows = run[Run.ROWS] - step * run[Run.BATCH]
            for number in _claim_tasks(e, run, thread, threads, begin, stop):
                _run_task(e, run, tasks + (number - origin) * Task.SIZE, variables, rows, thread)
            position.value = stop


def _claim_tasks(
    e: Emitter, run: Pointer, thread: Value, threads: Value, begin: Value, stop: Value
) -> Iterator[Value]:
    """Yield the tasks of one phase that fall to this thread, and go on when the whole phase is done."""

    def unfinished() -> Value:
        return _read(run + DONE) < stop

    visit = e.variable(0)
    with e.repeat_while(lambda: (visit.value < threads) & unfinished()):
        owner = (thread + visit.value) % threads
        low, high = (begin + ((owner + i) * (stop - begin) + threads - 1) // threads for i in (0, 1))
        cursor, finished = run + DONE + (owner + 1) * LINE, e.variable(0)
        seen = e.variable(_read(cursor))
        with e.repeat_while(lambda: at_least(seen.value, low) < high):
            number = at_least(seen.value, low)
            with e.when(_swap(cursor, seen.value, number + 1)):
                yield number
                finished.value += 1
            seen.value = _read(cursor)
        with e.when(finished.value > 0):
            if host.processor().is_x86:  # for `Pointer.publish`; elsewhere the addition orders those stores
                call(e.builder, "llvm.x86.sse.sfence", VOID)
            _add(run + DONE, finished.value)
        spins = e.variable(where(visit.value.equals(0), e.constant(_SPINS_BEFORE_STEALING), 0))
        with e.repeat_while(lambda: (spins.value > 0) & unfinished()):
            _relax(e)
            spins.value -= 1
        visit.value += 1
    _wait(e, unfinished)


def _run_task(
    e: Emitter, run: Pointer, task: Pointer, variables: Pointer, rows: Value, thread: Value
) -> None:
    code, arguments = Pointer.at(run[Run.CODE], INT64), e.stack(MOST_ARGUMENTS)
    clocks = Pointer.at(run[Run.CLOCKS], INT64)
    bounds, step = [e.variable(task[field]) for field in (Task.FIRST, Task.END)], task[Task.SAMPLE_STEP]
    with e.when(step.differs(0) & (rows < run[Run.BATCH])):  # the slabs of a short batch shrink alike
        for bound in bounds:
            bound.value = at_most((bound.value * rows // run[Run.BATCH] + step - 1) // step * step, rows)
    start, end = (bound.value for bound in bounds)
    variables[Variable.SLAB] = task[Task.SLAB]
    for offset, count in e.blocks(end - start, task[Task.CHUNK]):
        variables[Variable.FIRST], variables[Variable.COUNT] = start + offset, count
        variables[Variable.CONTINUES] = offset
        counter = e.variable(task[Task.CODE])
        with e.repeat_while(lambda counter=counter: counter.value < task[Task.CODE_END]):  # type: ignore[misc]
            header = code + counter.value
            counter.value += _evaluate(e, header, variables, arguments)
            for is_call in e.either(header[Header.FUNCTION] > LOOP_END):
                if is_call:
                    _call(e, header, arguments, clocks, thread * run[Run.CLOCKS_PITCH])
                else:
                    jumps = _turn_loop(header[Header.FUNCTION].equals(LOOP_BEGIN), arguments, variables)
                    counter.value = where(jumps, arguments[5], counter.value)


def _evaluate(e: Emitter, header: Pointer, variables: Pointer, arguments: Pointer) -> Value:
    """Work out an instruction's arguments, and return its length."""
    count = header[Header.ARGUMENTS]
    for start in range(0, MOST_ARGUMENTS, e.lanes):  # quicker than counting; the code is padded for it
        arguments[e.whole(start)] = header[e.whole(Header.SIZE + start)]
    length = Header.SIZE + count + 3 * header[Header.TERMS]
    for term in e.range(length, start=Header.SIZE + count, step=3):
        arguments[header[term]] += variables[header[term + 1]] * header[term + 2]
    return length


def _turn_loop(begins: Value, arguments: Pointer, variables: Pointer) -> Value:
    """Set a loop's variables, and say whether to jump: past an empty loop, or back for another turn."""
    variable, start, stop, piece, stride = (arguments[index] for index in range(5))
    position = where(begins, start, variables[variable] + stride)
    variables[variable], variables[variable + 1] = position, at_most(stop - position, piece)
    return begins ^ (position < stop)


def _call(e: Emitter, header: Pointer, arguments: Pointer, clocks: Pointer, row: Value) -> None:
    pointer = ir.FunctionType(VOID, [ADDRESS]).as_pointer()
    function = e.builder.inttoptr(header[Header.FUNCTION].ir, pointer)
    with e.when(clocks.given):
        clocks[row + header[Header.OWNER]] -= _clock(e)
    e.builder.call(function, [arguments.ir])
    with e.when(clocks.given):
        clocks[row + header[Header.OWNER]] += _clock(e)


def _flushing_denormals(e: Emitter, wanted: Value) -> Iterator[None]:
    if not host.processor().is_x86:  # elsewhere they cost no time
        yield
        return
    earlier, changed = (Pointer(e.builder, e.stack(1).ir, INT32) for _ in range(2))
    call(e.builder, "llvm.x86.sse.stmxcsr", VOID, earlier.ir)
    changed[0] = earlier[0] | (wanted * 0x8040).to(INT32)
    call(e.builder, "llvm.x86.sse.ldmxcsr", VOID, changed.ir)
    yield
    call(e.builder, "llvm.x86.sse.ldmxcsr", VOID, earlier.ir)


def _wait(e: Emitter, pending: Callable[[], Value]) -> None:
    spins = e.variable(0)
    with e.repeat_while(pending):
        spins.value += 1
        for patient in e.either(spins.value < _SPINS_BEFORE_YIELDING):
            if patient:
                _relax(e)
            else:
                call(e.builder, "sched_yield", INT32)


def _relax(e: Emitter) -> None:
    if host.processor().is_x86:
        call(e.builder, "llvm.x86.sse2.pause", VOID)


def _clock(e: Emitter) -> Value:
    now = e.stack(2)
    call(e.builder, "clock_gettime", INT32, INT32(time.CLOCK_MONOTONIC), now.ir)
    return now[0] * 10**9 + now[1]


def _read(word: Pointer) -> Value:
    return Value(word.builder, word.builder.load_atomic(word.ir, "seq_cst", 8, typ=INT64))


def _add(word: Pointer, amount: Value | int) -> None:
    word.builder.atomic_rmw(
        "add", word.ir, amount.ir if isinstance(amount, Value) else INT64(amount), "seq_cst"
    )


def _swap(word: Pointer, expected: Value, new: Value) -> Value:
    outcome = word.builder.cmpxchg(word.ir, expected.ir, new.ir, "seq_cst")
    return Value(word.builder, word.builder.extract_value(outcome, 1))
