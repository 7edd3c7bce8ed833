// The bar of the Run view: play, step, scrub, and choose how the schedule goes on. Below it are the inputs.

const FEW_FIELDS = 3; // so many are shown unasked

function makePlayer(bench) {
  const element = h(".bar.transport", { hidden: true });
  let state = null;
  let playing = false;
  let opened = null; // whether the inputs are shown, once the user has said
  const act = (...args) => bench.ask("play", ...args);
  const stop = (...args) => ((playing = false), act(...args));

  async function play() {
    playing = !playing;
    paint();
    if (playing && state.at === state.count) await act("go", 0);
    while (playing && state && state.at < state.count && element.isConnected) {
      await new Promise((resolve) => setTimeout(resolve, Math.max(40, Math.min(450, 8000 / state.count))));
      if (playing && state) await act("go", state.at + Math.ceil(state.count / 200));
    }
    playing = false;
    paint();
  }

  function paint() {
    element.hidden = !state;
    if (!state) return;
    const { at, count, written, capacity, fields, needed, samples } = state;
    const go = (id, label, to, title) => button(`run:${id}`, label, () => stop("go", to), { disabled: to < 0 || to > count || to === at, title });
    const slider = h("input.slider", { type: "range", min: 0, max: count, value: at, "data-id": "run:at", "aria-label": "Step" });
    slider.onchange = () => stop("go", Number(slider.value));
    const buffer = h("input.field", { "data-id": "run:capacity", inputMode: "numeric", ...typing(capacity, (text) => stop("capacity", text)) });
    const isOpen = fields.length > 0 && (opened ?? (needed || fields.length <= FEW_FIELDS));
    const toggle = () => ((opened = !isOpen), paint());
    refill(element,
      h(".segments", {},
        go("start", "Start", 0), go("back", "Back", at - 1), go("step", "Step", at + 1),
        button("run:play", playing ? "Pause" : "Play", play, { disabled: !count }), go("end", "End", count)),
      slider, h("span.count", {}, `${at} of ${count}`),
      h(".segments", {},
        button("run:written", "As written", () => stop("written"), { "aria-pressed": written, title: "Each device follows the text" }),
        button("run:shuffle", "Any order", () => stop("shuffle"), { "aria-pressed": !written, title: "Another order that the edges allow, at random" })),
      button("run:search", "Try all orders", () => stop("search")),
      capacity !== null && h("label.toggle", { title: "How many sends a channel buffers. In XLA: none." }, h("span", {}, "Buffer"), buffer),
      fields.length > 0 && button("run:inputs", "Inputs", toggle, { "aria-expanded": isOpen, "aria-pressed": isOpen, title: "Give the inputs, and the variables' first values" }),
      isOpen && button("run:samples", "Samples", () => stop("samples"), { disabled: !samples, title: "Give each empty field a simple value" }),
      isOpen && inputs());
  }

  function inputs() {
    const { fields, unlisted } = state;
    const field = ({ id, name, kind, type, text, hint }) =>
      h("label.toggle", { title: `The ${kind} ${name}${type && `, ${type}`}. Type a number, lists such as [[1, 2], [3, 4]], or range(8)` },
        h("span", {}, name),
        h("input.field", { "data-id": `run:${id}`, placeholder: hint, spellcheck: false, ...typing(text, (typed) => stop("give", [id, typed])) }));
    return h(".inputs", { role: "group", "aria-label": "Inputs" },
      fields.map(field),
      unlisted > 0 && h("span.quiet", {}, `and ${unlisted} more, which tfcompkit.run can give`));
  }

  function show(page) {
    state = page.run;
    const scrolled = element.querySelector(".tfk-inputs")?.scrollTop;
    paint();
    element.querySelector(".tfk-inputs")?.scrollTo(0, scrolled);
  }

  return { element, show };
}
