// Keyboard shortcuts, and the buttons that trigger the same actions.
import { $ } from "./dom.js";

const DOUBLE_CLICK_MS = 400;
const REPEATABLE_KEYS = ["arrowdown", "arrowup", "arrowleft", "arrowright", "+", "=", "-"];

// On a non-Latin layout, such as Greek or Russian, use the letter of the physical key.
const getKeyName = ({ key, code }) => (key > "\x7f" && code.startsWith("Key") ? code.slice(3) : key).toLowerCase();

// Bind `actions`, which maps lower-case key names to functions, to keys and to `[data-key]` buttons.
export function bindShortcuts(actions) {
  addEventListener("keydown", (event) => {
    const key = getKeyName(event);
    const { target } = event;
    if (target === $("cut-search") && ["enter", "escape", "arrowdown"].includes(key)) return $("cuts").focus();
    // A focused control keeps its native keys.
    const isNativeKey = target.matches("select, #cut-search") || ([" ", "enter"].includes(key) && target.matches("a, button, input"));
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (!actions[key] || isNativeKey || hasModifier || $("dialog").open) return;
    event.preventDefault();
    if (!event.repeat || REPEATABLE_KEYS.includes(key)) actions[key]();
  });
  for (const button of document.querySelectorAll("[data-key]")) {
    let lastClickMs = -Infinity;
    button.onclick = ({ detail: clickCount, timeStamp }) => {
      const isSecondClick = clickCount > 1 || (clickCount > 0 && timeStamp - lastClickMs < DOUBLE_CLICK_MS);
      lastClickMs = timeStamp;
      // The second click of a double click would decide on the next filler before it has been played.
      if (isSecondClick && button.matches(".single-click, #play-queue, #preview")) return;
      actions[button.dataset.key]();
    };
  }
  // After a pointer click, return Space and Enter to the shortcuts.
  addEventListener("click", (event) => {
    if (event.detail) event.target.closest("a, button, [type=checkbox]")?.blur();
  });
}
