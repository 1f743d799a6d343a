// The on-screen keypad, with one button for each of the screen's keys. Its size is fixed, common
// keys have the same slot on every screen, and no button moves while its screen is displayed.

// The minimum size of a slot, including the gap between buttons.
const SLOT_WIDTH_PIXELS = 80;
const SLOT_HEIGHT_PIXELS = 48;
const MIN_COLUMN_COUNT = 2;
const MAX_COLUMN_COUNT = 6;
const MIN_ROW_COUNT = 2;
// A new button ignores taps for this long, so that a double tap cannot press it.
const DEBOUNCE_MS = 350;
const NEXT_PAGE_KEY = { label: "…", description: "more", name: "more keys" };

// Return the slot index that a key has on every screen, or undefined if it has none.
function getFixedSlot({ name }, columnCount, slotCount) {
  const fixedSlots = {
    q: slotCount - columnCount,
    esc: slotCount - columnCount,
    enter: slotCount - 1,
    " ": slotCount - 2,
    [NEXT_PAGE_KEY.name]: columnCount - 1,
  };
  return fixedSlots[name];
}

export class Keypad {
  // `onKeyPress` receives the key of each pressed button. buttons.js describes a key's fields.
  constructor(element, onKeyPress) {
    this.element = element;
    this.onKeyPress = onKeyPress;
    this.buttonsByName = new Map();
    this.slotsByName = new Map();
    this.keys = [];
    this.pageIndex = 0;
    // A focused button would close the virtual keyboard and receive the next Enter.
    element.addEventListener("mousedown", (event) => event.preventDefault());
    new ResizeObserver(() => this.updateLayout()).observe(element);
  }

  // If `isListLayout` is true, lay `keys` out in order for a screen reader, without slots.
  setKeys(keys, isListLayout) {
    // Treat it as the same screen, and keep the slots, if most of the keys are unchanged.
    const unchangedKeys = keys.filter((key) =>
      this.keys.some((oldKey) => oldKey.name === key.name && oldKey.description === key.description),
    );
    if (2 * unchangedKeys.length <= Math.min(keys.length, this.keys.length)) {
      this.slotsByName.clear();
      this.pageIndex = 0;
    }
    this.keys = keys;
    this.isListLayout = isListLayout;
    this.updateLayout();
  }

  updateLayout() {
    const { element } = this;
    const columnCapacity = Math.floor(element.clientWidth / SLOT_WIDTH_PIXELS);
    const columnCount = Math.max(MIN_COLUMN_COUNT, Math.min(MAX_COLUMN_COUNT, columnCapacity));
    const rowCount = Math.max(MIN_ROW_COUNT, Math.floor(element.clientHeight / SLOT_HEIGHT_PIXELS));
    if (columnCount !== this.columnCount || rowCount !== this.rowCount) this.slotsByName.clear();
    this.columnCount = columnCount;
    this.rowCount = rowCount;
    element.style.setProperty("--columns", columnCount);
    element.style.setProperty("--rows", rowCount);
    const keys = this.isListLayout ? this.keys : this.assignSlots(this.getPageKeys());
    const hadFocus = element.contains(document.activeElement);
    for (const [name, button] of this.buttonsByName) {
      if (keys.some((key) => key.name === name)) continue;
      button.remove();
      this.buttonsByName.delete(name);
    }
    keys.forEach((key, index) => {
      const button = this.renderButton(key);
      const currentChild = element.children[index] ?? null;
      if (currentChild !== button) element.insertBefore(button, currentChild);
    });
    if (hadFocus && !element.contains(document.activeElement)) element.focus();
  }

  // Return the keys of the current page. Keys with a fixed slot are on every page.
  getPageKeys() {
    const slotCount = this.columnCount * this.rowCount;
    if (this.keys.length <= slotCount) return this.keys;
    const fixedKeys = this.keys.filter(
      (key) => getFixedSlot(key, this.columnCount, slotCount) !== undefined,
    );
    const pagedKeys = this.keys.filter((key) => !fixedKeys.includes(key));
    const pageSize = Math.max(1, slotCount - fixedKeys.length - 1);
    const offset = (this.pageIndex % Math.ceil(pagedKeys.length / pageSize)) * pageSize;
    const pageKeys = pagedKeys.slice(offset, offset + pageSize);
    return [...pageKeys, NEXT_PAGE_KEY, ...fixedKeys].slice(0, slotCount);
  }

  // Assign a slot to each of `keys` that lacks one, and return them in slot order. A new key gets
  // its fixed slot if that is free, and otherwise preferably a slot not yet used on this screen.
  assignSlots(keys) {
    const { slotsByName, columnCount } = this;
    const allSlots = Array.from({ length: columnCount * this.rowCount }, (_, slot) => slot);
    const isFree = (slot) => !keys.some((key) => slotsByName.get(key.name) === slot);
    const isUnused = (slot) => ![...slotsByName.values()].includes(slot);
    const getUnassignedKeys = () => keys.filter((key) => !slotsByName.has(key.name));
    const assignSlot = (key, slot) => {
      for (const [name, assignedSlot] of slotsByName) {
        if (assignedSlot === slot) slotsByName.delete(name);
      }
      slotsByName.set(key.name, slot);
    };
    for (const key of getUnassignedKeys()) {
      const fixedSlot = getFixedSlot(key, columnCount, allSlots.length);
      if (fixedSlot !== undefined && isFree(fixedSlot)) assignSlot(key, fixedSlot);
    }
    for (const key of getUnassignedKeys()) {
      assignSlot(key, allSlots.find(isUnused) ?? allSlots.find(isFree));
    }
    return keys.toSorted((a, b) => slotsByName.get(a.name) - slotsByName.get(b.name));
  }

  // Create or update the button of `key`, and return it.
  renderButton(key) {
    if (!this.buttonsByName.has(key.name)) {
      const newButton = document.createElement("button");
      newButton.append(document.createElement("kbd"), " ", document.createElement("span"));
      this.buttonsByName.set(key.name, newButton);
    }
    const button = this.buttonsByName.get(key.name);
    const [label, description] = button.children;
    if (label.textContent !== key.label || description.textContent !== key.description) {
      label.textContent = key.label;
      description.textContent = key.description;
      button.classList.add("debouncing");
      setTimeout(() => button.classList.remove("debouncing"), DEBOUNCE_MS);
    }
    const slot = this.slotsByName.get(key.name);
    const gridArea = `${Math.floor(slot / this.columnCount) + 1} / ${(slot % this.columnCount) + 1}`;
    button.style.gridArea = this.isListLayout ? "" : gridArea;
    button.dataset.press = key.name;
    button.onclick = () => (key === NEXT_PAGE_KEY ? this.showNextPage() : this.onKeyPress(key));
    return button;
  }

  showNextPage() {
    this.pageIndex += 1;
    this.slotsByName.clear();
    this.updateLayout();
  }
}
