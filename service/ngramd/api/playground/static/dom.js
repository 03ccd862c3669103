// DOM helpers. A string only becomes a text node or an attribute value, and never markup.

const COPY_FEEDBACK_MS = 1500;

/**
 * Return an element for `selector` (such as "p.note.wide") with `attributes` and the truthy
 * `children`. The attribute `level`, from 0 to 1, sets the CSS variable --level instead.
 */
export function createElement(selector, { level, ...attributes } = {}, children = []) {
  const [tag, ...classNames] = selector.split(".");
  const element = document.createElement(tag);
  for (const name of classNames) element.classList.add(name);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (level !== undefined) element.style.setProperty("--level", Math.min(Math.max(level, 0), 1));
  for (const child of children) if (child) element.append(child);
  return element;
}

/** Return an element for `selector` that contains `text`. */
export function createText(selector, text) {
  return createElement(selector, {}, [text]);
}

/** Return a button that calls `onClick`, once for a double click. */
export function createButton(selector, attributes, children, onClick) {
  const button = createElement(selector, { type: "button", ...attributes }, children);
  button.addEventListener("click", ({ detail: clickCount }) => clickCount <= 1 && onClick());
  return button;
}

/** Return a button that copies `getText()`, or selects `source` if there is no clipboard. */
export function createCopyButton(label, source, getText) {
  const button = createButton("button.link", {}, [label], async () => {
    try {
      await navigator.clipboard.writeText(getText());
      button.textContent = "Copied";
    } catch {
      // Over plain HTTP, only localhost has the clipboard API.
      getSelection().selectAllChildren(source);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = label), COPY_FEEDBACK_MS);
  });
  return button;
}

/** Set `field` to `value`, and dispatch the event that typing would. */
export function setFieldValue(field, value) {
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

/** Position `popup` below `anchor`, or above it if it does not fit, and inside the viewport. */
export function positionPopup(popup, anchor) {
  const marginPx = 8;
  const box = anchor.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = popup;
  const maxLeft = document.documentElement.clientWidth - width - marginPx;
  const left = Math.max(marginPx, Math.min(box.left + (box.width - width) / 2, maxLeft));
  const fitsBelow = box.bottom + marginPx + height < innerHeight;
  const top = fitsBelow ? box.bottom + marginPx : box.top - marginPx - height;
  popup.style.left = `${left + scrollX}px`;
  popup.style.top = `${Math.max(top, 0) + scrollY}px`;
}

/** Make `items`, in rows of `columnCount`, one tab stop that the arrow keys move (roving tabindex). */
export function enableArrowKeys(items, columnCount = 1) {
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount };
  let tabStop = items[0];
  items.forEach((item, index) => {
    item.tabIndex = item === tabStop ? 0 : -1;
    item.addEventListener("focus", () => {
      tabStop.tabIndex = -1;
      tabStop = item;
      tabStop.tabIndex = 0;
    });
    item.addEventListener("keydown", (event) => {
      const target = { Home: 0, End: items.length - 1 }[event.key] ?? index + steps[event.key];
      if (Number.isNaN(target) || event.altKey || event.metaKey) return;
      event.preventDefault();
      items[target]?.focus();
    });
  });
}
