"""Tokens, transfers and shard_maps, against what tests/reference/make_sharded.py recorded of JAX."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import tfcompkit as tk
from tfcompkit.systems.execution.values import leaves

RECORDED = {
    f"{name}.{path.name.removeprefix('sharded.').removesuffix('.json.gz')}": case
    for path in sorted((Path(__file__).parents[1] / "corpus").glob("sharded.*.json.gz"))
    for name, case in json.loads(gzip.decompress(path.read_bytes())).items()
}
TOKEN = "!stablehlo.token"


def verdicts(program, inputs):
    found = tk.search(program, inputs)
    return tk.verify(program).faults, tk.ordering(program).heading, found.deadlock_free, len(found.outcomes)


@pytest.mark.parametrize("name", RECORDED)
def test_every_form_gives_what_jax_does(name):
    case = RECORDED[name]
    for form in ("stablehlo", "generic", "hlo", "compiled"):
        whole = tk.run(tk.load(case[form]), case["inputs"]).whole(
            case["result_sharding"] if form == "compiled" else None
        )
        arrays = [leaf for leaf in leaves(whole) if leaf is not None]
        for array, expected in zip(arrays, case["results"], strict=True):
            np.testing.assert_allclose(array, np.array(expected, array.dtype), rtol=1e-5, strict=True)
    assert verdicts(tk.load(case["stablehlo"]), case["inputs"]) == verdicts(tk.load(case["hlo"]), case["inputs"])


def test_tokens_fix_the_order_of_prints():
    (only,) = tk.search(tk.example("jax_prints.stablehlo"), [8]).outcomes
    assert only.state["callbacks from device 0"] == ["callback.0", "callback.1", "callback.1", "callback.2"]
    assert only.state["callback.1 from device 0"] == [8, 4]
    assert len(tk.search(tk.example("jax_prints_unordered.stablehlo"), [8]).outcomes) == 6


def test_a_callback_returns_what_its_function_does():
    program = tk.load(f"""func.func @main(%t: {TOKEN}, %x: tensor<2xf32>) -> tensor<2xf32> {{
      %0:2 = stablehlo.custom_call @xla_ffi_python_cpu_callback(%t, %x) {{has_side_effect = true}}
        : ({TOKEN}, tensor<2xf32>) -> ({TOKEN}, tensor<2xf32>)
      return %0#1 : tensor<2xf32>
    }}""")
    assert repr(tk.run(program, [[1, 2]]).whole()) == "?"
    assert tk.search(program, [[1, 2]]).missing == {"ops": ["callback.0"]}
    assert tk.run(program, [[1, 2]], ops={"callback.0": lambda x: x * 3}).whole().tolist() == [3, 6]


def test_a_send_that_a_token_puts_before_the_recv_hangs():
    swap = tk.example("jax_swap.stablehlo")
    assert tk.run(swap, [[1, 2]]).verdict == "deadlocks"
    assert tk.run(swap, [[1, 2]], capacity=1).whole().tolist() == [2, 1]


def test_transfers_with_the_host():
    host = "channel_handle = #stablehlo.channel_handle<handle = {}, type = 2>, is_host_transfer = true"
    program = tk.load(f"""func.func @main() -> tensor<f32> {{
      %0 = stablehlo.create_token : {TOKEN}
      %1:3 = "stablehlo.infeed"(%0) : ({TOKEN}) -> (tensor<f32>, tensor<f32>, {TOKEN})
      %2 = "stablehlo.send"(%1#1, %1#2) <{{{host.format(1)}}}> : (tensor<f32>, {TOKEN}) -> {TOKEN}
      %3:2 = "stablehlo.recv"(%0) <{{{host.format(2)}}}> : ({TOKEN}) -> (tensor<f32>, {TOKEN})
      %4 = stablehlo.after_all %2, %3#1 : {TOKEN}
      %5 = "stablehlo.outfeed"(%1#0, %4) : (tensor<f32>, {TOKEN}) -> {TOKEN}
      return %3#0 : tensor<f32>
    }}""")
    run = tk.run(program, host={"infeed": (1, 2), 2: 3})
    assert (run.results, run.state) == ([3], {"channel 1 from device 0": [2], "outfeed from device 0": [(1,)]})
    order = tk.ordering(program)
    assert order.ordered("recv-done.3", "outfeed.5") and not order.ordered("send.2", "recv.3")


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("in_shardings=", "shardings=", "in_shardings"),
        ("sdy.return %3#0 : tensor<1xf32>", "sdy.return", "to return 1"),
        ("dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>", "dense<[0, 1, 1]> : tensor<3xi64>", "pairs of devices"),
    ],
)
def test_a_malformed_op_is_refused(old, new, message):
    text = (Path(tk.__file__).parent / "course/programs/jax_swap.stablehlo.mlir").read_text()
    with pytest.raises(tk.InputError, match=message):
        tk.load(text.replace(old, new))
