// Output for screen readers: the server's sentences in a live region, and the screen's rows as text.

import { ROW_COUNT } from "./terminal.js";

const MAX_SENTENCE_COUNT = 200;
const BOX_DRAWING_PATTERN = /[\u2500-\u25a0]/g;
// A door may redraw many times a second, so announcements are debounced.
const DEBOUNCE_MS = 250;
const MAX_DEBOUNCE_MS = 2000;

function simplifyText(text) {
  return text.replace(BOX_DRAWING_PATTERN, " ").replace(/ +/g, " ").trim();
}

export class ScreenReaderOutput {
  constructor(terminal, logElement, mirrorElement) {
    this.terminal = terminal;
    this.logElement = logElement;
    this.mirrorElement = mirrorElement;
    this.isAnnouncingOutput = false; // true in a hosted door, which sends no sentences
    this.completedLines = []; // not yet announced
    this.announcedPrompt = ""; // the announced start of the cursor's line
    terminal.onLineCompleted((text) => this.queueCompletedLine(simplifyText(text)));
    this.debounceStartTime = null;
    const rowElements = Array.from({ length: ROW_COUNT }, () => document.createElement("div"));
    mirrorElement.replaceChildren(...rowElements);
  }

  announceSentences(sentences) {
    const { logElement } = this;
    if (!sentences.length) return;
    const entry = document.createElement("div");
    for (const textContent of sentences) {
      entry.append(Object.assign(document.createElement("p"), { textContent }));
    }
    logElement.append(entry);
    while (
      logElement.querySelectorAll("p").length > MAX_SENTENCE_COUNT &&
      logElement.firstChild !== entry
    ) {
      logElement.firstChild.remove();
    }
    logElement.scrollTop = entry.offsetTop - logElement.offsetTop;
  }

  // Copy the terminal's rows to the mirror, and schedule the announcement of a door's output.
  updateMirror() {
    [...this.mirrorElement.children].forEach((rowElement, y) => {
      const line = simplifyText(this.terminal.getRowText(y));
      if (rowElement.textContent !== line) rowElement.textContent = line;
    });
    if (!this.isAnnouncingOutput) return;
    this.debounceStartTime ??= performance.now();
    if (performance.now() - this.debounceStartTime > MAX_DEBOUNCE_MS) return;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.announceDoorOutput(), DEBOUNCE_MS);
  }

  // Lines are collected as they are printed, because the screen cannot show which ones are new.
  queueCompletedLine(line) {
    if (this.isAnnouncingOutput && line && line !== this.announcedPrompt) {
      this.completedLines.push(line);
      if (this.completedLines.length > MAX_SENTENCE_COUNT) this.completedLines.shift();
    }
    this.announcedPrompt = "";
  }

  announceDoorOutput() {
    const lines = this.completedLines.splice(0);
    const [, cursorRow] = this.terminal.cursorPosition;
    const prompt = simplifyText(this.terminal.getLineText(cursorRow));
    // A screen reader echoes typed keys itself, so do not repeat a prompt after each key.
    const isEcho = this.announcedPrompt && prompt.startsWith(this.announcedPrompt);
    if (prompt && !isEcho) {
      lines.push(prompt);
      this.announcedPrompt = prompt;
    }
    this.announceSentences(lines);
    this.debounceStartTime = null;
  }
}
