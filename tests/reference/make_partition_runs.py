"""Record the graphs into which a Session cuts each graph, and what they give. Needs tensorflow-cpu==2.22.0.

    python tests/reference/make_partition_runs.py tests/corpus/partition_runs.json.gz GRAPH.pbtxt...

Each graph is for four CPUs, and has a node named out.
"""

import gzip
import json
import sys
from pathlib import Path

import tensorflow.compat.v1 as tf
from google.protobuf import text_format


def recorded(file):
    config = tf.ConfigProto(device_count={"CPU": 4})
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    metadata = tf.RunMetadata()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(text_format.Parse(file.read_text(), tf.GraphDef()), name="")
        out = graph.get_operation_by_name("out")
        options = tf.RunOptions(output_partition_graphs=True)
        results = tf.Session(config=config).run(out.outputs[:1] or [out], options=options, run_metadata=metadata)
    results = [result.tolist() for result in results if result is not None]
    return {"graphs": [str(part) for part in metadata.partition_graphs], "results": results}


if __name__ == "__main__":
    cases = {file.stem: recorded(file) for file in map(Path, sys.argv[2:])}
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
