"""The puzzles of placement accept every cheapest placement, and no other."""

from itertools import product

import tfcompkit as tk

FREE = ["energy", "norm", "wave", "ripple", "area", "first", "second"]
COSTS = {
    "fewest transfers": len,
    "fewest bytes": lambda transfers: sum(transfer.bytes for transfer in transfers),
}


def test_a_placement_wins_if_and_only_if_none_is_cheaper():
    """A third device cannot help: moving all its ops to one of the others adds no transfer.

    Nor can moving `features`, which would cross both ways.
    """
    start = tk.puzzle("fewest bytes").program
    transfers = {}
    for numbers in product((0, 1), repeat=len(FREE)):
        program = start
        for name, number in zip(FREE, numbers):
            program = program.with_device(name, f"/device:CPU:{number}")
        transfers[program] = tk.partition(program).transfers
    winners = {}
    for name, cost in COSTS.items():
        least = min(map(cost, transfers.values()))
        close = sorted(transfers, key=lambda program: cost(transfers[program]))[:20]
        winners[name] = [program for program in close if tk.puzzle(name).check(program)]
        assert winners[name] == [program for program in transfers if cost(transfers[program]) == least]
    assert len(winners["fewest bytes"]) > 1
    assert not {*winners["fewest bytes"]} & {*winners["fewest transfers"]}
