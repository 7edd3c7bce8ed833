"""The edits behind HloProgram's methods.

An edit is refused only if XLA could not parse the result. Whether the result is valid is for `verify` to say.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tfcompkit.ir import edits, lookup
from tfcompkit.ir.arrays import row
from tfcompkit.ir.edits import P
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, options, text, wellformed
from tfcompkit.ir.hlo.inference import DERIVED, Site, infer, misfit
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.hlo.shapes import TOKEN, Shape
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.program import Program
from tfcompkit.ir.reorder import in_order
from tfcompkit.ir.views import Op


@contextmanager
def about(name: str) -> Iterator[None]:
    try:
        yield
    except Misfit as fault:
        raise InputError(f"{name}: {fault.message}") from None


def instruction(program: Program, reference: object, beside: int = -1) -> int:
    """An instruction's row. With `beside` it must be in that one's computation, where a name is looked up first."""
    parent = program.structure.parent
    if isinstance(reference, str) and beside >= 0:
        local = f"{reference}@{hlo.written_name(program, parent[beside])}"
        if local in program and parent[program[local].index] == parent[beside]:
            reference = local
    op = lookup.op_row(program, reference)
    if not hlo.is_instruction(program)[op]:
        raise InputError(f"{Op(program, op)} is no instruction: expected one such as a parameter, an add or a send")
    if beside >= 0 and parent[op] != parent[beside]:
        homes = [hlo.written_name(program, parent[other]) for other in (op, beside)]
        raise InputError(f"{Op(program, op)} is in {homes[0]}: expected an instruction of {homes[1]}")
    return op


def callees_above(program: Program, beside: int, opcode: str, texts: Mapping[str, str]) -> list[int]:
    structure = program.structure
    home = structure.parent[beside]
    names = wellformed.callee_names(opcode, texts)
    peers = row(structure.children, structure.parent[home]).tolist() if names else []
    above = {hlo.written_name(program, peer): peer for peer in peers if peer < home}
    for name in names:
        if name not in above:
            raise Misfit(f"there is no computation {name} above it.{did_you_mean(name, above)}")
    return [above[name] for name in names]


def _reshaped(program: P, previous: Program, edited: int) -> P:
    """Infer again the shapes of an edited instruction (given by id) and of what follows from it, where they fitted."""
    structure = program.structure
    start = int(structure.row_of_id[edited])
    if hlo.is_return(program, start):
        return program
    rewrite = Rewrite(program)
    types = rewrite.draft.value_type
    pending = {start}
    while pending:
        op = min(pending)
        pending.remove(op)
        site = hlo.site(program, op, types)
        old = int(previous.structure.row_of_id[structure.ops.id[op]])
        if site.opcode in DERIVED or not misfit(hlo.site(previous, old)):
            with about(Op(program, op).name) if site.opcode in opcodes.TRANSFERS else suppress(Misfit):
                inferred = infer(site)
                if not inferred.fits(site.written):
                    rewrite.set_shape(op, inferred)
                    pending.update(hlo.users(program, op))
        with about(Op(program, op).name):
            wellformed.check(hlo.site(program, op, types))
    return rewrite.finish()


def check_settable(changes: Mapping[str, Any]) -> None:
    if odd := changes.keys() & {"number", "sym_name", "_entry", "_tables", "control-predecessors"}:
        raise InputError(
            f"{min(odd)} cannot be set as an attribute: expected an edit of the text, or with_control_edge"
        )


def with_attributes(program: P, op: int, changes: Mapping[str, Any]) -> P:
    rewrite = Rewrite(program)
    view = Op(program, op)
    check_settable(changes)
    texts = options.merged(hlo.texts(program, op), changes)
    if not hlo.is_instruction(program)[op]:
        rewrite.set_texts(op, texts)
        return rewrite.finish()
    with about(view.name):
        rewrite.set_texts(op, texts, callees_above(program, op, hlo.opcode(program, op), texts))
    return _reshaped(rewrite.finish(), program, view.identity)


def with_inputs(program: P, op: int, operands: Sequence[int] | None = None, after: Sequence[int] | None = None) -> P:
    rewrite = Rewrite(program)
    view = Op(program, op)
    if op in (*(operands or ()), *(after or ())):
        raise InputError(f"{view} cannot wait for itself")
    if operands is not None and not hlo.is_return(program, op):
        with about(view.name):
            wellformed.check_operand_count(hlo.opcode(program, op), len(operands))
    rewrite.set_inputs(op, operands, after)
    return _reshaped(in_order(rewrite.finish()), program, view.identity)


def with_control_edge(program: P, before: object, after: object, present: bool) -> P:
    target = instruction(program, after)
    source = instruction(program, before, target)
    old = hlo.predecessors(program, target)
    if not present and source not in old:
        raise InputError(f"there is no control edge from {Op(program, source)} to {Op(program, target)}")
    others = [op for op in old if op != source]
    return with_inputs(program, target, after=[*others, source] if present else others)


def _transfer_behind(program: Program, op: int) -> int:
    """The builder calls a recv after its data, which is an element of the done."""
    source = hlo.operands(program, op)[0] if hlo.opcode(program, op) == "get-tuple-element" else op
    return source if hlo.opcode(program, source) == "recv-done" else op


def with_token(program: P, op: int, token: object) -> P:
    op = _transfer_behind(program, op)
    if hlo.opcode(program, op) in opcodes.TRANSFERS:
        op = hlo.halves(program, op)[0]
    view = Op(program, op)
    place = hlo.token_place(program, op)
    if place is None:
        raise InputError(f"{view} takes no token: expected one of {', '.join(opcodes.TOKEN_OPERAND)}")
    rewrite = Rewrite(program)
    operands = hlo.operands(program, op)
    old = Op(program, operands[place])
    if token is None:
        name = f"{view.node.removesuffix('_start')}_fresh"
        operands[place] = rewrite.add(name, "after-all", [], TOKEN, hlo.placement(program, op), at=op)
    else:
        operands[place] = token_of(rewrite, instruction(program, token, op))
    if operands[place] == op:
        raise InputError(f"{view} cannot wait for itself")
    rewrite.set_inputs(op, operands)
    edited = _reshaped(in_order(rewrite.finish()), program, view.identity)
    old_row = edited[old].index
    return without(edited, [old_row]) if _is_idle_fresh_token(edited, old_row) else edited


def _is_idle_fresh_token(program: Program, op: int) -> bool:
    uses = program.graph.uses
    return hlo.opcode(program, op) == "after-all" and op not in uses.before and op not in uses.after


def token_of(rewrite: Rewrite[P], source: int) -> int:
    """The instruction that gives this one's token. A transfer's token is that of its done."""
    program = rewrite.program
    if not hlo.shape(program, source).is_token:
        source = _transfer_behind(program, source)
    if hlo.opcode(program, source) in opcodes.TRANSFERS:
        source = hlo.halves(program, source)[-1]
        if hlo.is_old(program):
            raise InputError(
                f"before July 2018 {Op(program, source)} gave no token: expected a control edge, or a later landmark"
            )
    shape = hlo.shape(program, source)
    if shape.is_token:
        return source
    places = [index for index, part in enumerate(shape.elements) if part.is_token]
    if not places:
        raise InputError(f"{Op(program, source)} is {shape}: expected a token, or a tuple that holds one")
    for user in hlo.users(program, source):
        if hlo.opcode(program, user) == "get-tuple-element" and hlo.texts(program, user)["index"] == str(places[-1]):
            return user
    stem = hlo.written_name(program, source).removesuffix("_done")
    return rewrite.add_element(f"{stem}_token", source, places[-1], TOKEN)


def on_transfer(program: P, op: int, changes: Mapping[str, Any], starts_only: bool = False) -> P:
    """Change both halves of a transfer."""
    op = _transfer_behind(program, op)
    if hlo.opcode(program, op) not in opcodes.TRANSFERS:
        raise InputError(f"{Op(program, op)} is no transfer: expected a send, a recv or the done of one")
    for half in hlo.halves(program, op):
        if not starts_only or hlo.opcode(program, half) in opcodes.STARTS or hlo.route_text(program, half):
            program = with_attributes(program, half, changes)  # this moves no row
    return program


def without(program: P, ops: Sequence[int]) -> P:
    rewrite = Rewrite(program)
    gone = set(ops)
    for op in ops:
        users = [user for user in hlo.users(program, op) if user not in gone]
        if users:
            raise InputError(
                f"{Op(program, op)} is an operand of {Op(program, users[0])}: "
                "remove that op too, or give it another operand first"
            )
        if hlo.is_root(program, op) or hlo.opcode(program, op) == "parameter":
            raise InputError(f"{Op(program, op)} cannot be removed: a computation needs its root and its parameters")
    for user in edits.users_of(program.structure, [hlo.value_of(program, op) + 1 for op in ops]).tolist():
        rewrite.set_inputs(user, after=[op for op in hlo.predecessors(program, user) if op not in gone])
    rewrite.remove(*ops)
    return rewrite.finish()


def check_new_name(rewrite: Rewrite[P], name: str) -> None:
    if not re.fullmatch(text.NAME, name, re.ASCII) or not rewrite.is_free(name):
        raise InputError(f"{name!r} cannot name the new op: expected a new name of letters, digits, '_', '.' and '-'")


def described(
    program: Program, beside: int, opcode: str, operands: Sequence[Shape], given: dict[str, Any]
) -> tuple[Shape, dict[str, str], list[int]]:
    """A new instruction's shape, attributes and callees, from the keyword arguments that it was given."""
    shape = options.shape_given(given.pop("shape", None))
    texts = options.merged({}, given)
    callees = callees_above(program, beside, opcode, texts)
    signatures = [hlo.signature(program, callee) for callee in callees]
    site = Site(opcode, operands, texts, signatures, shape, hlo.is_old(program))
    return wellformed.settled(site), texts, callees


def with_op(program: P, op_type: str, inputs: Sequence[object], name: str, near: object, given: dict[str, Any]) -> P:
    opcode = options.known_opcode(op_type)
    rewrite = Rewrite(program)
    check_new_name(rewrite, name)
    if near is None:
        near = inputs[0] if inputs else Op(program, program.graph.entry)
    home = int(program.structure.function[lookup.op_row(program, near)])
    if program.structure.type_of(home) != FUNCTION:
        raise InputError(f"an op cannot be added at {Op(program, home)}: expected a computation, or an op in one")
    end = home - 1
    operands = [instruction(program, operand, end) for operand in inputs]
    if opcode == "parameter":
        given["number"] = len(hlo.parameters(program, home))
    with about(name):
        shape, texts, callees = described(program, end, opcode, [hlo.shape(program, op) for op in operands], given)
    rewrite.add(name, opcode, operands, shape, texts, at=end, callees=callees)
    return rewrite.finish()
