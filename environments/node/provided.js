// Makes "fissile-sdk" name this runtime's SDK, in a function that has not installed it.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { isCode } = require("./files");

const NAME = "fissile-sdk";
const SDK = require.resolve("./sdk");
const IMPORTED = /\b(from|import)[\s(]*["'`]fissile-sdk["'`]/;

const resolve = Module._resolveFilename;
Module._resolveFilename = function (request, ...rest) {
  return request === NAME ? SDK : resolve.call(this, request, ...rest);
};

// A hook for `import` takes a thread, so only code that needs it gets it.
function provideFor(filepath) {
  if (!importsSdk(filepath, true)) return;
  const [name, url] = [NAME, pathToFileURL(SDK)].map((each) => JSON.stringify(each));
  const hook = `export const resolve = (name, context, next) =>
    next(name === ${name} ? ${url} : name, context);`;
  Module.register(`data:text/javascript,${encodeURIComponent(hook)}`);
}

function importsSdk(place, isTop = false) {
  const found = (isTop ? fs.statSync : fs.lstatSync)(place);
  if (found.isDirectory()) {
    const names = fs.readdirSync(place).filter((name) => name !== "node_modules");
    return names.some((name) => importsSdk(path.join(place, name)));
  }
  if (!found.isFile() || !(isTop || isCode(place))) return false;
  const code = fs.readFileSync(place);
  return code.includes(NAME) && IMPORTED.test(code);
}

module.exports = { provideFor };
