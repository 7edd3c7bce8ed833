"""What `report` says of a module's run."""

import tfcompkit as tk
from tests.programs import threaded_ring


def section(module):
    return next(row for row in tk.report(module).rows() if row["analysis"] == "run")


def test_a_deadlock_is_a_fault_and_the_result_is_a_run():
    b = tk.HloBuilder()
    route = [(0, 1), (1, 0)]
    data, _ = b.recv_with_token("u32[]", b.send(b.replica_id(), route=route), route=route)
    module = b.build(data)
    assert section(module)["status"] == "fault"
    assert section(module)["findings"] == [tk.run(module).why().summary]
    assert tk.report(module).results["run"].back().verdict == "paused"


def test_a_run_that_ends_says_that_other_orders_were_not_tried():
    found = section(threaded_ring(4))
    assert found["status"] == "fine"
    assert found["findings"][0].startswith("Only the order as written was tried")
