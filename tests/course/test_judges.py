"""No judge says "Solved" of a wrong answer, and none blames the learner for its own mistake."""

import html
import random
import re
import sys
from contextlib import suppress
from functools import cache

import numpy as np
import pytest

import tfcompkit as tk
from tests.course.test_puzzles import counter, solution
from tests.programs import training_step
from tfcompkit.course.puzzles.trials import named
from tfcompkit.formats.text import to_text
from tfcompkit.systems.execution.values import digest

RETYPINGS = [
    *[("AddV2", "Mul"), ("AssignAdd", "Assign"), ("AssignSub", "AssignAdd"), ("Relu", "Abs"), ("Neg", "Abs")],
    *[("tf.Sub", "tf.FloorMod"), ("Less", "LessEqual"), ("Less", "Greater"), ("tf.Identity", "tf.ZerosLike")],
    *[(" add(", " subtract("), (" multiply(", " add("), (" subtract(", " divide("), (" negate(", " abs(")],
]
ROW = [1.0, -2.0, 3.0, 5.0]
# Inputs that no judge uses. The two devices of "letter" and "relay" are not there, so their transfers go to the host.
SETTINGS = {
    "two cores": {"inputs": {f"batch_{n}": f"b{n}" for n in range(4)}},
    "counter": {"variables": 7},
    "chatty log": {"inputs": {"gradient": 0.25}, "variables": 7, "ops": {"WriteLog": lambda *_, **__: ()}},
    "lost update": {"inputs": {"x": ROW}, "variables": 7},
    "honest probe": {"inputs": {"step": 0.25}, "variables": 7},
    "no recompiling": {"inputs": {"images": ROW, "rows": [2, 2], "template": [[9.0], [8.0], [7.0], [6.0]]}},
    "random length": {"inputs": {"longest": 6}, "ops": {"RandomUniformInt": lambda _, low, high: (low + high) // 2}},
    "two ranks": {"inputs": {"training": True, "x": [ROW[:3], ROW[1:]], "past": [ROW[1:]]}},
    "short memory": {"inputs": {"turns": 3, "start": [3.0, 5.0]}, "max_steps": 200},
    "unheard check": {"inputs": {"x": 7.0}},
    "letter": {"inputs": [ROW, ROW[::-1], 4.0], "host": {4: 11.0}},
    "relay": {"host": {1: ROW}},
    "saved too soon": {"inputs": [[3.0, 5.0]]},
    "manners": {},
    "two in flight": {},
    "lost count": {"variables": 7},
    "peace at the merge": {"inputs": {"near": 1.0, "far": 2.0, "host": 3.0}},
    "one nudge": {"inputs": {"a": 3.0, "b": 8.0}, "max_steps": 500},
    "fewest transfers": {"inputs": {"image": [ROW * 16], "mask": [ROW[::-1] * 16]}},
    "fewest bytes": {"inputs": {"image": [ROW * 16], "mask": [ROW[::-1] * 16]}},
    "quiet loop": {"max_steps": 500},
    "second trip": {"max_steps": 500},
    "same order": {},
    "counted twice": {"inputs": {"x": 3.0, "warm": True, "training": True}, "variables": 7},
}


def random_edit(program, chance):
    ops, text = program.ops, to_text(program)
    op, other = chance.choices(ops, k=2)
    values = [value for one in ops for value in (*one.operands, *one.results) if "control" not in value.type]

    def rewired():
        operands = list(op.operands)
        place = chance.randrange(len(operands))
        operands[place] = chance.choice([value for value in values if value.type == operands[place].type])
        return program.with_operands(op, operands)

    def replaced(pattern, new):
        found = chance.choice(list(re.finditer(pattern, text)))
        return tk.load(text[: found.start()] + new + text[found.end() :])

    def retyped():
        old, new = chance.choice([pair for pair in RETYPINGS if pair[0] in text])
        return replaced(re.escape(old), new)

    def another_write():
        handle = program.find("VarHandleOp")[0]
        added = program.with_op("Const", value=4.0, name="four").with_op("AssignVariableOp", handle, "four", name="set")
        return added.with_fetch("set") if program.find("tf_executor.graph") else added

    edits = [rewired, rewired, retyped, lambda: program.with_control_edge(op, other), lambda: program.without(op)]
    edits.append(lambda: replaced(r"(?:(?<=dense<)|(?<=constant\())\d+", chance.choice("029")))
    if program.dialect == "hlo":
        edits += [lambda: program.with_root(op), lambda: program.with_token(op, other)]
        edits += [lambda: program.with_channel(op, chance.randint(1, 4)), lambda: program.with_sharding(op, 1)]
    else:
        edits += [lambda: program.with_fetch(op, not op.fetched), another_write]
        edits += [lambda: program.with_facts(op, effects=[]), lambda: program.with_device(op, "/device:TPU:1")]
    return chance.choice(edits)()


def behaviour(name, program):
    """What every schedule returns, leaves behind and sends."""
    if name in ("letter", "relay"):
        program = tk.load(re.sub(r"channel_id=\d+", r"\g<0>, is_host_transfer=true", tk.to_hlo(program)))
    found = set()
    for run in tk.search(program, **SETTINGS[name]).outcomes:
        sent = {event.op.name: event.value for event in run.events if event.kind == "send"}
        results, state = [value for value in run.results if value is not None], run.state
        if name == "random length":  # the mask may be padded
            results = [np.flatnonzero(mask) for mask in results]
        if name == "counter":  # any amount may be added
            results, state = [any(digest(value) == digest(state.get("v")) for value in results)], {}
        calls = [event.op.name for event in run.events if event.kind == "callback"]
        found.add((run.verdict, digest(results), digest(state), digest(sent), *calls))
    return found


@cache
def solved(name):
    return solution(tk.puzzle(name))


@pytest.mark.parametrize("name", tk.puzzles(kind="edit"))
def test_a_random_edit_that_changes_what_is_computed_is_not_accepted(name):
    puzzle, chance, wrong = tk.puzzle(name), random.Random(name), 0
    wanted = behaviour(name, solved(name))
    assert {verdict for verdict, *_ in wanted} == {"runs"}
    for _ in range(40 if name == "counted twice" else 120):
        try:
            edited = random_edit(solved(name), chance)
        except (ValueError, IndexError):  # there is no such edit
            continue
        verdict, computed = puzzle.check(edited), None
        with suppress(tk.InputError):
            computed = behaviour(name, edited)
        wrong += computed != wanted
        assert computed == wanted or not verdict, tk.compare(solved(name), edited, show=[])
    assert wrong >= 5


@pytest.mark.parametrize("name", tk.puzzles(kind="edit"))
def test_a_right_answer_is_still_right_as_text(name):
    assert tk.puzzle(name).check(tk.load(to_text(solved(name))))


@pytest.mark.parametrize("returned", ["template", "images"])
def test_no_recompiling_wants_the_reshaped_images(returned):
    program = solved("no recompiling").with_op("Identity", returned, name="other").with_control_edge("call", "other")
    assert not tk.puzzle("no recompiling").check(program.with_fetch("other").with_fetch("call", False))


def test_manners_is_not_met_by_constants():
    b = tk.HloBuilder("manners")
    constants = [b.constant(21.0, name=op.name) for op in tk.puzzle("manners").program.ops]
    assert not tk.puzzle("manners").check(b.build(constants[-1]))


def test_a_counter_must_return_the_new_value():
    read = counter(after=True).with_fetch("ReadVariableOp", False).with_op("Neg", "ReadVariableOp", name="negated")
    assert "is returned" in repr(tk.puzzle("counter").check(read.with_fetch("negated")))


WINS = {
    "first hang": lambda run: {wait.device for wait in run.waits} == {0, 1},
    "ring of three": lambda run: {wait.device for wait in run.waits} == {0, 1, 2},
    "jam": lambda run: {wait.device for wait in run.waits} == {0, 1, 2},
    "backwards": lambda run: (
        [event.op.name[-1] for event in run.events if event.kind == "callback"] == ["2", "1", "1", "0"]
    ),
    "free money": lambda run: run.results == [210],
    "six makes two": lambda run: run.state == {"total": 2},
}


@pytest.mark.parametrize("name", tk.puzzles(kind="schedule"))
def test_a_random_schedule_wins_only_if_its_run_does(name):
    puzzle = tk.puzzle(name)
    for seed in range(25):
        run = tk.run(puzzle.program, seed=seed, **puzzle._run_options)
        assert bool(puzzle.check(run.schedule)) == WINS[name](run)
        assert not puzzle.check(run.schedule[:1])


@pytest.mark.parametrize("name", tk.puzzles(kind="write"))
def test_a_function_that_is_wrong_now_and_then_is_not_accepted(name):
    right = solved(name)
    for seed in range(3):
        chance = random.Random(seed)

        def slipping(*arguments, chance=chance):
            answer = named(right(*arguments))
            if chance.random() < 0.8:
                return answer
            if isinstance(answer, set):
                return answer ^ {chance.choice([*sorted(answer), ("x", "y")])}
            return answer | {chance.choice([*answer, "x"]): "y"} if isinstance(answer, dict) else answer - 1

        assert not tk.puzzle(name).check(slipping)
    for junk in (1.5, "ab", [1, 2], [(1, 2, 3)], {"a": 1}, np.ones(3)):
        assert not tk.puzzle(name).check(lambda *_, junk=junk: junk)


@pytest.mark.parametrize("name", sorted({*tk.puzzles(kind="write")} - {"loose ends", "longest chain", "run time only"}))
def test_the_built_in_analysis_is_no_answer(name):
    puzzle = tk.puzzle(name)
    assert "its own work" in repr(puzzle.check(puzzle._trial.expected))


def test_nor_is_it_under_another_name_or_through_another_analysis():
    mine = tk.prune
    assert "calls `tk.prune`" in repr(tk.puzzle("graph pruning").check(lambda p: (op for op in mine(p).kept)))
    by_rule = tk.rule("forward", start=(), edges=["effects"])(lambda op, before: tuple(before))
    pairs = tk.puzzle("effect edges").check(lambda p: [(other, op) for op in p.ops for other in by_rule(p)[op]])
    assert "calls `tk.effects`" in repr(pairs)
    assert sys.getprofile() is None


def pasted(puzzle, scope):
    """Run the solution on the card as a cell, and return its last line's value."""
    code, _, last = html.unescape(re.search("<pre>(.*)</pre>", puzzle._card(), re.DOTALL)[1]).rpartition("\n")
    exec(code, scope)
    return eval(last, scope)


@pytest.mark.parametrize("name", tk.puzzles())
def test_a_shown_solution_works_when_pasted(name):
    scope = {"program": "of the lesson"}
    assert repr(pasted(tk.puzzle(name), scope)).startswith("Solved.")
    assert scope["program"] == "of the lesson"


def test_so_does_an_instructors(monkeypatch):
    def faults(program):
        return ["write is pruned."] * (not tk.prune(program).keeps("write"))

    puzzle = tk.Puzzle("Keep it.", training_step(), faults, solution='answer = program.with_fetch("write")')
    monkeypatch.setattr(sys.modules["__main__"], "keep", puzzle, raising=False)
    assert pasted(puzzle, {"keep": puzzle})


def test_a_typo_in_a_judge_raises():
    program = training_step()
    editing = tk.Puzzle("Keep it.", program, lambda p: ["no."] * (not tk.prune(p).keeps("wirte")))
    with pytest.raises(tk.InputError, match="wirte"):
        editing.check(program.with_fetch("write"))
    schedule = tk.run(race := tk.puzzle("free money").program, variables=1).schedule
    with pytest.raises(tk.InputError, match="totl"):
        tk.Puzzle.scheduling("Win.", race, lambda run: run.program["totl"], {"variables": 1}).check(schedule)
    with pytest.raises(tk.InputError, match="varables"):
        tk.Puzzle.scheduling("Win.", race, bool, {"varables": 1}).check(schedule)
    writing = tk.Puzzle.writing("Count.", lambda _, size: size, lambda n: n, lambda wanted, given: given.rael)
    with pytest.raises(AttributeError, match="rael"):
        writing.check(lambda n: n + 1)


def test_a_workbench_shows_its_judges_error_and_takes_the_edit():
    puzzle = tk.Puzzle("Keep it.", training_step(), lambda p: ["no."] * (not tk.prune(p).keeps("wirte")))
    puzzle._ipython_display_()
    state = puzzle._bench[0]._exploration
    state.landmark("effects", "after")
    assert ("wirte" in state.model()["unjudged"], state.model()["solved"]) == (True, "")
