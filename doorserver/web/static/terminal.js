// A wrapper of headless xterm.js, which interprets escape sequences and stores the cells.

import { Terminal as Xterm } from "./xterm-headless.mjs";

export const COLUMN_COUNT = 80;
export const ROW_COUNT = 25;

const VGA_COLOURS = `#000000 #aa0000 #00aa00 #aa5500 #0000aa #aa00aa #00aaaa #aaaaaa
  #555555 #ff5555 #55ff55 #ffff55 #5555ff #ff55ff #55ffff #ffffff`.split(/\s+/);
const DEFAULT_BACKGROUND_INDEX = 0;
const DEFAULT_FOREGROUND_INDEX = 7;
const BRIGHT_OFFSET = 8;
const COLOUR_CUBE_LEVELS = [0, 95, 135, 175, 215, 255];
const FIRST_GREY_INDEX = 232;
const CURSOR_VISIBLE_MODE = 25;
// Cancel any partial sequence, reset the terminal and hide the cursor.
const RESET_SEQUENCE = "\x18\x1bc\x1b[?25l";

// Return the CSS colour of a palette `index`: 16 VGA colours, a 6x6x6 cube, then 24 greys.
export function getPaletteColour(index) {
  if (index < VGA_COLOURS.length) return VGA_COLOURS[index];
  if (index >= FIRST_GREY_INDEX) {
    const level = 8 + 10 * (index - FIRST_GREY_INDEX);
    return `rgb(${level},${level},${level})`;
  }
  const cubeIndex = index - VGA_COLOURS.length;
  const levels = [36, 6, 1].map((stride) => COLOUR_CUBE_LEVELS[Math.floor(cubeIndex / stride) % 6]);
  return `rgb(${levels})`;
}

function formatRgbColour(value) {
  return `#${value.toString(16).padStart(6, "0")}`;
}

function getForegroundColour(cell) {
  if (cell.isFgRGB()) return formatRgbColour(cell.getFgColor());
  const index = cell.isFgDefault() ? DEFAULT_FOREGROUND_INDEX : cell.getFgColor();
  return getPaletteColour(cell.isBold() && index < BRIGHT_OFFSET ? index + BRIGHT_OFFSET : index);
}

function getBackgroundColour(cell) {
  if (cell.isBgRGB()) return formatRgbColour(cell.getBgColor());
  return getPaletteColour(cell.isBgDefault() ? DEFAULT_BACKGROUND_INDEX : cell.getBgColor());
}

export class Terminal {
  // `onReply` receives the terminal's own responses, such as cursor position reports.
  constructor(onReply) {
    const options = { cols: COLUMN_COUNT, rows: ROW_COUNT, scrollback: 0, logLevel: "off" };
    this.xterm = new Xterm({ ...options, allowProposedApi: true });
    this.xterm.onData(onReply);
    this.isCursorVisible = false;
    // xterm.js does not expose cursor visibility, so track the sequences that set and reset it.
    for (const final of "hl") {
      this.xterm.parser.registerCsiHandler({ prefix: "?", final }, (modes) => {
        if (modes.includes(CURSOR_VISIBLE_MODE)) this.isCursorVisible = final === "h";
        return false;
      });
    }
  }

  get modes() {
    return this.xterm.modes;
  }

  get cursorPosition() {
    const { cursorX, cursorY } = this.xterm.buffer.active;
    return [Math.min(cursorX, COLUMN_COUNT - 1), cursorY];
  }

  // `onProcessed` is called when `data` and all earlier data have been processed.
  write(data, onProcessed) {
    this.xterm.write(data, onProcessed);
  }

  reset() {
    this.write(RESET_SEQUENCE);
  }

  getRowText(y) {
    return this.xterm.buffer.active.getLine(y).translateToString(true);
  }

  // Call `listener` with the text of each line that a line feed completes.
  onLineCompleted(listener) {
    this.xterm.onLineFeed(() => listener(this.getLineText(this.cursorPosition[1] - 1)));
  }

  // Return the text of the line that ends in row `y`, including the rows that wrapped into it.
  getLineText(y) {
    const line = this.xterm.buffer.active.getLine(y);
    if (!line) return "";
    return (line.isWrapped && y > 0 ? this.getLineText(y - 1) : "") + line.translateToString();
  }

  getRowCells(y, columnCount) {
    const buffer = this.xterm.buffer.active;
    const line = buffer.getLine(y);
    const cell = buffer.getNullCell();
    return Array.from({ length: columnCount }, (_, x) => {
      line.getCell(x, cell);
      const colours = [getForegroundColour(cell), getBackgroundColour(cell)];
      const [foreground, background] = cell.isInverse() ? colours.reverse() : colours;
      return {
        char: (!cell.isInvisible() && cell.getChars()) || " ",
        foreground,
        background,
        isBlinking: Boolean(cell.isBlink()),
        isUnderlined: Boolean(cell.isUnderline()),
      };
    });
  }
}
