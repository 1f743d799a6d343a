// Converts key events, pasted text and virtual keyboard input to terminal input sequences.

const KEY_SEQUENCES = {
  Enter: "\r",
  Escape: "\x1b",
  Backspace: "\x7f",
  Tab: "\t",
  Insert: "\x1b[2~",
  Delete: "\x1b[3~",
  Home: "\x1b[H",
  End: "\x1b[F",
  PageUp: "\x1b[5~",
  PageDown: "\x1b[6~",
  ArrowUp: "\x1b[A",
  ArrowDown: "\x1b[B",
  ArrowRight: "\x1b[C",
  ArrowLeft: "\x1b[D",
};
// F1 to F10, without the leading ESC. They are sent only to a hosted door.
const FUNCTION_KEY_SEQUENCES = "OP OQ OR OS [15~ [17~ [18~ [19~ [20~ [21~".split(" ");
// The Ctrl combinations that are sent to the server. The browser handles the others. The board
// uses Ctrl-L to redraw and Ctrl-U in the line editor.
const BOARD_CONTROL_KEY_PATTERN = /^[lu]$/;
const DOOR_CONTROL_KEY_PATTERN = /^[a-uw-z]$/;
const CONTROL_CODE_MASK = 0x1f;
// Longer than any field, and well below the server's input burst limit.
// Enough for the longest SSH public key that Settings accepts.
const MAX_PASTE_LENGTH = 2000;

// Return the SGR mouse press and release sequences for the zero-based cell (`x`, `y`).
export function encodeMouseClick(x, y) {
  return `\x1b[<0;${x + 1};${y + 1}M\x1b[<0;${x + 1};${y + 1}m`;
}

// Virtual keyboards and input methods report only an input element's value, not keys. Text is
// therefore typed into `inputElement`, and each change is sent as backspaces and new characters.
export class Keyboard {
  constructor(inputElement, terminal, sendInput) {
    this.inputElement = inputElement;
    this.terminal = terminal;
    this.sendInput = sendInput;
    this.sentCharacters = [];
    this.setInputMode({ isInDoor: false, prompt: null, capturesTab: false });
    document.addEventListener("keydown", (event) => this.handleKeyDown(event));
    document.addEventListener("paste", (event) => this.handlePaste(event));
    inputElement.addEventListener("input", (event) => this.handleInput(event));
    inputElement.addEventListener("compositionend", () => {
      if (!this.prompt) this.clearInput();
    });
  }

  // `prompt` is the text field that the server is reading, if any.
  setInputMode({ isInDoor, prompt, capturesTab }) {
    if (prompt?.label !== this.prompt?.label) this.clearInput();
    this.isInDoor = isInDoor;
    this.prompt = prompt;
    this.capturesTab = capturesTab;
    const inputType = prompt?.secret ? "password" : "text";
    if (this.inputElement.type !== inputType) this.inputElement.type = inputType;
  }

  clearInput() {
    this.inputElement.value = "";
    this.sentCharacters = [];
  }

  // Return the sequence for a `KeyboardEvent.key` name, honouring application cursor keys mode.
  encodeNamedKey(key) {
    const usesApplicationMode =
      this.terminal.modes.applicationCursorKeysMode && /^(Arrow|Home|End)/.test(key);
    return usesApplicationMode ? KEY_SEQUENCES[key].replace("[", "O") : KEY_SEQUENCES[key];
  }

  // Return the sequence for a key event, or undefined for plain text and the browser's shortcuts.
  encodeKeyEvent({ key, code, altKey, ctrlKey, metaKey, shiftKey, isComposing }) {
    if (metaKey || isComposing || (ctrlKey && altKey)) return undefined;
    if (ctrlKey) {
      const pattern = this.isInDoor ? DOOR_CONTROL_KEY_PATTERN : BOARD_CONTROL_KEY_PATTERN;
      if (!pattern.test(key)) return undefined;
      return String.fromCharCode(key.charCodeAt(0) & CONTROL_CODE_MASK);
    }
    if (altKey) {
      if (/^[a-z]$/i.test(key)) return `\x1b${key}`;
      // The macOS Option key changes the character. Treat the result as text if it is ASCII or a
      // prompt is open, and otherwise as Alt with the physical key's letter.
      const isAltLetter = /^Key/.test(code) && !/^[!-~]$/.test(key) && !this.prompt;
      return isAltLetter ? `\x1b${code["Key".length].toLowerCase()}` : undefined;
    }
    // Tab moves the focus unless the screen uses it. Shift-Tab always does.
    if (key === "Tab" && (shiftKey || !this.capturesTab)) return undefined;
    const functionKeySequence =
      this.isInDoor && key.startsWith("F") && FUNCTION_KEY_SEQUENCES[key.slice(1) - 1];
    return functionKeySequence ? `\x1b${functionKeySequence}` : this.encodeNamedKey(key);
  }

  handleKeyDown(event) {
    const { key, target } = event;
    if (target.closest("dialog")) return;
    if (target.matches("a, button") && ["Enter", " "].includes(key)) return;
    const isInputFocused = target === this.inputElement;
    if (!isInputFocused && key === "Tab") return;
    if (isInputFocused && key === "Backspace" && this.inputElement.value) return;
    const isPrintable = [...key].length === 1 && !event.ctrlKey && !event.metaKey;
    let data = this.encodeKeyEvent(event);
    if (!isInputFocused && isPrintable) data ??= key;
    if (!data) return;
    event.preventDefault();
    this.clearInput();
    // Enter draws cards, so ignore its auto-repeat.
    if (!(event.repeat && data === KEY_SEQUENCES.Enter)) this.sendInput(data);
  }

  handlePaste(event) {
    event.preventDefault();
    const text = event.clipboardData
      .getData("text/plain")
      .replace(/\r?\n/g, "\r")
      .replaceAll("\t", " ")
      .replace(/[^\r\P{Cc}]/gu, "") // control characters other than CR
      .slice(0, MAX_PASTE_LENGTH);
    const isBracketed = !this.isInDoor || this.terminal.modes.bracketedPasteMode;
    this.clearInput();
    this.sendInput(isBracketed ? `\x1b[200~${text}\x1b[201~` : text);
  }

  handleInput(event) {
    const characters = [...this.inputElement.value].slice(0, MAX_PASTE_LENGTH);
    let prefixLength = 0;
    while (
      prefixLength < characters.length &&
      characters[prefixLength] === this.sentCharacters[prefixLength]
    ) {
      prefixLength += 1;
    }
    const backspaces = KEY_SEQUENCES.Backspace.repeat(this.sentCharacters.length - prefixLength);
    this.sendInput(backspaces + characters.slice(prefixLength).join(""));
    this.sentCharacters = characters;
    if (!this.prompt && !event.isComposing) this.clearInput();
  }
}
