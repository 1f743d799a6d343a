// Draws the frame's cards as vectors, over the cells that show them as text.

import { CARD_PAINTERS } from "./card-faces.js";
import { getPaletteColour } from "./terminal.js";

export class CardLayer {
  constructor() {
    this.cardsByPosition = new Map();
  }

  // Apply the server's `cards` message, in which null removes a position's card. Return the cards
  // that were removed or replaced, whose cells must be painted again.
  applyChanges(changes) {
    const removedCards = [];
    for (const [position, card] of Object.entries(changes)) {
      if (this.cardsByPosition.has(position)) removedCards.push(this.cardsByPosition.get(position));
      if (card) this.cardsByPosition.set(position, card);
      else this.cardsByPosition.delete(position);
    }
    return removedCards;
  }

  // Paint every card on `context`, whose cells are `cellWidth` by `cellHeight` device pixels.
  paint(context, cellWidth, cellHeight) {
    // An overlapped card extends under its right neighbour, so it is painted first.
    const cards = [...this.cardsByPosition.values()].sort((a, b) => a.x - b.x);
    const getRectangle = ({ x, y, width, height }) => [
      x * cellWidth,
      y * cellHeight,
      width * cellWidth,
      height * cellHeight,
    ];
    const coveredArea = new Path2D();
    for (const card of cards) {
      context.fillStyle = getPaletteColour(card.paper);
      context.fillRect(...getRectangle(card));
      coveredArea.rect(...getRectangle(card));
    }
    for (const card of cards) {
      const [left, top, width, height] = getRectangle(card);
      context.save();
      if (card.face.is_overlapped) context.clip(coveredArea);
      else context.clip(buildRectanglePath(left, top, width, height));
      context.translate(left, top);
      CARD_PAINTERS[card.kind](context, card.face, { width, height, cellWidth, cellHeight });
      context.restore();
    }
  }
}

function buildRectanglePath(...rectangle) {
  const path = new Path2D();
  path.rect(...rectangle);
  return path;
}
