// For dot.py in a browser, which has no wasmtime and can run Graphviz's WebAssembly itself.

(wasm) => {
  const [OK, NO_SUCH_FILE] = [0, 8];
  const words = () => new DataView(graphviz.memory.buffer);
  const bytes = () => new Uint8Array(graphviz.memory.buffer);

  // Graphviz finds an empty environment, and no files.
  const system = {
    environ_sizes_get(count, size) {
      for (const address of [count, size]) words().setUint32(address, 0, true);
      return OK;
    },
    random_get: () => OK,
    proc_exit() {
      throw new Error("Graphviz gave up");
    },
  };
  const calls = new Proxy(system, { get: (known, name) => known[name] ?? (() => NO_SUCH_FILE) });
  const graphviz = new WebAssembly.Instance(new WebAssembly.Module(wasm), { wasi_snapshot_preview1: calls }).exports;

  function stored(text) {
    const encoded = new TextEncoder().encode(`${text}\0`);
    const address = graphviz.malloc(encoded.length);
    bytes().set(encoded, address);
    return address;
  }

  function render(source, { format }) {
    const texts = [source, format, "dot"].map(stored);
    const size = graphviz.malloc(4);
    const start = graphviz.graphviz_render(...texts, size);
    if (!start) throw new Error("Graphviz refused the graph");
    const output = new TextDecoder().decode(bytes().subarray(start, start + words().getUint32(size, true)));
    for (const address of [start, size, ...texts]) graphviz.graphviz_free(address);
    return output;
  }

  return { render };
};
