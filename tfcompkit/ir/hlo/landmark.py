"""A module as it was spelled before July 2018, when Send and Recv began to produce tokens, and after.

Only the four instructions of a transfer changed their shapes. What follows from that is how a recv's data is reached:
it was the recv-done itself, and became element 0 of it.
"""

from dataclasses import replace

from tfcompkit.ir.edits import P
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.inference import infer, misfit
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.hlo.shapes import tuple_of
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op


def dated(program: P, when: str) -> P:
    moved = replace(program, facts=program.facts.with_landmark("tokens", when))
    if hlo.is_old(moved) == hlo.is_old(program):
        return moved
    rewrite = Rewrite(moved)
    for op in hlo.rows_of(program, *opcodes.TRANSFERS).tolist():
        try:
            site = hlo.site(moved, op, rewrite.draft.value_type)
            if site.opcode == "send":  # its payload stays, though that may come from a recv-done
                site = site._replace(operands=site.written.parts[:1])
            rewrite.set_shape(op, infer(site))
        except Misfit as fault:
            raise Op(program, op).error(fault.message) from None
    if hlo.is_old(moved):
        _drop_elements(rewrite, program)
    else:
        _add_elements(rewrite, program)
    return rewrite.finish()


def _drop_elements(rewrite: Rewrite[P], program: Program) -> None:
    """A use of a done's token stays as it is, for the verifier to report: there was no way to say it."""
    elements = hlo.rows_of(program, "get-tuple-element")
    firsts = elements[hlo.number_column(program, elements, "index") == 0].tolist()
    sources = {op: hlo.operands(program, op)[0] for op in firsts}
    rewrite.bypass({op: done for op, done in sources.items() if hlo.opcode(program, done) == "recv-done"})


def _relies_on_old_shape(program: Program, user: int, done: int) -> bool:
    """A user that did not fit the old shape is one that was left over from the new, and fits again."""
    if hlo.is_return(program, user):
        return hlo.opcode(program, done) == "recv-done" or user + 1 not in hlo.entries(program)
    opcode = hlo.opcode(program, user)
    as_token = opcode == "after-all" or (opcode in opcodes.STARTS and done not in hlo.operands(program, user)[:-1])
    return not as_token and misfit(hlo.site(program, user)) is None


def _add_elements(rewrite: Rewrite[P], program: Program) -> None:
    changed: dict[int, list[int]] = {}
    for done in hlo.rows_of(program, "recv-done", "send-done").tolist():
        users = hlo.users(program, done)
        if hlo.is_root(program, done):
            users.append(int(program.structure.parent[done]) - 1)  # the return
        users = [user for user in users if _relies_on_old_shape(program, user, done)]
        if not users:
            continue
        name = hlo.written_name(program, done)
        if hlo.opcode(program, done) == "send-done":
            stand_in = rewrite.add(f"{name}_empty", "tuple", [], tuple_of(), {}, at=done, below=True, after=[done])
        else:
            stem = name.removesuffix("_done")
            stem = stem if stem and rewrite.is_free(stem) else f"{name}_element"
            stand_in = rewrite.add_element(stem, done, 0, hlo.shape(program, done))
        for user in users:
            changed[user] = [stand_in if op == done else op for op in changed.get(user, hlo.operands(program, user))]
    for user, operands in changed.items():
        rewrite.set_inputs(user, operands)
