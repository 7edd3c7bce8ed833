// The graph pane: pan, zoom, clicks, dragging one op onto another, and the arrow keys.

function makeCanvas(bench) {
  const both = [makeCamera(), makeCamera()];
  const [{ svg }] = both;
  let cameras = both.slice(0, 1); // those in use
  let drawn = { shape: null };
  let steered = false; // whether the user has moved the picture
  let cursor = null; // the item that the arrow keys are on
  let drag = null;
  const mover = makeMover(bench, svg);
  const isMovable = (item) => drawn.shape?.startsWith("partition") && item?.matches(".movable");

  const hint = h(".hint");
  const frames = h(".frames", {}, both.map((camera) => camera.element));
  const label = "Graph. Arrow keys move, Enter selects, Space adds a second op, O opens or folds, Delete removes. In Partition, Shift and an arrow changes the device.";
  const element = h(".canvas", { tabIndex: 0, role: "application", "aria-label": label }, frames, hint);
  const zoomButtons = h(".zoom.segments", {},
    button("zoom-out", "\u2212", () => zoom(1 / 1.3), { title: "Zoom out (-)", "aria-label": "Zoom out" }),
    button("zoom-in", "+", () => zoom(1.3), { title: "Zoom in (+, or Ctrl and the wheel)", "aria-label": "Zoom in" }),
    button("fit", "Fit", fit, { title: "Show the whole picture (0)" }));
  const items = () => [...frames.querySelectorAll(".item:not(.lane, .heading)")];
  const cameraOf = (target) => cameras.find((camera) => camera.element.contains(target)) ?? cameras[0];
  const fitting = () => Math.min(...cameras.map((camera) => camera.fitting()), NATURAL);
  const boxOf = (item) => item.querySelector(item.matches(".open") ? ".fold" : ".shape").getBoundingClientRect();
  const middle = (box) => [box.left + box.width / 2, box.top + box.height / 2];
  const bringIntoView = (item) => item && element.clientWidth && cameraOf(item).reach(item);

  function fit() {
    const scale = fitting();
    for (const camera of cameras) camera.look({ x: camera.width / 2, y: camera.height / 2, scale });
    steered = true;
  }

  function aim(wanted) {
    const [left, right] = cameras;
    if (right && left.width === right.width && left.height === right.height) right.aim({ wanted, twin: left });
    else for (const camera of cameras) camera.aim({ wanted });
  }

  /** Show it all if that can be read, and else the part that matters most. */
  function frame(wanted) {
    if (!element.clientWidth) return;
    const stackedFit = (stacked) => (frames.classList.toggle("tfk-stacked", stacked), fitting());
    stackedFit(cameras.length > 1 && stackedFit(true) > stackedFit(false));
    const scale = Math.max(fitting(), READABLE);
    for (const camera of cameras) {
      camera.scale = scale;
      camera.survey();
    }
    aim(wanted);
    steered = false;
  }

  function pan(dx, dy) {
    for (const camera of cameras) camera.look({ x: camera.x + dx / camera.scale, y: camera.y + dy / camera.scale });
    steered = true;
  }

  /** The point that stays still is given in pixels from the centre. */
  function zoom(factor, [dx, dy] = [0, 0]) {
    const scale = clamped(cameras[0].scale * factor, 0.03, 3);
    const growth = scale / cameras[0].scale - 1;
    for (const camera of cameras) camera.scale = scale;
    pan(dx * growth, dy * growth);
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

  frames.onpointerdown = (event) => {
    if (event.button || event.target.closest(".tfk-map")) return;
    const source = event.target.closest(".item:is(.op, .small, .argument)");
    drag = { target: event.target, source, x: event.clientX, y: event.clientY, panned: [0, 0], far: false };
    frames.setPointerCapture(event.pointerId);
  };
  frames.onpointermove = (event) => {
    if (!drag) return;
    const camera = cameraOf(drag.target);
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.far ||= Math.hypot(dx, dy) > 4;
    if (!drag.far) return;
    if (isMovable(drag.source)) {
      drag.lifted ??= mover.lift(drag.source);
      drag.lifted.follow(dx / camera.scale, dy / camera.scale, event.clientY);
    } else if (drag.source) {
      const [from, to] = [camera.pointAt(drag.x, drag.y), camera.pointAt(event.clientX, event.clientY)];
      drag.wire ??= camera.svg.appendChild(document.createElementNS(SVG, "path"));
      drag.wire.setAttribute("class", "tfk-wire");
      drag.wire.setAttribute("d", `M${from.x} ${from.y}L${to.x} ${to.y}`);
    } else {
      pan(drag.panned[0] - dx, drag.panned[1] - dy);
      drag.panned = [dx, dy];
    }
  };
  frames.onpointerup = frames.onpointercancel = (event) => {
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
    const camera = cameraOf(event.target);
    const [x, y] = middle(camera.svg.getBoundingClientRect());
    const down = camera.overflows() ? clamped(event.deltaY, -camera.y * camera.scale, (camera.height - camera.y) * camera.scale) : 0;
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 400), [event.clientX - x, event.clientY - y]);
    else if (element.contains(document.activeElement) && (Math.abs(down) >= 1 || event.deltaX)) pan(event.deltaX, down);
    else return; // at the picture's end, the notebook scrolls on
    event.preventDefault();
  }, { passive: false });

  const atCursor = () => items().findLast((item) => item.dataset.item === cursor);

  function markCursor() {
    frames.querySelector(".cursor")?.classList.remove("cursor");
    atCursor()?.classList.add("cursor");
  }

  /** The nearest item in a direction, where a step sideways counts double. */
  function moveCursor([ux, uy]) {
    const from = atCursor() ?? frames.querySelector(".item.selected");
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

  const focused = () => [...frames.querySelectorAll(".selected, .current")].map((part) => part.closest(".item"));
  let framed = [0, 0]; // the size that the picture was fitted to
  const watcher = new ResizeObserver(() => {
    const size = [element.clientWidth, element.clientHeight];
    const isResized = size[0] !== framed[0] || Math.abs(size[1] - framed[1]) > 90; // not just a line more of news or toggles
    if (isResized) framed = size;
    if (isResized && !steered) frame();
    for (const camera of cameras) camera.look();
    if (!steered) bringIntoView(focused().at(-1));
  });
  watcher.observe(element);

  /** After a change that leaves the boxes where they were, move only if what matters now is out of view. */
  function follow(refocused) {
    const isSeen = (part) => cameraOf(part).sees(part);
    const chosen = focused();
    const next = [...frames.querySelectorAll(".item:is(.ready, .stuck, .current)")];
    const changes = chosen.length ? [] : [...frames.querySelectorAll(".gained, .lost, .changed")];
    for (const camera of cameras) {
      camera.survey();
      camera.look();
    }
    if (refocused && !chosen.every(isSeen)) aim();
    else if (!refocused && !next.every(isSeen)) aim(frames.querySelector(".item.current"));
    else if (!refocused && changes.length && !changes.some(isSeen)) aim();
  }

  function show(page) {
    const reshaped = page.picture.shape !== drawn.shape;
    const refocused = String(page.selection) !== drawn.selection;
    const glide = page.partition && drawn.shape?.startsWith("partition") && mover.glide();
    drawn = { ...page.picture, selection: String(page.selection) };
    const figures = drawn.sides.length ? drawn.sides : [drawn];
    cameras = both.slice(0, figures.length);
    both.forEach((camera, side) => camera.load(figures[side] ?? { svg: "" }));
    for (const item of items()) item.classList.toggle("entry", item.dataset.item === page.entry && item.matches(".open"));
    both[1].element.hidden = figures.length < 2;
    hint.textContent = items().length < 2 && page.view === "graph" ? "Start with \u201cAdd an op\u201d, above." : "";
    if (reshaped || (refocused && focused().length && cameras[0].scale < READABLE / 2)) frame(!refocused && atCursor());
    else if (element.clientWidth) follow(refocused);
    markCursor();
    if (glide) glide(cameras[0].scale);
  }

  return { element, zoomButtons, show, close: () => watcher.disconnect() };
}
