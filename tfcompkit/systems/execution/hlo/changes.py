"""The edits that may cure a deadlock in HLO. Each makes a device post something before it waits."""

from collections.abc import Iterator, Sequence

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo.device import Device
from tfcompkit.systems.execution.machine import Call, Change

MOST_PAIRS = 8  # of a wait and a later post, in one deadlock


def changes(program: Program, devices: Sequence[Device]) -> Iterator[Change]:
    pairs = dict.fromkeys(pair for device in devices for pair in _still_to_post(device)[:4])
    for at, later in list(pairs)[:MOST_PAIRS]:
        post = Op(program, later).name
        start = hlo.halves(program, at)[0]
        move_wait: Call = ("with_control_edge", (post, Op(program, at).name))
        if hlo.opcode(program, later) not in opcodes.STARTS or hlo.opcode(program, start) not in opcodes.STARTS:
            yield (move_wait,)
            continue
        # If the later transfer follows this one by a token, it must first be given this one's place in the chain.
        token = _token_of(program, start)
        take_over: Change = () if token == _token_of(program, later) else (("with_token", (post, token)),)
        done = Op(program, hlo.halves(program, later)[-1]).name
        yield *take_over, ("with_token", (Op(program, start).name, done))
        yield (move_wait,)
        if take_over:
            yield *take_over, move_wait


def _still_to_post(device: Device) -> Sequence[tuple[int, int]]:
    """Pairs of where a blocked device stands, and a move of the same computation that it has yet to make."""
    if not device.blocked:
        return []
    setting = device.setting
    places = [*(frame.caller for frame in device.frames[1:]), device.blocked.op]
    return [
        (at, op)
        for frame, at in zip(reversed(device.frames), reversed(places))
        for op in frame.unfinished()
        if op != at and setting.talks[op] and not setting.opcodes[op].endswith("-done")
    ]


def _token_of(program: Program, start: int) -> str | None:
    """None for a fresh one."""
    token = hlo.operands(program, start)[-1]
    is_fresh = hlo.opcode(program, token) == "after-all" and not hlo.operands(program, token)
    return None if is_fresh else Op(program, token).name
