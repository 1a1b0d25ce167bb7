// What is around every page: the navigation, and word of the server's state.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { go, param, parts as linkParts, reopen, setParam } from "../core/routing.js";
import {
  chooseNamespace,
  isLimited,
  keepGrant,
  keepToken,
  session,
  signOut,
} from "../core/session.js";
import { switchTheme } from "../core/theme.js";
import { mark, unsavedTabs } from "../core/unsaved.js";
import { LIVE, View } from "../core/view.js";
import { appLink } from "../model/resources.js";
import { button, notice } from "../widgets/basics.js";
import { closeDialog, confirm, dialog, hasTyping } from "../widgets/dialog.js";
import { icon } from "../widgets/icons.js";
import { toasts } from "../widgets/toasts.js";
import { openSearch } from "./search.js";
import { SECTIONS, pageAt } from "./sections.js";
import { redeem, signInPage } from "./sign-in.js";

let page = null;
let installation = null;
let visits = 0;
let isSigningIn = false;

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  const isShortcut =
    event.key === "/" ? !isTyping : event.key === "k" && (event.ctrlKey || event.metaKey);
  if (!isShortcut || !session.token || document.querySelector("dialog")) return;
  event.preventDefault();
  openSearch(SECTIONS);
});

addEventListener("signin", ({ detail: token }) => {
  keepToken(token);
  reopen();
});

export async function openPage(parts) {
  page?.view.close();
  page = null;
  // So the Back button loses nothing that was typed.
  if (!hasTyping()) closeDialog();
  const code = param("code");
  if (code) {
    setParam("code", "");
    isSigningIn = true;
    await redeem(code);
    isSigningIn = false;
    return reopen();
  }
  if (!session.token) return;
  if (!session.grant) watchInstallation();
  const view = new View();
  page = { view, key: ++visits, ...pageAt(view, parts) };
  document.title = [
    parts.length > 2 ? parts[parts[0] === "triggers" ? 3 : 2] : parts[1],
    page.section?.label,
    "Fissile",
  ]
    .filter(Boolean)
    .join(" · ");
}

function watchInstallation() {
  installation?.view.close();
  const view = new View();
  const read = async () => {
    if (!session.grant) {
      keepGrant(await get("v2/token"));
      // One that was chosen under another token may be out of this one's reach.
      if (session.grant?.namespace && session.namespace) switchTo("");
    }
    return get("v2/status");
  };
  installation = { view, status: view.poll(read, LIVE), namespaces: view.poll(readNamespaces) };
}

async function readNamespaces() {
  const grant = session.grant ?? (await get("v2/token"));
  if (grant.access === "publish" || isLimited(grant)) return { names: [], apps: [] };
  const [names, apps] = await Promise.all([get("v2/namespaces"), get("v2/apps")]);
  return { names, apps };
}

/** A page about one object stays behind, since that is in the namespace it was. An app's follows it. */
function switchTo(namespace) {
  chooseNamespace(namespace);
  const [section, , name] = linkParts();
  const apps = (section === "apps" && installation.namespaces.value?.apps) || [];
  const twin = apps.find((it) => it.namespace === namespace && it.name === name);
  if (twin) go(appLink(twin));
  else if (linkParts().length > 1 || param("namespace"))
    go(page?.section?.link ?? SECTIONS[0].link);
  else reopen();
}

function namespacePicker() {
  const { names: known = [], apps = [] } = installation.namespaces.value ?? {};
  const names = [...new Set([...known, session.namespace])].filter(Boolean);
  const label = (name) => (apps.some((it) => it.stage === name) ? `${name} (stage)` : name);
  const onchange = ({ target }) => switchTo(target.value);
  return (
    names.length > 0 &&
    h(
      "select.namespace",
      { "aria-label": "Show namespace", value: session.namespace, onchange },
      h("option", { value: "" }, "All namespaces"),
      names.map((name) => h("option", { key: name, value: name }, label(name))),
    )
  );
}

function leave() {
  const tabs = unsavedTabs();
  if (!tabs) return signOut();
  confirm(
    "Sign out?",
    `This drops unsaved changes in ${plural(tabs, "tab")}.`,
    "Sign out",
    signOut,
  );
}

export function shell() {
  mark();
  if (isSigningIn) return null;
  if (!session.token || !page) return signInPage();
  // Until it is known whether the same person is back, whose drafts the tab still holds.
  if (session.owner && !session.grant) return null;
  const status = installation.status.value;
  // The focus goes to a new page, so that Tab and a screen reader start there.
  const drawn = (main, isNew) => {
    if (!isNew || page.key === 1) return;
    // Arrow keys on the namespace open a page at each step.
    if (!document.activeElement.matches(".namespace")) main.focus({ preventScroll: true });
    scrollTo(0, 0);
  };
  return h(
    ".shell",
    { class: session.online ? null : "offline" },
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the page"),
    sidebar(status),
    h(
      ".page",
      trouble(status),
      h("main.stack", { key: page.key, tabindex: -1, drawn }, page.draw()),
    ),
    dialog(),
    toasts(),
  );
}

function trouble(status) {
  if (!session.online)
    return h(
      ".banner",
      notice(
        "bad",
        "The server does not answer. This page is as it last was, and goes on by itself when the server is back.",
      ),
    );
  return (
    status &&
    !status.ready &&
    h(".banner", notice("warn", `Fissile is not ready: ${status.problem}`))
  );
}

function sidebar(status) {
  const entry = (it) =>
    h(
      "a",
      { href: it.link, "aria-current": it === page.section && "page" },
      icon(it.shape),
      it.label,
    );
  const [tone, state] = !session.online
    ? ["bad", "Offline"]
    : !status
      ? ["", "Connecting"]
      : status.ready
        ? ["good", "Running"]
        : ["warn", "Not ready"];
  const { access, namespace } = session.grant ?? {};
  const limits = [
    access === "read" && "Read only",
    access === "publish" && "Publish only",
    namespace && `Namespace ${namespace}`,
  ];
  return h(
    "aside.sidebar",
    h(
      "a.brand",
      { href: SECTIONS[0].link },
      h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }),
      "Fissile",
    ),
    namespacePicker(),
    h(
      "button.search",
      { type: "button", "aria-label": "Go to", onclick: () => openSearch(SECTIONS) },
      icon("search"),
      h("span", "Go to"),
      h("kbd", "/"),
    ),
    h("nav", { "aria-label": "Sections" }, SECTIONS.map(entry)),
    h("p.limits.muted", limits.filter(Boolean).join(" · ")),
    h(
      "footer.row",
      h("span.badge", { class: tone, title: status && `Fissile ${status.version}` }, state),
      h(".spacer"),
      button("Switch between light and dark", switchTheme, {
        shape: "theme",
        bare: true,
        repeats: true,
      }),
      button("Sign out", leave, { shape: "leave", bare: true }),
    ),
  );
}
