"""A program that follows a release's docs still works. record.py gathers what those show."""

import ast
import doctest
import inspect
import json
import operator
import shlex
from pathlib import Path

import pytest

import tfcompkit as tk
from tfcompkit.cli import main

RELEASE = json.loads(Path(__file__).with_name("0.1.0.json").read_text(encoding="utf-8"))
CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
# Code that has to change: what it becomes, and the words of its upgrade step.
UPGRADES = {
    'program.without("a")': ('program.with_fetch("a", False).without("a")', "`with_fetch(op, False)`"),
    "tk.round_trip(twice)": ("tk.round_trip(twice, as_tensorflow=True)", "pass `as_tensorflow=True`"),
}

# The example of `source` prints the name of a file, which its docs say is no part of the interface.
MOVED = {"tfcompkit/analysis/reach.py": "tfcompkit/systems/pruning/rule.py"}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def upgraded(code):
    for old, (new, _) in UPGRADES.items():
        code = code.replace(old, new)
    for old, new in MOVED.items():
        code = code.replace(old, new)
    return code


def test_each_upgrade_is_in_the_changelog():
    assert [words for _, words in UPGRADES.values() if words not in CHANGELOG] == []


@pytest.mark.parametrize("page", RELEASE["examples"])
def test_examples_print_what_they_did(page):
    text = "\n".join(
        ">>> " + source.rstrip("\n").replace("\n", "\n... ") + f"\n{output}"
        for source, output in RELEASE["examples"][page]
    )
    test = doctest.DocTestParser().get_doctest(upgraded(text), {}, page, None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test) == (0, len(RELEASE["examples"][page]))


@pytest.mark.parametrize("lesson", RELEASE["lessons"])
def test_lessons_run(lesson):
    names = {"__name__": "__main__"}
    for cell in RELEASE["lessons"][lesson]:
        for statement in ast.parse(upgraded(cell)).body:  # each expression's value is printed
            exec(compile(ast.Interactive([statement]), lesson, "single"), names)
    assert "tk" in names


@pytest.mark.parametrize("command", RELEASE["commands"])
def test_commands_run(command):
    assert main(shlex.split(command)) in (0, 1)


def test_functions_take_the_same_parameters():
    for name, then in RELEASE["parameters"].items():
        now = inspect.signature(operator.attrgetter(name)(tk)).parameters
        assert [parameter for parameter in now if parameter in then] == then, name


def test_results_have_the_same_attributes():
    names = {}
    exec(RELEASE["setting"], names)
    missing = {code: set(then) - set(dir(eval(code, names))) for code, then in RELEASE["attributes"].items()}
    assert {code: lost for code, lost in missing.items() if lost} == {}
