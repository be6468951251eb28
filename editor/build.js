// Bundles the editor into the package's static files, with the licences of what went into it.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const target = "../app/warpgrade/http/pages/static/editor";
const { metafile } = await build({
  entryPoints: ["src/editor.js"],
  outfile: `${target}.js`,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2020",
  metafile: true,
  banner: { js: "/* Built from CodeMirror 6. The licences are in editor.licences.txt. */" },
});
const folders = Object.keys(metafile.inputs).flatMap((path) => path.match(/.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []);
const licences = [...new Set(folders)].sort().map((folder) => {
  return `${folder.replace(/.*node_modules\//, "")}\n\n${readFileSync(`${folder}/LICENSE`, "utf8")}`;
});
writeFileSync(`${target}.licences.txt`, licences.join("\n\n"));
