// DOM helpers for the overview and the lecture page. Text is only ever inserted as text nodes.
import { toSentence } from "./format.js";

export const $ = (id) => document.getElementById(id);

export function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.map((child) => child ?? ""));
  return element;
}

// A screen reader announces a status on every write, so unchanged text is not written.
export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export const showMessage = (text) => setText("message", text);

// Show `text` in the banner `bannerId`, or hide the banner if `text` is null.
export function showError(text, bannerId = "error") {
  $(bannerId).hidden = !text;
  setText(bannerId, text ? toSentence(text) : "");
}

// Open a modal dialog. Resolve to the index in `buttonLabels` of the clicked button, or -1 for Escape.
export function showDialog(message, ...buttonLabels) {
  const buttons = buttonLabels.map((label, index) =>
    Object.assign(createElement("button", index ? "" : "primary", label), { value: index }));
  setText("dialog-message", message);
  $("dialog-buttons").replaceChildren(...buttons);
  $("dialog").returnValue = -1;
  $("dialog").showModal();
  return new Promise((resolve) => {
    $("dialog").onclose = () => resolve(Number($("dialog").returnValue));
  });
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Call `refresh` periodically and on focus: another tab or the weekly run can change a lecture at any time.
export function startPolling(refresh, intervalSeconds) {
  addEventListener("focus", refresh);
  addEventListener("pageshow", (event) => {
    if (event.persisted) refresh();
  });
  setInterval(() => {
    if (!document.hidden) refresh();
  }, 1000 * intervalSeconds);
}
