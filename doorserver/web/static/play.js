// The entry point of the play page. It wires the connection to the display and input components.

import { TOGGLE_KEYBOARD_KEY, buildKeypadKeys } from "./buttons.js";
import { Connection, ConnectionState } from "./connection.js";
import "./door-link.js";
import { Keyboard, encodeMouseClick } from "./keyboard.js";
import { Keypad } from "./keypad.js";
import { ScreenReaderOutput } from "./screen-reader.js";
import { Screen } from "./screen.js";
import {
  loadResumeState,
  loadWordsMode,
  saveResumeState,
  saveWordsMode,
  takeRequestedDoor,
} from "./storage.js";
import { COLUMN_COUNT, ROW_COUNT, Terminal } from "./terminal.js";
import { Viewport, touchQuery } from "./viewport.js";

const STATE_LABELS = {
  [ConnectionState.CONNECTING]: "Dialling",
  [ConnectionState.ONLINE]: "Online",
  [ConnectionState.RECONNECTING]: "Reconnecting",
  [ConnectionState.ENDED]: "Offline",
};
// Keys that the player is still pressing when a call ends must not activate the redial button.
const REDIAL_FOCUS_DELAY_MS = 700;
// The saved screens and a draft must together fit in one WebSocket message of 8,192 bytes.
const MAX_SAVED_SCREENS_LENGTH = 5000;
// Above this much unprocessed output, the server is asked to pause a door's output.
const HIGH_WATER_BYTES = 256 * 1024;
// Cards precede their frame's output and are painted with it, or after this time if it has none.
const CARD_PAINT_TIMEOUT_MS = 100;

const getElement = (id) => document.getElementById(id);
const { body } = document;
const canvas = getElement("screen");
const inputElement = getElement("text-input");
const isSignedIn = "signedIn" in body.dataset && window.top === window.self;
let resumeState = loadResumeState();
let recoveryCode = null; // a new one that the lobby shows, which is never stored
let draft = null; // the open field and its text, which are private and so are never stored
let frameInfo = {}; // the server's last `screen` message, which is null in a hosted door
let isWordsMode = false;
let isPaintScheduled = false;
let pendingByteCount = 0;
let isBusy = false; // whether the server has been asked to pause

const connection = new Connection(
  {
    onOpen: handleOpen,
    onOutput: handleOutput,
    onMessage: handleMessage,
    onStateChange: handleStateChange,
    getResumeLocation: () => resumeState.location,
  },
  isSignedIn,
);
const terminal = new Terminal((reply) => connection.sendText(reply));
const screen = new Screen(terminal, canvas, getElement("cursor"));
const viewport = new Viewport(getElement("viewport"), screen, inputElement, (size) =>
  connection.sendMessage({ size }),
);
const screenReader = new ScreenReaderOutput(terminal, getElement("speech-log"), getElement("mirror"));
const keyboard = new Keyboard(inputElement, terminal, (text) => connection.sendInput(text));
const keypad = new Keypad(getElement("keypad"), handleKeypadPress);

function handleKeypadPress(key) {
  if (key === TOGGLE_KEYBOARD_KEY) {
    toggleKeyboard();
    return;
  }
  keyboard.clearInput();
  if (key.keyValue) connection.sendInput(keyboard.encodeNamedKey(key.keyValue) ?? key.keyValue);
  else if (connection.state === ConnectionState.ONLINE) connection.sendMessage({ press: key.name });
}

function handleOpen() {
  terminal.reset();
  screen.clearCards();
  keyboard.clearInput();
  const { signInId, screens } = resumeState;
  const resume = { sign_in: signInId, screens, recovery_code: recoveryCode };
  const message = { size: viewport.requestedSize, draft, resume };
  if (loadWordsMode()) message.words = true;
  const doorCode = takeRequestedDoor();
  if (doorCode) message.door = doorCode;
  connection.sendMessage(message);
}

function handleStateChange(state, reason) {
  body.dataset.state = state;
  getElement("state").textContent = STATE_LABELS[state];
  // Each of these states has a banner whose ID is the state.
  for (const bannerState of [ConnectionState.RECONNECTING, ConnectionState.ENDED]) {
    const banner = getElement(bannerState);
    banner.hidden = state !== bannerState;
    banner.querySelector("p").textContent = state === bannerState ? reason : "";
  }
  if (state === ConnectionState.ENDED) {
    // Saved screens that a server could not reopen must not end every later call too.
    if (!connection.hasBeenOnline) {
      resumeState.screens = [];
      saveResumeState(resumeState);
    }
    inputElement.blur();
    setTimeout(() => getElement("redial").focus(), REDIAL_FOCUS_DELAY_MS);
  } else if (state === ConnectionState.ONLINE) {
    if (!getElement("keypad").contains(document.activeElement)) restoreGameFocus();
  }
}

function handleOutput(data) {
  pendingByteCount += data.length;
  if (pendingByteCount > HIGH_WATER_BYTES) setBusy(true);
  terminal.write(data, () => {
    pendingByteCount -= data.length;
    if (!pendingByteCount) setBusy(false);
    schedulePaint();
  });
}

function schedulePaint() {
  if (!isPaintScheduled) requestAnimationFrame(paintFrame);
  isPaintScheduled = true;
}

function setBusy(busy) {
  if (busy !== isBusy) connection.sendMessage({ busy });
  isBusy = busy;
}

function paintFrame() {
  isPaintScheduled = false;
  if (!isWordsMode) screen.paint();
  screenReader.updateMirror();
  viewport.scrollToCursor();
}

function handleMessage(message) {
  if (message.said) screenReader.announceSentences(message.said);
  if (message.cards) {
    screen.updateCards(message.cards);
    setTimeout(schedulePaint, CARD_PAINT_TIMEOUT_MS);
  }
  if (message.bookmark) {
    const screens = message.screens ?? [];
    resumeState = {
      signInId: message.sign_in,
      location: message.bookmark,
      screens: JSON.stringify(screens).length <= MAX_SAVED_SCREENS_LENGTH ? screens : [],
    };
    saveResumeState(resumeState);
    recoveryCode = message.recovery_code;
  }
  if ("draft" in message) draft = message.draft;
  if (!("screen" in message)) return;
  getElement("result").textContent = message.share ?? "";
  getElement("share").hidden = !message.share;
  applyFrameInfo(message.screen);
}

function applyFrameInfo(newFrameInfo) {
  const acceptedText = Boolean(!frameInfo || frameInfo.field);
  frameInfo = newFrameInfo;
  const isInDoor = !frameInfo;
  if (!isInDoor) isWordsMode = frameInfo.presentation === "words";
  screenReader.isAnnouncingOutput = isWordsMode && isInDoor;
  const keys = buildKeypadKeys(frameInfo, isWordsMode);
  const acceptsText = Boolean(isInDoor || frameInfo.field);
  const capturesTab = isInDoor || (!isWordsMode && keys.some(({ name }) => name === "tab"));
  body.dataset.presentation = isWordsMode ? "words" : (frameInfo?.presentation ?? "wide");
  body.classList.toggle("accepts-text", acceptsText);
  getElement("words").ariaPressed = isWordsMode;
  getElement("input-label").textContent = frameInfo?.field?.label || "Type to the board";
  keyboard.setInputMode({ isInDoor, prompt: frameInfo?.field, capturesTab });
  keypad.setKeys(keys, isWordsMode);
  if (touchQuery.matches && acceptedText && !acceptsText) inputElement.blur();
  if (isWordsMode && acceptsText && !acceptedText) inputElement.focus();
  viewport.setFrameSize(frameInfo?.size ?? [COLUMN_COUNT, ROW_COUNT]);
}

function toggleKeyboard() {
  if (document.activeElement === inputElement) inputElement.blur();
  else inputElement.focus();
}

// Move the focus off a link or button, which would otherwise receive the game's next Enter.
function restoreGameFocus() {
  if (!touchQuery.matches) inputElement.focus();
  else if (document.activeElement.closest("header")) document.activeElement.blur();
}

function isClickable(event) {
  const isMouseTrackingEnabled = terminal.modes.mouseTrackingMode !== "none";
  if (!frameInfo) return isMouseTrackingEnabled;
  if (!touchQuery.matches && !isMouseTrackingEnabled) return false;
  const [x, y] = screen.getCellPosition(event);
  const containsCell = ([left, top, width, height]) =>
    left <= x && x < left + width && top <= y && y < top + height;
  return Boolean(frameInfo.hotspots?.some(containsCell));
}

getElement("bezel").addEventListener("mousedown", (event) => event.preventDefault());
canvas.addEventListener("mousemove", (event) => {
  canvas.classList.toggle("clickable", isClickable(event));
});
canvas.addEventListener("click", (event) => {
  const isHit = isClickable(event);
  if (isHit) connection.sendInput(encodeMouseClick(...screen.getCellPosition(event)));
  if (!touchQuery.matches || (!isHit && body.classList.contains("accepts-text"))) {
    inputElement.focus();
  }
});
getElement("redial").addEventListener("click", () => connection.startCall());
getElement("toggle-keyboard").addEventListener("mousedown", (event) => event.preventDefault());
getElement("toggle-keyboard").addEventListener("click", toggleKeyboard);
getElement("standings")?.addEventListener("click", restoreGameFocus);
getElement("words").addEventListener("click", () => {
  saveWordsMode(!isWordsMode);
  connection.sendMessage({ words: !isWordsMode });
  restoreGameFocus();
});
getElement("share").addEventListener("click", () => getElement("share-dialog").showModal());
getElement("share-dialog").addEventListener("close", restoreGameFocus);
getElement("fullscreen").hidden = !document.fullscreenEnabled;
getElement("fullscreen").addEventListener("click", () => {
  if (document.fullscreenElement) document.exitFullscreen();
  else document.documentElement.requestFullscreen();
  restoreGameFocus();
});
connection.startCall();
