"""The isolator and the remover of sharding domains."""

import pytest

import tfcompkit as tk
from tests.programs import entry, exchange, random_module


@pytest.mark.parametrize("seed", range(30))
def test_the_remover_undoes_the_isolator(seed, either_mode):
    program = random_module(seed, "sharded")
    isolated = tk.isolate_domains(program)
    assert len(isolated.program.find("domain")) == len(program.find("domain")) + isolated.count
    if not program.find("domain"):
        assert tk.to_hlo(tk.remove_domains(isolated.program)) == tk.to_hlo(program)


def test_the_remover_takes_a_sharding_from_the_border_and_refuses_a_mixed_domain():
    border = 'd = domain(p), domain={kind="sharding", entry={maximal device=1}, exit={replicated}}\na = negate(d)'
    removed = tk.remove_domains(entry(border))
    assert [removed[op].attrs["sharding"] for op in "pa"] == ["{replicated}", "{maximal device=1}"]
    with pytest.raises(tk.InputError, match="one sharding per domain"):
        tk.remove_domains(exchange().with_sharding("x", 0).with_sharding("back", 1))
