"""The rules about the ends of a channel."""

from collections.abc import Iterator

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import where
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.channels import Key, ends
from tfcompkit.systems.tokens.verifier.violation import Violation, violation


def _words(key: Key) -> str:
    if isinstance(key, tuple):
        return f"from {key[0]} to {key[1]}"
    return "with no route or channel" if key is None else f"on channel {key}"


def check_ends_meet(program: Program) -> Iterator[Violation]:
    """Each end that has no other, once, and in 2018 each that shares its channel with one of its kind."""
    seen = set[int]()
    for key, (sends, recvs) in ends(program).items():
        for kind, other, ops, others in (("send", "recv", sends, recvs), ("recv", "send", recvs, sends)):
            if key is None or not others:
                message = f"this {kind} {_words(key)} has no {other} in this program"
                if key is not None:
                    message += ", so that must be in another"
                yield from (violation(program, "channel", op, message) for op in dict.fromkeys(ops) if op not in seen)
                seen.update(ops)
            if hlo.is_2018(program) and key is not None:
                for op in ops[1:]:
                    message = f"{Op(program, ops[0])} is already the {kind} {_words(key)}: expected only one"
                    yield violation(program, "channel", op, message, ops[0])


def _payloads(program: Program, starts: list[int]) -> dict[int, Shape]:
    """By the number of a start's own shape, so each only once."""
    examples = dict(zip(hlo.shape_numbers(program)[starts].tolist(), starts))
    return {number: hlo.payload(program, start) for number, start in examples.items()}


def check_payloads(program: Program) -> Iterator[Violation]:
    """A recv whose shape no send on its channel has."""
    seen = set[int]()
    for key, (sends, recvs) in ends(program).items():
        if key is None or not sends:
            continue
        sent = _payloads(program, sends).values()
        received = _payloads(program, recvs)
        unsent = {number: shape for number, shape in received.items() if not any(map(shape.fits, sent))}
        if not unsent:
            continue
        for recv in recvs:
            shape = unsent.get(hlo.shape_numbers(program)[recv])
            if recv not in seen and shape is not None:
                other = f"{Op(program, sends[0])} sends {hlo.payload(program, sends[0])} {_words(key)}"
                yield violation(program, "channel", recv, f"it receives {shape}, but {other}", sends[0])
                seen.add(recv)


def _host_traits(program: Program, op: int) -> dict[str, object]:
    payload = hlo.payload(program, op)
    return {
        "direction": hlo.opcode(program, op),
        "shape": payload.bare,
        "layout": [(part.minor_to_major, part.layout.partition(":")[2]) for _, part in payload.walk()],
        "frontend attributes": hlo.frontend_attributes(program, op),
        "backend_config": hlo.texts(program, op).get("backend_config"),
    }


def check_host_channels(program: Program) -> Iterator[Violation]:
    parent = program.structure.parent
    first_on: dict[tuple[int, int], int] = {}  # by module and channel
    is_host_transfer = queries.attribute_is(program, "is_host_transfer", True)
    for op in where(hlo.having(program, *opcodes.STARTS) & is_host_transfer).tolist():
        channel = hlo.channel(program, op)
        if channel is None:
            continue
        first = first_on.setdefault((parent[parent[op]], channel), op)
        expected = _host_traits(program, first)
        differences = [key for key, own in _host_traits(program, op).items() if own != expected[key]]
        if differences:
            message = f"it shares host channel {channel} with {Op(program, first)}, but differs in {differences[0]}"
            yield violation(program, "host", op, message, first)
