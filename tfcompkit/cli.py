"""The `tfcompkit` command.

Exit status 0: fine. 1: the program has the fault asked about. 2: the input or the call cannot be used.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tfcompkit as tk
from tfcompkit.commands import COMMANDS, SETTINGS, in_options
from tfcompkit.course.examples import example_file
from tfcompkit.course.lab import copy_notebooks, notebooks
from tfcompkit.formats import disk
from tfcompkit.formats.content import chosen, modules_of, parts_of
from tfcompkit.formats.files import content_of, group_of, note_recipe
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.facts import LANDMARKS
from tfcompkit.ir.queries import checked

NO_FUNCTION = "there is no function in this input. Is it empty?"
DEFAULT_FOLDER = "tfcompkit-notebooks"
LAB_USAGE = f"""usage: tfcompkit lab [--copy-only] [FOLDER] [JupyterLab's own options]

Copy the notebooks to FOLDER (default: {DEFAULT_FOLDER}), never over a file that is there, and open JupyterLab
unless --copy-only is given."""


COUNTS = {
    "devices": "how many devices, if the module does not tell",
    "replicas": "how many replicas",
    "partitions": "how many partitions in each replica",
    "capacity": "how many sends a channel buffers (default: none, as in XLA)",
    "max-steps": "stop after so many ops",
    "max-states": "with --all, stop after so many states",
    "max-bytes": "refuse a run that needs more memory",
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        "tfcompkit", description="TensorFlow's compiler analyses, with a reason for every answer."
    )
    top.add_argument("--version", action="store_true", help="print the version")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    commands.add_parser("lab", help="open the notebooks in JupyterLab")

    def command(name: str, about: str, why: str, landmark: str = "effects") -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=about, description=about[0].upper() + about[1:] + ".")
        added.add_argument(
            "file", metavar="FILE", help="MLIR, a GraphDef, a SavedModel, HLO, '-' for standard input, or example:NAME"
        )
        added.add_argument("--module", metavar="N", help="pick one of several modules, by number or a part of its name")
        if why:
            added.add_argument(
                "--why", action="append", default=[], metavar="OP", help=f"{why} (a name, %%value or line number)"
            )
        if landmark:
            added.add_argument("--landmark", choices=LANDMARKS[landmark], help="answer as an older TensorFlow did")
        added.set_defaults(change=landmark or "effects", landmark=None)
        added.add_argument("--json", action="store_true", help="print JSON")
        if landmark == "tokens":
            added.set_defaults(feed=None, fetch=None, signature=None, tags=None)
            return added
        graph = added.add_argument_group("for a GraphDef or SavedModel")
        graph.add_argument("--feed", action="append", metavar="TENSOR", help="make this an argument")
        graph.add_argument("--fetch", action="append", metavar="TENSOR", help="return this tensor, or run this ^node")
        graph.add_argument("--signature", help="take feeds and fetches from this signature")
        graph.add_argument("--tags", help="choose a meta graph, as in serve,tpu")
        return added

    listing = commands.add_parser("modules", help=(about := "list the modules in a dump folder, a log or a file"))
    listing.description = f"{about.capitalize()}."
    listing.add_argument("file", metavar="FILE", help="a file or folder, or '-' for standard input")
    listing.add_argument("--json", action="store_true", help="print JSON")
    command("report", "run every analysis, and sum up what they find", "")
    command("effects", "list the ops that must keep their order", "explain an op, or if given twice a pair")
    prune = command("prune", "list the ops that can be dropped", "explain why an op is kept or pruned")
    prune.add_argument("--preserve", action="append", default=[], metavar="TYPE", help="keep all ops of this type")
    prune.add_argument(
        "--method", choices=("auto", "graph", "unused"), default="auto", help="graph pruning, or removal of unused ops"
    )
    prune.add_argument("-o", "--output", metavar="OUT", help="write the pruned program")
    consts = command(
        "consts", "say what must be constant, and whether jit_compile will fail", "explain an argument or op", "consts"
    )
    consts.add_argument("--function", metavar="NAME", help="analyse this function, not the main one")
    consts.add_argument(
        "--intended",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="give the true need; with --no-intended, what TensorFlow's defective cache concludes",
    )
    verify = command("verify", "check an HLO module, and list every fault", "explain an op's faults", "tokens")
    verify.add_argument("--order", action="store_true", help="add XLA's own check for deadlocks")
    flow = command(
        "dataflow",
        "say what each position of an HLO module can hold",
        "explain a position, or if given twice a pair",
        "tokens",
    )
    kinds = flow.add_mutually_exclusive_group()
    kinds.add_argument("--ssa", action="store_true", help="merge values into phis")
    kinds.add_argument("--buffers", action="store_true", help="points-to analysis, with logical buffers")
    command(
        "races",
        "list the accesses to a variable that may come in either order",
        "explain an op, or if given twice a pair",
    )
    running = command("run", "run a program, and say whether it deadlocks", "show what an op did")
    order = running.add_mutually_exclusive_group()
    order.add_argument("--seed", type=int, help="run in any order that the edges allow, at random")
    order.add_argument("--all", action="store_true", help="try every such order")
    running.add_argument("--trace", action="store_true", help="list every event")
    running.add_argument("--inputs", metavar="JSON", help="a list, or a dict by name; or a file that holds one")
    running.add_argument("--variables", metavar="JSON", help="their first values: a dict by name, or a number for all")
    running.add_argument("--peer", action="append", default=[], metavar="FILE", help="the next device's HLO module")
    running.add_argument(
        "--host", action="append", default=[], metavar="CHANNEL[=JSON]", help="stand in for its other end"
    )
    running.add_argument("--compute", choices=("all", "control"), help="all values, or only what branches need")
    for name, about in COUNTS.items():
        running.add_argument(f"--{name}", type=int, metavar="N", help=about, default={"max-states": 100_000}.get(name))
    draw = command(
        "draw", "draw the graph with its effect edges and pruned ops", "draw only the neighbourhood of an op"
    )
    draw.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help="a name in .svg, or in .html for a page with toggles, or '-'",
    )
    draw.add_argument(
        "--show",
        action="append",
        metavar="ANALYSIS",
        help="effects, prune, consts, diagnose, races or devices; for HLO verify, ordering, prune, domains or layouts",
    )
    draw.add_argument("--lanes", action="store_true", help="only ops with effects, in a lane per resource")
    draw.add_argument("--dark", action="store_true", help="for a dark background")
    devices = command("devices", "spread TPU devices from arguments and placed ops", "explain an op's device", "")
    devices.add_argument("-o", "--output", metavar="OUT", help="write the program with its new devices")
    bridge = command("bridge", "say whether a graph goes through MLIR, and what that changes", "", "bridge")
    bridge.add_argument("--why", action="append", default=[], metavar="PASS", help="explain one pass's state")
    bridge.add_argument("--devices", default="CPU", metavar="TYPES", help="such as CPU,TPU, or none (default: CPU)")
    bridge.add_argument("--session", action="store_true", help="as a v1 Session's graph, not a function's")
    for name, (option, about, has_three) in SETTINGS.items():
        kind: Any = {"choices": ("on", "off")} if has_three else {"action": "store_true"}
        bridge.add_argument(option, dest=name, help=about, **kind)
    bridge.add_argument("-o", "--output", metavar="OUT", help="write the graph that TensorFlow goes on with")
    convert = command("convert", "write MLIR as a GraphDef, or a GraphDef as MLIR", "", "")
    convert.add_argument("-o", "--output", metavar="OUT", required=True, help="a name in .mlir, .pb or .pbtxt, or '-'")
    convert.add_argument("--functionalize", action="store_true", help="first turn v1 control flow into If and While")
    convert.add_argument("--to", choices=("mlir", "graphdef"), help="what to write, where OUT's name does not tell")
    for rewriter in (bridge, convert):
        rewriter.add_argument(
            "--as-tensorflow", action="store_true", help="functionalize as TensorFlow does, even if results may change"
        )
    for writer in (prune, draw, devices, bridge, convert):
        writer.add_argument("--force", action="store_true", help="replace the output file if it exists")
    return top


def lab(arguments: Sequence[str]) -> int:
    if {"-h", "--help"} & {*arguments}:
        print(LAB_USAGE)
        return 0
    only_copies, arguments = "--copy-only" in arguments, [word for word in arguments if word != "--copy-only"]
    has_folder = bool(arguments) and not arguments[0].startswith("-")
    folder, options = Path(arguments[0] if has_folder else DEFAULT_FOLDER).expanduser(), list(arguments[has_folder:])
    for path in copy_notebooks(folder):
        print(printable(f"Keeping your {path}. Delete it to get a fresh copy."), file=sys.stderr)
    if only_copies:
        print(printable(f"The notebooks are in {folder}"))
        return 0
    start = [f"--LabApp.default_url=/lab/tree/{notebook.name}" for notebook in notebooks()[:1]]
    start *= not any("default_url" in option for option in options)
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in options:
        print("You are root, so JupyterLab will start only if you add --allow-root.", file=sys.stderr)
    command = [sys.executable, "-m", "jupyterlab", f"--notebook-dir={folder.resolve()}", *start, *options]
    sys.stderr.flush()
    if os.name == "posix":
        os.execv(sys.executable, command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # JupyterLab gets the same Ctrl+C, and asks what to do
    return subprocess.call(command)


def _source(file: str) -> tuple[bytes | Path, str | None]:
    """With the name that messages give it, where that is not its path."""
    if file.startswith("example:") and not os.path.exists(file):
        return (path := example_file(file.removeprefix("example:"))), path.name
    if file == "-" and sys.stdin is None:
        raise InputError("standard input is closed: expected a program there")
    return (disk.streamed(sys.stdin.buffer, "<stdin>"), "<stdin>") if file == "-" else (Path(file), None)


def read(options: argparse.Namespace) -> Any:
    """A program; or for a command that works on nodes, the GraphDef itself, unless its ends are to be chosen."""
    source, name = _source(options.file)
    if options.command == "modules":
        return tk.modules(source, name=name)
    parts = parts_of(source, name) if options.module is None else modules_of(source, name)
    # XLA's names have numbers such as 0002, so with a leading zero it is a part of a name.
    module = int(options.module) if re.fullmatch(r"0|-?[1-9][0-9]{0,8}", options.module or "") else options.module
    place = chosen(parts, module, name or options.file)
    if len(parts) > 1:
        print(printable(f"Module {place}: {parts[place].title}"), file=sys.stderr)
    content, has_ends = parts[place].read(), options.feed or options.fetch or options.signature
    check_output(options, content.name)
    if options.command in ("bridge", "convert") and not has_ends and content.format == "graphdef":
        return tk.read_graphdef(content, tags=options.tags)
    ends = {"feeds": options.feed, "fetches": options.fetch, "signature": options.signature, "tags": options.tags}
    if options.command in ("run", "races") and content.format != "graphdef":
        ends["fetches"] = None  # of another program they are an option of the run
    else:
        options.fetch = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        dated = options.landmark in LANDMARKS["tokens"] and content.format == "hlo"
        program = tk.load(content, landmark=options.landmark if dated else None, **ends)
    if options.file.startswith("example:") and name:
        note_recipe(program, "example", options.file.removeprefix("example:"), ends)
    elif not name:
        note_recipe(program, "load", options.file, ends | {"module": module})
    for warning in caught:
        print(printable(f"warning: {warning.message}"), file=sys.stderr)
    if not program.functions:
        raise InputError(NO_FUNCTION, content.name, 1, 1)
    if peers := [checked(tk.load(content_of(*_source(peer))), "hlo") for peer in getattr(options, "peer", ())]:
        program = group_of([checked(program, "hlo"), *peers])
    checked(program, {"tokens": "hlo", "consts": "tf", "bridge": "tf"}.get(options.change))
    if options.landmark is None:  # as it was saved
        return program
    return program.with_landmark("tokens" if program.dialect == "hlo" else options.change, options.landmark)


def check_output(options: argparse.Namespace, input_file: str) -> None:
    if (output := getattr(options, "output", None)) == "":
        raise InputError("the output's name is empty: expected a file's name, or - for standard output")
    if output not in (None, "-") and os.path.isfile(target := os.path.expanduser(output)):
        if os.path.isfile(given := os.path.expanduser(input_file)) and os.path.samefile(target, given):
            raise InputError("this is the input file: expected another name for the output", output)
        if not options.force:
            raise InputError("this file exists: expected a new name, or --force to replace it", output)


def run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] == "lab":
        return lab(arguments[1:])
    options = parser().parse_args(arguments)
    if options.version:
        print("tfcompkit", version("tfcompkit"))
        return 0
    if options.command is None:
        parser().print_help(sys.stderr)
        return 2
    program = read(options)
    text, data = COMMANDS[options.command](program, options)
    status = data.pop("status", data.get("verdict") == "will fail" or data.get("valid") is False)
    if options.json:
        print(json.dumps(data, indent=2), flush=True)
    elif getattr(options, "output", None) == "-":
        sys.stdout.buffer.write(f"{text}\n".encode(errors="surrogateescape"))
    else:
        encoding = sys.stdout.encoding or "utf-8"
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return int(status)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return run(sys.argv[1:] if arguments is None else arguments)
    except InputError as error:
        print(f"tfcompkit: {in_options(str(error))}", file=sys.stderr)
        return 2
    except MemoryError:
        print("tfcompkit: out of memory: expected a smaller input, or more memory for this process", file=sys.stderr)
        return 2
    except BrokenPipeError:  # a reader such as `head` has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
