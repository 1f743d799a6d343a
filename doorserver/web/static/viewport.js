// Chooses the terminal size to request from the server, and fits the screen to the available area.

import { COLUMN_COUNT, ROW_COUNT } from "./terminal.js";

const NARROW_LAYOUT = { columnCount: 40, minRowCount: 20, maxRowCount: 24 };
// The minimum width for 80 columns, in CSS pixels.
const MIN_WIDE_LAYOUT_WIDTH = { portrait: 640, landscape: 480 };
// The height of a row of 14 px text, in CSS pixels.
const MIN_ROW_HEIGHT = 17;
export const touchQuery = matchMedia("(pointer: coarse)");

export class Viewport {
  // `onResize` receives the `[columns, rows]` to request whenever they change.
  constructor(element, screen, inputElement, onResize) {
    this.element = element;
    this.screen = screen;
    this.inputElement = inputElement;
    this.onResize = onResize;
    this.frameSize = [COLUMN_COUNT, ROW_COUNT];
    const updateLayout = () => this.updateLayout();
    new ResizeObserver(updateLayout).observe(element);
    window.visualViewport.addEventListener("resize", updateLayout);
    inputElement.addEventListener("focus", updateLayout);
    inputElement.addEventListener("blur", updateLayout);
    this.watchPixelRatio();
  }

  get isVirtualKeyboardOpen() {
    return touchQuery.matches && document.activeElement === this.inputElement;
  }

  setFrameSize(size) {
    this.frameSize = size;
    this.updateLayout();
  }

  updateLayout() {
    // A virtual keyboard covers the page without resizing it. `scale` cancels out pinch zoom.
    const { height, scale } = window.visualViewport;
    document.body.style.height = `${Math.round(height * scale)}px`;
    document.body.classList.toggle("virtual-keyboard", this.isVirtualKeyboardOpen);
    // Keep the size while the virtual keyboard is open, because a smaller screen is unreadable.
    const { clientWidth, clientHeight } = this.element;
    if (!this.isVirtualKeyboardOpen || clientWidth !== this.availableWidth) {
      this.availableWidth = clientWidth;
      this.availableHeight = clientHeight;
    }
    const { availableWidth, availableHeight } = this;
    const size = computeTerminalSize(availableWidth, availableHeight);
    if (size.join() !== this.requestedSize?.join()) {
      this.requestedSize = size;
      this.onResize(size);
    }
    this.screen.resizeToFit(this.frameSize, availableWidth, availableHeight, touchQuery.matches);
    this.scrollToCursor();
  }

  // Shift the screen up so that the cursor's row and the next are above the virtual keyboard.
  scrollToCursor() {
    const { canvas, terminal, rowCount } = this.screen;
    const [, cursorRow] = terminal.cursorPosition;
    const requiredHeight = (canvas.clientHeight * Math.min(rowCount, cursorRow + 2)) / rowCount;
    const offset = this.isVirtualKeyboardOpen
      ? Math.min(0, this.element.clientHeight - requiredHeight)
      : 0;
    canvas.parentElement.style.top = `${Math.floor(offset)}px`;
  }

  // Moving the window to another monitor can change the pixel ratio without a resize event.
  watchPixelRatio() {
    const resolutionQuery = matchMedia(`(resolution: ${window.devicePixelRatio}dppx)`);
    resolutionQuery.addEventListener("change", () => this.watchPixelRatio(), { once: true });
    this.updateLayout();
  }
}

function computeTerminalSize(width, height) {
  const orientation = width > height ? "landscape" : "portrait";
  if (width >= MIN_WIDE_LAYOUT_WIDTH[orientation]) return [COLUMN_COUNT, ROW_COUNT];
  const { columnCount, minRowCount, maxRowCount } = NARROW_LAYOUT;
  const rowCapacity = Math.floor(height / MIN_ROW_HEIGHT);
  return [columnCount, Math.max(minRowCount, Math.min(maxRowCount, rowCapacity))];
}
