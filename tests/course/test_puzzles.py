import pytest

import tfcompkit as tk
from tfcompkit.view.exploration import Exploration


def counter(after):
    g = tk.Builder()
    v = g.variable("v")
    update = g.AssignAddVariableOp(v, 1.0)
    return g.build(g.ReadVariableOp(v, after=update if after else ()), update)


def solution(puzzle, old="", new=""):
    """The printed solution's answer, perhaps with one slip put in."""
    assert old in puzzle.solution
    scope = {}
    exec(puzzle.solution.replace(old, new).rpartition("\n")[0], scope)  # all but the check
    return scope["answer"]


EDITS = [
    ("saved too soon", lambda p: p.with_token("callback.2", "callback.1"), "can still see"),
    ("saved too soon", lambda p: p.with_control_edge("callback.1", "callback.2"), "tokens alone"),
    ("two cores", lambda p: p.with_attr("right_1", device_ordinal=1), "are not ordered"),
    ("two cores", lambda p: p.with_landmark("effects", "before"), "as it is"),
    ("two cores", lambda p: p.without("right_1"), "must stay"),
    ("no recompiling", lambda p: p.with_landmark("consts", "before"), "as it is"),
    (
        "no recompiling",
        lambda p: p.with_op("Const", value=[2], name="c").with_operands("wanted", ["c"]),
        "one schedule fails: reshape",
    ),
    ("random length", lambda p: p.with_attr("positions", _XlaCompileTimeConstantInputs=[]), "XLA still has it"),
    ("random length", lambda p: p.with_operands("positions", ["Const_3", "Const_4", "Const_4"]), "count from 0"),
    ("two ranks", lambda p: p.with_attr("mean", is_stateless=True), "different ranks"),
    ("two ranks", lambda p: p.with_operands("centred", ["x", "past"]), "it returns"),
    ("short memory", lambda p: p.with_operands("kept", ["last_two"]), "it returns"),
    ("short memory", lambda p: p.with_operands("kept", ["following"]), "comes back as [1]"),
    ("unheard check", lambda p: p.with_attr("call", _XlaMustCompile=False), "alone"),
    ("unheard check", lambda p: p.with_attr("check", message="louder"), "raises no error"),
    ("honest probe", lambda p: p.with_facts("probe", effects=["read Variable"], must_execute=True), "which variable"),
    ("letter", lambda p: p.with_control_edge("header", "body_start"), "tokens alone"),
    ("letter", lambda p: p.with_token("header", "body").with_token("receipt_start", "header"), "must wait"),
    (
        "letter",
        lambda p: p.with_token("body", "header").with_token("log", "body").with_token("receipt_start", "log"),
        "hold nothing up",
    ),
    ("relay", lambda p: p.with_sharding("squared", 0).with_sharding("total", 1), "still makes 2"),
    ("relay", lambda p: p.with_sharding("negated", 0), "must stay on device 1"),
    ("manners", lambda p: p.with_token("answer_start", "question"), "one schedule deadlocks"),
    (
        "two in flight",
        lambda p: p.with_token("out_2_start", "out_1").with_token("back_1_start", "out_2"),
        "one schedule deadlocks",
    ),
    ("two in flight", lambda p: p.with_control_edge("out_1", "back_2_start"), "must be over before"),
    ("lost count", lambda p: p.with_control_edge("write_1", "write_2"), "leaves total at 1"),
    (
        "lost count",
        lambda p: p.with_control_edge("write_1", "tick").with_control_edge("tick", "read_2"),
        "tick must stay free",
    ),
    ("one nudge", lambda p: p.with_device("old_b", "/device:TPU:1"), "new_b is a Sub"),
    ("one nudge", lambda p: p.with_device("next_b", "/device:TPU:1"), "only one op"),
    ("one nudge", lambda p: p.with_device("new_b", "/device:TPU:0"), "different devices"),
    ("fewest transfers", lambda p: p.with_device("area", "/device:CPU:1"), "takes 3 transfers"),
    ("fewest transfers", lambda p: p.with_device("loss", None).with_device("mask", None), "mask must stay on CPU:1"),
    ("fewest bytes", lambda p: p.with_device("area", "/device:CPU:1"), "takes 12 bytes"),
    ("fewest bytes", lambda p: p.with_colocation("area", "mask", "preview"), "must share a device"),
    ("quiet loop", lambda p: p.with_device("grow", None), "grow must stay on CPU:1"),
    ("quiet loop", lambda p: p.with_device("x", "/device:CPU:1"), "in each trip"),
    (
        "second trip",
        lambda p: p.without_control_edge("door", "recv_x").with_control_edge("tick", "recv_x"),
        "one schedule deadlocks",
    ),
    ("same order", lambda p: p.without_control_edge("count_1", "loss_1"), "one at a time"),
    ("same order", lambda p: p.with_attr("count_1", instance_key=1), "leave instance_key"),
    ("counted twice", lambda p: p.without_control_edge("count", "scaled"), "must still wait"),
    ("counted twice", lambda p: p.with_control_edge("first", "switch_rate"), "steps ends at 2, not 1"),
    ("counter", lambda p: counter(after=False), "none leads from"),
    ("chatty log", lambda p: p.with_facts("WriteLog", effects=[]), "are not ordered"),
    ("lost update", lambda p: p.with_control_edge("count", "result"), "without one"),
    ("honest probe", lambda p: p.with_facts("probe", effects=["read Variable operand 0"]), "is dropped"),
    ("honest probe", lambda p: p.with_facts("probe", effects=[], must_execute=True), "may write variable weights"),
    ("peace at the merge", lambda p: p.with_device("first", "/device:TPU:1"), "from the pass"),
    (
        "peace at the merge",
        lambda p: p.with_device("far_copy", "/device:TPU:1").with_device("host_copy", "/device:TPU:1"),
        "is a Neg",
    ),
]
SLIPS = [
    ("backwards", '["callback.2", "while.0"', '["while.0"', "not over"),
    ("effect edges", "(writes and readers[v]) or writer[v]", "writer[v]", "lacks"),
    ("effect edges", "(writes and readers[v]) or writer[v]", "readers[v] or writer[v]", "should not have"),
    ("longest chain", '"data", "effects"', '"data"', "the answer is 2, but yours is 1"),
    ("loose ends", " and not op.fetched", "", "should not have"),
    ("graph pruning", ", *op.control_inputs", "", "lacks"),
    ("graph pruning", " or op.facts.must_execute", "", "program of 2 ops"),
    ("unused ops", "reversed(program.ops)", "program.ops", "lacks"),
    ("const analysis", ' and op.type != "tf.Shape"', "", "should not have"),
    ("across calls", '"f" in op.attrs', "False", "lacks"),
    ("run time only", 'op.type != "tf.Shape" and ', "", "should not have"),
    ("token order", ".union(*(behind[other] for other in op.inputs))", "", "lacks"),
    (
        "origins",
        'maker(maker(op.inputs[0]).inputs[op.attrs["index"]])',
        'maker(op.inputs[0]).inputs[op.attrs["index"]]',
        "should have",
    ),
    ("find the races", ".union(*(behind[other] for other in op.control_inputs))", "", "should not have"),
    ("spread", " and not others", "", "should have nothing"),
    ("spread", '"TPU" in first', "True", "should have nothing"),
    ("the gate", "devices is None or ", "devices is not None and ", "On None, True and False"),
    ("dead or alive", "all if", "any if", "should not have"),
    ("first hang", ', "pong"]', "]", "not over"),
    ("first hang", '"ping_start", "ping"', '"ping", "ping_start"', "not ready"),
    (
        "ring of three",
        'range(3) for op in ("give_start", "give")',
        'range(3) for op in ("give_start", "take_start")',
        "not over",
    ),
    ("jam", "in_2", "in_1", "not over"),
    ("free money", '"see_left", "take"', '"take", "see_left"', "returns 200"),
    ("six makes two", '"a_write_3", "b_write_3"', '"b_write_3", "a_write_3"', "total = 3"),
]


def test_the_course_has_every_kind_and_level_and_a_wrong_answer_for_each_puzzle():
    assert len(tk.puzzles()) >= 30
    assert all(tk.puzzles(kind=k, level=n) for k in ("edit", "schedule", "write") for n in ("easy", "medium", "hard"))
    assert {name for name, *_ in EDITS + SLIPS} == {*tk.puzzles()}


@pytest.mark.parametrize("name", tk.puzzles())
def test_the_solution_is_accepted_and_the_stub_is_not(name):
    puzzle = tk.puzzle(name)
    stub = {"edit": lambda: puzzle.program, "schedule": list, "write": lambda: lambda *_: None}[puzzle.kind]()
    assert repr(puzzle.check()) == repr(puzzle.check(stub)) == f"Not solved yet. Goal: {puzzle.goal}"
    verdict = puzzle.check(solution(puzzle))
    assert verdict, verdict
    assert puzzle.hints


@pytest.mark.parametrize(("name", "wrong", "reason"), EDITS)
def test_plausible_wrong_edits_are_told_why(name, wrong, reason):
    verdict = tk.puzzle(name).check(wrong(tk.puzzle(name).program))
    assert not verdict
    assert reason in repr(verdict)
    assert verdict._repr_html_()


@pytest.mark.parametrize(("name", "old", "new", "reason"), SLIPS)
def test_a_slip_in_a_solution_is_caught_and_drawn(name, old, new, reason):
    verdict = tk.puzzle(name).check(solution(tk.puzzle(name), old, new))
    assert not verdict
    assert reason in repr(verdict)
    assert ("<img" in verdict._repr_html_()) == (name != "the gate" and reason != "not ready")


def test_other_right_answers_count():
    def every_conflict(program):
        ops = [op for op in program.ops if op.inputs]
        pairs = [(a, b) for n, a in enumerate(ops) for b in ops[n + 1 :] if a.inputs[0] == b.inputs[0]]
        return ((a.name, b.name) for a, b in pairs if "Assign" in a.type + b.type)

    @tk.rule("backward", start=False, edges=["data", "control"])
    def kept(op, after):
        return op.fetched or op.facts.must_execute or any(after.values())

    assert tk.puzzle("effect edges").check(every_conflict)
    assert tk.puzzle("graph pruning").check(kept)
    assert tk.puzzle("first hang").check(["await_pong_start", "await_pong_done", "await_ping_start", "await_ping_done"])


def test_a_function_that_crashes_is_a_verdict_and_not_a_traceback():
    verdict = repr(tk.puzzle("loose ends").check(lambda program: program.ops[99]))
    assert "raised IndexError" in verdict and "program.ops[99]" in verdict


@pytest.mark.parametrize("name", ["first hang", "ring of three", "jam"])
def test_the_written_order_does_not_win_a_deadlock_puzzle(name):
    assert tk.run(tk.puzzle(name).program).verdict == "runs"


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("lost update", [("select", ["op:count"]), ("control", "must_execute", True)]),
        ("free money", [("play", "pick", n) for n in (1, 0, 0, 0)]),
    ],
)
def test_a_shown_puzzle_judges_its_own_workbench(name, actions):
    puzzle, other = tk.puzzle(name), tk.puzzle(name)
    puzzle._ipython_display_()
    state: Exploration = puzzle._bench[0]._exploration
    for action, *arguments in actions:
        assert not puzzle.check() and not state.model()["solved"]
        getattr(state, action)(*arguments)
    assert puzzle.check() and state.model()["solved"].startswith("Solved.")
    assert not other.check()
