// Draws one character cell. Characters that must join adjacent cells, or that a font might render
// as emoji, are drawn as pixel-aligned geometry. All others use the device's monospace font.

const FONT_FAMILY = 'ui-monospace, Menlo, "Cascadia Mono", Consolas, "DejaVu Sans Mono", monospace';

// Left, top, right and bottom, as fractions of the cell.
const BLOCK_BOUNDS = {
  "█": [0, 0, 1, 1],
  "▀": [0, 0, 1, 0.5],
  "▄": [0, 0.5, 1, 1],
  "▌": [0, 0, 0.5, 1],
  "▐": [0.5, 0, 1, 1],
  "■": [0.125, 0.3, 0.875, 0.7],
  "▬": [0, 0.55, 1, 0.75],
};

// The bitmap of each shade character's 4x2 tile.
export const SHADE_PATTERNS = {
  "░": ["1000", "0010"],
  "▒": ["1010", "0101"],
  "▓": ["0111", "1101"],
};

const SINGLE_STROKE = 1;
const DOUBLE_STROKE = 2;
// The stroke of each box-drawing character in the directions up, right, down and left. 0 is none.
const BOX_STROKES = Object.fromEntries(
  `─0101 │1010 ┌0110 ┐0011 └1100 ┘1001 ├1110 ┤1011 ┬0111 ┴1101 ┼1111
   ═0202 ║2020 ╔0220 ╗0022 ╚2200 ╝2002 ╠2220 ╣2022 ╦0222 ╩2202 ╬2222
   ╒0210 ╓0120 ╕0012 ╖0021 ╘1200 ╙2100 ╛1002 ╜2001 ╞1210 ╟2120 ╡1012
   ╢2021 ╤0212 ╥0121 ╧1202 ╨2101 ╪1212 ╫2121`
    .split(/\s+/)
    .map((entry) => [entry[0], [...entry.slice(1)].map(Number)]),
);

function buildCirclePath(x, y, r) {
  return `M${x - r} ${y}a${r} ${r} 0 1 1 ${2 * r} 0a${r} ${r} 0 1 1 ${-2 * r} 0z`;
}

const STEM_PATH = "M46 50H54Q55 88 70 100H30Q45 88 46 50z";
// SVG paths in a 100x100 box.
export const SHAPE_PATHS = {
  "♥": "M50 100C38 76 0 54 0 27C0 -4 41 -8 50 24C59 -8 100 -4 100 27C100 54 62 76 50 100z",
  "♦": "M50 -3Q70 27 97 50Q70 73 50 103Q30 73 3 50Q30 27 50 -3z",
  "♠": `M50 -2C62 20 100 38 100 62C100 86 62 91 50 64C38 91 0 86 0 62C0 38 38 20 50 -2z${STEM_PATH}`,
  "♣":
    buildCirclePath(50, 23, 23) +
    buildCirclePath(23, 60, 23) +
    buildCirclePath(77, 60, 23) +
    buildCirclePath(50, 52, 12) +
    STEM_PATH,
  "►": "M8 6L96 50L8 94z",
  "◄": "M92 6L4 50L92 94z",
  "▲": "M50 10L98 88H2z",
  "▼": "M50 90L98 12H2z",
};

// Draw `char` in the fill style of `context`, whose canvas is blank and `width` by `height` pixels.
export function drawGlyph(context, char, width, height) {
  if (char in BLOCK_BOUNDS) drawBlock(context, BLOCK_BOUNDS[char], width, height);
  else if (char === "≡") drawBars(context, width, height);
  else if (char in BOX_STROKES) drawBox(context, BOX_STROKES[char], width, height);
  else if (char in SHAPE_PATHS) drawShape(context, SHAPE_PATHS[char], width, height);
  else drawLetter(context, char, width, height);
}

function drawBlock(context, bounds, width, height) {
  const [left, top, right, bottom] = bounds.map((fraction, index) =>
    Math.round(fraction * (index % 2 ? height : width)),
  );
  context.fillRect(left, top, right - left, bottom - top);
}

// Draw "≡" across the full width, because cards use it as hatching.
function drawBars(context, width, height) {
  const thickness = Math.max(1, Math.round(height / 11));
  const middleY = Math.floor((height - thickness) / 2);
  const spacing = Math.round(height / 4);
  for (const offset of [-spacing, 0, spacing]) {
    context.fillRect(0, middleY + offset, width, thickness);
  }
}

// A double stroke is drawn as a thick stroke with its centre cleared, which forms every junction.
function drawBox(context, strokes, width, height) {
  const thickness = Math.max(1, Math.round(width / 8));
  const x = Math.floor((width - thickness) / 2);
  const y = Math.floor((height - thickness) / 2);
  // The rectangle from the centre to an edge, widened by `padding` on both sides and extended past
  // the centre by `overlap`.
  const getStrokeRectangle = (direction, padding, overlap) =>
    [
      [x - padding, 0, thickness + 2 * padding, y + thickness + overlap],
      [x - overlap, y - padding, width, thickness + 2 * padding],
      [x - padding, y - overlap, thickness + 2 * padding, height],
      [0, y - padding, x + thickness + overlap, thickness + 2 * padding],
    ][direction];
  const getDirections = (stroke) => [0, 1, 2, 3].filter((direction) => strokes[direction] === stroke);
  const getCrossStrokes = (direction) => [strokes[(direction + 1) % 4], strokes[(direction + 3) % 4]];
  const getOverlap = (direction) =>
    getCrossStrokes(direction).includes(DOUBLE_STROKE) ? thickness : 0;
  for (const direction of getDirections(DOUBLE_STROKE)) {
    context.fillRect(...getStrokeRectangle(direction, thickness, getOverlap(direction)));
  }
  for (const direction of getDirections(DOUBLE_STROKE)) {
    context.clearRect(...getStrokeRectangle(direction, 0, 0));
  }
  for (const direction of getDirections(SINGLE_STROKE)) {
    const endsAtDoubleStroke =
      !strokes[(direction + 2) % 4] &&
      getCrossStrokes(direction).every((stroke) => stroke === DOUBLE_STROKE);
    const overlap = endsAtDoubleStroke ? -thickness : getOverlap(direction);
    context.fillRect(...getStrokeRectangle(direction, 0, overlap));
  }
}

function drawShape(context, path, width, height) {
  const shapeWidth = width * 0.94;
  const shapeHeight = Math.min(height * 0.62, width * 1.25);
  context.translate((width - shapeWidth) / 2, (height - shapeHeight) / 2);
  context.scale(shapeWidth / 100, shapeHeight / 100);
  context.fill(new Path2D(path));
}

function drawLetter(context, char, width, height) {
  const fontSize = Math.min(height * 0.84, width * 2);
  context.font = `${fontSize}px ${FONT_FAMILY}`;
  context.textAlign = "center";
  const textWidth = Math.max(context.measureText(char).width, context.measureText("M").width);
  context.translate(width / 2, Math.round(height / 2 + fontSize * 0.33));
  context.scale(Math.min(1.08, width / textWidth), 1);
  context.fillText(char, 0, 0);
  // Embolden slightly, like the VGA font, so that dark colours are legible on black.
  context.strokeStyle = context.fillStyle;
  context.lineWidth = fontSize / 48;
  context.lineJoin = "round";
  context.strokeText(char, 0, 0);
}
