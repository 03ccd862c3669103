// The page's single tooltip. It displays the ARIA description of a token or a cell.

import { positionPopup } from "./dom.js";

const tooltip = document.querySelector("#tooltip");
let anchor = null;

/** Return `element`, with `lines` as its tooltip on hover, focus or touch. */
export function attachTooltip(element, lines) {
  element.ariaDescription = lines.filter(Boolean).join("\n");
  return element;
}

/** Show the tooltip of `element`, or hide it if `element` is null or has none. */
function updateTooltip(element) {
  anchor = element?.ariaDescription ? element : null;
  tooltip.hidden = !anchor;
  if (!anchor) return;
  tooltip.textContent = anchor.ariaDescription;
  positionPopup(tooltip, anchor);
}

addEventListener("pointerover", ({ target }) => updateTooltip(target));
addEventListener("focusin", ({ target }) => updateTooltip(target));
addEventListener("focusout", () => updateTooltip(null));
addEventListener("keydown", ({ key }) => key === "Escape" && updateTooltip(null));
addEventListener("scroll", () => updateTooltip(anchor), { capture: true });
new MutationObserver(() => anchor?.isConnected || updateTooltip(null)).observe(
  document.querySelector("main"),
  { childList: true, subtree: true },
);
