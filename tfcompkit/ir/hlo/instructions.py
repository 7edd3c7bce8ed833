"""Questions about HLO instructions, one at a time or a column at a time. Instructions and computations are rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING, cast

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, Ragged, grouped, ints, row, take, where
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.inference import Signature, Site
from tfcompkit.ir.hlo.lineage import IS_ENTRY, NAME, HloLineage
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.op_types import FUNCTION, MODULE, RETURN
from tfcompkit.ir.queries import per_program, per_structure
from tfcompkit.ir.structure import CONTROL_NUMBER

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program

Route = list[tuple[int, int]]


def lineage_of(program: Program) -> HloLineage:
    return cast(HloLineage, program.structure.lineage)


def is_old(program: Program) -> bool:
    """Whether its transfers do not yet produce tokens."""
    return program.facts.when("tokens") == "before"


def is_2018(program: Program) -> bool:
    """Whether it is judged as it was just before or just after that change."""
    return program.facts.when("tokens") != "today"


def having(program: Program, *names: str) -> Flags:
    return program.structure.is_a(*(opcodes.PREFIX + name for name in names))


def rows_of(program: Program, *names: str) -> Ints:
    return where(having(program, *names))


@per_structure
def is_instruction(program: Program) -> Flags:
    return program.structure.results.hi > program.structure.results.lo


def opcode(program: Program, op: int) -> str:
    return program.structure.type_of(op).removeprefix(opcodes.PREFIX)


def texts(program: Program, op: int) -> Mapping[str, str]:
    return program.structure.lineage.attributes[program.attribute_sets[op]].texts


def written_name(program: Program, op: int) -> str:
    """As in the text: unique within its computation, or for a computation within its module."""
    structure = program.structure
    if structure.type_of(op) in (FUNCTION, MODULE):
        return text.unquote(texts(program, op).get(NAME, '"module"'))
    return structure.lineage.node_name(structure.ops.location[op]) or ""


def value_of(program: Program, op: int) -> int:
    return int(program.structure.results.lo[op])


def shape(program: Program, op: int) -> Shape:
    return lineage_of(program).shapes[program.structure.value_type[program.structure.results.lo[op]]]


@per_structure
def shape_numbers(program: Program) -> Ints:
    """Per op. One that is no instruction has shape 0, which has no positions."""
    structure = program.structure
    numbers = take(structure.value_type, structure.results.lo)
    numbers[~is_instruction(program)] = 0
    return numbers


@per_structure
def inputs(program: Program) -> Ragged:
    """Per op: the instructions that are its operands, and then its control predecessors."""
    structure = program.structure
    return structure.operands._replace(items=take(structure.definer, structure.uses))


@per_structure
def operand_lists(program: Program) -> Ragged:
    """The same without the control predecessors."""
    structure = program.structure
    lo, hi, items = inputs(program)
    is_control = take(structure.value_type, structure.uses) == CONTROL_NUMBER
    if is_control.any():
        controls_before = np.append(0, np.cumsum(is_control))
        hi = ints(hi - (controls_before[hi] - controls_before[lo]))
    return Ragged(lo, hi, items)


def operands(program: Program, op: int) -> list[int]:
    return row(operand_lists(program), op).tolist()


def predecessors(program: Program, op: int) -> list[int]:
    return row(inputs(program), op).tolist()[len(operands(program, op)) :]


def users(program: Program, op: int) -> list[int]:
    """Those that have it as an operand. Being the root is no use."""
    return list(dict.fromkeys(row(program.graph.users, op).tolist()))


def callees(program: Program, op: int) -> list[int]:
    """A loop's body comes before its condition."""
    return row(program.graph.callees, op).tolist()


def callers(program: Program, computation: int) -> list[int]:
    called, ops = program.graph.calls
    return np.unique(ops[called == computation]).tolist()


def find_callees(program: Program) -> Ragged:
    lo, hi, blocks = lineage_of(program).called_blocks()
    return Ragged(take(lo, program.attribute_sets), take(hi, program.attribute_sets), program.structure.owner[blocks])


def roots(program: Program, computations: Ints) -> Ints:
    lists = inputs(program)
    return lists.items[lists.lo[computations - 1]]


def root(program: Program, computation: int) -> int:
    return operands(program, computation - 1)[0]


def is_root(program: Program, op: int) -> bool:
    return root(program, int(program.structure.parent[op])) == op


def members(program: Program, computation: int) -> range:
    """A computation's instructions."""
    return range(program.structure.first[computation], computation - 1)


@per_program
def entries(program: Program) -> list[int]:
    """The entry computation of each module."""
    return where(queries.attribute_is(program, IS_ENTRY, True)).tolist()


def number_column(program: Program, ops: Ints, key: str) -> Ints:
    """A whole-number attribute of many instructions; -1 where it is missing or is no such number."""
    places, written = queries.attribute_numbers(program, ops, key)
    numbers = [int(item) if item.isdecimal() and len(item) < 10 else -1 for item in written]
    return ints([*numbers, -1])[places]


@per_program
def parameter_lists(program: Program) -> Ragged:
    """Per computation: its parameters, by number."""
    ops = rows_of(program, "parameter")
    by_number = ops[np.argsort(number_column(program, ops, "number"), kind="stable")]
    return grouped(program.structure.parent[by_number], program.graph.size, by_number)


def parameters(program: Program, computation: int) -> list[int]:
    return row(parameter_lists(program), computation).tolist()


def signature(program: Program, computation: int) -> Signature:
    taken = [shape(program, op) for op in parameters(program, computation)]
    return Signature(written_name(program, computation), taken, shape(program, root(program, computation)))


def site(program: Program, op: int, types: Sequence[int] | None = None) -> Site:
    """What shape inference sees of an instruction. `types` may stand in for the program's own value types."""
    shapes = lineage_of(program).shapes
    numbers = program.structure.value_type if types is None else types
    own = shapes[numbers[value_of(program, op)]]
    given = [shapes[numbers[value_of(program, operand)]] for operand in operands(program, op)]
    called = [signature(program, callee) for callee in callees(program, op)]
    return Site(opcode(program, op), given, texts(program, op), called, own, is_old(program))


def is_return(program: Program, op: int) -> bool:
    return program.structure.type_of(op) == RETURN


# Transfers and shardings.


def is_done(program: Program, op: int) -> bool:
    return opcode(program, op) in opcodes.DONES


def channel(program: Program, op: int) -> int | None:
    written = texts(program, op).get("channel_id", "")
    return int(written) if text.WHOLE_NUMBER.fullmatch(written) else None


def is_host_transfer(program: Program, op: int) -> bool:
    return texts(program, op).get("is_host_transfer") == "true"


def frontend_attributes(program: Program, op: int) -> dict[str, str]:
    return text.entries(texts(program, op).get("frontend_attributes", "")) or {}


@per_program
def is_opaque(program: Program) -> Flags:
    """The custom calls that stand for an op of StableHLO text which is not known."""
    flags = having(program, "custom-call").copy()
    flags[flags] = [opcodes.OPAQUE in frontend_attributes(program, op) for op in where(flags).tolist()]
    return flags


def route_text(program: Program, op: int) -> str | None:
    return _route_text_in(texts(program, op).get("frontend_attributes", ""))


@lru_cache(256)  # a module has many transfers, and few routes
def _route_text_in(attributes: str) -> str | None:
    written = (text.entries(attributes) or {}).get(opcodes.ROUTE)
    return text.unquote(written) if written and written[0] == '"' else written


def pairs_in(written: str | None) -> Route | None:
    """The pairs of `{{0,1},{1,2}}`, or None if the text is no such list."""
    found = text.numbers((written or "").strip())
    if found is None or not all(isinstance(pair, list) and list(map(type, pair)) == [int, int] for pair in found):
        return None
    return [(source, target) for source, target in found]


_known_pairs = lru_cache(256)(pairs_in)


def route(program: Program, op: int) -> Route | None:
    return copy(_known_pairs(route_text(program, op)))


def payload(program: Program, start: int) -> Shape:
    return shape(program, start).parts[0]


def sharding_parts(written: str) -> list[str]:
    """A sharding as one text, or one per leaf of a tuple, without metadata and in one spelling."""
    written = re.sub(r"single_device\[device_id=(-?\d+)\]", r"maximal device=\1", text.uncommented(written))
    written = " ".join(re.sub(rf"metadata\s*=\s*{text.BRACKETED}", "", written).split())
    written = re.sub(r" ?([^\w ]) ?", r"\1", written)
    if is_tuple_sharding(written):
        return re.findall(text.BRACKETED, written[1:-1])
    return [] if written == "{}" else [written]


def usual_sharding(written: str) -> str:
    """A tuple sharding whose elements are all equal counts as that element. No sharding is the empty text."""
    parts = sharding_parts(written) if written else []
    return "{" + ", ".join(parts) + "}" if len({*parts}) > 1 else "".join(parts[:1])


@per_program
def shardings(program: Program) -> tuple[Ints, list[str]]:
    """Per op: a place in a list of the distinct shardings, the first of which is none."""
    places, written = queries.attribute_numbers(program, program.structure.rows, "sharding")
    distinct = {"": 0}
    numbers = [distinct.setdefault(usual_sharding(item), len(distinct)) for item in written]
    return ints([*numbers, 0])[places], list(distinct)


def sharding(program: Program, op: int) -> str:
    numbers, distinct = shardings(program)
    return distinct[numbers[op]]


def is_tuple_sharding(sharding: str) -> bool:
    return sharding.startswith("{{")


def placement(program: Program, op: int) -> dict[str, str]:
    """The attributes that put a new instruction where this one is."""
    own = sharding(program, op)
    return {"sharding": own} if own and not is_tuple_sharding(own) else {}


def target(program: Program, op: int) -> str:
    """What a custom call calls. For any other instruction, the empty text."""
    return str(text.decode(texts(program, op).get("custom_call_target", '""')))


def token_place(program: Program, op: int) -> int | None:
    """Which operand is the token that an instruction waits for, if it takes one."""
    if opcode(program, op) != "custom-call":
        return opcodes.TOKEN_OPERAND.get(opcode(program, op))
    return next((k for k, source in enumerate(operands(program, op)) if shape(program, source).is_token), None)


def is_annotation(program: Program, op: int) -> bool:
    return texts(program, op).get("custom_call_target") == '"Sharding"'


def device_in(sharding: str) -> int | None:
    found = re.fullmatch(r"\{maximal device=(-?\d{1,9})\}", sharding)
    return int(found[1]) if found else None


def sharding_words(sharding: str) -> str:
    device = device_in(sharding)
    if device is not None:
        return f"device {device}"
    return sharding[1:-1] or "no sharding"


@per_structure
def finished_by(program: Program) -> dict[int, int]:
    """For each send or recv whose user is its done: that done."""
    found: dict[int, int] = {}
    for name in opcodes.STARTS:
        dones = rows_of(program, f"{name}-done")
        sources = inputs(program).items[inputs(program).lo[dones]]
        is_start = having(program, name)[sources]
        found.update(zip(sources[is_start].tolist(), dones[is_start].tolist()))
    return found


def halves(program: Program, op: int) -> list[int]:
    """A transfer's start and done, given either, as far as they stand together."""
    start = operands(program, op)[0] if is_done(program, op) else op
    done = finished_by(program).get(start)
    return [op] if done is None else [start, done]
