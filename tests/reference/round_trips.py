"""Have real TensorFlow run graphs before and after tfcompkit's round trip, and take its own trip beside ours.

python -m tests.reference.round_trips TENSORFLOW_PYTHON FILE...
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import tfcompkit as tk

REF = Path(__file__).with_name("graphdef") / "ref"


def answers(python, command, files):
    lines = subprocess.check_output([python, REF, command, "--timeout", "20", *files], text=True).splitlines()
    return [json.loads(line).get("answer") for line in lines]


def main(python, *files):
    counts, trips = Counter(), {}
    for file in files:
        try:
            trips[file] = tk.round_trip(file, as_tensorflow=True)
        except tk.InputError:
            counts["refused"] += 1
    with tempfile.TemporaryDirectory() as folder:
        saved = [Path(folder, f"{n}.pb") for n in range(len(trips))]
        for trip, path in zip(trips.values(), saved):
            trip.graph.save(path)
        runs = zip(
            answers(python, "run", [*trips]),
            answers(python, "run", saved),
            answers(python, "run-functionalized", [*trips]),
        )
    for (file, trip), (before, after, expected), theirs in zip(
        trips.items(), runs, answers(python, "roundtrip", [*trips])
    ):
        if before is not None:
            outcome = "the same results" if before == after else "warned" if trip.warnings else "OTHER RESULTS"
            counts[outcome] += 1
            counts["the same results, though warned"] += before == after and bool(trip.warnings)
            counts["the same results as after TensorFlow's own rewrite"] += after == expected
            if outcome.isupper() or after != expected:
                print(file, before, after, expected)
        first = theirs["trips"][0] if theirs else {}
        sizes = [len(first.get(key, ())) for key in ("lost", "new", "functions_changed")]
        agrees = first.get("lost") == trip.lost and sizes[1:] == [len(trip.new), len(trip.functions)]
        counts["the same nodes lost, and as many nodes and functions made" if agrees else "another trip"] += 1
        if not agrees:
            print(file, sizes, [len(trip.lost), len(trip.new), len(trip.functions)])
    print(*(f"{count:,} {words}" for words, count in counts.items()), sep="\n")
    sys.exit("OTHER RESULTS" in counts)


if __name__ == "__main__":
    main(*sys.argv[1:])
