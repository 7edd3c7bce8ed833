"""The verifier's rules. Each check yields what breaks it. (XLA's hlo_verifier.cc)"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from tfcompkit.explain.why import counted, listed
from tfcompkit.formats import numbering
from tfcompkit.formats.numbering import Numbering
from tfcompkit.formats.stablehlo.original import is_from_stablehlo
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, lengths, where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import inference, opcodes
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.shapes import UNBOUNDED
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.dataflow.flows import DATAFLOW, Flows
from tfcompkit.systems.tokens.dataflow.rule import flood
from tfcompkit.systems.tokens.verifier.channel_rule import check_ends_meet, check_host_channels, check_payloads
from tfcompkit.systems.tokens.verifier.order_rule import repeated_devices
from tfcompkit.systems.tokens.verifier.violation import Violation, violation

CARRIERS = ("tuple", "get-tuple-element", "copy", "opt-barrier")  # what may take a start in place of its done
DONE_OF = {"send": "send-done", "recv": "recv-done", **{f"{name}-start": f"{name}-done" for name in opcodes.SPLIT}}
START_OF = {done: start for start, done in DONE_OF.items()}
SYMBOLIC = "its shape is symbolic, so the module is compiled or run only once it is lowered for given sizes"


def verify(program: Program) -> tuple[list[Violation], list[Violation]]:
    """The faults, and the warnings. Some of what was a fault in 2018 is no longer checked, so it is a warning today."""
    faults: list[Violation] = []
    for check in (check_shapes, check_starts, check_dones, check_async, check_host_channels, check_permutes):
        faults += check(program)
    warnings = list(check_loop_states(program))
    if is_from_stablehlo(program):  # an export may leave sizes open
        warnings += [found._replace(message=SYMBOLIC) for found in islice(check_bounds(program), 1)]
    else:
        faults += check_bounds(program)
    once_faults = faults if hlo.is_2018(program) else warnings
    once_faults += check_tokens(program)
    once_faults += check_payloads(program)
    if len(hlo.entries(program)) > 1:
        once_faults += check_ends_meet(program)
    else:  # the other end may be in a module that was not given
        warnings += check_ends_meet(program)
    return faults, warnings


# Shapes.


def _spelling_hint(program: Program, op: int) -> str:
    """The two spellings of a transfer are easily mixed up."""
    sources = {hlo.opcode(program, source) for source in hlo.operands(program, op)}
    if hlo.is_old(program):
        if "send-done" in sources or ("recv-done" in sources and hlo.opcode(program, op) == "get-tuple-element"):
            return (
                ". Before July 2018 a transfer gave no token, so only a control predecessor could order what follows it"
            )
    elif hlo.lineage_of(program).old_spelling and sources & {"recv-done", "send-done"}:
        return ". The text has the shapes of before July 2018: load it with the landmark 'before'"
    return ""


def _shape_hint(program: Program, op: int) -> str:
    hint = _spelling_hint(program, op)
    takes_done = any(hlo.opcode(program, source) == "recv-done" for source in hlo.operands(program, op))
    if takes_done and not hint and not hlo.is_old(program):
        return ". A recv-done gives the data and a token: take element 0"
    return hint


def _cases(program: Program, ops: Ints) -> Numbering:
    """Instructions by all that shape inference goes by. A large module has few distinct cases."""
    shapes = hlo.shape_numbers(program)

    def numbered(lists: Ragged, which: Ints, kinds: Ints) -> Ints:
        """The chosen lists, by the kinds of their items."""
        chosen = Ragged(lists.lo[which], lists.hi[which], kinds[lists.items])
        return numbering.of_lists(chosen, numbering.is_large(len(ops))).numbers

    computations = where(program.structure.is_a(FUNCTION))
    taken = numbered(hlo.parameter_lists(program), computations, shapes)
    signatures = filled(program.graph.size)
    signatures[computations] = numbering.of_rows(taken, shapes[hlo.roots(program, computations)]).numbers
    return numbering.of_rows(
        program.structure.ops.type[ops],
        shapes[ops],
        numbered(hlo.operand_lists(program), ops, shapes),
        numbered(program.graph.callees, ops, signatures),
        _relevant_attributes(program)[program.attribute_sets[ops]],
    )


def _relevant_attributes(program: Program) -> Ints:
    """Per attribute set: a number for what inference reads of it. Of a callee, that is its signature, not its name."""
    lineage = program.structure.lineage
    count = len(lineage.attributes)
    unread = inference.IGNORED | opcodes.CALLEE_KEYS
    columns = [index.column(count) for key, index in lineage.indexed().items() if index.texts and key not in unread]
    return numbering.of_rows(*columns).numbers


def check_shapes(program: Program) -> Iterator[Violation]:
    ops = hlo.rows_of(program, *inference.RULES)
    cases, firsts = _cases(program, ops)
    is_misfit = np.array([bool(inference.misfit(hlo.site(program, op))) for op in ops[firsts].tolist()], bool)
    for op in ops[is_misfit[cases]].tolist():
        yield violation(program, "shape", op, f"{inference.misfit(hlo.site(program, op))}{_shape_hint(program, op)}")


def check_bounds(program: Program) -> Iterator[Violation]:
    is_unbounded = np.array([UNBOUNDED in shape.dimensions for shape in hlo.lineage_of(program).shapes])
    for op in where(is_unbounded[hlo.shape_numbers(program)] & hlo.is_instruction(program)).tolist():
        yield violation(program, "shape", op, "its shape has a size with no bound: expected a number, or <=N")


def check_tokens(program: Program) -> Iterator[Violation]:
    is_token = np.array([shape.is_token for shape in hlo.lineage_of(program).shapes])[hlo.shape_numbers(program)]
    operands = hlo.operand_lists(program)
    for opcode in ("send", "recv", "after-all"):
        tokens = operands._replace(lo=operands.lo + opcodes.TOKEN_OPERAND.get(opcode, 0))
        sources, ops = flattened(tokens, hlo.rows_of(program, opcode))
        is_wrong = ~is_token[sources]
        for source, op in zip(sources[is_wrong].tolist(), ops[is_wrong].tolist()):
            message = f"it takes {Op(program, source)}, which is {hlo.shape(program, source)}: expected a token"
            yield violation(program, "token", op, message + _spelling_hint(program, op), source)


def check_loop_states(program: Program) -> Iterator[Violation]:
    """XLA lets a body return another shape than it takes, though no such loop can make a second trip."""
    for op in hlo.rows_of(program, "while").tolist():
        state = hlo.shape(program, hlo.operands(program, op)[0])
        result = hlo.shape(program, op)
        if not result.fits(state):
            yield violation(program, "shape", op, f"it starts from {state} but gives {result}: expected one shape")


# Starts and dones.


def _may_carry(program: Program, user: int) -> bool:
    return not hlo.is_2018(program) and (hlo.opcode(program, user) in CARRIERS or hlo.is_annotation(program, user))


@queries.per_program
def _is_plainly_paired(program: Program) -> Flags:
    """The starts whose only user is their done, with the same channel, and those dones. They need no closer look."""
    flags = np.zeros(program.graph.size, bool)
    operands = hlo.operand_lists(program)
    for start, done in DONE_OF.items():
        starts, dones = flattened(operands, hlo.rows_of(program, done))
        is_pair = hlo.having(program, start)[starts] & (lengths(program.graph.users, starts) == 1)
        for key in ("channel_id", "is_host_transfer"):
            of_starts, of_dones = (queries.attribute_numbers(program, ops, key)[0] for ops in (starts, dones))
            is_pair &= of_starts == of_dones
        flags[starts[is_pair]] = True
        flags[dones[is_pair]] = True
    return flags


def check_starts(program: Program) -> Iterator[Violation]:
    wrapped = [hlo.callees(program, op)[0] for op in hlo.rows_of(program, "async-start").tolist()]
    async_roots = {hlo.root(program, computation) for computation in wrapped}
    for op in where(hlo.having(program, *DONE_OF) & ~_is_plainly_paired(program)).tolist():
        done = DONE_OF[hlo.opcode(program, op)]
        users = hlo.users(program, op)
        if not users:
            if op not in async_roots:
                yield violation(program, "pairing", op, f"it has 0 users: expected one, its {done}")
        elif len(users) > 1:
            names = listed(Op(program, user) for user in users)
            message = f"it has {counted(len(users), 'user')} ({names}): expected one, its {done}"
            yield violation(program, "pairing", op, message, *users)
        elif hlo.opcode(program, users[0]) != done and not _may_carry(program, users[0]):
            yield violation(program, "pairing", op, f"its user is {Op(program, users[0])}: expected its {done}", *users)
    if hlo.is_2018(program):
        for op in hlo.rows_of(program, *opcodes.STARTS).tolist():
            if hlo.channel(program, op) is None:
                message = "it has no channel_id: expected one, as in 2018 that paired the ends"
                yield violation(program, "channel", op, message)


def check_dones(program: Program) -> Iterator[Violation]:
    for op in where(hlo.having(program, *START_OF) & ~_is_plainly_paired(program)).tolist():
        start = START_OF[hlo.opcode(program, op)]
        (source,) = hlo.operands(program, op)
        given = hlo.opcode(program, source)
        may_be_carried = start != "copy-start" and not hlo.is_2018(program)
        if given != start and not (may_be_carried and given == "get-tuple-element"):
            message = f"its operand is {Op(program, source)}: expected {opcodes.with_article(start)}"
            if may_be_carried:
                message += ", or an element of a tuple"
            yield violation(program, "pairing", op, message, source)
        elif given in opcodes.STARTS:
            for key, read in (("channel_id", hlo.channel), ("is_host_transfer", hlo.is_host_transfer)):
                if read(program, op) != read(program, source):
                    message = f"its {key} differs from that of {Op(program, source)}"
                    yield violation(program, "pairing", op, message, source)


def _async_starts(program: Program) -> dict[int, list[int]]:
    """The starts that each async-done may finish. Updates, copies, tuples and loops may come between the two."""
    hands_on = hlo.having(program, "async-update", "copy")
    sources = {}
    for done in hlo.rows_of(program, "async-done").tolist():
        source = hlo.operands(program, done)[0]
        while hands_on[source]:
            source = hlo.operands(program, source)[0]
        sources[done] = [source]
    if carried := [done for done, (source,) in sources.items() if hlo.opcode(program, source) != "async-start"]:
        with suppress(InputError):  # shapes that do not match are reported as such
            flows = Flows(program, DATAFLOW)
            flows.link(flows.operand(where(hands_on)).at, flows.own(where(hands_on)).at)
            held = flood(flows, flows.defines)
            for done in carried:
                values = held.values_at(flows.positions.start[sources[done][0]])
                sources[done] = [flows.positions.op(value) for value in values]
    return {done: [op for op in ops if hlo.opcode(program, op) == "async-start"] for done, ops in sources.items()}


def check_async(program: Program) -> Iterator[Violation]:
    dones_of: dict[int, list[int]] = {op: [] for op in hlo.rows_of(program, "async-start").tolist()}
    for done, starts in _async_starts(program).items():
        if not starts:
            yield violation(program, "pairing", done, "its operand does not lead back to an async-start")
        for start in starts:
            dones_of[start].append(done)
    for start, dones in dones_of.items():
        per_computation = Counter(program.structure.parent[dones].tolist())  # a body and its caller may each have one
        if max(per_computation.values(), default=0) != 1:
            message = f"it leads to {counted(len(dones), 'async-done')}: expected one"
            yield violation(program, "pairing", start, message, *dones)


def check_permutes(program: Program) -> Iterator[Violation]:
    for op in hlo.rows_of(program, "collective-permute", "collective-permute-start").tolist():
        texts = hlo.texts(program, op)
        pairs = hlo.pairs_in(texts.get("source_target_pairs"))
        if pairs is None:
            yield violation(program, "permute", op, "expected pairs such as {{0,1},{1,2}} in source_target_pairs")
        elif "slice_sizes" not in texts:
            for role, device in repeated_devices(pairs).items():
                yield violation(program, "permute", op, f"device {device} is a {role} twice: expected at most once")
