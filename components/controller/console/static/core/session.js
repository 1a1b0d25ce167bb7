// The token, what it may do, and whether the server answers.

import { clearMarks, startAfresh } from "./unsaved.js";

// Not a cookie: a browser sends those to every port of a host, and so to functions.
const STORED_AS = "fissile.token";
const REFUSED = "fissile.refused";
const NAMESPACE = "fissile.namespace";

export const session = {
  token: localStorage.getItem(STORED_AS),
  grant: null,
  /** The name of the token that this tab last used, and so whose its drafts are. */
  owner: null,
  /** The one that lists are narrowed to, or "" for all. */
  namespace: localStorage.getItem(NAMESPACE) ?? "",
  /** Why the user has to sign in. */
  problem: "",
  online: true,
};

// Signing in or out in one tab does so in the others, so a shared link that waits there opens.
addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (key !== STORED_AS || (oldValue && newValue) || newValue === session.token) return;
  // A token that the server refused is no sign-out. This tab finds that out, and keeps its drafts.
  if (!newValue && localStorage.getItem(REFUSED)) return;
  if (newValue && session.owner)
    return dispatchEvent(new CustomEvent("signin", { detail: newValue }));
  session.token = null;
  startAfresh();
});

export function keepToken(token) {
  Object.assign(session, { token, grant: null, problem: "" });
  localStorage.setItem(STORED_AS, token);
  localStorage.removeItem(REFUSED);
}

export function keepGrant(grant) {
  if (session.owner !== null && session.owner !== grant.name) return startAfresh();
  Object.assign(session, { grant, owner: grant.name });
}

export function signOut() {
  localStorage.removeItem(REFUSED);
  localStorage.removeItem(STORED_AS);
  localStorage.removeItem(NAMESPACE);
  clearMarks();
  session.token = null;
  startAfresh();
}

export function chooseNamespace(namespace) {
  session.namespace = namespace;
  localStorage.setItem(NAMESPACE, namespace);
}

/** The parameters that narrow a request to the chosen namespace. */
export function scope() {
  return { namespace: session.namespace };
}

export function dropToken(problem) {
  if (localStorage.getItem(STORED_AS) === session.token) {
    localStorage.setItem(REFUSED, "1");
    localStorage.removeItem(STORED_AS);
  }
  Object.assign(session, { token: null, grant: null, problem });
}

/** Only decides which buttons show. The server decides what is allowed. */
export function may(action) {
  return [action, "write", "admin"].includes(session.grant?.access);
}

/** Whether the token is held to one namespace, or to some topics. */
export function isLimited(grant = session.grant) {
  return Boolean(grant?.namespace || grant?.topics?.length);
}

export function homeNamespace() {
  return session.grant?.namespace || session.namespace || "default";
}
