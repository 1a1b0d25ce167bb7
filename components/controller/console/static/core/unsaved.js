// Keeps a tab from closing, or a user from signing out, over typed text that is not saved.

// Each tab with such text leaves a mark, and none of the text, where the others see it.
const MARKS = "fissile.unsaved.";
const MARK = MARKS + crypto.getRandomValues(new Uint32Array(1))[0];
const checks = [];
let isMarked = false;

const isUnsaved = () => checks.some((check) => check());

addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
addEventListener("pagehide", () => mark(false));

export function guardUnsaved(check) {
  checks.push(check);
}

export function mark(isDue = isUnsaved()) {
  if (isDue === isMarked) return;
  isMarked = isDue;
  if (isDue) localStorage.setItem(MARK, "1");
  else localStorage.removeItem(MARK);
}

const marks = () => Object.keys(localStorage).filter((key) => key.startsWith(MARKS));

export function unsavedTabs() {
  return marks().length;
}

/** A tab that crashed leaves its mark behind. */
export function clearMarks() {
  for (const key of marks()) localStorage.removeItem(key);
}

/** Drops all that was read or typed, and asks nothing. */
export function startAfresh() {
  checks.length = 0;
  location.reload();
}
