"""Where a device came from, or what held it up, read from what the kernel recorded."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from tfcompkit.explain.stages import TABLE_ROWS, Stage, Stages
from tfcompkit.explain.why import Step, Why, listed
from tfcompkit.ir.kernel import row, where
from tfcompkit.ir.op_types import GRAPH, ISLAND, SINK, SOURCE
from tfcompkit.ir.placement import device_parts, short_name
from tfcompkit.ir.views import Op, Value, thing_at

if TYPE_CHECKING:
    from tfcompkit.systems.devices.result import Devices

RULE = (
    "An op with no device of its own that only hands a value on (Identity, IdentityN, Shape, Enter, Exit, Merge, "
    "Switch, NextIteration) takes its operands' device, if all are on one TPU. Control edges and a LoopCond have no "
    "say."
)


def _maker(result: Devices, value: int) -> int:
    """The number of the op or argument that a value comes from."""
    structure = result.original.structure
    return int(structure.wrapped[op]) if (op := structure.definer[value]) >= 0 else len(structure) + value


def _given(result: Devices, node: int) -> int:
    size = len(result._own)
    return int(result._own[node] if node < size else result._given[node - size])


def _not_a_tpu(name: str) -> str:
    if device_parts(name) is None:
        return f"has the device {name!r}, which TensorFlow cannot read: a TPU is written /device:TPU:0"
    return f"is on {short_name(name)}, and only a TPU spreads"


def _obstacle(result: Devices, node: int) -> str:
    """Why this op or argument passes no device on, whatever its operands are; "" if that is up to them."""
    structure, given = result.original.structure, _given(result, node)
    if given >= 0 and not result._is_tpu[given]:
        return _not_a_tpu(result._names[given])
    if node >= len(structure):
        return "is an argument with no device"
    holder, op_type = int(structure.parent[structure.node(node)]), structure.type_of(node)
    if result._seen[node]:
        forwards = node in result._open or op_type == SOURCE
        return "" if forwards else f"is a {op_type.partition('.')[2]}, which does not hand a device on"
    if ISLAND in (structure.type_of(holder), op_type):
        return "is in an island of several ops, which the pass does not look into"
    if holder not in result._graphs:
        if structure.type_of(holder) == GRAPH:
            return "is in a function that does more than return its graph's results, and the pass skips those"
        return "is in no graph, and the pass works only on a program in graph form"
    if op_type in (SOURCE, SINK):
        return f"differs in its device attribute from its other half, {Op(result.original, result._partner[node])}"
    return f"is a {op_type.partition('.')[2]}, which does not hand a device on"


def _operands(result: Devices, op: int) -> list[int]:
    return row(result._inputs, op).tolist()


def _origin(result: Devices, node: int) -> list[int]:
    """Back from a placed op to what was given its device."""
    structure, chain = result.original.structure, [node]
    while (op := chain[-1]) < len(structure) and result._placed[op] >= 0:
        if structure.type_of(op) == SOURCE:
            chain.append(int(result._partner[op]))
        else:
            makers = [_maker(result, value) for value in _operands(result, op)]
            late = [one for one in makers if one < len(structure) and structure.type_of(one) == SOURCE]
            chain.append(next((one for one in late if result._sweep[one] < result._sweep[op]), makers[0]))
    return chain


def _on(result: Devices, value: int) -> str:
    maker = thing_at(result.original, _maker(result, value))
    return f"{maker} is on {short_name(result._name(result._device[value]))}"


def _blockage(result: Devices, node: int) -> tuple[list[int], str]:
    """Back from an unplaced op, along operands with no device, to the cause."""
    structure, chain = result.original.structure, {node: None}
    while not (cause := _obstacle(result, node)):
        if structure.type_of(node) == SOURCE:
            following = [int(result._partner[node])]
        elif result._conflicts[node]:
            known = [_on(result, value) for value in _operands(result, node) if result._device[value] >= 0]
            return [*chain], f"has operands on different devices: {listed(known)}"
        else:
            following = [_maker(result, value) for value in _operands(result, node) if result._device[value] < 0]
        if not following:
            return [*chain], "has no operand to take a device from"
        if (node := next((other for other in following if other not in chain), -1)) < 0:
            head = thing_at(result.original, following[0])
            return [*chain], f"waits for {head} in its turn: nothing in this loop has a device to start it off"
        chain[node] = None
    return [*chain], cause


def _step(text: str, thing: Op | Value) -> Step:
    return Step(text, thing if isinstance(thing, Op) else thing.function or thing.program.module)


def explain(result: Devices, node: int) -> Why:
    program, size = result.original, len(result._own)
    thing, given = thing_at(program, node), _given(result, node)
    if given >= 0:
        name, steps, chain = result._names[given], list[Step](), [node]
        spreads = result._is_tpu[given] and (node >= size or result._seen[node])
        summary = f"{thing} was given {short_name(name)}, and hands it on." if spreads else ""
        summary = summary or f"{thing} keeps its own device. It {_obstacle(result, node)}."
    elif node < size and result._placed[node] >= 0:
        chain, name = _origin(result, node), short_name(result._name(result._placed[node]))
        first, *later = [thing_at(program, other) for other in chain[::-1]]
        steps = [_step(f"{first} was given {name}", first)]
        steps += [
            _step(f"{op} takes it from {earlier}, in sweep {result._sweep[op.index]}", op)
            for earlier, op in zip([first, *later], later)
        ]
        summary = f"{thing} gets {name} in sweep {result._sweep[node]}: it comes from {first}."
    else:
        chain, cause = _blockage(result, node)
        things = [thing_at(program, other) for other in chain]
        steps = [_step(f"{op} needs a TPU from {other}", op) for op, other in pairwise(things)]
        steps.append(_step(f"{things[-1]} {cause}", things[-1]))
        summary = f"{thing} gets no device: {'it' if len(chain) == 1 else things[-1]} {cause}."
    return Why(summary, steps, RULE, [thing_at(program, other) for other in chain[::-1]], None, "devices")


def stages(result: Devices) -> Stages:
    program, structure = result.original, result.original.structure
    ops = np.concatenate([result._starts, where(result._placed >= 0)])
    is_late = structure.is_a(SOURCE)[ops] & (result._placed[ops] >= 0)
    sweeps = np.maximum(result._sweep[ops], 1)
    order = np.lexsort((is_late, np.where(is_late, result._partner[ops], ops), sweeps))
    ops, sweeps = ops[order], sweeps[order]

    def name(op: int) -> str:
        return short_name(result._name(result._final[op]))

    def stage(number: int) -> Stage:
        op, sweep = int(ops[number]), int(sweeps[number])
        if result._placed[op] < 0:
            text = f"has {name(op)} of its own, and its results get that."
        elif structure.type_of(op) == SOURCE:
            text = f"gets {name(op)} from its Sink. Its users may lie above, so there will be another sweep."
        else:
            makers = listed(thing_at(program, _maker(result, value)) for value in _operands(result, op))
            text = f"takes {name(op)} from {makers}."
        if number == len(ops) - 1:
            text += f" Sweep {result.sweeps} finds nothing new." if result.sweeps > sweep else " That is all."
        table = [
            {"sweep": str(sweeps[n]), "op": Op(program, int(ops[n])).name, "device": name(ops[n])}
            for n in range(number, max(number - TABLE_ROWS, -1), -1)
        ]
        return Stage(Op(program, op), f"Sweep {sweep}: {Op(program, op)} {text}", table)

    def marks(number: int) -> dict[str, np.ndarray]:
        done = np.isin(structure.rows, ops[: number + 1])
        return {"placed": done & (result._placed >= 0), "conflict": result._conflicts & (number == len(ops) - 1)}

    return Stages(ops, stage, marks)
