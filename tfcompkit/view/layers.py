"""A plain layered placement, for when Graphviz is missing or fails. Edges are left to the layout's own router."""

from collections.abc import Mapping, Sequence

from tfcompkit.view.scene import Item, Link

Size = tuple[float, float]
GAP, ROW_GAP, PADDING, HEADER = 24, 40, 12, 26


def place(items: Sequence[Item], links: Sequence[Link], sizes: Mapping[str, Size]) -> dict[str, tuple[float, ...]]:
    """The centre and size of each item, and under the key "" of the whole."""
    parent = {item.key: item.parent for item in items}

    def peer(key: str, frame: str) -> str:
        while key and parent[key] != frame:
            key = parent[key]
        return key

    def arrange(frame: str) -> dict[str, tuple[float, ...]]:
        members = [item for item in items if item.parent == frame]
        inner = {
            item.key: arrange(item.key) if item.kind == "open" else {item.key: (0, 0, *sizes[item.key])}
            for item in members
        }
        pairs = {(peer(link.source, frame), peer(link.target, frame)) for link in links}
        sources = {key: sorted(a for a, b in pairs if b == key and a not in ("", key)) for key in inner}
        rank = dict.fromkeys(inner, 0)
        for _ in range(min(len(inner), 60)):  # a cycle would push its members down for ever
            rank = {key: max((rank[source] + 1 for source in sources[key]), default=0) for key in inner}
        centres: dict[str, Size] = {}
        width, y = sizes[frame][0] + 20 if frame else 0.0, float(HEADER + PADDING) * bool(frame)
        for level in sorted({*rank.values()}):
            keys = [key for key in inner if rank[key] == level]
            pulls = {key: [centres[source][0] for source in sources[key] if source in centres] or [0.0] for key in keys}
            x, height = -sum(inner[key][key][2] + GAP for key in keys) / 2, max(inner[key][key][3] for key in keys)
            width = max(width, -2 * x - GAP + 2 * PADDING)
            for key in sorted(keys, key=lambda key: sum(pulls[key]) / len(pulls[key])):
                centres[key] = x + (inner[key][key][2] + GAP) / 2, y + height / 2
                x += inner[key][key][2] + GAP
            y += height + ROW_GAP
        height = max(y - ROW_GAP, 0) + PADDING * bool(frame)
        moved = {
            key: (centres[top][0] + x, centres[top][1] + y - height / 2, *size)
            for top in inner
            for key, (x, y, *size) in inner[top].items()
        }
        return {**moved, frame: (0, 0, width, height)}

    boxes = arrange("")
    return {key: (x + boxes[""][2] / 2, y + boxes[""][3] / 2, *size) for key, (x, y, *size) in boxes.items()}
