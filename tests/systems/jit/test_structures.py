"""Loops, branches, lists, devices, checks and seeds, beside what tests/reference/jit_structures.py saw XLA do."""

import gzip
import json
from functools import cache

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS

LINES = gzip.decompress((GRAPHS / "jit/structures.jsonl.gz").read_bytes()).splitlines()
TRIALS = {case["name"]: case for case in map(json.loads, LINES)}

# For each trial that has a fixed twin: the finding's kind and cause, and the words of the fix that the twin applies.
FIXES = {
    "loop_grows": ("shape", "loop variable", "tensor_scatter_nd_update"),
    "branch_ranks": ("shape", "branches", "broadcast_to"),
    "variable_grown": ("shape", "variable", "scatter_nd_update"),
    "gradient_unbounded": ("list", "no size", "maximum_iterations"),
    "branch_list_written_on_one_side": ("list", "no element shape", "element_shape"),
    "array_read_before_written": ("list", "no element shape", "element_shape"),
    "array_smaller_element": ("list", "uneven", "Pad"),
    "array_split_unevenly": ("list", "uneven", "tf.split"),
    "boundary_in": ("list", "boundary", "stacked"),
    "boundary_out": ("list", "boundary", "stacked"),
    "boundary_gradient": ("list", "boundary", "GradientTape inside"),
    "variable_far": ("device", None, "pass its value in"),
    "array_dynamic": ("lost write", None, "final size"),
    "check_numerics": ("dropped check", None, "check it outside"),
    "check_asserted": ("dropped check", None, "assert it outside"),
    "seed": ("ignored seed", None, "stateless_uniform"),
}
OPEN = """
    loop_shrinks_by_a_mask loop_shrinks_by_unique loop_shrinks_by_the_counter loop_shrinks_in_a_branch
    loop_starts_small_then_by_the_counter loop_starts_masked_ends_whole branch_case_ranks_by_shape
    branch_case_ranks_by_argument branch_sizes_gradient gradient_of_sizes_summed gradient_of_sizes_larger_first
    gradient_of_sizes_linear gradient_bounded_at_random array_sized_at_random variable_shrunk
    gradient_of_a_gather_in_a_branch
"""


@cache
def diagnosis(name):
    return tk.diagnose(tk.load(bytes.fromhex(TRIALS[name]["graph"])))


def named(*outcomes):
    return [name for name, case in TRIALS.items() if case["outcome"] in outcomes]


def test_nothing_that_compiles_is_said_to_fail():
    assert [name for name in named("same", "differs") if diagnosis(name).verdict == "will fail"] == []


def test_no_failure_is_called_fine():
    assert len(named("fails")) > 50
    assert [name for name in named("fails") if diagnosis(name).verdict == "no fault found"] == []


def test_the_verdict_is_certain_unless_it_hangs_on_a_value():
    assert {name for name in TRIALS if diagnosis(name).verdict == "may fail"} <= set(OPEN.split())


def test_what_behaves_differently_is_reported():
    assert [name for name in named("differs") if not diagnosis(name).findings] == []


def test_no_change_is_certain_that_did_not_happen():
    assert [name for name in named("same") if any(not change.doubt for change in diagnosis(name).changes)] == []


@pytest.mark.parametrize("name", FIXES)
def test_the_suggested_fix_turns_tensorflows_outcome(name):
    kind, cause, words = FIXES[name]
    found = diagnosis(name).faults + diagnosis(name).changes
    assert {(finding.kind, finding.cause, finding.doubt) for finding in found} == {(kind, cause, None)}
    finding = found[0]
    assert words in finding.fix
    assert TRIALS[name]["outcome"] == ("differs" if finding.silent else "fails")
    assert TRIALS[f"{name}_fixed"]["outcome"] == "same"
    assert not diagnosis(f"{name}_fixed").findings


def test_every_finding_explains_itself():
    for name in TRIALS:
        for finding in diagnosis(name).faults + diagnosis(name).changes:
            assert finding.why().steps
            assert diagnosis(name).explains([finding.culprit])


def test_a_fault_in_a_loop_has_its_chain_and_its_culprit():
    [fault] = diagnosis("array_read_before_written").faults
    assert [op.type for op in fault.chain] == ["tf.While", "tf.If"]
    assert (fault.culprit.type, fault.op.type) == ("tf.TensorListReserve", "tf.TensorListGetItem")


def test_a_loop_may_get_its_maximum_when_it_is_traced_for_xla():
    compiled = diagnosis("gradient_unbounded")
    plain = compiled.program.with_attr(compiled.functions[0], **{"tf._XlaMustCompile": None})
    assert tk.diagnose(plain, compiled.functions[0].name).verdict == "may fail"


def test_a_loop_that_grows_in_a_region_of_a_region():
    program = tk.load("""
    func.func @f(%on: tensor<i1>, %x: tensor<2xf32>) -> tensor<*xf32> {
      %0 = "tf.WhileRegion"(%x) ({
      ^bb0(%a: tensor<*xf32>):
        "tf.Yield"(%on) : (tensor<i1>) -> ()
      }, {
      ^bb0(%a: tensor<*xf32>):
        %1 = "tf.WhileRegion"(%a) ({
        ^bb0(%b: tensor<*xf32>):
          "tf.Yield"(%on) : (tensor<i1>) -> ()
        }, {
        ^bb0(%b: tensor<*xf32>):
          %2 = "tf.Pack"(%b, %b) {axis = 0 : i64} : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
          "tf.Yield"(%2) : (tensor<*xf32>) -> ()
        }) {is_stateless = false} : (tensor<*xf32>) -> tensor<*xf32> loc("inner")
        "tf.Yield"(%a) : (tensor<*xf32>) -> ()
      }) {is_stateless = false} : (tensor<2xf32>) -> tensor<*xf32> loc("outer")
      return %0 : tensor<*xf32>
    }""")
    assert [(fault.node, fault.doubt) for fault in tk.diagnose(program).faults] == [("inner", None)]
