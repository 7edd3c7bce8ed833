"""Puzzles on programs that hang."""

from collections.abc import Iterator
from typing import Any

from tfcompkit.course.puzzles.judging import (
    always_runs,
    refusals_are_faults,
    valid,
)
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_work
from tfcompkit.ir.hlo.builder import HloBuilder
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.run import Run, run
from tfcompkit.systems.execution.search import search
from tfcompkit.systems.execution.values import digest, shown
from tfcompkit.systems.tokens.ordering.result import ordering


def _never_hangs(start: Program, program: Program) -> Iterator[Fault]:
    yield from valid(program)
    yield from same_work(start, program)
    yield from always_runs(found := search(program))
    wanted = run(start).results
    for made in found.outcomes:
        if digest(made.results) != digest(wanted):
            yield f"the devices must still get {shown(wanted)}, but one schedule gives {shown(made.results)}.", made


def _manners() -> Program:
    b = HloBuilder("manners")

    def guest() -> Any:
        b.send(20.0, channel=1, name="question")
        answer = b.recv("f32[]", channel=2, name="answer")
        b.send(1.0, channel=3, name="thanks")
        return answer

    def host() -> Any:
        b.send(b.add(b.recv("f32[]", channel=1, name="heard"), 1), channel=2, name="reply")
        return b.recv("f32[]", channel=3, name="praise")

    return b.build_group(guest, host)


@refusals_are_faults
def _manners_faults(program: Program) -> Iterator[Fault]:
    return _never_hangs(_manners(), program)


def _two_in_flight() -> Program:
    b = HloBuilder("stages")

    def feeder() -> Any:
        token, results = b.after_all(), []
        for n in (1, 2):
            token = b.send_with_token(n + 2.0, token, channel=n, name=f"out_{n}")
            result, token = b.recv_with_token("f32[]", token, channel=n + 2, name=f"back_{n}")
            results.append(result)
        return b.subtract(*results)

    def worker() -> Any:
        token = b.after_all()
        for n in (1, 2):
            data, token = b.recv_with_token("f32[]", token, channel=n, name=f"in_{n}")
            token = b.send_with_token(b.multiply(data, data), token, channel=n + 2, name=f"done_{n}")
        return token

    return b.build_group(feeder, worker)


@refusals_are_faults
def _two_in_flight_faults(program: Program) -> Iterator[Fault]:
    yield from _never_hangs(_two_in_flight(), program)
    why = ordering(program).why("out_2", "back_1_done")
    if not ordering(program).ordered("out_2", "back_1_done") or why.path[0].name != "out_2":
        yield f"out_2 must be over before device 0 waits at back_1_done. {why.summary}"


def _crossed() -> Program:
    b = HloBuilder("crossed")

    def left() -> Any:
        b.send(1.0, channel=1, name="ping")
        return b.recv("f32[]", channel=2, name="await_pong")

    def right() -> Any:
        heard = b.recv("f32[]", channel=1, name="await_ping")
        b.send(2.0, channel=2, name="pong")
        return heard

    return b.build_group(left, right)


def _ring() -> Program:
    b, route = HloBuilder("ring"), [(0, 1), (1, 2), (2, 0)]
    give = b.op("send", b.replica_id(), b.after_all(), route=route, name="give_start")
    take = b.op("recv", b.after_all(), shape=["u32[]"], route=route, name="take_start")
    b.op("send-done", give, name="give")
    return b.build(b.op("get-tuple-element", b.op("recv-done", take, name="take_done"), index=0, name="take"))


def _jam() -> Program:
    b = HloBuilder("jam")

    def source() -> Any:
        return b.after_all(*(b.send(float(n), channel=n, name=f"out_{n}") for n in (1, 2)))

    def middle() -> Any:
        first = b.recv("f32[]", channel=1, name="in_1")
        return b.send(b.add(first, b.recv("f32[]", channel=2, name="in_2")), channel=3, name="sum")

    def sink() -> Any:
        return b.recv("f32[]", channel=3, name="result")

    return b.build_group(source, middle, sink)


def _all_stuck(made: Run) -> bool:
    return made.verdict == "deadlocks" and len({wait.device for wait in made.waits}) == len(made.devices)


PUZZLES = {
    "first hang": Puzzle.scheduling(
        "Make both devices wait for ever. Click the dashed boxes to pick each step.",
        _crossed,
        _all_stuck,
        level="easy",
        hints=["A device that picks a done stays there. Let each wait before it has started what the other needs."],
        solution='answer = ["ping_start", "ping", "pong_start", "pong"]',
        moral="Each waits for a start that the other will make only afterwards: a cycle of waits.",
    ),
    "manners": Puzzle(
        "Thread tokens until no schedule deadlocks, and device 0 still gets its answer.",
        _manners,
        _manners_faults,
        hints=[
            "Press Try all orders, and click a deadlock to see who waited too early.",
            "Make both devices use channels 1, 2 and 3 in that order. It takes three tokens.",
        ],
        solution="""
            guest = program.with_token("answer_start", "question").with_token("thanks_start", "answer_done")
            answer = guest.with_token("praise_start", "reply")
        """,
        moral="If all devices wait for their channels in one common order, no cycle of waits can form.",
        workbench={"view": "run"},
    ),
    "ring of three": Puzzle.scheduling(
        "Three devices each pass a number to the next. Make all three wait for ever.",
        _ring,
        _all_stuck,
        hints=["Let every device make the same mistake.", 'In Python a step is a pair, such as `("give", 2)`.'],
        solution='answer = [(op, device) for device in range(3) for op in ("give_start", "give")]',
        moral="When all devices run one program, one bad order is enough to stop them all.",
    ),
    "two in flight": Puzzle(
        "Let `out_2` be over before device 0 waits for `back_1`, with no deadlock and the same result.",
        _two_in_flight,
        _two_in_flight_faults,
        level="hard",
        hints=[
            "Device 0 should go `out_1`, `out_2`, `back_1`, `back_2`. That is three tokens to move.",
            "Device 1 must then use its channels in the same order.",
        ],
        solution="""
            feeder = program.with_token("out_2_start", "out_1").with_token("back_1_start", "out_2")
            worker = feeder.with_token("in_2_start", "in_1_done").with_token("done_1_start", "in_2_done")
            answer = worker.with_token("back_2_start", "back_1_done").with_token("done_2_start", "done_1")
        """,
        moral="With no buffer between them, one device cannot change its order unless its partner does too.",
        workbench={"view": "run"},
    ),
    "jam": Puzzle.scheduling(
        "Data flows one way only, from device 0 through 1 to 2. Make all three wait for ever even so.",
        _jam,
        _all_stuck,
        hints=["Two channels join devices 0 and 1. Must both ends take them in the same order?"],
        solution='answer = ["out_1_start", "out_1", "in_2_start", "in_2_done", "result_start", "result_done"]',
        moral="A cycle of waits needs no cycle of data, since a send waits too.",
    ),
}
