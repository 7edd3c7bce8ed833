"""Serves the built book, and opens it in a browser that can reach nothing else."""

from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.browser.lab import ROOT

BOOK = ROOT / "book/_build/html"


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(f"{self.command} {self.path}")


@contextmanager
def served():
    """The server has its `url`, and the `requests` that reached it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=BOOK)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests = []
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def visit(browser, allowed, **options):
    """A page with an empty cache. No script may fail, and every address must start with `allowed`."""
    trouble = []

    def block(route):
        trouble.append(route.request.url)
        route.abort()

    context = browser.new_context(**{"viewport": {"width": 1400, "height": 1000}, **options})
    context.on("weberror", lambda error: trouble.append(error.error.message))
    context.route(lambda url: not url.startswith((allowed, "data:", "blob:")), block)
    try:
        yield context.new_page()
    finally:
        context.close()
    assert trouble == []
