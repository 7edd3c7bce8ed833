// What a page needs of the notebook around it: a way for large messages, and a place for edits.

const PART = 1 << 20; // Jupyter hangs up on a message of over 10 MiB

/** Send a file or a blob. messages.py joins the parts. */
async function sendInParts(model, message, blob) {
  let at = 0;
  do {
    const part = await blob.slice(at, (at += PART)).arrayBuffer();
    model.send({ ...message, size: blob.size }, undefined, [part]);
  } while (at < blob.size);
}

/** Write records into the metadata of a cell, and say whether there is such a cell. keeping.py reads them. */
function writeRecords(model, { cell: id, records }) {
  const cell = [...(model.widget_manager?.context?.model.cells ?? [])].find((other) => other.id === id);
  if (!cell) return false;
  const all = Object.entries({ ...cell.getMetadata("tfcompkit"), ...records }).filter(([, text]) => text);
  if (all.length) cell.setMetadata("tfcompkit", Object.fromEntries(all));
  else cell.deleteMetadata("tfcompkit");
  return true;
}

/** The line that tells of edits which came back, which can be brought back, or which cannot be kept. */
function makeKeeper(bench, model) {
  const element = h(".kept", { role: "status" });

  function show() {
    const kept = model.get("_kept");
    if (!kept) return; // outside a notebook
    const atRisk = Object.values(kept.records).some(Boolean);
    const unkept = atRisk && "Edits made here are not saved with the notebook. Keep them with Copy as code.";
    const isWritten = Object.keys(kept.records).length === 0 || writeRecords(model, kept);
    const words = [isWritten ? kept.note : unkept, kept.offer].filter(Boolean).join(" ");
    refill(element, words && h("span", {}, words), kept.offer && [
      button("take-offer", "Apply here", () => bench.ask("take_offer")),
      button("discard-offer", "Discard", () => bench.ask("discard_offer")),
    ]);
  }

  return { element, show };
}
