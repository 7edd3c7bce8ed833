// Python, away from the page's own thread. It takes the page's calls one at a time, in order.

import { loadPyodide } from "./pyodide.mjs";

const DROPPED = "/the dropped files";
const MOST_BYTES = 256e6; // of one file, also once it is unzipped
const started = start();

async function start() {
  const packages = fetch("packages.zip", { cache: "no-cache" }).then((response) => {
    if (!response.ok) throw new Error(`packages.zip: ${response.status} ${response.statusText}`);
    return response.arrayBuffer();
  });
  const env = { TFCOMPKIT_QUIET: "1", TFCOMPKIT_MAX_FILE_BYTES: String(MOST_BYTES) };
  const [pyodide, archive] = await Promise.all([loadPyodide({ env }), packages]);
  pyodide.unpackArchive(archive, "zip", { extractDir: pyodide.runPython("import site; site.getsitepackages()[0]") });
  pyodide.pyimport("stand_ins").install();
  return { FS: pyodide.FS, serve: pyodide.pyimport("kernel").serve };
}

let drops = 0;

/** Python reads of them only what it needs, so a model's weights cost nothing. */
function mount(FS, files) {
  const folder = `/drops/${++drops}${DROPPED}`;
  FS.mkdirTree(folder);
  FS.mount(FS.filesystems.WORKERFS, { blobs: files }, folder);
  return folder;
}

onmessage = async ({ data: { id, call, buffers = [], files } }) => {
  try {
    const { FS, serve } = await started;
    const request = JSON.stringify(files ? [...call, mount(FS, files)] : call);
    postMessage({ id, ...JSON.parse(serve(request, ...buffers)) });
  } catch (error) {
    postMessage({ id, error: `Python has stopped (${error.message}). Reload the page` });
  }
};
