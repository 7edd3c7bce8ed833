"""TensorFlow or JAX, timed from a file to its answer. Under the peer's Python: python -m ... JOB FILE ROUNDS"""

import json
import sys
import time
from pathlib import Path


def best(work, rounds):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        found = work()
        times.append(time.perf_counter() - start)
    return min(times), found


def imported(file):
    """The C++ importer, which infers shapes as it goes, without the Python object that is usually made for each op."""
    import tensorflow.compat.v1 as tf
    from tensorflow.python.client import pywrap_tf_session as c_api
    from tensorflow.python.framework import c_api_util

    graph = tf.Graph()
    options = c_api_util.ScopedTFImportGraphDefOptions()
    with c_api_util.tf_buffer(file.read_bytes()) as buffer, graph._c_graph.get() as c_graph:
        c_api.TF_GraphImportGraphDefWithResults(c_graph, buffer, options.options)
    return graph


def shapes(file, rounds):
    import tensorflow  # noqa: F401 (before the clock starts)

    seconds, graph = best(lambda: imported(file), rounds)
    graph._add_new_tf_operations()
    return seconds, {op.name: op.outputs[0].shape.as_list() for op in graph.get_operations()}


def partition(file, rounds):
    """A session places and partitions when it is made ready to run. It then makes each op's kernel too."""
    import tensorflow.compat.v1 as tf
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    from tests.reference.make_partitions import answer

    graph_def = tf.GraphDef.FromString(file.read_bytes())
    config = tf.ConfigProto(device_count={"CPU": 4})
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    step = CallableOptions(target=[graph_def.node[-1].name])

    def prepare():
        with tf.Session(graph=imported(file), config=config) as session:
            session._make_callable_from_options(step)

    return best(prepare, rounds)[0], answer(graph_def)


def stablehlo(file, rounds):
    from jax._src.lib import _jax

    seconds, computation = best(lambda: _jax.mlir.mlir_module_to_xla_computation(file.read_text()), rounds)
    return seconds, computation.as_hlo_text()


if __name__ == "__main__":
    job = {job.__name__: job for job in (shapes, partition, stablehlo)}[sys.argv[1]]
    seconds, answer = job(Path(sys.argv[2]), int(sys.argv[3]))
    print(json.dumps({"seconds": seconds, "answer": answer}))
