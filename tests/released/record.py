"""Gather what a release's docs show. Run it in a checkout of that release: python record.py OUT.json"""

import doctest
import inspect
import json
import re
import sys
from pathlib import Path

import tfcompkit as tk

SETTING = """
import tfcompkit as tk
graph, hlo = tk.example("mask_random_lengths.graphdef"), tk.example("tf_send_recv.hlo")
branching, puzzle = tk.example("v1_control_flow.graph"), tk.puzzle("free money")
"""
OBJECTS = [
    *("graph", "hlo", "graph.ops[3]", "graph.ops[3].results[0]", "tk.Builder()", "tk.HloBuilder()", "puzzle"),
    *(
        f"tk.{name}(graph)"
        for name in ["aliases", "effects", "prune", "consts", "diagnose", "devices", "races", "report", "bridge"]
    ),
    *(f"tk.{name}(graph)" for name in ["break_up_islands", "to_graphdef", "pipeline", "draw", "explore"]),
    *(
        f"tk.{name}(hlo)"
        for name in ["verify", "ordering", "dataflow", "points_to", "prune", "assign_layouts", "run", "search"]
    ),
    *("tk.round_trip(branching)", "tk.functionalize(branching)", "tk.diagnose(graph).faults[0]"),
    *("tk.prune(graph).why(graph.ops[3])", "tk.prune(graph).stages()", "tk.compare(graph, graph)"),
]


def examples(text):
    return [[example.source, example.want] for example in doctest.DocTestParser().get_examples(text)]


def main(out):
    pages = {path.as_posix(): path.read_text() for path in [Path("README.md"), *sorted(Path("book").glob("*.md"))]}
    public = {name: getattr(tk, name) for name in tk.__all__}
    public |= {f"Program.{name}": member for name, member in vars(tk.Program).items() if name[0] != "_"}
    docstrings = {name: inspect.getdoc(member) or "" for name, member in public.items()}
    lessons = {
        path.name: [
            "".join(cell["source"]) for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"
        ]
        for path in sorted(Path("notebooks").glob("*.ipynb"))
    }
    shown = " ".join([*re.findall(r"`[^`]+`", " ".join([*pages.values(), *docstrings.values()])), str(lessons)])
    words, names = set(re.findall(r"\b[a-z]\w*", shown)), {}
    exec(SETTING, names)
    record = {
        "examples": {name: found for name, text in (pages | docstrings).items() if (found := examples(text))},
        "lessons": lessons,
        "commands": re.findall(r"^\.venv/bin/tfcompkit (.*example:.*)", pages["README.md"], re.M),
        "parameters": {
            name: list(inspect.signature(member).parameters)
            for name, member in public.items()
            if inspect.isfunction(member)
        },
        "setting": SETTING,
        "attributes": {code: sorted(words.intersection(dir(eval(code, names)))) for code in OBJECTS},
    }
    Path(out).write_text(json.dumps(record, indent=0) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
