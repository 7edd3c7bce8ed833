// Stands in for the kernel on a saved page. It only looks up the states that recording.py worked out.

const NOT_RECORDED = "this saved page holds only the states near its start. Undo, or open it in a notebook to go further";

async function replay(el, packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const text = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
  const { parts, settings, start } = await text.json();
  const handlers = {};
  const history = [{ setting: start[0], ...whole(start[1]) }];
  let at = 0;

  function whole(number) {
    const part = parts[number];
    if (Array.isArray(part)) return part[0] === "text" ? part.slice(1).map(whole).join("") : part.slice(1).map(whole);
    return part && typeof part === "object" ? Object.fromEntries(Object.entries(part).map(([name, item]) => [name, whole(item)])) : part;
  }

  /** A long slider has only some of its places. Take the nearest that lies the way it was moved. */
  function nearest(moves, [name, which, to], { stage, run }) {
    const from = stage?.number ?? run?.at;
    const places = Object.keys(moves).map((label) => JSON.parse(label))
      .filter((move) => move.length === 3 && move[0] === name && move[1] === which && (move[2] - from) * (to - from) > 0);
    return (name === "step" || which === "go") && places.sort((a, b) => Math.abs(a[2] - to) - Math.abs(b[2] - to))[0];
  }

  function next(action) {
    const { setting, page } = history[at];
    const [own, anchor] = [settings[setting], settings[settings[setting].anchor]];
    if (action[0] === "select") {
      const keys = JSON.stringify([...new Set(action[1])]);
      const found = [setting, own.anchor].find((number) => keys in settings[number].pages);
      return found === undefined ? NOT_RECORDED : { setting: found, ...whole(settings[found].pages[keys]) };
    }
    const label = JSON.stringify(action[0] === "control" ? [...action.slice(0, 2), action[2] ?? null, page.selection] : action);
    const shared = action[1] === "pick" ? {} : anchor.moves;
    const [number, arrival] = own.moves[label] ?? shared[label] ?? shared[JSON.stringify(nearest(shared, action, page))] ?? [];
    if (number === undefined || number < 0) return number ? whole(arrival) : NOT_RECORDED;
    const state = { setting: number, ...whole(arrival) };
    const kept = settings[number].pages[JSON.stringify(page.selection)];
    if (kept === undefined || state.page.stage || page.stage || String(state.page.selection) === String(page.selection)) return state;
    const same = whole(kept); // the move was recorded with another selection
    return { ...state, page: { ...same.page, news: state.page.news } };
  }

  function search(words) {
    const keys = Object.keys(settings[settings[history[at].setting].anchor].pages).map((label) => JSON.parse(label));
    const hits = keys.filter(([key, more]) => key?.startsWith("op:") && !more).map(([key]) => ({ key, name: decodeURIComponent(key.slice(3)), about: "" }));
    return hits.filter(({ name }) => name.toLowerCase().includes(words.toLowerCase()));
  }

  function answer(name, args) {
    if (name === "search") return { answer: search(...args) };
    const travel = { undo: Math.max(at - 1, 0), redo: Math.min(at + 1, history.length - 1), reset: 0 }[name];
    const state = travel === undefined && next([name, ...args]);
    if (typeof state === "string") return { error: { message: state } };
    if (!state) at = travel;
    else if (at && (name === "select" || settings[state.setting].anchor === settings[history[at].setting].anchor)) history[at] = state;
    else history.splice(++at, Infinity, state);
    handlers["change:_source"]();
    handlers["change:_page"]();
    return {};
  }

  const model = {
    get: (name) => ({ _source: history[at].source, _page: { ...history[at].page, can: { undo: at > 0, redo: at < history.length - 1 } } })[name],
    on: (event, handler) => (handlers[event] = handler),
    send: ({ id, name, arguments: args }) => queueMicrotask(() => handlers["msg:custom"]({ id, ...answer(name, args) })),
  };
  el.replaceChildren();
  render({ model, el });
  el.firstChild.classList.add("tfk-saved");
}
