"""Compare clustering with TensorFlow's. Usage: clusters.py TF_PYTHON [--record OUT.jsonl.xz] FILE..."""

import json
import lzma
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import permutations
from pathlib import Path
from unittest.mock import patch

import tfcompkit as tk
from tfcompkit.formats.text import to_text
from tfcompkit.systems.bridge.clustering.rule import Formation

REF = Path(__file__).with_name("mlir") / "ref"
COARSEN = "func.func(tf-executor-island-coarsening)"
FORM = "func.func(tf-canonicalize-compile-and-replicate-attributes),tf-tpu-cluster-formation"


def ask(python, command, files):
    lines = subprocess.check_output([python, REF, *command, *files], text=True).splitlines() if files else []
    return {reply["file"]: reply for reply in map(json.loads, lines)}


def spelled_alike(python, texts):
    """Each text in TensorFlow's generic syntax. None stands for a refusal."""
    with tempfile.TemporaryDirectory() as folder:
        files = {text: f"{folder}/{number}.mlir" for number, text in enumerate(set(texts) - {None})}
        for text, file in files.items():
            Path(file).write_text(text.replace("ControlTrigger \n", "ControlTrigger {}\n"))  # or it is not read back
        replies = ask(python, ["print-generic"], list(files.values()))
    return {None: None} | {text: replies[file].get("answer", text) for text, file in files.items()}


def formed(program, order=None):
    """Our answer, if need be with the clusters of each block taken in another order."""
    members = Formation.members

    def reordered(self, block):
        found = members(self, block)
        return {name: found[name] for name in order or found if name in found}

    with patch.object(Formation, "members", reordered):
        result = tk.cluster(program, as_tensorflow=True)
    return None if result.refusal else to_text(result.program)


def verdict(python, file, expected, ours, spelled):
    """TensorFlow takes the clusters of a block in the order of a hash table."""
    if spelled[ours] == spelled[expected]:
        return "same program" if expected else "both refuse"
    program = tk.load(file)
    marks = {op.attrs.get(key) for op in program.ops for key in ("_tpu_replicate", "_replication_info")} - {None}
    others = [formed(program, order) for order in permutations(marks)]
    is_among = spelled[expected] in map(spelled_alike(python, others).get, others)
    return "same if the clusters are taken in another order" if is_among else "differ"


def main(python, *files):
    record = None
    if files[0] == "--record":
        _, record, *files = files
    fine = [file for file in files if 'wraps "tf.TPUReplicateMetadata"' in Path(file).read_text()]
    replies = ask(python, ["pass", f"{COARSEN},{FORM}"], fine)
    replies |= ask(python, ["pass", FORM], [file for file in files if file not in fine])
    crashes = [file for file in files if replies[file].get("error") == "TensorFlow crashed"]
    theirs = {file: replies[file].get("answer", {}).get("text") for file in files if file not in crashes}
    ours = {file: formed(tk.load(file)) for file in theirs}
    spelled = spelled_alike(python, [*theirs.values(), *ours.values()])
    verdicts = {file: verdict(python, file, theirs[file], ours[file], spelled) for file in theirs}
    print(dict(Counter(verdicts.values())), f"TensorFlow crashed on {len(crashes)}")
    print(*(file for file in theirs if verdicts[file] == "differ"), sep="\n")
    if record:
        cases = [
            {"name": Path(file).stem, "given": Path(file).read_text(), "formed": text}
            for file, text in theirs.items()
            if "another order" not in verdicts[file]
        ]
        Path(record).write_bytes(lzma.compress("".join(f"{json.dumps(case)}\n" for case in cases).encode()))


if __name__ == "__main__":
    main(*sys.argv[1:])
