"""The `tfcompkit` command.

Exit status 0: fine. 1: the program has the fault asked about. 2: the input or the call cannot be used.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from tfcompkit.commands import commands
from tfcompkit.commands.command import in_options
from tfcompkit.course.lab import copy_notebooks, notebooks
from tfcompkit.explain.result import fact_text
from tfcompkit.ir.errors import InputError, printable

ABOUT = "TensorFlow's compiler analyses, with a reason for every answer."
DEFAULT_FOLDER = "tfcompkit-notebooks"
LAB_USAGE = f"""usage: tfcompkit lab [--copy-only] [FOLDER] [JupyterLab's own options]

Copy the notebooks to FOLDER (default: {DEFAULT_FOLDER}), never over a file that is there, and open JupyterLab
unless --copy-only is given."""


def parsers() -> dict[str, argparse.ArgumentParser]:
    """Each command's by its name, and under "" the one that leads to them."""
    top = argparse.ArgumentParser("tfcompkit", description=ABOUT)
    top.add_argument("--version", action="store_true", help="print the version")
    choices = top.add_subparsers(dest="command", metavar="COMMAND")
    choices.add_parser("lab", help="open the notebooks in JupyterLab")
    found = {"": top}
    for name, command in commands().items():
        description = f"{command.about[:1].upper()}{command.about[1:]}."
        parser = found[name] = choices.add_parser(name, help=command.about.replace("%", "%%"), description=description)
        command.add_shared_options(parser)
        parser.add_argument("--json", action="store_true", help="print JSON")
        command.add_options(parser)
    return found


def lab(arguments: Sequence[str]) -> int:
    """A parser could not tell a folder from the value of one of JupyterLab's options, so the folder comes first."""
    if {"-h", "--help"} & {*arguments}:
        print(LAB_USAGE)
        return 0
    options = [word for word in arguments if word != "--copy-only"]
    has_folder = options and not options[0].startswith("-")
    folder = Path(options.pop(0) if has_folder else DEFAULT_FOLDER).expanduser()
    for path in copy_notebooks(folder):
        print(printable(f"Keeping your {path}. Delete it to get a fresh copy."), file=sys.stderr)
    if "--copy-only" in arguments:
        print(printable(f"The notebooks are in {folder}"))
        return 0
    if not any("default_url" in option for option in options):
        options[:0] = [f"--LabApp.default_url=/lab/tree/{notebook.name}" for notebook in notebooks()[:1]]
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in options:
        print("You are root, so JupyterLab will start only if you add --allow-root.", file=sys.stderr)
    command = [sys.executable, "-m", "jupyterlab", f"--notebook-dir={folder.resolve()}", *options]
    sys.stderr.flush()
    if os.name == "posix":
        os.execv(sys.executable, command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # JupyterLab gets the same Ctrl+C, and asks what to do
    return subprocess.call(command)


def run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] == "lab":
        return lab(arguments[1:])
    parser = parsers()[""]
    options = parser.parse_args(arguments)
    if options.version:
        print("tfcompkit", version("tfcompkit"))
        return 0
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    command = commands()[options.command]
    text, data, status = command.answer(command.read(options), options)
    if options.json:
        print(json.dumps(data, indent=2, default=fact_text), flush=True)
    elif options.output == "-":
        sys.stdout.buffer.write(f"{text}\n".encode(errors="surrogateescape"))
    else:
        encoding = sys.stdout.encoding or "utf-8"
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return status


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
