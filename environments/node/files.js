// Finds the file that a package is entered by.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const SCRIPT = /\.[cm]?js$/;
const TYPESCRIPT = /\.([cm]?ts|tsx)$/;
const USUAL_NAMES = ["index.js", "index.mjs", "index.cjs", "main.js"];
// A build's result goes before its source.
const PROJECT_NAMES = ["dist/", "build/", "", "src/"].flatMap((folder) =>
  ["index", "main", "server", "app"].flatMap((name) =>
    [".js", ".ts"].map((end) => folder + name + end),
  ),
);

class LoadError extends Error {}

const isCode = (name) => SCRIPT.test(name) || TYPESCRIPT.test(name);

function findFile(folder, file, entrypoint) {
  const entries = fs.readdirSync(folder).sort();
  const isFile = (name) =>
    fs.statSync(path.join(folder, name), { throwIfNoEntry: false })?.isFile();
  const wanted = file ? namesFor(file, entrypoint) : defaultNames(folder, entries);
  const found = wanted.find((name) => name && isCode(name) && isFile(name));
  if (found) return path.join(folder, found);
  const unbuilt = manifestOf(folder).scripts?.build && !entries.includes("node_modules");
  throw new LoadError(
    `the package has no ${file || "index"}.js, .mjs, .cjs or .ts (it holds: ` +
      `${entries.slice(0, 20).join(", ") || "nothing"}); set --entrypoint to FILE or FILE.EXPORT` +
      (unbuilt ? ", or give the folder with --src, so that its build script runs" : ""),
  );
}

function namesFor(file, entrypoint) {
  const modules = process.env.LOAD_ESM === "false" ? [".cjs", ".mjs"] : [".mjs", ".cjs"];
  const endings = [".js", ...modules, "/index.js", ".ts", ".mts", ".cts", ".tsx", "/index.ts"];
  return [entrypoint, ...endings.map((ending) => file + ending)];
}

function defaultNames(folder, entries) {
  const manifest = manifestOf(folder);
  const main = String(manifest.main ?? "");
  const scripts = entries.filter((entry) => SCRIPT.test(entry));
  const own = scripts.filter((script) => !/^\.|\.config\./.test(script));
  const started = String(manifest.scripts?.start ?? "").split(/\s+/);
  return [
    main,
    main && `${main}.js`,
    ...USUAL_NAMES,
    // Fission takes the first script, which says little once there are several.
    ...(own.length === 1 ? own : started),
    own[0],
    ...PROJECT_NAMES,
    ...entries.filter((entry) => TYPESCRIPT.test(entry) && !/\.(config|d)\./.test(entry)),
    scripts[0],
  ];
}

function manifestOf(folder) {
  try {
    return JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8").trim()) ?? {};
  } catch {
    return {};
  }
}

module.exports = { LoadError, TYPESCRIPT, findFile, isCode };
