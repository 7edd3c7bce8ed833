"""Protos, collectives and origins, on what tests/reference/make_dump.py had JAX dump."""

import json
import random
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import tfcompkit as tk
from tfcompkit.cli import main
from tfcompkit.formats.hlo.proto import messages
from tfcompkit.ir.hlo import instructions as hlo

CORPUS = Path(__file__).parents[2] / "corpus/dumps"
COMPILED = "module_0000.jit_step.cpu_after_optimizations"
ROWS = [[0, 1], [2, 3]]
COLUMNS = [[0, 2], [1, 3]]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    for name in ("training_step", "protos"):
        with tarfile.open(CORPUS / f"{name}.tar.gz") as archive:
            archive.extractall(folder / name, filter="data")
    return folder


@pytest.fixture(scope="module")
def dump(unpacked):
    return unpacked / "training_step"


def instructions(program):
    return {
        (op.function.name, op.node): (
            op.type,
            hlo.shape(program, op.index).text,
            [hlo.written_name(program, source) for source in hlo.operands(program, op.index)],
            dict(hlo.texts(program, op.index)),
            hlo.is_root(program, op.index),
            op.python_line,
        )
        for op in program.ops
        if hlo.is_instruction(program)[op.index]
    }


def test_a_proto_gives_the_program_that_its_text_does(unpacked, dump):
    protos = [*(unpacked / "protos").glob("*.pb"), *dump.glob("*.hlo.pb")]
    assert len(protos) >= 5
    for proto in protos:
        text = re.sub(r"(\.hlo)?\.pb$", ".txt", str(proto))
        assert instructions(tk.load(proto)) == instructions(tk.load(text)), proto.name


def test_the_text_form_of_a_proto_is_read(dump):
    data = (dump / f"{COMPILED}.hlo.pb").read_bytes()
    proto = messages.decoded(data, "HloProto", "")
    proto.DiscardUnknownFields()
    for message in (proto, proto.hlo_module):
        assert instructions(tk.load(str(message))) == instructions(tk.load(data))


def test_a_snapshot_runs_to_its_recorded_result(dump, capsys):
    (file,) = dump.glob("*snapshot*")
    program, inputs, result = tk.snapshot(file)
    np.testing.assert_allclose(tk.run(program, inputs).results[0], result, rtol=1e-6)
    assert main(["run", str(file)]) == 0
    assert "0.841471" in capsys.readouterr().out


def test_an_unknown_field_is_never_passed_over(dump):
    (file,) = dump.glob("*snapshot*")
    module = messages.decoded(file.read_bytes(), "HloSnapshot", "").hlo.hlo_module
    sine = next(one for home in module.computations for one in home.instructions if one.opcode == "sine")
    sine.MergeFromString(b"\xc0\x0c\x01")
    assert "0.84" not in repr(tk.run(tk.load(module.SerializeToString()), tk.snapshot(file).inputs))
    sine.shape.MergeFromString(b"\xc0\x0c\x01")
    with pytest.raises(tk.InputError, match="field 200 of ShapeProto is unknown"):
        tk.load(module.SerializeToString())


def test_a_damaged_proto_is_refused_or_read(unpacked):
    generator = random.Random(1)
    for name in ("literals", "groups", "named"):
        data = (unpacked / f"protos/{name}.pb").read_bytes()
        with pytest.raises(tk.InputError, match="HloModuleProto is damaged"):
            tk.load(data[: len(data) // 2])
        for _ in range(100):
            damaged = bytearray(data)
            damaged[generator.randrange(len(data))] = generator.randrange(256)
            try:
                assert tk.load(bytes(damaged)).functions
            except tk.InputError as error:
                assert error.file == "<bytes>"


def test_a_module_that_is_there_as_text_and_as_a_proto_is_listed_once(dump):
    assert [name for name in tk.modules(dump).names if COMPILED in name] == [f"{COMPILED}.txt"]


def test_the_table_of_collectives_is_complete(dump):
    rows = {row["op"]: row for row in tk.collectives(dump).rows()}
    written = re.findall(r"%(\S+) = .*(?:replica_groups|source_target_pairs)=", (dump / f"{COMPILED}.txt").read_text())
    assert sorted(rows) == sorted(written)
    keys = ("kind", "groups", "bytes", "loop", "times", "python_line")
    assert [[rows[name][key] for key in keys] for name in ("all-gather", "all-reduce.13", "all-reduce.2")] == [
        ["all-gather", COLUMNS, 128, "while.24", 3, "model/make_dump.py:23"],
        ["all-reduce", COLUMNS, 128, "while.30", 3, "model/make_dump.py:23"],
        ["all-reduce", ROWS, 4, None, 1, "model/make_dump.py:28"],
    ]
    assert tk.collectives(dump, "jit_sin").rows() == []
    assert tk.collectives(dump / "module_0000.jit_step.before_optimizations.txt").warnings
    assert not tk.collectives(dump).warnings


LOOPED = """HloModule looped
swap { x = bf16[4] parameter(0)
  start = ((bf16[4]), bf16[4]) all-to-all-start(x), dimensions={0}, replica_groups={{0,1}}
  ROOT done = bf16[4] all-to-all-done(start) }
body { s = (s32[], bf16[4]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  v = bf16[4] get-tuple-element(s), index=1
  one = s32[] constant(1)
  j = s32[] add(i, one)
  w = bf16[4] call(v), to_apply=swap
  ROOT t = (s32[], bf16[4]) tuple(j, w) }
test { u = (s32[], bf16[4]) parameter(0)
  k = s32[] get-tuple-element(u), index=0
  limit = s32[] constant(7)
  ROOT more = pred[] compare(k, limit), direction=LT }
ENTRY main { p = bf16[4] parameter(0)
  two = s32[] constant(2)
  q = bf16[4] call(p), to_apply=swap
  first = (s32[], bf16[4]) tuple(two, q)
  loop = (s32[], bf16[4]) while(first), body=body, condition=test
  gather = (bf16[4], bf16[8]) all-gather-start(p), dimensions={0}, replica_groups={}
  ROOT gathered = bf16[8] all-gather-done(gather) }
"""


def test_an_async_pair_counts_once_and_calls_and_trips_add_up():
    found = tk.collectives(LOOPED)
    keys = ("kind", "async", "bytes_in", "bytes_out", "trips", "times")
    assert [[row[key] for key in keys] for row in found.rows()] == [
        ["all-to-all", True, 8, 8, 5, 6],
        ["all-gather", True, 8, 16, None, 1],
    ]
    assert "which makes 5 trips" in repr(found.why("done"))
    assert found.why("two").summary == "two is no collective."
    assert tk.collectives(LOOPED.replace("add(i, one)", "add(i, i)")).rows()[0]["times"] is None


def test_ops_are_traced_to_their_passes(dump):
    found = tk.origins(dump)
    assert found.why("all-gather.12").summary == "all-gather.12 was made by spmd-partitioning (certain)."
    assert found.why("copy.34").summary == "copy.34 was made by copy-insertion (certain)."
    assert found.made_by("ppermute.3") == found.made_by("dot.12") == "input"
    assert "was made by layout-assignment" in found.why("wrapped_copy").summary
    assert tk.draw(found.why("copy.34")).svg


def test_missing_dumps_are_owned_up_to(dump, tmp_path):
    folder = shutil.copytree(dump, tmp_path / "dump")
    next(folder.glob("*.0005.*")).unlink()
    assert "(unsure)" in tk.origins(folder).why("all-gather.12").summary
    for file in folder.glob("*.0???.*"):
        file.unlink()
    with pytest.raises(tk.InputError, match=r"no per-pass dumps.*--xla_dump_hlo_pass_re=\.\*"):
        tk.origins(folder)


def test_the_commands(dump, capsys):
    assert main(["collectives", str(dump), "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["collectives"]) == 9
    assert main(["origins", str(next(dump.glob("*.0010.*"))), "--why", "all-gather.2"]) == 0
    assert "was made by spmd-partitioning" in capsys.readouterr().out


def test_an_element_with_no_line_of_its_own_is_not_given_an_origin(tmp_path):
    start = "HloModule m\nENTRY e {\n  t = (f32[], f32[]) parameter(0)\n  ROOT "
    (tmp_path / "module_0000.m.before_optimizations.txt").write_text(start + "a = f32[] negate(t#1)\n}")
    (tmp_path / "module_0000.m.0000.late.after_tidy.before_dce.txt").write_text(start + "b = f32[] negate(t#1)\n}")
    found = tk.origins(tmp_path)
    assert [(row["op"], row["pass"]) for row in found.rows()] == [("b", "input"), ("t", "input")]
    assert found.why("t_1").summary == "t_1 cannot be traced."


def test_iota_groups_are_read_from_where_an_older_xla_put_them():
    groups = "num_replica_groups: 2 num_devices_per_group: 2 iota_reshape_dims: [2, 2] iota_transpose_perm: [1, 0]"
    proto = f"""name: "m" computations {{ name: "e" root_id: 1
      instructions {{ name: "x" opcode: "parameter" shape {{ element_type: F32 }} }}
      instructions {{ name: "y" opcode: "collective-broadcast" shape {{ element_type: F32 }} id: 1 operand_ids: 0
        collective_device_list {{ iota_replica_group_list {{ {groups} }} }} }} }}"""
    assert tk.collectives(proto).rows()[0]["groups"] == COLUMNS
