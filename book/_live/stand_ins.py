"""As much of anywidget and IPython as a workbench uses. The real ones would take seconds more to start."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import traitlets

displayed = []


class AnyWidget(traitlets.HasTraits):
    def on_msg(self, receive):
        self._on_message = receive

    def hold_sync(self):
        return nullcontext()

    def send(self, reply):
        self._replies.append(reply)

    def deliver(self, message, buffers):
        """Hand it a message from the page, and give its replies."""
        self._replies = []
        self._on_message(self, message, buffers)
        return self._replies


def install():
    sys.modules["anywidget"] = SimpleNamespace(AnyWidget=AnyWidget)
    sys.modules["IPython.core.getipython"] = SimpleNamespace(get_ipython=lambda: None)
    sys.modules["IPython.display"] = SimpleNamespace(display=lambda thing, **_: displayed.append(thing))
