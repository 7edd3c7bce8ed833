// Runs pack.py on Pyodide, under Node, when the book is built. The arguments name the folders that it sees.

import { pathToFileURL } from "node:url";

const [pyodideFolder, repository, parts, out] = process.argv.slice(2);
const { loadPyodide } = await import(pathToFileURL(`${pyodideFolder}/pyodide.mjs`));
const pyodide = await loadPyodide({ env: { TFCOMPKIT_QUIET: "1" } });
for (const [place, folder] of Object.entries({ "/repository": repository, "/parts": parts, "/out": out })) {
  pyodide.mountNodeFS(place, folder);
}
try {
  pyodide.runPython('import runpy; runpy.run_path("/repository/book/_live/pack.py")');
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
