// The button of the upload control.

function render({ model, el }) {
  const input = h("input", { type: "file", hidden: true, onchange: send });
  const open = h("button", { className: "jupyter-button widget-button", onclick: () => input.click() }, "Open a dump");

  async function send() {
    const [file] = input.files;
    if (!file) return;
    const message = { id: Math.random(), name: file.name };
    const refuse = (refusal) => model.send({ ...message, refusal });
    if (file.size > model.get("_most_bytes")) refuse("size");
    else await sendInParts(model, message, file).catch(() => refuse("unreadable"));
    input.value = ""; // or picking the same file again would go unnoticed
  }

  el.append(open, input);
}
