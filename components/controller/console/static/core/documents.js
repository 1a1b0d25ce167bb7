// Fields of a JSON document, by dotted path.

export function dig(document, path) {
  return path.split(".").reduce((value, key) => value?.[key], document);
}

/** `undefined` removes the field, with the mappings that it leaves empty. */
export function put(document, path, value) {
  const [key, ...rest] = path.split(".");
  if (rest.length) {
    put((document[key] ??= {}), rest.join("."), value);
    if (!Object.keys(document[key]).length) delete document[key];
  } else if (value === undefined) delete document[key];
  else document[key] = value;
}

export function isSame(one, other) {
  return JSON.stringify(one) === JSON.stringify(other);
}

/** Both sides' changes to `base`. Lists merge by their entries' names, and in a clash mine wins. */
export function merged(base, mine, theirs) {
  if (isSame(mine, base)) return theirs;
  if (isSame(theirs, base)) return mine;
  const sides = [base, mine, theirs];
  const all = (type) => sides.every((it) => it === undefined || it?.constructor === type);
  if (all(Object))
    return Object.fromEntries(mergedEntries(sides.map((it) => Object.entries(it ?? {}))));
  if (!all(Array)) return mine;
  const entry = (it) => [it?.name ?? JSON.stringify(it), it];
  return mergedEntries(sides.map((it) => (it ?? []).map(entry))).map(([, value]) => value);
}

function mergedEntries(sides) {
  const [base, mine, theirs] = sides.map((entries) => new Map(entries));
  return [...new Set([...theirs.keys(), ...mine.keys()])]
    .map((key) => [key, merged(base.get(key), mine.get(key), theirs.get(key))])
    .filter(([, value]) => value !== undefined);
}
