// The graph pane: pan, zoom, clicks, dragging one op onto another, and the arrow keys.

const READABLE = 0.58; // the least scale at which labels can be read
const TEN_PIXELS = 0.93; // the scale at which the smallest label is that high

function makeCanvas(bench) {
  const svg = picture("", { width: "100%", height: "100%" });
  const hint = h(".hint");
  const camera = { x: 0, y: 0, scale: 1, moved: false };
  let drawn = { shape: null };
  let cursor = null; // the item that the arrow keys are on
  let drag = null;
  const mover = makeMover(bench, svg);
  const isMovable = (item) => drawn.shape?.startsWith("partition") && item?.matches(".movable");

  const more = h("span", { hidden: true }, "Drag to see more");
  const zoomButtons = h(".zoom", {}, more,
    button("zoom-in", "+", () => zoom(1.3), { title: "Zoom in (+, or Ctrl and the wheel)", "aria-label": "Zoom in" }),
    button("zoom-out", "\u2212", () => zoom(1 / 1.3), { title: "Zoom out (-)", "aria-label": "Zoom out" }),
    button("fit", "Fit", fit, { title: "Show the whole picture (0)" }));
  const label = "Graph. Arrow keys move, Enter selects, Space adds a second op, O opens or folds, Delete removes. In Partition, Shift and an arrow changes the device.";
  const element = h(".canvas", { tabIndex: 0, role: "application", "aria-label": label }, svg, hint, zoomButtons);
  const items = () => [...svg.querySelectorAll(".item:not(.lane, .heading)")];

  function look() {
    const [width, height] = [element.clientWidth / camera.scale, element.clientHeight / camera.scale];
    if (width && height) svg.setAttribute("viewBox", [camera.x - width / 2, camera.y - height / 2, width, height].join(" "));
    svg.style.setProperty("--left", `${Math.max(camera.x - width / 2 - 18, 0)}px`); // lanes keep their names in view
    const beyond = (centre, size, room) => Math.abs(centre - size / 2) * 2 + size > room + 40;
    more.hidden = !beyond(camera.x, drawn.width, width) && !beyond(camera.y, drawn.height, height);
  }

  function fit() {
    const [width, height] = [element.clientWidth, element.clientHeight];
    if (!width) return;
    const scale = Math.min(width / drawn.width, height / drawn.height, 1.1);
    Object.assign(camera, { x: drawn.width / 2, y: drawn.height / 2, scale, moved: false });
    look();
  }

  /** Show it all, unless that is too small to read and there is a better place to start. */
  function frame(item) {
    fit();
    if (item?.matches(".open") && camera.scale < READABLE) {
      const box = item.querySelector(".shape").getBBox();
      const scale = Math.min(element.clientWidth / box.width, element.clientHeight / box.height, 1) * 0.95;
      Object.assign(camera, { x: box.x + box.width / 2, y: box.y + box.height / 2, scale });
      return look();
    }
    if (drawn.shape?.startsWith("partition")) return frameLanes(item);
    if (drawn.shape?.startsWith("run") && camera.scale < READABLE) item ??= svg.querySelector(".item.stuck");
    if (camera.scale >= READABLE || !(item || drawn.shape?.startsWith("lanes"))) return;
    camera.scale = 0.85;
    camera.x = Math.min(drawn.width, element.clientWidth / camera.scale) / 2;
    camera.y = Math.min(drawn.height, element.clientHeight / camera.scale) / 2;
    look();
    bringIntoView(item, !drawn.shape.startsWith("lanes"));
  }

  /** Devices' lanes are never shrunk past reading. They begin at the top left. */
  function frameLanes(item) {
    if (camera.scale >= TEN_PIXELS) return;
    camera.scale = TEN_PIXELS;
    camera.x = Math.min(drawn.width, element.clientWidth / camera.scale) / 2;
    camera.y = Math.min(drawn.height, element.clientHeight / camera.scale) / 2;
    look();
    bringIntoView(item);
  }

  function zoom(factor, about = camera) {
    const scale = Math.min(3, Math.max(0.03, camera.scale * factor));
    camera.x = about.x + ((camera.x - about.x) * camera.scale) / scale;
    camera.y = about.y + ((camera.y - about.y) * camera.scale) / scale;
    Object.assign(camera, { scale, moved: true });
    look();
  }

  const pointAt = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
  const boxOf = (item) => item.querySelector(item.matches(".open") ? ".fold" : ".shape").getBoundingClientRect();
  const middle = (box) => [box.left + box.width / 2, box.top + box.height / 2];

  function bringIntoView(item, always = false) {
    if (!item || !element.clientWidth) return;
    const [box, pane] = [boxOf(item), element.getBoundingClientRect()];
    const centre = pointAt(...middle(box));
    const within = (at, room, size) => (room >= size ? size / 2 : Math.min(Math.max(at, room / 2), size - room / 2));
    if (always || box.left < pane.left || box.right > pane.right) camera.x = within(centre.x, pane.width / camera.scale, drawn.width);
    if (always || box.top < pane.top || box.bottom > pane.bottom) camera.y = within(centre.y, pane.height / camera.scale, drawn.height);
    look();
  }

  function fold(item) {
    cursor = item.dataset.item;
    bench.ask("fold", item.dataset.item, item.matches(".folded"));
  }

  function activate(target, adding) {
    const [item, link] = [target.closest(".item:not(.lane, .heading)"), target.closest(".link")];
    cursor = item?.dataset.item ?? null;
    if (item && (target.closest(".fold") || (item.matches(".folded") && !item.dataset.key))) fold(item);
    else if (item?.dataset.pick) bench.ask("play", "pick", Number(item.dataset.pick));
    else if (item?.dataset.key) bench.select((target.closest(".port") ?? item).dataset.key, adding);
    else bench.ask("select", link?.dataset.from ? [link.dataset.from, link.dataset.to] : []);
  }

  svg.onpointerdown = (event) => {
    if (event.button) return;
    const source = event.target.closest(".item:is(.op, .small, .argument)");
    drag = { target: event.target, source, x: event.clientX, y: event.clientY, start: { ...camera }, far: false };
    svg.setPointerCapture(event.pointerId);
  };
  svg.onpointermove = (event) => {
    if (!drag) return;
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.far ||= Math.hypot(dx, dy) > 4;
    if (!drag.far) return;
    if (isMovable(drag.source)) {
      drag.lifted ??= mover.lift(drag.source);
      drag.lifted.follow(dx / camera.scale, dy / camera.scale, event.clientY);
    } else if (drag.source) {
      const [from, to] = [pointAt(drag.x, drag.y), pointAt(event.clientX, event.clientY)];
      drag.wire ??= svg.appendChild(document.createElementNS(SVG, "path"));
      drag.wire.setAttribute("class", "tfk-wire");
      drag.wire.setAttribute("d", `M${from.x} ${from.y}L${to.x} ${to.y}`);
    } else {
      Object.assign(camera, { x: drag.start.x - dx / camera.scale, y: drag.start.y - dy / camera.scale, moved: true });
      look();
    }
  };
  svg.onpointerup = svg.onpointercancel = (event) => {
    const ended = drag;
    drag = null;
    ended?.wire?.remove();
    ended?.lifted?.remove();
    if (!ended || event.type === "pointercancel") return;
    if (!ended.far) return activate(ended.target, event.shiftKey || event.ctrlKey || event.metaKey);
    if (ended.lifted?.drop(event.clientY)) {
      cursor = ended.source.dataset.item;
      return;
    }
    const key = document.elementFromPoint(event.clientX, event.clientY)?.closest(".item")?.dataset.key;
    if (ended.source && key) bench.ask("select", [ended.source.dataset.key, key]);
  };
  element.addEventListener("wheel", (event) => {
    const active = element.contains(document.activeElement) && camera.scale * drawn.height > element.clientHeight;
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 400), pointAt(event.clientX, event.clientY));
    else if (active) {
      const y = Math.min(Math.max(camera.y + event.deltaY / camera.scale, 0), drawn.height);
      if (y === camera.y && !event.deltaX) return; // at the picture's end, the notebook scrolls on
      Object.assign(camera, { x: camera.x + event.deltaX / camera.scale, y, moved: true });
      look();
    } else return;
    event.preventDefault();
  }, { passive: false });

  const atCursor = () => items().findLast((item) => item.dataset.item === cursor);

  function markCursor() {
    svg.querySelector(".cursor")?.classList.remove("cursor");
    atCursor()?.classList.add("cursor");
  }

  /** The nearest item in a direction, where a step sideways counts double. */
  function moveCursor([ux, uy]) {
    const from = atCursor() ?? svg.querySelector(".item.selected");
    const [x, y] = from ? middle(boxOf(from)) : [0, 0];
    const distance = (item) => {
      const [px, py] = middle(boxOf(item));
      const [along, aside] = [(px - x) * ux + (py - y) * uy, Math.abs((px - x) * uy - (py - y) * ux)];
      return !from ? py : along > 2 ? along + 2 * aside : Infinity;
    };
    const [best] = items().map((item) => [distance(item), item]).filter(([d]) => d < Infinity).sort((a, b) => a[0] - b[0]);
    cursor = (best?.[1] ?? from)?.dataset.item;
    markCursor();
    bringIntoView(atCursor());
    bench.announce(atCursor()?.querySelector("title").textContent);
  }

  element.onkeydown = (event) => {
    if (event.target !== element || event.ctrlKey || event.metaKey || event.altKey) return;
    const item = atCursor();
    const carried = event.shiftKey && (item ?? svg.querySelector(".item.selected"));
    const upOrDown = (by) => (isMovable(carried) ? mover.shift(carried, by) : moveCursor([0, by]));
    const action = {
      ArrowUp: () => upOrDown(-1),
      ArrowDown: () => upOrDown(1),
      ArrowLeft: () => moveCursor([-1, 0]),
      ArrowRight: () => moveCursor([1, 0]),
      Enter: () => item && activate(item, false),
      " ": () => item && activate(item, true),
      o: () => item?.matches(".open, .folded") && fold(item),
      Delete: () => bench.ask("control", "delete"),
      Escape: () => bench.ask("select", []),
      "+": () => zoom(1.3),
      "=": () => zoom(1.3),
      "-": () => zoom(1 / 1.3),
      0: fit,
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  };

  const focus = () => [...svg.querySelectorAll(".selected, .current")].pop()?.closest(".item");
  let width = 0; // the legend below may grow by a line, and that must not move the picture
  const watcher = new ResizeObserver(() => {
    if (camera.moved || width === element.clientWidth) look();
    else frame(focus());
    width = element.clientWidth;
  });
  watcher.observe(element);

  function show(page) {
    const reshaped = page.picture.shape !== drawn.shape;
    const refocused = String(page.selection) !== drawn.selection;
    const glide = page.partition && drawn.shape?.startsWith("partition") && mover.glide();
    drawn = { ...page.picture, selection: String(page.selection) };
    svg.innerHTML = drawn.svg;
    hint.textContent = items().length < 2 && page.view === "graph" ? "Start with \u201cAdd an op\u201d, above." : "";
    const folding = !refocused && atCursor();
    if (reshaped || (refocused && focus() && camera.scale < READABLE && !page.baseline)) frame(page.baseline ? null : folding || focus());
    else if (refocused) bringIntoView(focus());
    if (page.run && !refocused) bringIntoView(svg.querySelector(".item:is(.ready, .stuck, .current)"));
    markCursor();
    if (glide) glide(camera.scale);
  }

  return { element, show, close: () => watcher.disconnect() };
}
