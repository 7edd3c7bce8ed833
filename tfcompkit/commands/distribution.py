"""`place` and `partition`."""

from argparse import ArgumentParser, Namespace
from typing import Any

import tfcompkit as tk
from tfcompkit.commands.command import AnalysisCommand, Answer, add_output, headline, listing
from tfcompkit.commands.trips import with_output


def _devices(options: Namespace) -> int | list[str] | None:
    if options.devices is None:
        return None
    return int(options.devices[:9]) if options.devices.isdecimal() else options.devices.split(",")


def _add_device_options(parser: ArgumentParser) -> None:
    about = "a number of CPUs, or names such as CPU:0,GPU:0; by default those that the program asks for"
    parser.add_argument("--devices", metavar="DEVICES", help=about)
    parser.add_argument("--soft", action="store_true", help="allow soft placement")


class Place(AnalysisCommand):
    about = "give each op a device, as TensorFlow's placer does"
    why = "explain an op's device"
    landmark = ""

    def add_options(self, parser: ArgumentParser) -> None:
        _add_device_options(parser)
        add_output(parser, "write the program with its devices")

    def analyse(self, program: tk.Program, options: Namespace) -> Any:
        return tk.place(program, _devices(options), soft=options.soft)

    def text(self, result: Any) -> str:
        if result.faults:
            return "\n\n".join([headline(result), *map(repr, result.faults)])
        return listing(headline(result), [f"{row['op']} on {row['device']}" for row in result.rows()])

    def answer_from(self, result: Any, options: Namespace) -> Answer:
        answer = super().answer_from(result, options)
        return answer if result.faults else with_output(answer, result, options.output)


class Partition(AnalysisCommand):
    about = "cut a graph into one for each device, and list the transfers between them"
    why = "explain why an op was added, or is where it is"
    landmark = ""

    def add_options(self, parser: ArgumentParser) -> None:
        _add_device_options(parser)
        add_output(parser, "write the whole partitioned program")
        parser.add_argument("--split", metavar="FOLDER", help="write a GraphDef for each device into this folder")

    def analyse(self, program: tk.Program, options: Namespace) -> Any:
        return tk.partition(program, _devices(options), soft=options.soft)

    def answer_from(self, result: Any, options: Namespace) -> Answer:
        answer = super().answer_from(result, options)
        if options.split:
            for path in result.files(options.split).values():
                if path.exists() and not options.force:
                    raise tk.InputError("this file exists: expected a new folder, or --force to replace it", str(path))
            result.save(options.split)
        return with_output(answer, result, options.output)
