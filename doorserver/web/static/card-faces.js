// Paints each kind of card face of terminal/cards.py. A painter's origin is the top left corner of
// the card's cells, and its `area` has their size and one cell's size, in device pixels.

import { SHAPE_PATHS } from "./glyphs.js";
import { getPaletteColour } from "./terminal.js";

const FONT_FAMILY = 'system-ui, "Helvetica Neue", Arial, sans-serif';
const FACE_COLOUR = "#fffdf7";
const EDGE_COLOUR = "#20242c";
const CAPTION_COLOUR = "#454b59";
const BACK_COLOUR = "#1c3fae";
const LATTICE_COLOUR = "#7f9cf0";
const SLOT_COLOUR = "#00000059";
// The eight base colours as inks, each with a contrast of at least 4.5:1 on `FACE_COLOUR`.
const PRINT_INKS = "#14161c #d91a1a #00833f #a85800 #1450d8 #7226c9 #00778a #555b66".split(" ");
// A playing card that is narrower than this fraction of its height has its suit below its rank.
const MAX_SLIM_ASPECT_RATIO = 0.5;
// The width of a slightly condensed letter, as a fraction of the font size.
const LETTER_WIDTH_RATIO = 0.55;
// A card with room for fewer letters shows no highlight label, as on a narrow terminal.
const MIN_LABEL_LENGTH = 6;
// A rectangle's sides, as multiples of a square's.
const RECTANGLE_SCALE = { short: 0.8, long: 2.8 };
// The centres of three shapes, as multiples of their pitch.
const TRIANGLE_OFFSETS = [
  [0, -0.5],
  [-0.5, 0.5],
  [0.5, 0.5],
];

const getPrintInk = (index) => PRINT_INKS[index % PRINT_INKS.length];

// Return the card's rectangle and corner radius, which leave a gap to its neighbours.
function computeBounds({ width, height, cellWidth, cellHeight }) {
  const marginX = Math.max(1, Math.round(Math.min(cellWidth * 0.16, width * 0.04)));
  const marginY = Math.max(1, Math.round(Math.min(cellHeight * 0.16, height * 0.05)));
  return {
    left: marginX,
    top: marginY,
    width: width - 2 * marginX,
    height: height - 2 * marginY,
    radius: cellWidth * 0.5,
  };
}

function traceBounds(context, { left, top, width, height, radius }, inset = 0) {
  context.beginPath();
  context.roundRect(
    left + inset,
    top + inset,
    width - 2 * inset,
    height - 2 * inset,
    Math.max(1, radius - inset),
  );
}

// Paint a blank card and return its bounds. An overlapped card extends past its cells.
function paintBlankCard(context, area, isOverlapped = false) {
  const bounds = computeBounds(area);
  if (isOverlapped) bounds.left = Math.max(1, Math.round(area.cellWidth * 0.16));
  const width = isOverlapped ? area.width + 2 * area.cellWidth : bounds.width;
  traceBounds(context, { ...bounds, width });
  context.strokeStyle = EDGE_COLOUR;
  context.lineWidth = Math.max(2, area.cellWidth / 8);
  context.stroke();
  context.fillStyle = FACE_COLOUR;
  context.fill();
  return { ...bounds, width };
}

// Paint `text`, vertically centred on `y` and condensed to at most `maxWidth`. Return its width.
function paintText(context, text, { x, y, size, maxWidth, colour, align = "center" }) {
  context.font = `bold ${size}px ${FONT_FAMILY}`;
  context.textAlign = align;
  context.fillStyle = colour;
  context.fillText(text, x, y + size * 0.36, maxWidth);
  return Math.min(maxWidth, context.measureText(text).width);
}

// Paint a character of `SHAPE_PATHS`, centred on (`x`, `y`).
function paintSymbol(context, symbol, { x, y, width, height = width * 1.08, colour }) {
  context.save();
  context.translate(x - width / 2, y - height / 2);
  context.scale(width / 100, height / 100);
  context.fillStyle = colour;
  context.fill(new Path2D(SHAPE_PATHS[symbol]));
  context.restore();
}

function paintPlayingCard(context, { rank, suit, ink, is_overlapped: isOverlapped }, area) {
  paintBlankCard(context, area, isOverlapped);
  const { left, top, width, height } = computeBounds(area);
  const colour = getPrintInk(ink);
  const x = left + width / 2;
  if (width / height < MAX_SLIM_ASPECT_RATIO) {
    const size = Math.min(height * 0.42, width * 1.3);
    paintText(context, rank, { x, y: top + height * 0.28, size, maxWidth: width * 0.92, colour });
    const suitWidth = Math.min(width * 0.86, height * 0.34);
    paintSymbol(context, suit, { x, y: top + height * 0.7, width: suitWidth, colour });
    return;
  }
  const size = Math.min(height * 0.44, width * 0.66);
  const padding = Math.min(width, height) * 0.09;
  const rankPosition = { x: left + padding, y: top + padding + size * 0.38, align: "left" };
  paintText(context, rank, { ...rankPosition, size, maxWidth: width * 0.7, colour });
  const suitWidth = Math.min(width * 0.62, height * 0.42);
  paintSymbol(context, suit, {
    x: left + width - padding - suitWidth / 2,
    y: top + height - padding - suitWidth * 0.54,
    width: suitWidth,
    colour,
  });
}

function paintCardBack(context, { label, is_overlapped: isOverlapped }, area) {
  const bounds = paintBlankCard(context, area, isOverlapped);
  const { left, top, width, height } = bounds;
  traceBounds(context, bounds, Math.max(1, Math.round(area.cellWidth * 0.24)));
  context.fillStyle = BACK_COLOUR;
  context.fill();
  if (label) {
    const position = { x: left + width / 2, y: top + height / 2 };
    paintText(context, label, { ...position, size: height * 0.5, maxWidth: width * 0.75, colour: "#fff" });
    return;
  }
  context.clip();
  context.beginPath();
  for (let x = left - height; x < left + width; x += area.cellWidth * 0.9) {
    context.moveTo(x, top);
    context.lineTo(x + height, top + height);
    context.moveTo(x + height, top);
    context.lineTo(x, top + height);
  }
  context.strokeStyle = LATTICE_COLOUR;
  context.lineWidth = Math.max(1, area.cellWidth / 14);
  context.stroke();
}

function paintCardSlot(context, { label, ink, is_highlighted: isHighlighted }, area) {
  const bounds = computeBounds(area);
  const { left, top, width, height } = bounds;
  const colour = getPaletteColour(ink);
  context.lineWidth = Math.max(1, area.cellWidth * (isHighlighted ? 0.28 : 0.08));
  traceBounds(context, bounds, context.lineWidth / 2);
  context.fillStyle = SLOT_COLOUR;
  context.fill();
  context.strokeStyle = isHighlighted ? colour : SLOT_COLOUR;
  context.stroke();
  const size = Math.min(height * 0.34, width * 1.1);
  const position = { x: left + width / 2, y: top + height / 2 };
  paintText(context, label, { ...position, size, maxWidth: width * 0.8, colour });
}

function paintCardLabel(context, { text, ink }, { width, height, cellHeight }) {
  const style = { x: width / 2, y: height / 2, colour: getPaletteColour(ink) };
  if (text in SHAPE_PATHS) paintSymbol(context, text, { ...style, width, height: height * 0.6 });
  else paintText(context, text, { ...style, size: cellHeight * 0.7, maxWidth: width * 0.76 });
}

function paintShapeCard(context, face, area) {
  const bounds = paintBlankCard(context, area);
  if (area.height === area.cellHeight) {
    paintShapes(context, face, bounds, face.shape_count);
    return;
  }
  const borderWidth = Math.min(bounds.width, bounds.height) * 0.06;
  const titleHeight = Math.min(area.cellHeight * 1.1, bounds.height * 0.22);
  if (face.highlight_ink !== null) paintHighlight(context, face, bounds, borderWidth, titleHeight);
  paintTitle(context, face, bounds, borderWidth, titleHeight);
  const shapeBounds = {
    left: bounds.left + borderWidth,
    top: bounds.top + titleHeight,
    width: bounds.width - 2 * borderWidth,
    height: bounds.height - titleHeight - borderWidth,
  };
  // Shapes have the same size on every card, so that size cannot be mistaken for a property.
  paintShapes(context, face, shapeBounds, Math.max(3, face.shape_count));
}

// Paint a thick border and title bar. A dark line inside them is the cue that needs no colour.
function paintHighlight(context, face, bounds, borderWidth, titleHeight) {
  traceBounds(context, bounds);
  context.fillStyle = getPaletteColour(face.highlight_ink);
  context.fill();
  const titleInset = titleHeight - borderWidth;
  const innerBounds = { ...bounds, top: bounds.top + titleInset, height: bounds.height - titleInset };
  traceBounds(context, innerBounds, borderWidth);
  context.fillStyle = FACE_COLOUR;
  context.fill();
  context.strokeStyle = EDGE_COLOUR;
  context.lineWidth = borderWidth * 0.4;
  context.stroke();
}

// Paint the key at the left, the caption at the right, and what fits of the highlight's label.
function paintTitle(context, face, { left, top, width }, borderWidth, titleHeight) {
  const padding = borderWidth * 1.2;
  const y = top + titleHeight * 0.52;
  const size = titleHeight * 0.78;
  const keyStyle = { x: left + padding, y, size, maxWidth: width / 3, align: "left" };
  const keyWidth = paintText(context, face.key, { ...keyStyle, colour: EDGE_COLOUR });
  const captionStyle = {
    x: left + width - padding,
    y,
    size: size * 0.78,
    maxWidth: width - keyWidth - 3 * padding,
    colour: face.highlight_ink === null ? CAPTION_COLOUR : EDGE_COLOUR,
    align: "right",
  };
  const captionWidth = paintText(context, face.caption, captionStyle);
  const labelWidth = captionStyle.maxWidth - captionWidth - padding;
  const labelLength = Math.floor(labelWidth / (captionStyle.size * LETTER_WIDTH_RATIO));
  if (labelLength < MIN_LABEL_LENGTH) return;
  paintText(context, face.highlight_label.slice(0, labelLength), {
    ...captionStyle,
    x: left + keyWidth + 2 * padding,
    maxWidth: labelWidth,
    align: "left",
  });
}

// Paint the shapes, sized for `capacity` of them, in a line along the longer side of the bounds.
// Three circles or squares form a triangle instead if that makes them much larger.
function paintShapes(context, face, { left, top, width, height }, capacity) {
  const isVertical = height > width && capacity > 1;
  const [length, breadth] = isVertical ? [height, width] : [width, height];
  const isRectangle = face.shape === "rectangle";
  const linePitch = (length * 0.96) / capacity;
  const trianglePitch = breadth * 0.47;
  const allowsTriangle = !isRectangle && capacity === 3 && trianglePitch > 1.2 * linePitch;
  const pitch = allowsTriangle ? trianglePitch : linePitch;
  const side = Math.min(pitch * 0.82, breadth * 0.66);
  const across = isRectangle ? Math.min(side * RECTANGLE_SCALE.long, breadth * 0.84) : side;
  const along = isRectangle ? Math.min(side * RECTANGLE_SCALE.short, across * 0.4) : side;
  const [shapeWidth, shapeHeight] = isVertical ? [across, along] : [along, across];
  const offsets =
    allowsTriangle && face.shape_count === 3
      ? TRIANGLE_OFFSETS
      : listLineOffsets(face.shape_count, isVertical);
  for (const [offsetX, offsetY] of offsets) {
    const x = left + (width - shapeWidth) / 2 + offsetX * pitch;
    const y = top + (height - shapeHeight) / 2 + offsetY * pitch;
    paintShape(context, face, [x, y, shapeWidth, shapeHeight].map(Math.round), side, isVertical);
  }
}

function listLineOffsets(count, isVertical) {
  return Array.from({ length: count }, (_, index) => {
    const offset = index - (count - 1) / 2;
    return isVertical ? [0, offset] : [offset, 0];
  });
}

// Paint one shape in whole pixels. Its lines cross a rectangle's shorter side.
function paintShape(context, { shape, fill, ink }, [x, y, width, height], side, isVertical) {
  const outlineWidth = Math.max(1, Math.round(side / 11));
  const inset = outlineWidth / 2;
  const outline = new Path2D();
  const radius = shape === "circle" ? side / 2 : 0;
  outline.roundRect(x + inset, y + inset, width - outlineWidth, height - outlineWidth, radius);
  context.save();
  context.fillStyle = context.strokeStyle = getPrintInk(ink);
  context.lineWidth = outlineWidth;
  context.stroke(outline);
  if (fill === "solid") context.fill(outline);
  if (fill === "lined") {
    context.clip(outline);
    const thickness = Math.max(1, Math.round(side / 16));
    const spacing = Math.max(thickness + 2, Math.round(side / 6));
    const length = isVertical ? width : height;
    const firstOffset = Math.round((length - thickness) / 2) % spacing;
    for (let offset = firstOffset; offset < length; offset += spacing) {
      if (isVertical) context.fillRect(x + offset, y, thickness, height);
      else context.fillRect(x, y + offset, width, thickness);
    }
  }
  context.restore();
}

// Keyed by the name of the face's class.
export const CARD_PAINTERS = {
  PlayingCard: paintPlayingCard,
  ShapeCard: paintShapeCard,
  CardBack: paintCardBack,
  CardSlot: paintCardSlot,
  CardLabel: paintCardLabel,
};
