"""Whether a module can hang on any input."""

import gzip
import itertools
import json
import random
from functools import cache
from pathlib import Path

import pytest

import tfcompkit as tk
from tfcompkit.cli import main

CORPUS = Path(__file__).parents[3] / "corpus"
REPORTED = CORPUS / "hlo" / "reported"
RELEASES = ("0.4.38", "0.12.2")
GROUPS = ("{{0,1,2,3}}", "{{0,1},{2,3}}", "{{0,2},{1,3}}")
ADD = "add {\n  a = s32[] parameter(0)\n  b = s32[] parameter(1)\n  ROOT c = s32[] add(a, b)\n}\n"


@cache
def recorded(release):
    return json.loads(gzip.decompress((CORPUS / f"hangs.{release}.json.gz").read_bytes()))


def computation(name, *lines):
    return f"{name} {{\n  " + "\n  ".join(lines[:-1]) + f"\n  ROOT {lines[-1]}\n}}\n"


def summed(operand, groups=GROUPS[0]):
    return f"s32[] all-reduce({operand}), replica_groups={groups}, to_apply=add"


def module(*computations):
    return tk.load(f"HloModule m, replica_count=4, is_scheduled=true\n{ADD}{''.join(computations)}")


def loop(direction, bound, step, talks=False, replication="true"):
    """The counter starts at the input."""
    middle = [f"sum = {summed('i')}"] if talks else []
    return module(
        computation("body", "i = s32[] parameter(0)", *middle, f"k = s32[] constant({step})", "n = s32[] add(i, k)"),
        computation(
            "test",
            "i = s32[] parameter(0)",
            f"k = s32[] constant({bound})",
            f"c = pred[] compare(i, k), direction={direction}",
        ),
        computation(
            "ENTRY e",
            f"x = s32[] parameter(0), parameter_replication={{{replication}}}",
            "w = s32[] while(x), body=body, condition=test",
        ),
    )


def test_a_sum_in_one_branch_hangs_on_the_inputs_that_are_given():
    program = tk.load(REPORTED / "sum_in_one_branch.hlo")
    found = tk.hangs(program)
    assert found.verdict == "can hang"
    assert [(choice.op.name, choice.way) for choice in found.choices] == [("conditional.1.clone", k) for k in (0, 1)]
    assert [wait.op.name for wait in found.cycle] == ["psum_invariant.6"]
    assert found.cycle[0].device in found.choices[1].devices
    assert tk.run(program, found.inputs.__getitem__).verdict == "deadlocks"
    assert found.why("conditional.1.clone").path[0].name == "param.3"
    assert found.summary in tk.report(program).faults


@pytest.mark.parametrize("name", ["sum_and_permute", "sum_in_both_branches"])
def test_collectives_that_always_meet_cannot_hang(name):
    assert tk.hangs(REPORTED / f"{name}.hlo").verdict == "cannot hang"


@pytest.mark.parametrize("name", recorded(RELEASES[0]))
def test_the_verdict_on_a_sharded_program_of_jax(name):
    sound = {"line_search": "cannot deadlock", "never_taken": "may hang"}.get(name, "cannot hang")
    expected = sound if recorded("0.4.38")[name]["is_sound"] else "can hang"
    assert tk.hangs(recorded("0.4.38")[name]["compiled"]).verdict == expected
    assert tk.hangs(recorded("0.12.2")[name]["stablehlo"]).verdict == expected


def test_a_hang_is_not_certain_where_the_sharding_of_an_input_is_left_out():
    found = tk.hangs(recorded("0.12.2")["by_own_sum"]["compiled"])
    assert found.verdict == "may hang"
    assert "which the module does not say" in found.summary
    assert tk.hangs(recorded("0.12.2")["by_elements"]["compiled"]).verdict == "unknown"
    assert tk.hangs(recorded("0.12.2")["guarded_step"]["compiled"]).verdict == "cannot hang"


def test_a_dump_folder_gives_its_worst_program(tmp_path, capsys):
    for number, name in enumerate(["by_elements", "by_own_sum", "by_step"]):
        record = recorded("0.12.2")[name]
        (tmp_path / f"module_000{number}.jit_f.before_optimizations.txt").write_text(record["hlo"])
        (tmp_path / f"module_000{number}.jit_f.cpu_after_optimizations.txt").write_text(record["compiled"])
    assert main(["hangs", str(tmp_path), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["modules"] == {
        "module_0000.jit_f.before_optimizations.txt": "cannot hang",
        "module_0001.jit_f.before_optimizations.txt": "can hang",
        "module_0002.jit_f.cpu_after_optimizations.txt": "cannot hang",
    }
    assert main(["hangs", str(tmp_path), "--module", "0002.jit_f.cpu"]) == 0
    assert main(["hangs", str(tmp_path), "--module", "0001.jit_f.cpu"]) == 2


@pytest.mark.parametrize(
    ("direction", "bound", "step", "ends"),
    [
        ("LT", 9, 1, True),
        ("LE", 9, 2, True),
        ("GT", 0, -1, True),
        ("LT", 9, -1, False),
        ("LT", 9, 0, False),
        ("NE", 9, 2, False),
        ("LE", 2**31 - 1, 1, False),
        ("LT", 2**31 - 1, 2, False),
    ],
)
def test_only_a_loop_that_counts_towards_its_bound_is_proved_to_end(direction, bound, step, ends):
    assert tk.hangs(loop(direction, bound, step)).verdict == ("cannot hang" if ends else "cannot deadlock")


def test_a_loop_hangs_if_its_trips_differ_by_device():
    assert tk.hangs(loop("LT", 2, 1, talks=True)).verdict == "cannot hang"
    found = tk.hangs(loop("LT", 2, 1, talks=True, replication="false"))
    assert found.verdict == "can hang"
    assert {choice.way for choice in found.choices} == {0, 1}


def test_a_module_that_leaves_its_devices_open_is_not_judged_on_one():
    program = tk.load(CORPUS / "hlo" / "reports" / "one_device_leaves_early.hlo")
    assert tk.hangs(program).heading == "can hang on 2 devices"
    assert tk.hangs(program, devices=3).heading == "can hang on 3 devices"


def test_transfers_are_tried():
    b = tk.HloBuilder()
    sent = b.send(b.replica_id(), route=[(0, 1), (1, 0)])
    program = b.build(b.recv_with_token("u32[]", sent, route=[(0, 1), (1, 0)])[0])
    found = tk.hangs(program)
    assert (found.verdict, [wait.device for wait in found.cycle]) == ("can hang", [0, 1])
    assert tk.hangs(program, capacity=1).verdict == "cannot hang"


def test_a_search_that_is_cut_short_proves_nothing():
    assert tk.hangs(recorded("0.4.38")["never_taken"]["compiled"], max_runs=1).verdict == "unknown"


@pytest.mark.parametrize("options", [{"max_runs": 0}, {"inputs": [1]}, {"devices": 3}])
def test_a_bad_option_is_refused(options):
    with pytest.raises(tk.InputError):
        tk.hangs(REPORTED / "sum_in_one_branch.hlo", **options)


def random_module(chance):
    """A collective in one branch, under a condition that is computed from an own and a shared input."""
    lines = ["v0 = s32[] parameter(0)", "v1 = s32[] parameter(1), parameter_replication={true}"]
    lines += ["id = u32[] replica-id()", "own = s32[] convert(id)", "two = s32[] constant(2)"]
    lines += [f"v2 = s32[] {chance.choice(['divide', 'remainder'])}(own, two)"]
    for k in range(3, 6):
        a, b = (f"v{chance.randrange(k)}" for _ in "ab")
        permute = f"s32[] collective-permute({a}), source_target_pairs={{{{0,1}},{{1,0}},{{2,3}}}}"
        makes = [f"s32[] subtract({a}, {b})", summed(a, chance.choice(GROUPS)), permute]
        lines.append(f"v{k} = {chance.choice(makes)}")
    return module(
        computation("loud", "p = s32[] parameter(0)", f"q = {summed('p', chance.choice(GROUPS))}"),
        computation("quiet", "p = s32[] parameter(0)", "q = s32[] negate(p)"),
        computation("ENTRY e", *lines, "r = s32[] conditional(v5, v0, v0), branch_computations={loud, quiet}"),
    )


def test_the_verdict_holds_on_small_inputs():
    chance = random.Random(0)
    verdicts = set()
    for _ in range(20):
        program = random_module(chance)
        found = tk.hangs(program)
        verdicts.add(found.verdict)
        if found.verdict == "can hang":
            assert tk.run(program, found.inputs.__getitem__ if found.inputs else None).verdict == "deadlocks"
        elif found.verdict == "cannot hang":
            for own in itertools.product([0, 1], repeat=3):
                inputs = [[number, 0] for number in (0, *own)]
                assert tk.run(program, inputs.__getitem__).verdict == "runs"
    assert verdicts >= {"can hang", "cannot hang"}
