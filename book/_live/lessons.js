// A lesson's workbenches are drawn at once, as the build found them. Python starts when one is first touched.

document.querySelectorAll(".tfk-live").forEach((el, key) => {
  const { recipe, traits } = JSON.parse(el.dataset.workbench);
  let opened = null;
  const open = () => (opened ??= python.ask(["open_lesson", key, ...recipe]));
  liveWorkbench(el, key, traits, open);
  // A finger that lands on it may only be scrolling. If this fails, the action that follows says why.
  el.addEventListener("pointerdown", (event) => event.pointerType !== "touch" && open().catch(() => {}), { capture: true });
});
