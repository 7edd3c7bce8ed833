"""What all results on HLO give: explanations, JSON and what the workbench lists."""

import pytest

import tfcompkit as tk
from tests.programs import entry, random_module


@pytest.mark.parametrize("seed", range(8))
def test_everything_explains_itself(seed):
    program = random_module(seed)
    pruning, flows = tk.prune(program), [tk.dataflow(program), tk.dataflow(program, ssa=True), tk.points_to(program)]
    for op in program.ops[-40:]:
        assert (" is kept" if pruning.keeps(op) else " is dropped") in pruning.why(op).summary
        for result in (tk.ordering(program), tk.isolate_domains(program), tk.verify(program)):
            assert result.why(op).summary.startswith(op.name)
        for result in flows:
            position = result.positions(op)[-1]
            for source in result.sources(position):
                path = result.why(position, source).path
                assert (path[0], path[-1]) == (source, position)
    assert tk.verify(pruning.program).valid


def test_a_selected_position_lists_its_aliases_and_a_tuple_its_elements():
    program = entry("s = (f32[2], u32[], token[]) send(p, t), channel_id=1\nd = token[] send-done(s), channel_id=1")
    flow = tk.dataflow(program)
    assert [found.text for found in flow.details([program["p"]])] == ["Its aliases: s{0}"]
    elements = [found.text for found in flow.details([program["s"]])]
    assert elements == ["{0} from p{}", "{1} defines a value", "{2} defines a value"]
    assert flow.to_dict()["positions"] == [{"position": "s{0}", "shape": "f32[2]", "sources": ["p{}"]}]
