"""A toggle keeps a program's structure, and with it what has been worked out from that alone."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pytest

import tfcompkit as tk
from tfcompkit.ir.graph import Graph
from tfcompkit.ir.syntax import Raw

PARTS = [name for name, part in vars(Graph).items() if isinstance(part, cached_property)]


def from_scratch(program):
    return replace(program, structure=replace(program.structure))


def test_a_toggle_shares_the_edges_and_a_new_op_does_not():
    program = tk.example("tpu_embedding.graph")
    enqueue = program.find("EnqueueTPUEmbeddingIntegerBatch")[0]
    edges = program.graph.data_edges
    assert program.with_facts(enqueue, must_execute=False).graph.data_edges is edges
    assert program.with_attr(enqueue, device_ordinal=7).graph.data_edges is edges
    assert program.with_op("NoOp", name="new").graph.data_edges is not edges


@pytest.mark.parametrize("part", PARTS)
def test_no_part_of_the_graph_is_stale_once_a_call_names_another_function(part):
    program = tk.load("""
    func.func @first() { return }
    func.func @second() { return }
    func.func @main() {
      "tf.PartitionedCall"() {f = @first, config = "", config_proto = "", executor_type = ""} : () -> () loc("call")
      return
    }""")
    getattr(program.graph, part)
    edited = program.with_attr("call", f=Raw("@second"))
    assert edited.structure is program.structure
    np.testing.assert_equal(getattr(edited.graph, part), getattr(from_scratch(edited).graph, part))


def test_an_argument_has_the_name_that_its_own_version_gives_it():
    def named(*names):
        return [{"tf._user_specified_name": name} for name in names]

    def names_in(version):
        return [value.name for value in version["@f"].regions[0][0].arguments]

    program = tk.load("func.func @f(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>) { return }")
    first = program.with_attr("@f", arg_attrs=named("x", "y", "resource"))
    second = program.with_attr("@f", arg_attrs=named("x", "x", "z"))
    assert [*map(names_in, (program, first, second))] == [["a", "b", "c"], ["x", "y", "c"], ["a", "b", "z"]]


HLO_TOGGLES = {
    "channel of a transfer": lambda program: program.with_channel(program.find("send")[0], 77),
    "channel of a start alone": lambda program: program.with_attr(program.find("recv")[0], channel_id=77),
    "route": lambda program: program.with_route(program.find("send")[0], [(1, 0)]),
    "host transfer": lambda program: program.with_attr(program.find("send")[0], is_host_transfer=True),
    "sharding": lambda program: program.with_sharding(program.find("recv")[0], 1),
    "side effect": lambda program: program.with_attr("log", custom_call_has_side_effect=True),
}
TRANSFERS = """HloModule m
ENTRY main {
  x = f32[] parameter(0)
  first = token[] after-all()
  send = (f32[], u32[], token[]) send(x, first), channel_id=1
  sent = token[] send-done(send), channel_id=1
  log = token[] custom-call(sent), custom_call_target="log"
  recv = (f32[], u32[], token[]) recv(log), channel_id=1
  ROOT got = (f32[], token[]) recv-done(recv), channel_id=1
}"""


def hlo_answers(program):
    return [repr(analysis(program)) for analysis in (tk.verify, tk.ordering, tk.dataflow, tk.domains, tk.prune)]


@pytest.mark.parametrize("toggle", HLO_TOGGLES.values(), ids=HLO_TOGGLES)
def test_a_toggle_of_hlo_keeps_the_structure_and_no_stale_answer(toggle):
    program = tk.load(TRANSFERS)
    before = hlo_answers(program)
    edited = toggle(program)
    assert edited.structure is program.structure
    assert hlo_answers(edited) == hlo_answers(from_scratch(edited)) != before
    assert hlo_answers(program) == before
