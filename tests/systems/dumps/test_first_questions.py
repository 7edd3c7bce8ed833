"""What someone with a sharded JAX program and its dump folder asks first."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import tfcompkit as tk
from tfcompkit.cli import main

COMPILED = "module_0000.jit_step.cpu_after_optimizations.txt"
MESH = "mesh['a'=2,'b'=2]"
# A shard_map that adds each device's number to its tile, as JAX 0.12 dumps it before and after compiling.
BODY = """p = f32[1,1] parameter(0)
  id = u32[] partition-id()
  n = f32[] convert(id)
  m = f32[1,1] reshape(n)
  ROOT sum = f32[1,1] add(p, m)
}"""
LOWERED = f"""HloModule jit_f, num_partitions=4
body {{ {BODY}
ENTRY main {{
  x = f32[2,2] parameter(0), sharding=SPREAD
  told = f32[2,2] custom-call(x), custom_call_target="Sharding", sharding=SPREAD
  tile = f32[1,1] custom-call(told), custom_call_target="xla.sdy.GlobalToLocalShape", sharding={{{MESH}, manual}}
  y = f32[1,1] call(tile), to_apply=body
  ROOT z = f32[2,2] custom-call(y), custom_call_target="xla.sdy.LocalToGlobalShape", sharding=SPREAD
}}"""
PARTITIONED = f"HloModule jit_f, num_partitions=4\nENTRY main_spmd {{ {BODY}"
BRANCHING = """HloModule jit_branchy, replica_count=2
sum { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }
share { p = s32[] parameter(0)  ROOT total = s32[] all-reduce(p), to_apply=sum }
keep { ROOT q = s32[] parameter(0) }
ENTRY e { x = s32[] parameter(0)  ROOT pick = s32[] conditional(x, x, x), branch_computations={share, keep}
}"""
LOOP = """HloModule m
body { n = s32[] parameter(0)  one = s32[] constant(1)  ROOT next = s32[] add(n, one) }
test { k = s32[] parameter(0)  nine = s32[] constant(9)  ROOT more = pred[] compare(k, nine), direction=LT }
ENTRY e { x = s32[] parameter(0)  ROOT loop = s32[] while(x), body=body, condition=test }"""


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    with tarfile.open(Path(__file__).parents[2] / "corpus/dumps/training_step.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def dumped(folder, spread):
    lowered = folder / "module_0000.jit_f.before_optimizations.txt"
    compiled = folder / "module_0000.jit_f.cpu_after_optimizations.txt"
    lowered.write_text(LOWERED.replace("SPREAD", spread))
    compiled.write_text(PARTITIONED)
    return lowered, compiled


@pytest.mark.parametrize(
    ("spread", "owners"),
    [
        (f"{{{MESH}, [{{'a'}}, {{'b'}}]}}", [[0, 1], [2, 3]]),
        (f"{{{MESH}, [{{'b'}}, {{'a'}}]}}", [[0, 2], [1, 3]]),
        (f"{{{MESH}, device_ids=(3,1,2,0), [{{'a'}}, {{'b'}}]}}", [[3, 1], [2, 0]]),
        (f"{{{MESH}, device_ids=([2,2]T(1,0)), [{{'a'}}, {{'b'}}]}}", [[0, 2], [1, 3]]),
        ("{devices=[2,2]<=[2,2]T(1,0)}", [[0, 2], [1, 3]]),
    ],
)
def test_both_ends_of_a_dump_take_and_give_whole_arrays(tmp_path, spread, owners):
    x = np.array([[10, 20], [30, 40]])
    for file in dumped(tmp_path, spread):
        assert tk.run(tk.load(file), [x]).whole().tolist() == (x + owners).tolist()


@pytest.mark.parametrize("spread", ["{replicated}", "{devices=[4,1]<=[4]}", "{damaged"])
def test_an_earlier_sharding_that_does_not_give_the_tiles_is_not_used(tmp_path, spread):
    program = tk.load(dumped(tmp_path, spread)[1])
    with pytest.raises(tk.InputError, match="does not say how to cut a whole array"):
        tk.run(program, [np.ones((2, 2))])
    assert tk.run(program, [[[1]]]).results[3].item() == 4


def test_a_compiled_step_computes_from_the_shell_what_the_lowered_one_does(dump, tmp_path, capsys):
    random = np.random.default_rng(0)
    inputs = [random.normal(size=shape).astype("f") / 3 for shape in [(3, 8, 8), (16, 8)]]
    np.savez(tmp_path / "inputs.npz", *inputs)
    assert main(["run", str(dump), "--inputs", str(tmp_path / "inputs.npz"), "--whole", "--json"]) == 0
    printed = capsys.readouterr()
    assert COMPILED in printed.err
    lowered = tk.run(tk.load(dump, module="jit_step.before"), inputs).whole()
    for found, expected in zip(json.loads(printed.out)["whole"], lowered, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_arrays_go_by_name_and_bad_ones_are_refused(tmp_path, capsys):
    (tmp_path / "loop.hlo").write_text(LOOP)
    file = tmp_path / "inputs.npz"
    command = ["run", str(tmp_path / "loop.hlo"), "--inputs", str(file)]
    np.savez(file, x=20)
    assert main(command) == 0
    assert "device 0: 20" in capsys.readouterr().out
    file.write_bytes(file.read_bytes()[:90])
    assert main(command) == 2
    np.savez(file, x=np.array([{}]))
    assert main(command) == 2
    assert capsys.readouterr().err.count("expected arrays of numbers") == 2


def test_a_report_on_a_folder_lists_the_collectives_of_its_main_module(dump, capsys):
    assert main(["report", str(dump)]) == 0
    assert "Collectives: 4 all-gather, 4 all-reduce and 1 collective-permute" in capsys.readouterr().out
    assert main(["report", str(dump), "--module", "jit_sin"]) == 0
    assert "Collectives" not in capsys.readouterr().out
    assert "run at most once" in repr(tk.report(BRANCHING))


def test_a_module_that_is_cut_off_is_not_passed_over(dump, tmp_path):
    folder = shutil.copytree(dump, tmp_path / "dump")
    (folder / COMPILED).write_text((dump / COMPILED).read_text()[:4000])
    (folder / "module_0009.jit_branchy.cpu_after_optimizations.txt").write_text(BRANCHING)
    with pytest.raises(tk.InputError, match=COMPILED):
        tk.collectives(folder)


def test_hangs_picks_a_module_by_its_name(tmp_path):
    (tmp_path / "module_0001.jit_branchy.cpu_after_optimizations.txt").write_text(BRANCHING)
    dumped(tmp_path, "{devices=[2,2]<=[4]}")
    assert tk.hangs(tmp_path, module="branchy").verdict == "can hang"
    assert tk.hangs(tmp_path, module="jit_f").summary.startswith("As it stands it has no collective")
    assert main(["hangs", str(tmp_path), "--module", "jit_f"]) == 0


def test_the_collective_that_hangs_says_so():
    found = tk.hangs(BRANCHING)
    assert found.why("total").summary.startswith("device 1 waits at total")
    assert [op.name for op in found.why("total").path] == ["x", "pick", "total"]
    assert all(words in tk.draw(found).svg for words in ("holds up device 1", "devices may part here"))


def test_a_run_that_skips_a_loop_is_sure_only_if_the_loop_counts(tmp_path, capsys):
    file = tmp_path / "loop.hlo"
    file.write_text(LOOP)
    assert main(["run", str(file)]) == 0
    assert "loop" not in capsys.readouterr().out
    file.write_text(LOOP.replace("constant(1)", "constant(0)"))
    assert main(["run", str(file)]) == 2
    assert "if loop will end" in capsys.readouterr().out
    assert main(["run", str(file), "--all"]) == 2


def test_origins_begin_with_the_collectives(dump):
    assert {row["op"] for row in tk.origins(dump).rows()[:9]} == {row["op"] for row in tk.collectives(dump).rows()}


def test_a_combined_collective_names_its_parts(tmp_path):
    start = "HloModule m\nsum {\n  a = f32[] parameter(0)\n  b = f32[] parameter(1)\n  ROOT c = f32[] add(a, b)\n}\n"
    start += "ENTRY e {\n  x = f32[] parameter(0)\n  y = f32[] parameter(1)\n"
    how = "replica_groups={}, to_apply=sum"
    apart = f"  p = f32[] all-reduce(x), {how}\n  ROOT q = f32[] all-reduce(y), {how}\n}}"
    together = f"  ROOT both = (f32[], f32[]) all-reduce(x, y), {how}\n}}"
    (tmp_path / "module_0000.m.before_optimizations.txt").write_text(start + apart)
    (tmp_path / "module_0000.m.0000.late.after_combiner.before_dce.txt").write_text(start + together)
    assert "made both: it combines p and q" in repr(tk.origins(tmp_path).why("both"))


def test_a_permute_in_place_has_its_slices_from_a_proto():
    index = "tuple_shapes { element_type: S32 }"
    starts = f"tuple_shapes {{ element_type: TUPLE {index} {index} }}"
    array = "shape { element_type: F32 dimensions: [4, 4] }"
    proto = f"""name: "m" computations {{ name: "e" root_id: 2
      instructions {{ name: "x" opcode: "parameter" {array} }}
      instructions {{ name: "at" opcode: "parameter" parameter_number: 1 id: 1
        shape {{ element_type: TUPLE {starts} {starts} }} }}
      instructions {{ name: "y" opcode: "collective-permute" {array} id: 2 operand_ids: [0, 0, 1, 1]
        dynamic_slice_sizes: [1, 2, 3, 4] }} }}"""
    assert ", slice_sizes={{1,2},{3,4}}" in tk.to_hlo(tk.load(proto))
    with pytest.raises(tk.InputError, match="a slice size for each start index"):
        tk.load(proto.replace("3, 4]", "3]"))
