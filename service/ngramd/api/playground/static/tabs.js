// The tab list.

import { enableArrowKeys } from "./dom.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
const getTabName = (tab) => tab.getAttribute("aria-controls");

export function getSelectedTabName() {
  return getTabName(tabs.find((tab) => tab.ariaSelected === "true"));
}

/** Show the tab called `name`, or the first tab if there is none. */
export function selectTab(name) {
  const selectedTab = tabs.find((tab) => getTabName(tab) === name) ?? tabs[0];
  for (const tab of tabs) {
    tab.ariaSelected = tab === selectedTab;
    tab.tabIndex = tab === selectedTab ? 0 : -1;
    document.getElementById(getTabName(tab)).hidden = tab !== selectedTab;
  }
}

/** Make the tabs respond to the pointer and the keyboard. `onChange` is called after a change. */
export function initializeTabs(onChange) {
  enableArrowKeys(tabs);
  for (const tab of tabs) {
    const activateTab = () => {
      if (tab.ariaSelected === "true") return;
      selectTab(getTabName(tab));
      onChange();
    };
    tab.addEventListener("focus", activateTab);
    tab.addEventListener("click", activateTab); // Safari does not focus a button on a click
  }
}
