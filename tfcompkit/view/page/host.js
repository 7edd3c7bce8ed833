// A workbench outside Jupyter: on a saved page, or in the book.

/**
 * Draw a workbench from its first traits. `carryOut(message, buffers)` takes the place of the kernel: it resolves to
 * the traits that changed and the replies, or fails with the words to show.
 */
function host(el, traits, carryOut) {
  const handlers = {};

  function receive({ changed, replies }) {
    Object.assign(traits, changed);
    for (const name of Object.keys(changed)) handlers[`change:${name}`]?.();
    for (const reply of replies) handlers["msg:custom"](reply);
  }

  const model = {
    get: (name) => traits[name],
    on: (event, handler) => (handlers[event] = handler),
    off: (event) => delete handlers[event],
    send(message, _, buffers = []) {
      const refuse = (error) => handlers["msg:custom"]({ id: message.id, error: { message: error.message } });
      carryOut(message, buffers).then(receive, refuse);
    },
  };
  el.replaceChildren();
  return render({ model, el });
}
