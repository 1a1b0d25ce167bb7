// Imports a function's code and finds its handler.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const os = require("node:os");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { inspect } = require("node:util");
const vm = require("node:vm");
const { ADVICE, TYPES, typeOf } = require("./entrypoints");
const { LoadError, TYPESCRIPT, findFile, isCode } = require("./files");
const { OwnServer } = require("./listening");
const { provideFor } = require("./provided");

const OWN_MODULES = path.join(__dirname, "node_modules");
const WRAPPER = ["exports", "require", "module", "__filename", "__dirname"];
// What CommonJS makes of an ES module.
const MODULE_SYNTAX = /import statement|'export'|import\.meta|await is only|already been declared/;
const STARTS_SERVER = /\.listen\(|\bserve\(/;
// For a file that has no default export.
const USUAL_EXPORTS = ["app", "handler", "fetch"];

class Source {
  #path;
  #name;
  // The folder in which stack traces show the code.
  #home;
  #isNamed;
  #privateFolder = process.cwd();

  // `options` is the `fissile` object of the order to specialize.
  constructor(filepath, options) {
    this.options = options;
    this.#path = this.#home = filepath;
    this.#isNamed = isCode(options.sourceName);
    this.#name = this.#isNamed ? path.basename(options.sourceName) : "function.js";
  }

  // The entry point, its type, and the holder of a server that the code starts by itself.
  async load(entrypoint) {
    const given = this.options.entrypointType;
    if (given && !TYPES.includes(given))
      raise(`Node.js has no entry point of type '${given}'; ${ADVICE}`);
    const [file, name] = entrypoint.replace(/^\.\//, "").split(".");
    const isFolder = fs.statSync(this.#path).isDirectory();
    if (isFolder) this.#home = fs.realpathSync(this.#path);
    const found = isFolder ? findFile(this.#home, file, entrypoint) : this.#name;
    const code = fs.readFileSync(isFolder ? found : this.#path, "utf8");
    // An app may name files by relative paths as it is imported, before its type is known.
    if (isFolder && (given ? given !== "fission" : looksLikeApp(code))) process.chdir(this.#home);
    provideFor(this.#path);
    const own = new OwnServer();
    let type = "";
    try {
      const exported = await (isFolder ? importFile(found, this.#home) : this.#loadLoneFile(code));
      const wanted = name && !(isCode(`.${name}`) && !exportOf(exported, name)) ? name : "";
      let entry = entryIn(exported, wanted) ?? (isFolder ? registeredServer(found, wanted) : null);
      if (!entry && !wanted && STARTS_SERVER.test(code)) await own.wait();
      entry ??= (!wanted && own.server) || raise(noEntry(exported, wanted, path.basename(found)));
      const natural = entry === exported.fetch ? "fetch" : typeOf(entry);
      if (given && typeof entry !== "function" && given !== natural) {
        raise(
          `the entry point is no function, and its type is ${natural}, not ${given}; ${ADVICE}`,
        );
      }
      type = given || natural;
      return { entry, type, own };
    } finally {
      if (type === "fission") own.release();
      else if (!type) own.cancel();
      if (isFolder) process.chdir(type && type !== "fission" ? this.#home : this.#privateFolder);
    }
  }

  // The error's own line first, and then only the frames of this code.
  describe(error) {
    if (error instanceof LoadError) return `${error.message}\n`;
    if (!(error instanceof Error)) return `${inspect(error)}\n`;
    const own = (line) => line.includes(`${this.#home}/`) && !line.includes("/node_modules/");
    const lines = String(error.stack).split("\n");
    const kept = lines.filter((line) => !/^\s+at /.test(line) || own(line));
    // A syntax error's stack starts with its place.
    if (own(kept[0]) && /:\d+$/.test(kept[0])) kept[0] += `: ${error}`;
    return `${kept.join("\n").replaceAll("file://", "").replaceAll(`${this.#home}/`, "")}\n`;
  }

  // It has no extension on disk, and a stray package.json above it must not decide its kind.
  async #loadLoneFile(code) {
    if (!TYPESCRIPT.test(this.#name)) {
      try {
        return await this.#loadScript(code);
      } catch (error) {
        // A build does not keep a single file's name, so only its syntax says that it is TypeScript.
        if (this.#isNamed || error.name !== "SyntaxError" || /JSON/.test(error.message))
          throw error;
        this.#name = "function.ts";
      }
    }
    return this.#importCopy(code, this.#name, /^\s*(import|export)\b/m.test(code));
  }

  async #loadScript(code) {
    this.#home = path.dirname(this.#path);
    const filename = path.join(this.#home, this.#name);
    if (isModule(code, filename))
      return this.#importCopy(code, this.#name.replace(/\.cjs$/, ".js"), true);
    const loaded = new Module(filename);
    loaded.filename = filename;
    loaded.paths = [OWN_MODULES];
    loaded._compile(code, filename);
    return { default: loaded.exports };
  }

  #importCopy(code, name, asModule) {
    const scratch = process.env.RUNTIME_SCRATCH || os.tmpdir();
    this.#home = fs.realpathSync(fs.mkdtempSync(path.join(scratch, "function-")));
    const manifest = JSON.stringify({ type: asModule ? "module" : "commonjs" });
    fs.writeFileSync(path.join(this.#home, "package.json"), manifest);
    fs.symlinkSync(OWN_MODULES, path.join(this.#home, "node_modules"));
    fs.writeFileSync(path.join(this.#home, name), code);
    return importFile(path.join(this.#home, name), this.#home);
  }
}

function looksLikeApp(code) {
  return /["'](express|hono|koa|fastify|@google-cloud\/functions-framework)["']|\.listen\(/.test(
    code,
  );
}

function isModule(code, filename) {
  try {
    vm.compileFunction(code, WRAPPER, { filename });
    return filename.endsWith(".mjs");
  } catch (error) {
    if (MODULE_SYNTAX.test(error.message) || /^\s*(import|export)\b/m.test(code)) return true;
    throw error;
  }
}

async function importFile(file, folder) {
  if (TYPESCRIPT.test(file)) {
    const tsconfig = path.join(folder, "tsconfig.json");
    if (fs.existsSync(tsconfig)) process.env.TSX_TSCONFIG_PATH = tsconfig;
    process.setSourceMapsEnabled(true);
    require("tsx/cjs/api").register();
    (await import("tsx/esm/api")).register();
    return import(pathToFileURL(file));
  }
  try {
    return await import(pathToFileURL(file));
  } catch (error) {
    // import() does not say where an ES module's syntax error is.
    if (error instanceof SyntaxError && error.stack.startsWith("SyntaxError")) {
      const check = require("node:child_process").spawnSync(process.execPath, ["--check", file]);
      if (check.status) error.stack = String(check.stderr).replace(/\s+Node\.js v.*\s*$/, "");
    }
    throw error;
  }
}

function exportOf(exported, name) {
  return exported[name] ?? exported.default?.[name];
}

function entryIn(exported, name) {
  const inner = exported.default;
  const usual = () => [
    inner?.default,
    inner,
    ...USUAL_EXPORTS.map((each) => exportOf(exported, each)),
  ];
  return (name ? [exportOf(exported, name)] : usual()).find(typeOf);
}

// Google's framework keeps its functions in a registry, and builds the server for one.
function registeredServer(file, name) {
  try {
    const testing = Module.createRequire(file)("@google-cloud/functions-framework/testing");
    return testing.getTestServer(name || process.env.FUNCTION_TARGET);
  } catch {
    return null;
  }
}

function noEntry(exported, name, file) {
  const all = { ...exported, ...(typeof exported.default === "string" ? {} : exported.default) };
  const functions = Object.keys(all).filter((key) => key !== "default" && typeOf(all[key]));
  return (
    `${file} exports no ${name ? `function '${name}'` : "default function"} (it exports: ` +
    `${functions.join(", ") || "none"}); export it, or name another with --entrypoint FILE.EXPORT`
  );
}

function raise(message) {
  throw new LoadError(message);
}

module.exports = { Source };
