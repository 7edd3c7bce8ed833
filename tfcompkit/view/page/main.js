// Joins the panes, and talks to the kernel: a request goes out, then a new page and a reply come back.

function render({ model, el }) {
  // JupyterLab would otherwise take plain letters and arrows for its own shortcuts.
  const root = h("", { className: "tfk", tabIndex: -1, "data-lm-suppress-shortcuts": true });
  const news = h(".news", { role: "status" });
  const solved = h(".solved", { role: "status" });
  const spoken = h(".spoken", { "aria-live": "polite" });
  const legend = h(".legend");
  const working = h(".working", { role: "status" });
  const waiting = new Map();
  let clock = null;

  const bench = {
    root,
    get writtenIn() {
      return model.get("_page").written_in;
    },
    get language() {
      return model.get("_page").language;
    },
    request(name, ...args) {
      const id = Math.random();
      root.setAttribute("aria-busy", true);
      const start = performance.now();
      clock ??= setInterval(() => (working.textContent = `Working… ${Math.round((performance.now() - start) / 1000)} s`), 1000);
      const message = { id, name, arguments: args };
      const whole = new Blob([JSON.stringify(message)]);
      if (whole.size > PART) sendInParts(model, { id }, whole);
      else model.send(message);
      return new Promise((resolve) => waiting.set(id, resolve));
    },
    async ask(name, ...args) {
      const { answer, error } = await bench.request(name, ...args);
      if (error) {
        for (const pane of [panel, player, passes]) pane.show(model.get("_page")); // takes a refused value out of its field
        news.replaceChildren(h("span.error", { role: "alert" }, `Not done: ${error.message}`));
      }
      return answer;
    },
    select: (key, adding) => bench.ask("select", adding ? [...model.get("_page").selection.slice(0, 1), key] : [key]),
    /** While the text is being edited, any other edit would be lost when it is applied. */
    lock(on) {
      root.classList.toggle("tfk-writing", on);
      for (const part of root.querySelectorAll(".tfk-toolbar, .tfk-split, .tfk-transport, .tfk-drawing, .tfk-kept, .tfk-versions, .tfk-tabs")) part.inert = on;
    },
    announce: (text) => (spoken.textContent = text ?? ""),
  };
  const [canvas, source, panel] = [makeCanvas(bench), makeSource(bench), makePanel(bench)];
  const [toolbar, player, passes] = [makeToolbar(bench, canvas), makePlayer(bench), makePasses(bench)];
  const partition = makePartitionBar(bench);
  const drawer = makeDrawer(panel.controls, source);
  const keeper = makeKeeper(bench, model);

  /** A line of the news, in which each name selects what it names. */
  function linked(line, keys) {
    return line.split(/([.,:;]*(?:\s|$))/).map((word) =>
      keys.has(word) ? h("button.name", { type: "button", onclick: () => bench.ask("select", [keys.get(word)], true) }, word) : word);
  }

  function show() {
    const page = model.get("_page");
    root.classList.toggle("tfk-hlo", page.language === "HLO");
    root.classList.toggle("tfk-lanes", Boolean(page.partition));
    root.classList.toggle("tfk-staged", Boolean(page.passes));
    const sample = ([markup, words]) => h("span", {}, picture(markup, { width: 32, height: 20, "aria-hidden": true }), words);
    legend.replaceChildren(...page.picture.legend.map(sample));
    solved.textContent = page.solved || page.unjudged;
    solved.classList.toggle("tfk-unjudged", Boolean(page.unjudged));
    news.replaceChildren(...page.news.map((line) => h("span", {}, linked(line, new Map(page.named)))));
    for (const pane of [toolbar, partition, player, passes, drawer, panel, canvas]) pane.show(page); // the canvas gets the room that is left
  }

  function fill() {
    source.fill(model.get("_source"));
    source.show(model.get("_page"));
  }

  function receive(reply) {
    waiting.get(reply.id)?.(reply);
    waiting.delete(reply.id);
    root.setAttribute("aria-busy", waiting.size > 0);
    if (!waiting.size) [clock, working.textContent] = [clearInterval(clock), ""];
  }

  root.onkeydown = (event) => {
    const typing = event.target.matches("input:not([type=checkbox], [type=range]), textarea");
    if (event.key === "Escape" && typing) canvas.element.focus({ preventScroll: true });
    if (event.target.matches("select, input") && /^(Arrow|Home|End)/.test(event.key)) event.stopPropagation(); // or the notebook moves on
    if (typing) return;
    if (event.key === "/") root.querySelector("[data-id=search]").focus();
    else if (event.key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey)) bench.ask(event.shiftKey ? "redo" : "undo");
    else return;
    event.preventDefault();
  };
  root.addEventListener("mousedown", (event) => {
    if (!event.shiftKey) return;
    event.stopPropagation(); // a shift-click would otherwise select notebook cells, or text
    if (!event.target.matches("input, textarea")) event.preventDefault();
  });
  root.append(
    toolbar.element, partition.element, player.element, passes.bar,
    h(".stage", {},
      h(".drawing", {}, panel.strip, canvas.element, h(".key", {}, legend, canvas.zoomButtons), passes.diff),
      h(".panel", {}, panel.why, drawer.element, passes.list),
      toolbar.sheet, working),
    h(".foot", {}, news, toolbar.versions), solved, keeper.element, spoken);
  el.append(root);
  const handlers = { "change:_page": show, "change:_source": fill, "change:_kept": keeper.show, "msg:custom": receive };
  for (const [event, handler] of Object.entries(handlers)) model.on(event, handler);
  fill();
  show();
  keeper.show();
  requestAnimationFrame(() => source.show(model.get("_page")));
  return () => {
    for (const [event, handler] of Object.entries(handlers)) model.off(event, handler);
    clearInterval(clock);
    canvas.close();
    panel.close();
  };
}
