import json

import numpy as np
import pytest

import tfcompkit as tk
from tfcompkit.cli import main

X = np.arange(16, dtype=np.float32).reshape(4, 4)


def compiled(shape, sharding, root=""):
    """Each device adds 100 times its number to its tile."""
    return f"""HloModule m, is_scheduled=true, num_partitions=4
ENTRY main_spmd {{
  x = {shape} parameter(0), sharding={sharding}
  id = u32[] partition-id()
  hundred = u32[] constant(100)
  product = u32[] multiply(id, hundred)
  number = f32[] convert(product)
  spread = {shape} broadcast(number), dimensions={{}}
  ROOT sum = {shape} add(x, spread){root and f", sharding={root}"}
}}"""


@pytest.mark.parametrize(
    "shape, sharding, owners",
    [
        ("f32[2,2]", "{devices=[2,2]<=[4]}", [[0, 1], [2, 3]]),
        ("f32[2,2]", "{devices=[2,2]<=[2,2]T(1,0)}", [[0, 2], [1, 3]]),
        ("f32[1,4]", "{devices=[4,1]3,1,0,2}", [[3], [1], [0], [2]]),
        ("f32[4,2]", "{devices=[1,2,2]<=[4] last_tile_dim_replicate}", [[0, 2]]),
        ("f32[4,2]", "{devices=[1,2,2]<=[2,2]T(1,0) last_tile_dims={replicated}}", [[0, 1]]),
        ("f32[4,4]", "{replicated}", [[0]]),
        ("f32[4,4]", "{maximal device=2}", [[2]]),
    ],
)
def test_each_tile_goes_to_its_device_and_back(shape, sharding, owners):
    expected = X + 100 * np.kron(owners, np.ones((4 // len(owners), 4 // len(owners[0]))))
    assert tk.run(tk.load(compiled(shape, sharding, sharding)), [X]).whole().tolist() == expected.tolist()
    assert tk.run(tk.load(compiled(shape, sharding)), [X.ravel()]).whole(sharding).tolist() == expected.tolist()


def test_an_uneven_array_is_padded_and_tiles_are_still_taken():
    module = tk.load(compiled("f32[2]", "{devices=[4]<=[4]}"))
    assert np.array(tk.run(module, [[1, 2, 3, 4, 5]]).results).tolist() == [[1, 2], [103, 104], [205, 200], [300, 300]]
    assert tk.run(module, [[1, 2]]).results[3].tolist() == [301, 302]
    assert tk.run(module, lambda device: [[device, 0]]).results[3].tolist() == [303, 300]
    with pytest.raises(tk.InputError, match=r"shape \[9\]: expected \[8\], or \[2\] for one device's tile"):
        tk.run(module, [range(9)])


def test_a_tuple_has_a_sharding_for_each_array():
    module = tk.load("""HloModule m, is_scheduled=true, num_partitions=2
    ENTRY e { ROOT p = (f32[1], (f32[2])) parameter(0), sharding={{devices=[2]1,0}, {replicated}} }""")
    run = tk.run(module, [([1, 2], ([3, 4],))])
    assert (run.results[0][0].tolist(), run.whole()[0].tolist(), run.whole()[1][0].tolist()) == ([2], [1, 2], [3, 4])


@pytest.mark.parametrize(
    "given, message",
    [
        (None, "does not say how the result is sharded"),
        ("{manual}", "does not say how 4 tiles"),
        ("{devices=[2]<=[2]}", "does not say how 4 tiles"),
        ("{devices=[4]0,0,1,2}", "does not say how 4 tiles"),
        ("{{replicated}, {replicated}}", "has 2 shardings"),
    ],
)
def test_a_result_is_not_guessed(given, message):
    with pytest.raises(tk.InputError, match=message):
        tk.run(tk.load(compiled("f32[2]", "{devices=[4]<=[4]}")), [range(8)]).whole(given)


def test_a_module_that_is_not_partitioned_takes_only_its_own_shapes():
    module = tk.load(
        "HloModule m, num_partitions=2\nENTRY e { ROOT p = f32[2] parameter(0), sharding={devices=[2]0,1} }"
    )
    assert tk.run(module, [[1, 2]]).whole().tolist() == [1, 2]
    with pytest.raises(tk.InputError, match=r"expected \[2\]"):
        tk.run(module, [range(4)])


@pytest.mark.parametrize(
    "groups, sums",
    [
        ("mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'b'}", [2, 4, 2, 4]),
        ("mesh['a'=2,'b'=2], device_ids=(3,0,1,2) {'b'}", [3, 3, 3, 3]),
        ("mesh['a'=4] {'a':(1)2}", [2, 4, 2, 4]),
        ("mesh['a'=4] {'a':(2)2}", [1, 1, 5, 5]),
    ],
)
def test_groups_along_a_mesh(groups, sums):
    module = tk.load(f"""HloModule m
    add {{ a = u32[] parameter(0) b = u32[] parameter(1) ROOT c = u32[] add(a, b) }}
    ENTRY e {{ id = u32[] replica-id() ROOT sum = u32[] all-reduce(id), replica_groups={groups}, to_apply=add }}""")
    assert tk.run(module).results == sums


def test_the_command_gives_the_whole_result(tmp_path, capsys):
    (tmp_path / "m.hlo").write_text(compiled("f32[1]", "{devices=[4]<=[4]}"))
    options = ["--inputs", "[[1, 2, 3, 4]]", "--result-sharding", "{devices=[4]<=[4]}", "--json"]
    assert main(["run", str(tmp_path / "m.hlo"), *options]) == 0
    assert json.loads(capsys.readouterr().out)["whole"] == [1, 102, 203, 304]
