"""The styles that a picture may use, in the legend's order and with its words. picture.css has their looks."""

from typing import NamedTuple

STRUCTURE = ("data", "token", "control", "call")  # the edges that a program has by itself
OVERLAYS = ("channel", "order", "race", "related")  # edges that must not shape the layout
UNDIRECTED = ("race", "partner", "tie")
EDGES = {
    "data": "data",
    "token": "token",
    "control": "control",
    "back": "to the next trip",
    "again": "to the next trip",
    "call": "calls",
    "effect": "effect order",
    "order": "must wait",
    "channel": "channel",
    "race": "race: either may come first",
    "partner": "one collective",
    "tie": "must share a device",
    "related": "related by your analysis",
    "domain": "crosses domains",
    "gained": "gained",
    "lost": "lost",
}
EDGE_BADGES = {"domain": "D", "gained": "+", "lost": "\u00d7"}


class Mark(NamedTuple):
    """`gained` and `lost` are what a comparison says of an op that gains or loses it."""

    words: str
    badge: str = ""
    gained: str = ""
    lost: str = ""


MARKS = {
    "read": Mark("reads"),
    "write": Mark("writes"),
    "must-execute": Mark("MustExecute", "!", "given MustExecute", "without MustExecute"),
    "pruned": Mark("pruned", "", "pruned", "revived"),
    "constant": Mark("must be constant", "C", "must now be constant", "need no longer be constant"),
    "fault": Mark("fails to compile", "F", "now fails", "no longer fails"),
    "invalid": Mark("invalid", "F"),
    "suspect": Mark("warning", "?", "new warning at", "no more warning at"),
    "placed": Mark("placed by the pass", "P", "now placed by the pass", "no longer placed by the pass"),
    "conflict": Mark("devices disagree", "\u2260", "devices now disagree at", "devices no longer disagree at"),
    "transfer": Mark("Send or Recv"),
    "inserted": Mark("added by the partitioner"),
    "control-loop": Mark("control loop"),
    "refused": Mark("its request cannot be met", "\u2260"),
    "moved": Mark("moved", "\u2195"),
    "ready": Mark("ready: click to take this step"),
    "blocked": Mark("waits"),
    "stuck": Mark("stuck for good"),
    "flying": Mark("on its way"),
    "dead": Mark("dead"),
    "found": Mark("found by your analysis", "\u2713"),
    "source": Mark("defines it"),
    "alias": Mark("also holds it"),
    "changed": Mark("changed", "\u0394"),
    "added": Mark("added", "+"),
    "removed": Mark("removed", "\u00d7"),
    "waiting": Mark("not reached"),
}
CHANGES = ("added", "removed", "changed")  # of these a box shows the first, on its left
