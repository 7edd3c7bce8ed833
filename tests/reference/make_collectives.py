"""Record how graphs with collectives end in TensorFlow, on four virtual CPUs. Needs tensorflow-cpu==2.22.0.

    python tests/reference/make_collectives.py tests/corpus/collectives.json.gz

A graph that has not ended after a while counts as hanging.
"""

import gzip
import json
import random
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_control_flow_v2()
raw = tf.raw_ops
PATIENCE = 700  # milliseconds


def cpu(n):
    return tf.device(f"/device:CPU:{n}")


def data(n, shape=(2,), dtype=np.float32):
    return tf.constant((np.arange(np.prod(shape, dtype=int)).reshape(shape) + 10 * n + 1).astype(dtype))


def member(op, n, x=None, size=2, group=1, instance=1, after=(), **attributes):
    keys = {"group_size": size, "group_key": group, "instance_key": instance}
    with cpu(n), tf.control_dependencies(list(after)):
        x = data(n) if x is None else x
        if "Reduce" in op:
            attributes = {"merge_op": "Add", "final_op": "Id"} | attributes
        if op == "Reduce":
            attributes["subdiv_offsets"] = [0]
        if "Recv" in op:
            return getattr(raw, f"Collective{op}")(T=x.dtype, shape=x.shape.as_list(), **keys)
        if op in ("Gather", "BcastSend"):
            attributes["shape"] = x.shape
        if op in ("ReduceV2", "GatherV2", "AllToAllV2", "ReduceScatterV2"):
            attributes.setdefault("ordering_token", [])
        return getattr(raw, f"Collective{op}")(input=x, **keys, **attributes)


def by_communicator(op, ranks, **attributes):
    found = []
    for n, rank in enumerate(ranks):
        with cpu(n):
            handle = raw.CollectiveInitializeCommunicator(group_key=1, rank=rank, group_size=len(ranks))
            given = {
                "input": data(n, (len(ranks),)),
                "communicator": handle,
                "group_assignment": tf.zeros([0], "int32"),
            }
            found.append(getattr(raw, f"Collective{op}")(**given, **attributes))
    return found


def in_turn(orders, op="ReduceV2", is_chained=True):
    """Each device goes through its instance keys. A token with no control edge is all that joins them otherwise."""
    found = []
    for n, order in enumerate(orders):
        with cpu(n):
            token = raw.VarHandleOp(dtype=tf.float32, shape=[], shared_name=f"token{n}")
        tokens = {"ordering_token": [token]} if op.endswith("V2") else {}
        after = []
        for place, key in enumerate(order):
            size = sum(key in other for other in orders)
            group = sum(2**k for k, other in enumerate(orders) if key in other)
            found.append(member(op, n, data(n + place), size, group, key, after, **tokens))
            after = found[-1:] if is_chained else []
    return found


def in_a_loop(shared):
    def body(i, *xs):
        return i + 1, *(tf.ensure_shape(member("ReduceV2", n, x), [2]) for n, x in enumerate(xs))

    def own(n):
        def step(i, x):
            return i + 1, tf.ensure_shape(member("ReduceV2", n, x), [2])

        with cpu(n):
            return tf.while_loop(lambda i, _: i < 3, step, [0, data(n)])[1]

    return tf.while_loop(lambda i, *_: i < 3, body, [0, data(0), data(1)])[1:] if shared else [own(0), own(1)]


def on_a_branch(taken):
    return [member("ReduceV2", 0), tf.cond(tf.constant(taken), lambda: member("ReduceV2", 1), lambda: data(1))]


def again(shape):
    first = [member("ReduceV2", n) for n in (0, 1)]
    return first + [member("ReduceV2", n, data(n + 2, shape), after=first) for n in (0, 1)]


def group(op, devices, shape=(2,), dtype=np.float32, **attributes):
    return [member(op, n, data(n, shape, dtype), len(devices), **attributes) for n in devices]


CASES = {
    **{
        f"reduce by {op}": lambda op=op: group("ReduceV2", (0, 1, 2), merge_op=op)
        for op in ("Add", "Mul", "Min", "Max")
    },
    "mean": lambda: group("ReduceV2", (0, 1), final_op="Div"),
    "mean of integers": lambda: [member("ReduceV2", n, tf.constant([-3 * n, 3 * n]), final_op="Div") for n in (0, 1)],
    "reduce scalars": lambda: group("ReduceV2", (0, 1), ()),
    "reduce alone": lambda: group("ReduceV2", (1,)),
    "reduce v1": lambda: group("Reduce", (0, 1)),
    "gather": lambda: group("GatherV2", (3, 0, 2), (1, 2)),
    "gather v1": lambda: group("Gather", (1, 0)),
    "gather unequal rows": lambda: [member("GatherV2", n, data(n, (n + 1, 2))) for n in (0, 1)],
    "all to all": lambda: group("AllToAllV2", (2, 1), (2, 2)),
    "all to all, several rows each": lambda: group("AllToAllV2", (0, 1), (4,)),
    "all to all, uneven": lambda: group("AllToAllV2", (0, 1), (3,)),
    "reduce scatter": lambda: group("ReduceScatterV2", (0, 1)),
    "broadcast": lambda: [member("BcastSendV2" if n == 1 else "BcastRecvV2", n, size=3) for n in range(3)],
    "broadcast v1": lambda: [member("BcastSend", 0), member("BcastRecv", 1)],
    "broadcast to nobody": lambda: [member("BcastSendV2", 0)],
    "broadcast from nobody": lambda: group("BcastRecvV2", (0, 1)),
    "broadcast from two": lambda: group("BcastSendV2", (0, 1)),
    "broadcast of another shape": lambda: [member("BcastSendV2", 0), member("BcastRecvV2", 1, data(1, (3,)))],
    "broadcast before its receiver may start": lambda: [
        sent := member("BcastSendV2", 0),
        member("BcastRecvV2", 1, after=[sent]),
    ],
    "reduce v3": lambda: by_communicator("ReduceV3", (0, 1), reduction="Max"),
    "all to all v3": lambda: by_communicator("AllToAllV3", (0, 1)),
    "all to all v3, ranks turned": lambda: by_communicator("AllToAllV3", (1, 2, 0)),
    "missing member": lambda: [member("ReduceV2", n, size=3) for n in (0, 1)],
    "other instance": lambda: [member("ReduceV2", n, instance=n + 1) for n in (0, 1)],
    "other group": lambda: [member("ReduceV2", n, group=n + 1) for n in (0, 1)],
    "one device twice": lambda: [member("ReduceV2", 0, data(n)) for n in (0, 1)],
    "one too many": lambda: [member("ReduceV2", n) for n in range(3)],
    "group of other devices": lambda: [member("ReduceV2", n, instance=1 + n // 2) for n in range(4)],
    "other size": lambda: [member("ReduceV2", n, size=n + 2) for n in (0, 1)],
    "size zero": lambda: [member("ReduceV2", 0, size=0)],
    "other shape": lambda: [member("ReduceV2", n, data(n, (n + 2,))) for n in (0, 1)],
    "other shape of one size": lambda: [member("ReduceV2", 0, data(0, (2, 1))), member("ReduceV2", 1, data(1, (1, 2)))],
    "other dtype": lambda: [member("ReduceV2", 0), member("ReduceV2", 1, data(1, dtype=np.float64))],
    "other kind": lambda: [member("ReduceV2", 0), member("GatherV2", 1)],
    "v1 with v2": lambda: [member("ReduceV2", 0), member("Reduce", 1)],
    "one key again": lambda: again((2,)),
    "one key again, in another shape": lambda: again((3,)),
    "same order": lambda: in_turn([(1, 2), (1, 2)]),
    "opposite orders": lambda: in_turn([(1, 2), (2, 1)]),
    "opposite orders v1": lambda: in_turn([(1, 2), (2, 1)], "Reduce"),
    "opposite orders, with tokens alone": lambda: in_turn([(1, 2), (2, 1)], is_chained=False),
    "ring of three": lambda: in_turn([(1, 2), (2, 3), (3, 1)]),
    "in one loop": lambda: in_a_loop(True),
    "in a loop each": lambda: in_a_loop(False),
    "on a branch that is taken": lambda: on_a_branch(True),
    "on a branch that is not taken": lambda: on_a_branch(False),
}
for seed in range(12):
    draw = random.Random(seed)
    orders = [draw.sample(range(1, 5), draw.randint(1, 3)) for _ in range(3)]
    CASES[f"orders {orders}"] = lambda orders=orders: in_turn(orders)


def recorded(build):
    with tf.Graph().as_default() as graph:
        fetches = [tf.identity(result, name=f"out{n}") for n, result in enumerate(build())]
    config = tf.ConfigProto(device_count={"CPU": 4}, inter_op_parallelism_threads=8)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    options = tf.RunOptions(timeout_in_ms=PATIENCE)
    options.experimental.collective_graph_key = 1
    case = {"graph": str(graph.as_graph_def()), "fetches": [fetch.op.name for fetch in fetches]}
    try:
        results = tf.Session(graph=graph, config=config).run(fetches, options=options)
    except tf.errors.DeadlineExceededError:
        return case | {"verdict": "deadlocks"}
    except tf.errors.OpError:
        return case | {"verdict": "fails"}
    return case | {"verdict": "runs", "results": [result.tolist() for result in results]}


if __name__ == "__main__":
    cases = {name: recorded(build) for name, build in CASES.items()}
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
