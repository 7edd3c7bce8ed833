"""A device is spelt as for `tf.device`, whose answers these are."""

import pytest

import tfcompkit as tk

SPELLINGS = {
    "CPU:1": "/device:CPU:1",
    "cpu:1": "/device:CPU:1",
    "cpu": "/device:CPU:*",
    "gpu:*": "/device:GPU:*",
    "device:CPU:1": "/device:CPU:1",
    "/TPU:0": "/device:TPU:0",
    "job:a/task:1": "/job:a/task:1",
    "/job:a/gpu:0/": "/job:a/device:GPU:0",
}


def program(**placed):
    g = tk.Builder()
    return g.build(g.Abs(g.Neg(g.arg("x", **placed), name="a", **placed), name="b"))


@pytest.mark.parametrize(("short", "long"), SPELLINGS.items())
def test_a_short_spelling_is_written_out(short, long):
    wanted = tk.to_mlir(program(device=long))
    assert tk.to_mlir(program(device=short)) == wanted
    assert tk.to_mlir(program().with_device("a", short).with_device("x", short)).count(f'"{long}"') == 2


def test_what_tf_device_refuses_is_not_placed():
    with pytest.raises(tk.InputError, match="worker/1/CPU:0"):
        tk.partition(program().with_device("a", "worker/1/CPU:0"))


def test_a_partitions_programs_go_by_any_name_of_their_device():
    split = tk.partition(program().with_device("a", "CPU:1"))
    for name in (split.devices["CPU:1"], "/device:CPU:1", "/cpu:1"):
        assert split.programs[name] is split.programs["CPU:1"]
    with pytest.raises(tk.InputError, match="no program for 'GPU:0': expected one of CPU:0 and CPU:1"):
        split.programs["GPU:0"]
