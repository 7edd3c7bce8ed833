"""Runs Graphviz in a process of its own: it can crash on nested frames, and that must not take a notebook with it.

This file is also that process's script, so it imports nothing from the package.
"""

import atexit
import json
import shutil
import subprocess
import sys
import threading
from typing import Any


class Missing(Exception):
    """Neither pygraphviz nor a `dot` program can be used."""


class Dot:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self.close)

    def layout(self, source: str) -> dict[str, Any] | None:
        """Graphviz's JSON for a graph, or None if it failed on this one."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                pipe, command = subprocess.PIPE, [sys.executable, "-P", __file__]
                # Fontconfig warns from C on standard error, which a notebook would show in a red box.
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            requests, replies = self._process.stdin, self._process.stdout
            assert requests and replies
            reply = b""
            try:
                requests.write(json.dumps(source).encode() + b"\n")
                requests.flush()
                reply = replies.readline()
            except OSError:
                pass
            finally:
                if not reply:  # also after an interrupt, when a late reply would be taken for the next graph's
                    self.close()
        if reply.strip() == b"null":
            raise Missing
        return json.loads(reply) if reply else None

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._process = None


def serve() -> None:
    try:
        import pygraphviz
    except ImportError:  # a minimal Linux lacks the libraries that its wheel needs
        pygraphviz = None
    program = shutil.which("dot")
    for source in map(json.loads, sys.stdin):
        placed = b"null"
        if pygraphviz:
            placed = pygraphviz.AGraph(string=source).draw(format="json0", prog="dot")
        elif program:
            placed = subprocess.run([program, "-Tjson0"], input=source.encode(), capture_output=True, check=True).stdout
        print(json.dumps(json.loads(placed)), flush=True)


if __name__ == "__main__":
    serve()
