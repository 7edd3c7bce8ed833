"""Compare clustering with TensorFlow's. Usage: clusters.py TF_PYTHON [--record OUT.jsonl.xz] FILE..."""

import json
import lzma
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import tfcompkit as tk

REF = Path(__file__).with_name("mlir") / "ref"
COARSEN = "func.func(tf-executor-island-coarsening)"
FORM = "func.func(tf-canonicalize-compile-and-replicate-attributes),tf-tpu-cluster-formation"


def ask(python, command, files):
    lines = subprocess.check_output([python, REF, *command, *files], text=True).splitlines() if files else []
    return {reply["file"]: reply for reply in map(json.loads, lines)}


def main(python, *files):
    record = None
    if files[0] == "--record":
        _, record, *files = files
    fine = [file for file in files if 'wraps "tf.TPUReplicateMetadata"' in Path(file).read_text()]
    theirs = ask(python, ["pass", f"{COARSEN},{FORM}"], fine)
    theirs |= ask(python, ["pass", FORM], [file for file in files if file not in fine])
    with tempfile.TemporaryDirectory() as folder:
        written = {}
        for number, file in enumerate(files):
            result = tk.cluster(tk.load(file), as_tensorflow=True)
            if not result.refusal:
                written[file] = f"{folder}/{number}.mlir"
                tk.save(result.program, written[file])
        printed = ask(python, ["print"], list(written.values()))  # so that both are spelled alike
    score = Counter()
    cases = []
    for file in files:
        expected = theirs[file].get("answer")
        ours = printed[written[file]].get("answer", "unreadable") if file in written else None
        if theirs[file].get("error") == "TensorFlow crashed":
            score["TensorFlow crashed"] += 1
            continue
        cases.append({"name": Path(file).stem, "given": Path(file).read_text(), "formed": expected and expected["text"]})
        score["differ" if ours != expected else "same program" if expected else "both refuse"] += 1
        if ours != expected:
            print(file, theirs[file].get("error", "")[:100], "" if ours else "(refused here)")
    print(dict(score))
    if record:
        Path(record).write_bytes(lzma.compress("".join(f"{json.dumps(case)}\n" for case in cases).encode()))


if __name__ == "__main__":
    main(*sys.argv[1:])
