"""What a page can ask of Python in the reader's browser. Each workbench of the page goes by a key."""

import json
import os
import re
import traceback

import stand_ins

import tfcompkit as tk
from tfcompkit.ir import limits
from tfcompkit.view import sharing
from tfcompkit.view.messages import sendable
from tfcompkit.view.workbench import Workbench, exploration_of

SAVED_PAGE = re.compile(rb'<body data-shared="([\w-]*)">')
benches = {}
drawn = {}  # the traits that the page has of each


def open_lesson(key, setup, shown):
    """Run a lesson's own code. This comes from the book's build, and never from a link or a file."""
    names = {"__name__": "lesson"}
    exec(setup, names)
    thing = eval(shown, names)
    if not isinstance(thing, Workbench):  # a puzzle, which shows its card and then its workbench
        thing._ipython_display_()
        thing = stand_ins.displayed.pop()
    return _opened(key, thing)


def open_text(key, text):
    return _opened(key, Workbench(exploration_of(tk.modules(text.encode(errors="replace"), name="pasted text"))))


def open_example(key, name):
    return _opened(key, tk.explore(tk.example(name)))


def open_link(key, fragment):
    return _opened(key, Workbench(sharing.unpacked(fragment)))


def open_files(key, folder):
    """A file or a folder that is dropped alone is read as that. Several are read as a folder of dumps."""
    names = os.listdir(folder)
    os.chdir(folder if len(names) == 1 else os.path.dirname(folder))  # so that messages have the reader's own names
    path = names[0] if len(names) == 1 else os.path.basename(folder)
    if path.lower().endswith((".html", ".htm")) and os.path.isfile(path):
        return open_link(key, _shared_in(path))
    return _opened(key, tk.explore(path))


def _shared_in(path):
    with open(path, "rb") as file:
        found = SAVED_PAGE.search(file.read(limits.FILE_BYTES.value))
    if not found:
        raise tk.InputError("this page holds no program: expected one that this version's workbench saved", path)
    if not found[1]:
        raise tk.InputError("the program was too large to go into this page: drop the program's own file", path)
    return found[1].decode()


def _opened(key, bench):
    benches[key] = bench
    drawn[key] = {}
    return {"traits": _changed(key), "summary": repr(bench)}


def _changed(key):
    now = {"_source": benches[key]._source, "_page": benches[key]._page}
    changed = {name: value for name, value in now.items() if value != drawn[key].get(name)}
    drawn[key] = now
    return changed


def act(key, message, *buffers):
    replies = benches[key].deliver(message, buffers)
    return {"changed": _changed(key), "replies": replies}


def link(key):
    return sharing.packed(benches[key]._exploration)


def report(key):
    return tk.report(benches[key].program)._repr_html_()


CALLS = (open_lesson, open_text, open_example, open_link, open_files, act, link, report)


def serve(request, *buffers):
    """From a call to its answer or its error, both as JSON."""
    name, *arguments = json.loads(request)
    call = next(call for call in CALLS if call.__name__ == name)
    try:
        reply = {"answer": call(*arguments, *(buffer.to_bytes() for buffer in buffers))}
    except tk.InputError as error:
        reply = {"error": str(error).replace(limits.FILE_BYTES.remedy, "Install tfcompkit to read it")}
    except Exception as error:
        traceback.print_exc()
        reply = {"error": f"tfcompkit failed with {error!r}"}
    return json.dumps(sendable(reply))
