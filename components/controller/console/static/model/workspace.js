// A package's files while they are edited. Drafts outlive the page that made them.

import { Refusal, get, open, send } from "../core/api.js";
import { guardUnsaved } from "../core/unsaved.js";
import { PACKAGE, at, keyOf } from "./resources.js";

const ENTRY_FILES = /(^|\/)(main|index|handler|user)\.\w+$/;
const CODE_FILES = /\.(py|[cm]?js|go|sh)$/;
// The code is stored, and a function could not load it.
const NOT_SERVING = 422;
// As compilers and tracebacks name a line: `a.py, line 3`, `"a.py", line 3` or `a.go:3`.
const PLACES = /([^\s"'(]+?)(?:"?, line |:)(\d+)/g;
const workspaces = new Map();

guardUnsaved(() => [...workspaces.values()].some((it) => it.isChanged));

/** Those with drafts that were typed for a function, and that can no longer be saved to it. */
export function strandedFrom({ namespace, name }, packageName) {
  return [...workspaces.values()].filter(
    (it) =>
      it.isChanged &&
      it.address.namespace === namespace &&
      it.entered === name &&
      (it.isGone || it.address.name !== packageName),
  );
}

export function workspaceOf(address) {
  if (!workspaces.has(keyOf(address))) workspaces.set(keyOf(address), new Workspace(address));
  return workspaces.get(keyOf(address));
}

// A textarea knows only LF.
const plain = (text) => text?.replaceAll("\r\n", "\n") ?? null;

class Workspace {
  /** Of the code that the drafts started from. */
  version = null;
  /** Those that run this code. */
  functions = [];
  path = "";
  /** The function whose page opened it last. */
  entered = "";
  isGone = false;
  /** The texts of changed and added files. */
  drafts = new Map();
  removed = new Set();
  /** `{path, line}` that the refusal names. */
  fault = null;
  /** `{version, paths, texts}`: what someone else saved meanwhile. */
  conflict = null;
  refusal = "";
  #paths = [];
  #entry = "";
  #saved = new Map();
  #stamp = null;
  #turn = Promise.resolve();

  constructor(address) {
    this.address = address;
  }

  get isChanged() {
    return this.drafts.size + this.removed.size > 0;
  }

  get paths() {
    const all = new Set([...this.#paths, ...this.drafts.keys()]);
    return [...all].filter((it) => !this.removed.has(it));
  }

  isNew(path) {
    return !this.#paths.includes(path);
  }

  get text() {
    return this.drafts.get(this.path) ?? plain(this.#saved.get(this.path));
  }

  add(path) {
    if (this.paths.includes(path)) throw new Refusal(409, `There is a file ${path} already.`);
    if (!this.removed.delete(path)) this.drafts.set(path, "");
    return this.open(path);
  }

  /** A file that is stored goes with the next save. */
  remove(path) {
    if (this.isNew(path)) this.drafts.delete(path);
    else this.removed.add(path);
    return this.open(this.#first(this.paths));
  }

  edit(text) {
    if (this.fault?.path === this.path) this.fault = null;
    if (text === plain(this.#saved.get(this.path))) this.drafts.delete(this.path);
    else this.drafts.set(this.path, text);
  }

  /** Follows the server, unless that would change the ground under a draft. */
  refresh(functionName) {
    return this.#inTurn(async () => {
      const { uid, resourceVersion } = await this.#metadata();
      const isEntering = this.entered !== functionName;
      if (isEntering) {
        this.#entry = (await this.#read({ function: functionName })).entry;
        this.entered = functionName;
        if (!this.isChanged) [this.path, this.#stamp] = ["", null];
      }
      if (this.#stamp !== uid + resourceVersion && !this.isChanged && (await this.#load()))
        this.#stamp = uid + resourceVersion;
      else if (isEntering) await this.#open(this.#first(this.paths));
      return true;
    });
  }

  open(path) {
    return this.#inTurn(() => this.#open(path));
  }

  /** The next refresh reads the files again. */
  discard() {
    this.drafts.clear();
    this.removed.clear();
    [this.refusal, this.fault, this.conflict, this.#stamp] = ["", null, null, null];
    if (this.isNew(this.path)) this.path = [...this.#saved.keys()][0];
  }

  acceptNewer() {
    [this.version, this.#paths] = [this.conflict.version, this.conflict.paths];
  }

  /** Whether it is saved, and did not fail to load. If not, `conflict` or `refusal` says why. */
  save() {
    return this.#inTurn(async () => {
      if (!this.isChanged) return true;
      const asStored = ([path, text]) => [
        path,
        this.#saved.get(path)?.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text,
      ];
      const files = [...this.drafts].filter(([path]) => !this.removed.has(path)).map(asStored);
      const removed = [...this.removed];
      const body = {
        version: this.version,
        files: Object.fromEntries(files.filter(([path]) => !this.isNew(path))),
        add: Object.fromEntries(files.filter(([path]) => this.isNew(path))),
        remove: removed.filter((path) => !this.isNew(path)),
      };
      let [version, failedLoad] = [null, ""];
      try {
        ({ version } = await send("PATCH", ...at(PACKAGE, this.address, "files"), body));
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        if (error.status !== NOT_SERVING) {
          if (error.status === 409) await this.#readTheirs();
          await this.#refuse(error.status === 409 ? "" : error.message);
          return false;
        }
        failedLoad = error.message;
      }
      const stored = await this.#read();
      [this.version, this.#paths] = [version ?? stored.version, stored.paths];
      // The other files may be someone else's newer ones, so they are read again when opened.
      this.#saved = new Map([
        ...[...this.#saved].filter(([path]) => path === this.path || this.drafts.has(path)),
        ...files,
      ]);
      for (const [path, text] of files)
        if (this.drafts.get(path) === plain(text)) this.drafts.delete(path);
      for (const path of removed)
        for (const all of [this.removed, this.drafts, this.#saved]) all.delete(path);
      this.conflict = null;
      // A single file may get another name when it gains a second.
      if (!this.paths.includes(this.path)) await this.#open(this.#first(this.paths));
      await this.#refuse(failedLoad);
      return !failedLoad;
    });
  }

  /** Waits for a saved source's build, and its load. If that fails, `refusal` says why. */
  async serves() {
    const version = this.version;
    try {
      await open("GET", ...at(PACKAGE, this.address, "rollout"));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (version === this.version) await this.#inTurn(() => this.#refuse(error.message));
      return false;
    }
    return true;
  }

  async #refuse(message) {
    const fileIn = (text) =>
      !/site-packages|node_modules/.test(text) &&
      this.paths.findLast((path) => `/${text}`.endsWith(`/${path}`));
    const places = [...message.matchAll(PLACES)]
      .map(([, text, line]) => ({ path: fileIn(text), line: Number(line) }))
      .filter(({ path }) => path);
    // Python puts the innermost call last.
    const fault = places.at(message.includes("Traceback") ? -1 : 0) ?? null;
    if (fault) await this.#open(fault.path);
    [this.refusal, this.fault] = [message, fault];
  }

  async #open(path) {
    if (!this.#saved.has(path) && !this.isNew(path))
      this.#saved.set(path, (await this.#read({ path })).text);
    this.path = path;
  }

  #first(paths) {
    return (
      paths.find((it) => it === this.#entry) ??
      paths.find((it) => ENTRY_FILES.test(it)) ??
      paths.find((it) => CODE_FILES.test(it)) ??
      paths[0]
    );
  }

  async #load() {
    const { version, paths, functions } = await this.#read();
    const path = paths.includes(this.path) ? this.path : this.#first(paths);
    const { text } = await this.#read({ path });
    // Typing may have begun while those were read.
    if (this.isChanged) return false;
    Object.assign(this, { version, functions, path, conflict: null });
    [this.#paths, this.#saved] = [paths, new Map([[path, text]])];
    return true;
  }

  async #readTheirs() {
    const { version, paths } = await this.#read();
    const texts = new Map();
    for (const path of new Set([...this.drafts.keys(), ...this.removed])) {
      if (paths.includes(path)) texts.set(path, (await this.#read({ path })).text);
      else if (!this.isNew(path)) texts.set(path, null);
    }
    this.conflict = { version, paths, texts };
  }

  async #metadata() {
    try {
      const { metadata } = await get(...at(PACKAGE, this.address));
      this.isGone = false;
      return metadata;
    } catch (error) {
      this.isGone ||= error.status === 404;
      throw error;
    }
  }

  #read(wanted) {
    const [target, params] = at(PACKAGE, this.address, "files");
    return get(target, { ...params, ...wanted });
  }

  /** One at a time, so that an old answer never lands on top of a save. */
  #inTurn(work) {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => {});
    return done;
  }
}
