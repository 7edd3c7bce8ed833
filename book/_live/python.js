// The page's side of worker.js, and a workbench that is driven through it. _ext/live.py joins this to the package's page.

const HERE = document.currentScript.src;
const FROM_DISK = location.protocol === "file:";
const HOW_TO_SERVE = "this page was opened from disk, where a browser will not start Python. " +
  "To make it live, run “python -m http.server -b 127.0.0.1” in the book’s folder, and open the address that it prints";

const python = (() => {
  const waiting = new Map();
  const notice = h(".starting", { role: "status" }, "Starting Python in your browser… What you do meanwhile is not lost.");
  let worker = null;
  let failure = FROM_DISK && HOW_TO_SERVE;
  let calls = 0;

  function settle({ id, answer, error }) {
    const { resolve, reject } = waiting.get(id);
    waiting.delete(id);
    notice.remove();
    if (error) reject(new Error(error));
    else resolve(answer);
  }

  function start() {
    if (worker || failure) return;
    worker = new Worker(new URL("worker.js", HERE), { type: "module" });
    worker.onmessage = ({ data }) => settle(data);
    worker.onerror = () => {
      failure = "Python could not be started. Check the connection, and reload the page";
      for (const id of waiting.keys()) settle({ id, error: failure });
    };
  }

  /** `call` is the name of a function of kernel.py, and its arguments. */
  function ask(call, attached = {}) {
    if (failure) return Promise.reject(new Error(failure));
    start();
    if (!calls) document.body.append(notice);
    const id = ++calls;
    worker.postMessage({ id, call, ...attached });
    return new Promise((resolve, reject) => waiting.set(id, { resolve, reject }));
  }

  return { start, ask };
})();

const sentence = (words) => `${words[0].toUpperCase()}${words.slice(1)}.`;

/** Draw a workbench in `el`, with a line below it. `open` resolves once Python has that workbench under `key`. */
function liveWorkbench(el, key, traits, open = async () => {}) {
  const words = h("span", { role: "status" }, FROM_DISK ? sentence(HOW_TO_SERVE) : "");
  const address = h("input", { readOnly: true, hidden: true, "aria-label": "The link", onfocus: () => address.select() });
  const place = h("");

  async function ask(call, attached) {
    await open();
    return python.ask(call, attached);
  }

  function carryOut(message, buffers) {
    if (!address.hidden) [address.hidden, words.textContent] = [true, ""]; // the link is of an earlier state
    return ask(["act", key, message], { buffers });
  }

  async function share() {
    try {
      address.value = new URL(`../playground.html#shared=${await ask(["link", key])}`, HERE);
      address.hidden = false;
      const copied = await navigator.clipboard?.writeText(address.value).then(() => true, () => false);
      words.textContent = `${copied ? "Copied. " : ""}The link holds the program and your edits.`;
    } catch (error) {
      words.textContent = sentence(error.message);
    }
  }

  el.replaceChildren(place, h(".share", {}, words, address, !FROM_DISK && button("link", "Copy link", share)));
  return host(place, traits, carryOut);
}
