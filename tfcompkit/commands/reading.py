"""From a command's FILE, and the options that go with it, to a program."""

import os
import re
import sys
import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

import tfcompkit as tk
from tfcompkit.course.examples import example_file
from tfcompkit.formats import disk
from tfcompkit.formats.content import Content, chosen, modules_of, parts_of
from tfcompkit.formats.dump_folder import compilations
from tfcompkit.formats.files import content_of, note_recipe
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.facts import LANDMARKS
from tfcompkit.ir.queries import checked
from tfcompkit.systems.dumps import folder


def add_options(parser: ArgumentParser, dialect: str | None) -> None:
    about = "MLIR, a GraphDef, a SavedModel, a .keras file, HLO, '-' for standard input, or example:NAME"
    parser.add_argument("file", metavar="FILE", help=about)
    about = "pick one of several modules, by number or a part of its name"
    parser.add_argument("--module", metavar="N", type=_number_or_name, help=about)
    parser.set_defaults(feed=None, fetch=None, signature=None, tags=None, landmark=None, output=None, dialect=dialect)
    parser.set_defaults(takes_main_module=False)  # of a dump folder, if none is asked for
    if dialect != "hlo":
        graph = parser.add_argument_group("for a GraphDef or SavedModel")
        graph.add_argument("--feed", action="append", metavar="TENSOR", help="make this an argument")
        graph.add_argument("--fetch", action="append", metavar="TENSOR", help="return this tensor, or run this ^node")
        graph.add_argument("--signature", help="take feeds and fetches from this signature")
        graph.add_argument("--tags", help="choose a meta graph, as in serve,tpu")


def _number_or_name(text: str) -> int | str:
    """XLA's names have numbers such as 0002, so with a leading zero it is a part of a name."""
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,8}", text) else text


def _is_example(file: str) -> bool:
    return file.startswith("example:") and not os.path.exists(file)


def source(file: str) -> tuple[bytes | Path, str | None]:
    """With the name that messages give it, where that is not its path."""
    if _is_example(file):
        path = example_file(file.removeprefix("example:"))
        return path, path.name
    if file != "-":
        return Path(file), None
    if sys.stdin is None:
        raise InputError("standard input is closed: expected a program there")
    return disk.streamed(sys.stdin.buffer, "<stdin>"), "<stdin>"


def module(options: Namespace) -> Content:
    """The one that --module picks, or else the usual one."""
    given, name = source(options.file)
    may_choose = options.takes_main_module or options.module is not None
    if may_choose and (choice := _compiled(given, options.module)):
        print(printable(choice.note.replace("module=N", "--module N")), file=sys.stderr)
        _check_output(options, str(choice.path))
        return content_of(choice.path)
    parts = parts_of(given, name) if options.module is None else modules_of(given, name)
    place = chosen(parts, options.module, name or options.file)
    if len(parts) > 1:
        print(printable(f"Module {place}: {parts[place].title}"), file=sys.stderr)
    content = parts[place].read()
    _check_output(options, content.name)
    return content


def _compiled(given: bytes | Path, module: int | str | None) -> folder.Choice | None:
    """Of a folder that XLA dumped into: a program as it was compiled, unless --module asks for one file."""
    if isinstance(given, bytes) or not os.path.isdir(given):
        return None
    meant = folder.called(compilations(given), module)
    return folder.largest(meant) if meant else None


def _check_output(options: Namespace, input_file: str) -> None:
    if options.output == "":
        raise InputError("the output's name is empty: expected a file's name, or - for standard output")
    if options.output in (None, "-"):
        return
    target = os.path.expanduser(options.output)
    given = os.path.expanduser(input_file)
    if os.path.isfile(target) and os.path.isfile(given) and os.path.samefile(target, given):
        raise InputError("this is the input file: expected another name for the output", options.output)
    if os.path.isfile(target) and not options.force:
        raise InputError("this file exists: expected a new name, or --force to replace it", options.output)


def program(content: Content, options: Namespace, fetches: list[str] | None) -> tk.Program:
    ends = {"feeds": options.feed, "fetches": fetches, "signature": options.signature, "tags": options.tags}
    is_dated = content.format == "hlo" and options.landmark in LANDMARKS["tokens"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        loaded = tk.load(content, landmark=options.landmark if is_dated else None, **ends)
    for warning in caught:
        print(printable(f"warning: {warning.message}"), file=sys.stderr)
    if _is_example(options.file):
        note_recipe(loaded, "example", options.file.removeprefix("example:"), ends)
    elif os.path.isdir(options.file) and content.format == "hlo":
        note_recipe(loaded, "load", content.name, ends)
    elif options.file != "-":
        note_recipe(loaded, "load", options.file, ends | {"module": options.module})
    if not loaded.functions:
        raise InputError("there is no function in this input. Is it empty?", content.name, 1, 1)
    return checked(loaded, options.dialect)


def program_to_run(options: Namespace) -> tk.Program:
    """A GraphDef is cut down to its fetches. For any other program they are left in `options`, for the run."""
    content = module(options)
    if content.format != "graphdef":
        return program(content, options, None)
    loaded = program(content, options, options.fetch)
    options.fetch = None
    return loaded
