"""The verifier's rules, each as a list of what breaks it. (XLA's hlo_verifier.cc)"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from tfcompkit.explain.why import counted, listed
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.inference import RULES, misfit, relevant
from tfcompkit.ir.hlo.shapes import UNBOUNDED
from tfcompkit.ir.kernel import ints, row, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import Pool
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.findings import Finding, finding
from tfcompkit.systems.tokens.flows import DATAFLOW, Flows
from tfcompkit.systems.tokens.spread import spread

CARRIERS = ("tuple", "get-tuple-element", "copy", "opt-barrier")  # what may take a start in place of its done
HALVES = {"send": "send-done", "recv": "recv-done", **{f"{name}-start": f"{name}-done" for name in opcodes.SPLIT}}
NO_TOKEN_YET = "Before July 2018 a transfer gave no token, so only a control predecessor could order what follows it"


def _hint(program: Program, op: int) -> str:
    """The two spellings of a transfer are easily mixed up."""
    sources = [hlo.opcode(program, source) for source in hlo.operands(program, op)]
    if hlo.is_old(program):
        takes_token = "send-done" in sources or (
            "recv-done" in sources and hlo.opcode(program, op) == "get-tuple-element"
        )
        return f". {NO_TOKEN_YET}" * takes_token
    if hlo.lineage_of(program).old_spelling and {"recv-done", "send-done"} & {*sources}:
        return ". The text has the shapes of before July 2018: load it with the landmark 'before'"
    return ". A recv-done gives the data and a token: take element 0" * ("recv-done" in sources)


def shape_faults(program: Program) -> Iterator[Finding]:
    structure, (lo, hi, _) = program.structure, hlo.operand_lists(program)
    ops, given, known = hlo.rows_of(program, *RULES), structure.value_type[structure.uses].tolist(), {}
    sets, places = np.unique(program.attribute_sets, return_inverse=True)
    distinct = Pool[object]()
    alike = ints([distinct.add(relevant(structure.lineage.attributes[number].texts)) for number in sets.tolist()])
    columns = (
        structure.ops.type,
        structure.parent[structure.parent],
        alike[places],
        structure.value_type[structure.results.lo],
        lo,
        hi,
    )
    for op, *key, start, stop in zip(ops.tolist(), *(column[ops].tolist() for column in columns)):
        if (case := (*key, *given[start:stop])) not in known:
            known[case] = misfit(hlo.site(program, op))
        if known[case]:
            yield finding(program, "shape", op, f"{known[case]}{_hint(program, op)}")
    shapes = hlo.lineage_of(program).shapes
    unbounded = np.array(["?" in shape.bare for shape in shapes])[structure.value_type[structure.results.lo]]
    for op in where(unbounded & hlo.is_instruction(program)).tolist():
        if UNBOUNDED in hlo.shape(program, op).dimensions:
            yield finding(program, "shape", op, "its shape has a size with no bound: expected a number, or <=N")


def _may_carry(program: Program, user: int) -> bool:
    is_annotation = hlo.texts(program, user).get("custom_call_target") == '"Sharding"'
    return program.landmark("tokens") == "today" and (hlo.opcode(program, user) in CARRIERS or is_annotation)


def start_faults(program: Program) -> Iterator[Finding]:
    callees = program.graph.callees
    wrapped_roots = hlo.roots(program, callees.items[callees.lo[hlo.rows_of(program, "async-start")]]).tolist()
    for op in hlo.rows_of(program, *HALVES).tolist():
        done, users = HALVES[hlo.opcode(program, op)], hlo.users(program, op)
        if len(users) != 1 and (users or op not in wrapped_roots):
            names = f" ({listed(Op(program, user) for user in users)})" * bool(users)
            yield finding(
                program, "pairing", op, f"it has {counted(len(users), 'user')}{names}: expected one, its {done}", *users
            )
        elif users and hlo.opcode(program, users[0]) != done and not _may_carry(program, users[0]):
            yield finding(program, "pairing", op, f"its user is {Op(program, users[0])}: expected its {done}", *users)
        if done in opcodes.TRANSFERS and program.landmark("tokens") != "today" and hlo.channel(program, op) is None:
            yield finding(program, "channel", op, "it has no channel_id: expected one, as in 2018 that paired the ends")


def done_faults(program: Program) -> Iterator[Finding]:
    starts = {done: start for start, done in HALVES.items()}
    for op in hlo.rows_of(program, *starts).tolist():
        opcode, (source,) = hlo.opcode(program, op), hlo.operands(program, op)
        carried = opcode != "copy-done" and program.landmark("tokens") == "today"
        if hlo.opcode(program, source) not in (starts[opcode], *["get-tuple-element"] * carried):
            message = f"its operand is {Op(program, source)}: expected a {starts[opcode]}".replace("a all", "an all")
            yield finding(program, "pairing", op, message + ", or an element of a tuple" * carried, source)
        elif hlo.opcode(program, source) in opcodes.STARTS:
            for key, read in (("channel_id", hlo.channel), ("is_host_transfer", hlo.is_host_transfer)):
                if read(program, op) != read(program, source):
                    yield finding(
                        program, "pairing", op, f"its {key} differs from that of {Op(program, source)}", source
                    )


def _async_starts(program: Program, dones: list[int]) -> dict[int, list[int]]:
    """The starts that each done may finish. Tuples, copies and loops may come between the two."""
    found, steps = dict[int, list[int]](), hlo.having(program, "async-update", "copy")
    for done in dones:
        found[done] = hlo.operands(program, done)
        while steps[found[done][0]]:
            found[done] = hlo.operands(program, found[done][0])[:1]
    if distant := [done for done in dones if hlo.opcode(program, found[done][0]) != "async-start"]:
        with suppress(InputError):  # shapes that do not match are reported as such
            flows = Flows(program, DATAFLOW)
            whole = flows.positions.start
            flows.defines[whole[where(steps)]] = False
            source = np.append(flows.source, flows.operand(where(steps)).at)
            held = spread(flows.defines, source, np.append(flows.target, whole[where(steps)]))
            for done in distant:
                found[done] = [*map(flows.positions.op, held.value[held.position == whole[found[done][0]]].tolist())]
    return {done: [op for op in ops if hlo.opcode(program, op) == "async-start"] for done, ops in found.items()}


def async_faults(program: Program) -> Iterator[Finding]:
    starts = _async_starts(program, hlo.rows_of(program, "async-done").tolist())
    finishers: dict[int, list[int]] = {op: [] for op in hlo.rows_of(program, "async-start").tolist()}
    for done, found in starts.items():
        if not found:
            yield finding(program, "pairing", done, "its operand does not lead back to an async-start")
        for start in found:
            finishers[start].append(done)
    for start, dones in finishers.items():
        homes = Counter(program.structure.parent[dones].tolist())  # a loop's body and its caller may each have one
        if max(homes.values(), default=0) != 1:
            yield finding(
                program, "pairing", start, f"it leads to {counted(len(dones), 'async-done')}: expected one", *dones
            )


def host_faults(program: Program) -> Iterator[Finding]:
    def traits(op: int) -> dict[str, object]:
        return {
            "direction": hlo.opcode(program, op),
            "shape": hlo.payload(program, op).bare,
            "layout": [
                (part.minor_to_major, part.layout.partition(":")[2]) for _, part in hlo.payload(program, op).walk()
            ],
            "frontend attributes": hlo.frontend_attributes(program, op),
            "backend_config": hlo.texts(program, op).get("backend_config"),
        }

    first, parent = dict[tuple[int, int | None], int](), program.structure.parent
    for op in where(
        hlo.having(program, *opcodes.STARTS) & queries.attribute_is(program, "is_host_transfer", True)
    ).tolist():
        other = first.setdefault((parent[parent[op]], channel := hlo.channel(program, op)), op)
        if channel is not None and (
            differences := [key for key, own in traits(op).items() if own != traits(other)[key]]
        ):
            message = f"it shares host channel {channel} with {Op(program, other)}, but differs in {differences[0]}"
            yield finding(program, "host", op, message, other)


def permute_faults(program: Program) -> Iterator[Finding]:
    for op in hlo.rows_of(program, "collective-permute", "collective-permute-start").tolist():
        texts = hlo.texts(program, op)
        if (pairs := hlo.pairs_in(texts.get("source_target_pairs"))) is None:
            yield finding(program, "permute", op, "expected pairs such as {{0,1},{1,2}} in source_target_pairs")
        for side, word in enumerate(("source", "target")) if "slice_sizes" not in texts else ():
            if repeated := [
                device for device, count in Counter(pair[side] for pair in pairs or ()).items() if count > 1
            ]:
                yield finding(program, "permute", op, f"device {repeated[0]} is a {word} twice: expected at most once")


def token_faults(program: Program) -> Iterator[Finding]:
    for op in hlo.rows_of(program, "send", "recv", "after-all").tolist():
        operands = row(hlo.operand_lists(program), op).tolist()
        for source in operands[opcodes.TOKEN_OPERAND.get(hlo.opcode(program, op), 0) :]:
            if not (shape := hlo.shape(program, source)).is_token:
                message = f"it takes {Op(program, source)}, which is {shape}: expected a token{_hint(program, op)}"
                yield finding(program, "token", op, message.partition(". A recv-done")[0], source)


def changing_loops(program: Program) -> Iterator[Finding]:
    """XLA lets a body return another shape than it takes, though no such loop can make a second trip."""
    for op in hlo.rows_of(program, "while").tolist():
        if not (shape := hlo.shape(program, op)).fits(state := hlo.shape(program, hlo.operands(program, op)[0])):
            yield finding(program, "shape", op, f"it starts from {state} but gives {shape}: expected one shape")


ALWAYS = (shape_faults, start_faults, done_faults, async_faults, host_faults, permute_faults)
