// The playground: files, pasted text, an example or a link, to a report and a workbench.

const KEY = "playground";

/** A dropped file, or all that a dropped folder holds, as worker.js mounts them. */
async function filesOf(entry) {
  if (entry.isFile) return [{ name: entry.fullPath.slice(1), data: await new Promise((...then) => entry.file(...then)) }];
  const reader = entry.createReader();
  const files = [];
  for (;;) {
    const batch = await new Promise((...then) => reader.readEntries(...then));
    if (!batch.length) return files;
    for (const inner of batch) files.push(...(await filesOf(inner)));
  }
}

function playground(el) {
  const status = h("p.status", { role: "status" }, FROM_DISK ? sentence(HOW_TO_SERVE) : "");
  const report = h(".report");
  const bench = h("");
  let close = null;
  let latest = null;

  async function fillReport() {
    const asked = latest;
    const card = h("", {}, "Making the report…");
    report.replaceChildren(card);
    await python.ask(["report", KEY]).then(
      (markup) => (card.innerHTML = markup), // report.py has escaped the program's text
      (error) => (card.textContent = `No report: ${error.message}.`));
    if (asked === latest) report.append(button("report", "Report again, with your edits", fillReport));
  }

  /** Nothing of the last program stays, since it would be taken for this one's. */
  async function open(title, [name, ...rest], listing) {
    const asked = (latest = Symbol());
    close?.();
    close = null;
    for (const part of [report, bench]) part.replaceChildren();
    status.replaceChildren(`Reading ${title}…`);
    try {
      const files = await listing;
      if (asked !== latest) return;
      const { traits } = await python.ask([name, KEY, ...rest], { files });
      if (asked !== latest) return;
      await fillReport();
      if (asked !== latest) return;
      status.replaceChildren(h("b", {}, title));
      close = liveWorkbench(bench, KEY, traits);
      (name === "open_link" ? bench : status).scrollIntoView({ behavior: "smooth" });
    } catch (error) {
      if (asked === latest) status.replaceChildren(h("span.refusal", { role: "alert" }, error.message));
    }
  }

  /** Of the reader's own choice, so the link that the page came from no longer holds. */
  function choose(...what) {
    history.replaceState(null, "", location.pathname);
    open(...what);
  }

  function openFiles(names, listing) {
    if (!names.length) return;
    const title = names.length === 1 ? names[0] : `${names.length} files`;
    choose(title, ["open_files"], listing);
  }

  function openPicked(picked) {
    const files = [...picked].map((data) => ({ name: data.webkitRelativePath || data.name, data }));
    openFiles([...new Set(files.map(({ name }) => name.split("/")[0]))], files);
  }

  const openText = (text) => choose("The pasted text", ["open_text", text]);

  function take(event, transfer) {
    const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const text = transfer.getData("text/plain");
    event.preventDefault();
    if (entries.some((entry) => entry.isDirectory)) {
      openFiles(entries.map((entry) => entry.name), Promise.all(entries.map(filesOf)).then((lists) => lists.flat()));
    } else if (transfer.files.length) openPicked(transfer.files);
    else if (text) openText(text);
  }

  function followLink() {
    const [, fragment] = location.hash.match(/^#shared=(.*)/) ?? [];
    if (fragment !== undefined) open("The shared program", ["open_link", fragment]);
  }

  function picker(id, label, properties) {
    const input = h("input", { type: "file", hidden: true, "data-id": id, ...properties });
    input.onchange = () => {
      openPicked(input.files);
      input.value = ""; // or picking the same file again would go unnoticed
    };
    return [button(`pick-${id}`, label, () => input.click()), input];
  }

  const examples = choice("example", "Open an example", [["", "An example…"], ...EXAMPLES.map((name) => [name, name])], "", (name) => {
    examples.value = "";
    choose(name, ["open_example", name]);
  });
  const typed = h("textarea", { "data-id": "text", rows: 3, spellcheck: false, "aria-label": "A program's text" });
  typed.placeholder = "Drop files or a folder anywhere on this page, or paste a program or a log here";
  const zone = h(".drop", { onfocusin: python.start }, typed,
    h(".ways", {},
      button("open-text", "Open the text", () => openText(typed.value)),
      picker("files", "Choose files…", { multiple: true }),
      picker("folder", "Choose a folder…", { webkitdirectory: true }),
      examples));

  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    zone.classList.add("tfk-over");
    python.start();
  });
  for (const name of ["dragleave", "drop"]) document.addEventListener(name, () => zone.classList.remove("tfk-over"));
  document.addEventListener("drop", (event) => hasFiles(event) && take(event, event.dataTransfer));
  document.addEventListener("paste", (event) => {
    const isForAField = event.target.closest("input, textarea, .tfk");
    if (!isForAField || (event.target === typed && event.clipboardData.files.length)) take(event, event.clipboardData);
  });
  addEventListener("hashchange", followLink);
  el.replaceChildren(zone, status, report, bench);
  followLink();
}

document.querySelectorAll(".tfk-playground").forEach(playground);
