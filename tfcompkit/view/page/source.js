// The text pane: highlighted lines that select their op, and an editor that points at its errors.

const TOKENS = /(?<comment>\/\/.*)|(?<op>"[a-z_]+\.[\w.]+"(?=\()|(?<![#!{\w])(?:stablehlo|[cm]hlo|sdy)\.\w+\b(?! =))|(?<string>"(?:[^"\\]|\\.)*")|(?<value>[%^][\w$.#-]+)|(?<symbol>@[\w$.]+)|(?<type>(?:tensor|![\w.]+)(?:<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>)?)|(?<keyword>\b(?:module|func\.func|return|wraps|tf_(?:executor|device)\.[\w.]+))/g;

const HLO_TOKENS = /(?<comment>\/\/.*)|(?<string>"(?:[^"\\]|\\.)*")|(?<keyword>\b(?:HloModule|ENTRY|ROOT)\b)|(?<type>\b[a-z]\w*\[[^\]]*\](?:\{[\d:][^}]*\})?)|(?<op>(?<= )[a-z][a-z\d-]*(?=\())|(?<value>[\w%.-]+(?= = ))/g;

function highlighted(text, language) {
  const parts = [];
  let at = 0;
  for (const match of text.matchAll(language === "HLO" ? HLO_TOKENS : TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(text.slice(at, match.index), h(`span.${kind}`, {}, match[0]));
    at = match.index + match[0].length;
  }
  return [...parts, text.slice(at)];
}

function makeSource(bench) {
  const lines = h(".lines", { tabIndex: -1 });
  const editor = h("textarea.editor", { spellcheck: false, wrap: "off", "aria-label": "The program's text" });
  const numbers = h(".numbers", { "aria-hidden": true });
  const editing = h(".editing", { hidden: true }, numbers, editor);
  const fault = h(".fault", { role: "alert", hidden: true });
  const head = h(".group");
  let marked = null;

  function setEditing(on) {
    [lines.hidden, editing.hidden, fault.hidden] = [on, !on, true];
    bench.lock(on);
    const buttons = on
      ? [button("cancel", "Cancel", () => setEditing(false)), button("apply", "Apply", apply, { title: "Ctrl+Enter" })]
      : [button("edit-text", "Edit text", start)];
    refill(head, buttons);
  }

  function number(faulty) {
    const count = editor.value.split("\n").length;
    numbers.replaceChildren(...Array.from({ length: count }, (_, n) => h(n + 1 === faulty ? ".faulty" : "", {}, n + 1)));
    numbers.scrollTop = editor.scrollTop;
  }

  async function start() {
    const text = await bench.ask("text");
    if (text === undefined) return;
    editor.value = text;
    setEditing(true);
    number();
    editor.setSelectionRange(0, 0);
    editor.focus({ preventScroll: true });
  }

  async function apply() {
    const { error } = await bench.request("rewrite", editor.value);
    if (!error) return setEditing(false);
    fault.textContent = (error.line ? `Line ${error.line}, column ${error.column}: ` : "") + error.message;
    fault.hidden = false;
    number(error.line);
    if (!error.line) return;
    const start = editor.value.split("\n").slice(0, error.line - 1).reduce((sum, line) => sum + line.length + 1, 0);
    editor.focus({ preventScroll: true });
    editor.setSelectionRange(start + error.column - 1, start + error.column);
    editor.scrollTop = numbers.children[error.line - 1].offsetTop - numbers.offsetTop - editor.clientHeight / 2;
    editor.scrollLeft = Math.max(0, error.column * 7 - editor.clientWidth / 2);
  }

  editor.oninput = () => number();
  editor.onscroll = () => (numbers.scrollTop = editor.scrollTop);
  editor.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault(); // the notebook cancels Enter in any case, so the line break is put in by hand
    if (event.ctrlKey || event.metaKey) apply();
    else document.execCommand("insertText", false, "\n");
  });
  lines.onclick = (event) => {
    const key = event.target.closest(".tfk-line")?.dataset.key;
    if (key && (event.shiftKey || getSelection().isCollapsed)) bench.select(key, event.shiftKey);
  };

  function fill(source) {
    const numbered = source.some(([, , line]) => line);
    const row = ([text, key, line], place) => {
      const code = h("code", {}, highlighted(text.trimStart(), bench.writtenIn));
      code.style.paddingLeft = `${(text.length - text.trimStart().length) / 2 + 2}ch`;
      return h(".line", { "data-key": key }, h("i", {}, numbered ? line : place + 1), code);
    };
    lines.replaceChildren(...source.map(row));
  }

  function show({ lines: selection, entry }) {
    const chosen = [...lines.children].filter((line) => line.classList.toggle("tfk-chosen", selection.includes(line.dataset.key)));
    const start = marked === null && [...lines.children].find((line) => line.dataset.key === entry);
    const last = chosen.findLast((line) => line.dataset.key === selection.at(-1)) || start;
    if (last && marked !== String(selection) && lines.clientHeight) {
      marked = String(selection);
      const top = last.offsetTop - lines.scrollTop;
      if (top < 0 || top + last.offsetHeight > lines.clientHeight) lines.scrollTop = last.offsetTop - lines.clientHeight / 3;
    }
  }

  setEditing(false);
  return { element: h(".source", {}, lines, editing, fault), buttons: head, fill, show };
}
