"""Names and attributes from a file are never markup, escape codes or Python, and loading reaches for nothing."""

import json
import socket
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import tfcompkit as tk
from tests.programs import ODD, odd_program
from tfcompkit import cli
from tfcompkit.course.examples import example_file
from tfcompkit.formats.text import to_text

DIALECTS = ["mlir", "graphdef", "hlo"]


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.found |= {tag, *(key for key, _ in attributes)}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_pictures_and_pages(dialect, tmp_path):
    program = odd_program(dialect)
    results = [program, tk.prune(program), tk.run(program, compute="control"), tk.compare(program, program)]
    for picture in map(tk.draw, results):
        assert not ElementTree.fromstring(picture.svg).findall(".//{*}marquee")
    tk.explore(program, select=program.ops[-1]).save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "marquee" in repr(tk.explore(program)._exploration.source())
    for text in (page, tk.report(program)._repr_html_(), program._repr_mimebundle_()["text/html"]):
        assert not Tags(text).found & {"marquee", "onstart"}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", ["report", "effects", "prune", "run", "modules", "consts", "dataflow", "bridge"])
def test_the_terminal(dialect, name, tmp_path, capsys):
    tk.save(odd_program(dialect), file := tmp_path / "\x1b[2J\a.txt")
    cli.main([name, str(file)])
    assert not {"\x1b", "\a", "\x9b"} & {*"".join(capsys.readouterr())}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_what_python_prints(dialect):
    program = odd_program(dialect)
    things = [program, program.ops, program.functions, tk.report(program), tk.prune(program), tk.explore(program)]
    things += [tk.run(program, compute="control"), *map(tk.prune(program).why, program.ops)]
    things += tk.run(program, compute="control").events
    if dialect != "hlo":
        things += map(tk.effects(program).accesses, program.ops)
        things += [
            tk.effects(program),
            tk.effects(program).edges,
            tk.races(program),
            tk.aliases(program),
            tk.consts(program),
        ]
    assert [thing for thing in things if {"\x1b", "\a", "\x9b"} & {*repr(thing)}] == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_copy_as_code(dialect):
    bench = tk.explore(tk.load(to_text(odd_program(dialect))), select=odd_program(dialect).ops[-1].name)
    state = bench._exploration
    state.rewrite(state.text() + f"\n// {ODD.replace(chr(10), ' ')}\n")
    if dialect != "hlo":
        state.control("must_execute", True)
        state.control("device", ODD)
    exec(bench.code, scope := {"tk": tk})
    assert (sorted(scope), to_text(scope["edited"])) == (["__builtins__", "edited", "tk"], to_text(bench.program))
    assert "\x1b" not in bench.code


WATCHED = """
import json, sys, tfcompkit as tk
seen = set()
risky = ("socket.", "subprocess.", "os.system", "os.exec", "os.posix_spawn", "pickle.", "urllib.")
sys.addaudithook(lambda event, _: event.startswith(risky) and seen.add(event))
for file in sys.argv[1:]:
    tk.load(file)
loading = sorted(seen)
import os; os.system("")
print(json.dumps([loading, sorted(seen)]))
"""


def test_loading_starts_nothing_and_opens_no_socket(tmp_path):
    files = [tmp_path / dialect for dialect in DIALECTS]
    for file in files:
        tk.save(odd_program(file.name), file)
    files += [example_file(name) for name in ("mlp.saved_model", "nested_calls.graphdef")]
    assert json.loads(subprocess.check_output([sys.executable, "-c", WATCHED, *files])) == [[], ["os.system"]]


def test_an_address_is_only_a_name_of_a_file(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    with pytest.raises(tk.InputError, match="cannot read this file"):
        tk.load("https://example.invalid/model.pb")


def test_lab_leaves_the_token_and_the_address_to_jupyter(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr("os.execv", lambda _, command: started.append(command) or sys.exit())
    with pytest.raises(SystemExit):
        cli.main(["lab", str(tmp_path)])
    assert [word.partition("=")[0] for word in started[0][3:]] == ["--notebook-dir", "--LabApp.default_url"]
