// State that persists between visits. Errors are ignored, because a browser may disable storage.

function readItem(storageName, key) {
  try {
    return JSON.parse(window[storageName].getItem(`doorserver ${key}`));
  } catch {
    return null;
  }
}

function writeItem(storageName, key, value) {
  try {
    window[storageName].setItem(`doorserver ${key}`, JSON.stringify(value));
  } catch {}
}

export function loadWordsMode() {
  return readItem("localStorage", "words") === true;
}

export function saveWordsMode(isEnabled) {
  writeItem("localStorage", "words", isEnabled);
}

// Return the last `{ signInId, location, screens }`, where `location` is `[gameCode, isInHand]`.
// An existing tab resumes its own screen. A new tab starts in the lobby, unless a hand was in
// progress.
export function loadResumeState() {
  const tabState = readItem("sessionStorage", "resume");
  if (tabState) return tabState;
  const sharedState = readItem("localStorage", "resume");
  const [, isInHand] = sharedState?.location ?? [];
  return isInHand ? sharedState : { signInId: null, location: ["", false], screens: [] };
}

export function saveResumeState(resumeState) {
  writeItem("sessionStorage", "resume", resumeState);
  writeItem("localStorage", "resume", resumeState);
}

export function clearResumeState() {
  saveResumeState(null);
}

export function saveRequestedDoor(doorCode) {
  writeItem("sessionStorage", "door", doorCode);
}

// Return the code that `saveRequestedDoor` stored, or null, and delete it.
export function takeRequestedDoor() {
  const doorCode = readItem("sessionStorage", "door");
  writeItem("sessionStorage", "door", null);
  return doorCode;
}
