"""Needs that come from a value which a loop changes."""

import tfcompkit as tk
from tests.programs import GRAPHS, names

LOOP = """
node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_INT32 }} }} }}
node {{ name: "start" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_INT32 }} }} }}
node {{ name: "step" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_INT32 }} }} }}
node {{ name: "go" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_BOOL }} }} }}
node {{ name: "axis" op: "Merge" input: "start" input: "next" {T} attr {{ key: "N" value {{ i: 2 }} }} }}
node {{ name: "switch" op: "Switch" input: "axis" input: "go" {T} }}
node {{ name: "add" op: "AddV2" input: "switch:1" input: "step" {T} }}
node {{ name: "next" op: "NextIteration" input: "{brought}" {T} }}
node {{ name: "a_sum" op: "Sum" input: "x" input: "axis" {T} }}
"""


def loop(brought):
    return tk.load(LOOP.format(T='attr { key: "T" value { type: DT_INT32 } }', brought=brought))


def test_a_mark_goes_round_a_loop_of_tensorflow_1():
    result = tk.consts(loop("add"))
    assert sorted(names(result.arguments)) == ["go", "start", "step"]
    assert names(result.why("step").path) == ["step", "add", "next", "axis", "a_sum"]
    assert "TensorFlow 2.22 will miss that" in result.why("step").summary
    assert result.stages()[-1].op.name in ("add", "switch")
    assert names(tk.consts(loop("add"), as_tensorflow=True).arguments) == ["start"]


def test_a_value_that_is_handed_back_needs_only_its_start():
    result = tk.consts(loop("switch:1"))
    assert (names(result.arguments), result.warnings) == (["start"], [])


def test_what_a_while_needs_and_changes_is_not_said_to_be_needless():
    result = tk.consts(tk.load(GRAPHS / "rules/while_varying.pbtxt"))
    summaries = [result.why(value).summary for value in result.function.regions[0][0].arguments]
    assert any("no constant would help" in summary for summary in summaries)
