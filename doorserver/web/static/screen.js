// Paints the terminal on a canvas. Cells are whole device pixels, to avoid blur and seams.

import { CardLayer } from "./cards.js";
import { SHADE_PATTERNS, drawGlyph } from "./glyphs.js";
import { COLUMN_COUNT, ROW_COUNT } from "./terminal.js";

// Cell height divided by width. ANSI art assumes 2. A phone may stretch to a VGA monitor's 2.4.
const CELL_ASPECT_RATIO = { min: 1.6, default: 2, max: 2.5 };
const MIN_CELL_WIDTH_PIXELS = 2;
const MIN_CELL_HEIGHT_PIXELS = 4;
const BLINK_INTERVAL_MS = 500;
// A true-colour door can use an unbounded number of character and colour combinations.
const MAX_CACHED_GLYPHS = 4096;
const reducedMotionQuery = matchMedia("(prefers-reduced-motion: reduce)");

function createOffscreenContext(width, height, fillStyle) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = canvas.getContext("2d");
  context.fillStyle = fillStyle;
  return context;
}

export class Screen {
  constructor(terminal, canvas, cursorElement) {
    this.terminal = terminal;
    this.canvas = canvas;
    this.cursorElement = cursorElement;
    this.context = canvas.getContext("2d", { alpha: false });
    this.columnCount = COLUMN_COUNT;
    this.rowCount = ROW_COUNT;
    this.cellWidth = 0;
    this.cellHeight = 0;
    this.paintedCellKeys = [];
    this.cardLayer = new CardLayer();
    canvas.addEventListener("contextrestored", () => this.repaint());
  }

  // Show the terminal's first `columnCount` columns and `rowCount` rows at the largest size that
  // fits in `maxWidth` by `maxHeight` CSS pixels. `allowStretch` permits taller cells.
  resizeToFit([columnCount, rowCount], maxWidth, maxHeight, allowStretch) {
    const pixelRatio = window.devicePixelRatio;
    const maxCellHeight = (maxHeight * pixelRatio) / rowCount;
    const maxCellWidth = Math.min(
      (maxWidth * pixelRatio) / columnCount,
      maxCellHeight / CELL_ASPECT_RATIO.min,
    );
    const cellWidth = Math.max(MIN_CELL_WIDTH_PIXELS, Math.floor(maxCellWidth));
    const aspectRatio = allowStretch ? CELL_ASPECT_RATIO.max : CELL_ASPECT_RATIO.default;
    const cellHeight = Math.max(
      MIN_CELL_HEIGHT_PIXELS,
      Math.floor(Math.min(maxCellHeight, cellWidth * aspectRatio)),
    );
    const geometry = { columnCount, rowCount, cellWidth, cellHeight, pixelRatio };
    if (Object.entries(geometry).every(([name, value]) => this[name] === value)) return;
    Object.assign(this, geometry);
    this.canvas.width = cellWidth * columnCount;
    this.canvas.height = cellHeight * rowCount;
    this.canvas.style.width = `${this.canvas.width / pixelRatio}px`;
    this.canvas.style.height = `${this.canvas.height / pixelRatio}px`;
    this.cursorElement.style.width = `${100 / columnCount}%`;
    this.cursorElement.style.height = `${100 / rowCount}%`;
    this.repaint();
  }

  // Discard the caches and paint every cell.
  repaint() {
    this.glyphCache = new Map();
    this.paintedCellKeys = [];
    this.paint();
  }

  // Apply the server's `cards` message. It takes effect at the next `paint`.
  updateCards(changes) {
    for (const { x, y, width, height } of this.cardLayer.applyChanges(changes)) {
      for (let row = y; row < y + height; row++) {
        const start = row * this.columnCount + x;
        this.paintedCellKeys.fill(undefined, start, start + width);
      }
    }
  }

  clearCards() {
    this.cardLayer = new CardLayer();
    this.paintedCellKeys = [];
  }

  // Paint the cells that have changed and then the cards, and position the cursor.
  paint() {
    const { terminal, cursorElement, columnCount, rowCount } = this;
    if (!this.cellWidth) return;
    const isBlinkOff =
      !reducedMotionQuery.matches && performance.now() % (2 * BLINK_INTERVAL_MS) >= BLINK_INTERVAL_MS;
    let hasBlinkingCell = false;
    for (let y = 0; y < rowCount; y++) {
      terminal.getRowCells(y, columnCount).forEach((cell, x) => {
        hasBlinkingCell ||= cell.isBlinking;
        if (cell.isBlinking && isBlinkOff) cell.char = " ";
        const cellKey = cell.char + cell.foreground + cell.background + cell.isUnderlined;
        if (this.paintedCellKeys[y * columnCount + x] !== cellKey) this.paintCell(x, y, cell);
        this.paintedCellKeys[y * columnCount + x] = cellKey;
      });
    }
    this.cardLayer.paint(this.context, this.cellWidth, this.cellHeight);
    clearTimeout(this.blinkTimer);
    if (hasBlinkingCell) this.blinkTimer = setTimeout(() => this.paint(), BLINK_INTERVAL_MS / 4);
    const [x, y] = terminal.cursorPosition;
    cursorElement.hidden = !terminal.isCursorVisible || x >= columnCount || y >= rowCount;
    cursorElement.style.left = `${(100 * x) / columnCount}%`;
    cursorElement.style.top = `${(100 * y) / rowCount}%`;
  }

  paintCell(x, y, { char, foreground, background, isUnderlined }) {
    const rectangle = [x * this.cellWidth, y * this.cellHeight, this.cellWidth, this.cellHeight];
    this.context.fillStyle = background;
    this.context.fillRect(...rectangle);
    if (char !== " ") this.paintGlyph(char, foreground, rectangle);
    if (isUnderlined) this.paintGlyph("_", foreground, rectangle);
  }

  paintGlyph(char, colour, rectangle) {
    const { context, glyphCache } = this;
    const cacheKey = char + colour;
    if (glyphCache.size > MAX_CACHED_GLYPHS) glyphCache.clear();
    if (!glyphCache.has(cacheKey)) glyphCache.set(cacheKey, this.renderGlyph(char, colour));
    if (char in SHADE_PATTERNS) {
      context.fillStyle = glyphCache.get(cacheKey);
      context.fillRect(...rectangle);
    } else {
      context.drawImage(glyphCache.get(cacheKey), ...rectangle);
    }
  }

  // Return a canvas with the glyph, or a `CanvasPattern` for a shade character. A pattern is
  // anchored to the canvas, so it tiles seamlessly across cells.
  renderGlyph(char, colour) {
    if (!(char in SHADE_PATTERNS)) {
      const glyphContext = createOffscreenContext(this.cellWidth, this.cellHeight, colour);
      drawGlyph(glyphContext, char, this.cellWidth, this.cellHeight);
      return glyphContext.canvas;
    }
    const dotSize = Math.max(1, Math.round(this.cellWidth / 11));
    const tileContext = createOffscreenContext(4 * dotSize, 2 * dotSize, colour);
    SHADE_PATTERNS[char].forEach((row, y) => {
      [...row].forEach((bit, x) => {
        if (bit === "1") tileContext.fillRect(x * dotSize, y * dotSize, dotSize, dotSize);
      });
    });
    return this.context.createPattern(tileContext.canvas, "repeat");
  }

  // Return the `[column, row]` nearest to a mouse event.
  getCellPosition({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const computeIndex = (offset, length, cellCount) =>
      Math.max(0, Math.min(cellCount - 1, (offset / length) * cellCount)) | 0;
    return [
      computeIndex(clientX - left, width, this.columnCount),
      computeIndex(clientY - top, height, this.rowCount),
    ];
  }
}
