// Selects the keypad's buttons: the screen's own keys, plus those that the page adds.
//
// A key has a `label`, a `description` and a `name`. If it also has a `keyValue`, it is sent as
// that keyboard input. Otherwise its `name` is sent in a `press` message.

function createKey(label, name, keyValue, description = "") {
  return { label, description, name, keyValue };
}

const ARROW_KEYS = [
  createKey("◄", "left", "ArrowLeft", "left"),
  createKey("▲", "up", "ArrowUp", "up"),
  createKey("▼", "down", "ArrowDown", "down"),
  createKey("►", "right", "ArrowRight", "right"),
];
// For a hosted door, or a screen that lists no keys.
const DEFAULT_KEYS = [
  ...ARROW_KEYS,
  createKey("Tab", "tab", "Tab"),
  createKey("Del", "backspace", "Backspace"),
  createKey("Esc", "esc", "Escape"),
  createKey("Space", " ", " "),
  createKey("Enter", "enter", "Enter"),
];
const LEAVE_DOOR_KEY = createKey("Ctrl-O", "ctrl-o", "\x0f", "3 times to leave");
const REPEAT_SPEECH_KEY = createKey("/", "again", "/", "say it all again");
export const TOGGLE_KEYBOARD_KEY = { label: "abc", description: "keyboard", name: "keyboard" };

function findArrowKey({ name }) {
  return ARROW_KEYS.find((arrowKey) => arrowKey.name === name);
}

// Return the keys for `frameInfo`, which is the server's `screen` message or null in a hosted door.
export function buildKeypadKeys(frameInfo, isWordsMode) {
  let keys = frameInfo?.keys.map(([label, description, name]) => ({ label, description, name })) ?? [];
  const hasAllArrowKeys = keys.filter(findArrowKey).length === ARROW_KEYS.length;
  if (hasAllArrowKeys) keys = keys.map((key) => findArrowKey(key) ?? key);
  if (!keys.length) keys.push(...DEFAULT_KEYS);
  if (!frameInfo) keys.push(LEAVE_DOOR_KEY);
  const acceptsText = !frameInfo || frameInfo.field;
  if (acceptsText && !isWordsMode) keys.push(TOGGLE_KEYBOARD_KEY);
  if (isWordsMode && !acceptsText) keys.push(REPEAT_SPEECH_KEY);
  return keys;
}
