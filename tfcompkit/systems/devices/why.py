"""Where a device came from, or what held it up, read from what the kernel recorded."""

from itertools import pairwise

import numpy as np

from tfcompkit.explain.result import Thing
from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir.arrays import Flags, ints, row, where
from tfcompkit.ir.op_types import GRAPH, ISLAND, SINK, SOURCE
from tfcompkit.ir.placement import device_parts, short_name
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.systems.devices.rule import FORWARDING, NONE, Propagation

RULE = (
    "An op with no device of its own that only hands a value on (Identity, IdentityN, Shape, Enter, Exit, Merge, "
    "Switch, NextIteration) takes its operands' device, if all are on one TPU. Control edges and a LoopCond have no "
    "say."
)


def _is_placed(run: Propagation, thing: Thing) -> bool:
    return isinstance(thing, Op) and run.placed_on[thing.index] != NONE


def _given(run: Propagation, thing: Thing) -> int:
    return int((run.own_device if isinstance(thing, Op) else run.argument_device)[thing.index])


def _partner(op: Op) -> Op:
    return Op(op.program, int(op.program.graph.partner[op.index]))


def _inputs(run: Propagation, op: Op) -> list[tuple[Thing, str]]:
    """Where each operand with a say comes from, and its TPU or ""."""
    found: list[tuple[Thing, str]] = []
    for value in row(run.inputs, op.index).tolist():
        definer = run.structure.definer[value]
        maker = op_at(run.program, definer) if definer >= 0 else Value(run.program, value)
        found.append((maker, short_name(run.name(run.value_device[value]))))
    return found


def _obstacle(run: Propagation, thing: Thing) -> str:
    """Why this op or argument passes no device on, whatever its operands are; "" if that is up to them."""
    given = _given(run, thing)
    if given != NONE and device_parts(run.name(given)) is None:
        return f"has the device {run.name(given)!r}, which TensorFlow cannot read: a TPU is written /device:TPU:0"
    if given != NONE and not run.is_tpu[given]:
        return f"is on {short_name(run.name(given))}, and only a TPU spreads"
    if isinstance(thing, Value):
        return "" if given != NONE else "is an argument with no device"
    holder = Op(run.program, int(run.structure.parent[run.structure.node(thing.index)]))
    if run.considers(ints([thing.index])):
        if given != NONE or thing.type in (*FORWARDING, SOURCE):
            return ""
    elif ISLAND in (holder.type, thing.type):
        return "is in an island of several ops, which the pass does not look into"
    elif holder.type != GRAPH:
        return "is in no graph, and the pass works only on a program in graph form"
    elif holder.index not in run.graphs:
        return "is in a function that does more than return its graph's results, and the pass skips those"
    elif thing.type in (SOURCE, SINK):
        return f"differs in its device attribute from its other half, {_partner(thing)}"
    return f"is a {thing.type.partition('.')[2]}, which does not hand a device on"


def _origin(run: Propagation, thing: Thing) -> list[Thing]:
    """From what was given its device to a placed op, by way of the Source that made it wait for its sweep, if any."""
    path = [thing]
    while isinstance(thing, Op) and _is_placed(run, thing):
        sweep = run.placed_in[thing.index]
        makers = [_partner(thing)] if thing.type == SOURCE else [maker for maker, _ in _inputs(run, thing)]
        sources = [maker for maker in makers if isinstance(maker, Op) and maker.type == SOURCE]
        thing = next((source for source in sources if run.placed_in[source.index] < sweep), makers[0])
        path.append(thing)
    return path[::-1]


def _disagreement(run: Propagation, op: Op) -> str:
    known = [f"{maker} is on {device}" for maker, device in _inputs(run, op) if device]
    return f"has operands on different devices: {listed(known)}"


def _sweep_of_conflict(run: Propagation, op: Op) -> int:
    """The first in which all its operands that get a TPU have it. What comes round a loop is seen a sweep later."""
    sweeps = [1]
    for maker, _ in _inputs(run, op):
        if isinstance(maker, Op) and _is_placed(run, maker):
            is_late = maker.type == SOURCE and _partner(maker).index > op.index
            sweeps.append(int(run.placed_in[maker.index]) + is_late)
    return max(sweeps)


def _blockage(run: Propagation, thing: Thing) -> tuple[list[Thing], str]:
    """Back from an unplaced op, along operands with no device, to the cause."""
    chain = {thing: None}
    while isinstance(thing, Op) and not _obstacle(run, thing):
        inputs = [(_partner(thing), "")] if thing.type == SOURCE else _inputs(run, thing)
        if run.has_conflict[thing.index]:
            return [*chain], _disagreement(run, thing)
        lacking = [maker for maker, device in inputs if not device]
        if not lacking:
            return [*chain], "has no operand to take a device from"
        unvisited = [maker for maker in lacking if maker not in chain]
        if not unvisited:
            return [*chain], f"waits for {lacking[0]} in its turn: nothing in this loop has a device to start it off"
        thing = unvisited[0]
        chain[thing] = None
    return [*chain], _obstacle(run, thing)


def _step(text: str, thing: Thing) -> Step:
    return Step(f"{thing} {text}", thing if isinstance(thing, Op) else thing.function or thing.program.module)


def explain(run: Propagation, thing: Thing) -> Why:
    given = _given(run, thing)
    if given != NONE:
        if obstacle := _obstacle(run, thing):
            return Why(f"{thing} keeps its own device. It {obstacle}.", [], RULE, [thing])
        return Why(f"{thing} was given {short_name(run.name(given))}, and hands it on.", [], RULE, [thing])
    if _is_placed(run, thing):
        path = _origin(run, thing)
        name = short_name(run.name(run.placed_on[thing.index]))
        steps = [_step(f"was given {name}", path[0])]
        for earlier, op in pairwise(path):
            steps.append(_step(f"takes it from {earlier}, in sweep {run.placed_in[op.index]}", op))
        summary = f"{thing} gets {name} in sweep {run.placed_in[thing.index]}: it comes from {path[0]}."
        return Why(summary, steps, RULE, path)
    chain, cause = _blockage(run, thing)
    steps = [_step(f"needs a TPU from {other}", op) for op, other in pairwise(chain)]
    steps.append(_step(cause, chain[-1]))
    return Why(f"{thing} gets no device: {'it' if len(chain) == 1 else chain[-1]} {cause}.", steps, RULE, chain[::-1])


def stages(run: Propagation) -> Stages:
    """One for each op that has or gets a TPU, and each conflict. A Source gets its own just after its Sink."""
    program = run.program
    structure = run.structure
    starts = where(run.considers(structure.rows) & run.is_tpu[run.own_device] & ~structure.is_a(SINK))
    conflicts = where(run.has_conflict)
    ops = np.concatenate([starts, run.placed, conflicts])
    follows_sink = structure.is_a(SOURCE)[ops] & (run.placed_on[ops] != NONE)
    position = np.where(follows_sink, program.graph.partner[ops], ops)
    sweep_of = np.maximum(run.placed_in, 1)
    sweep_of[conflicts] = [_sweep_of_conflict(run, Op(program, op)) for op in conflicts.tolist()]
    ops = ops[np.lexsort((follows_sink, position, sweep_of[ops]))]

    def name(op: int) -> str:
        return "none: a conflict" if run.has_conflict[op] else short_name(run.name(run.device[op]))

    def stage(number: int) -> Stage:
        op = Op(program, int(ops[number]))
        sweep = sweep_of[op.index]
        if run.has_conflict[op.index]:
            text = f"{_disagreement(run, op)}. It stays unplaced, so it hands nothing on to its users."
        elif not _is_placed(run, op):
            text = f"has {name(op.index)} of its own, and its results get that."
        elif op.type == SOURCE:
            text = f"gets {name(op.index)} from its Sink. Its users may lie above, so there will be another sweep."
        else:
            text = f"takes {name(op.index)} from {listed(maker for maker, _ in _inputs(run, op))}."
        if number == len(ops) - 1:
            text += f" Sweep {run.sweeps} finds nothing new." if run.sweeps > sweep else " That is all."
            if len(conflicts) and not run.has_conflict[op.index]:
                stops = listed(Op(program, one) for one in conflicts.tolist())
                text += f" The devices stop at {stops}, whose operands are on different TPUs."
        latest = ops[number::-1][:TABLE_ROWS].tolist()
        table = [{"sweep": str(sweep_of[one]), "op": Op(program, one).name, "device": name(one)} for one in latest]
        return Stage(op, f"Sweep {sweep}: {op} {text}", table)

    def marks(number: int) -> dict[str, Flags]:
        is_done = np.isin(structure.rows, ops[: number + 1])
        return {"placed": is_done & (run.placed_on != NONE), "conflict": is_done & run.has_conflict}

    return Stages(ops, stage, marks)
