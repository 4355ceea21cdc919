// The Teach button, which fine-tunes the model for a lecturer, and the count of decisions that it requires.
import { $, setText } from "./dom.js";
import { formatCount } from "./format.js";
import { fetchJson } from "./http.js";

const INITIAL_DELAY_MS = 300;
const DEBOUNCE_MS = 1500;

let refreshTimer;
let lastDecisionCount;
let isTraining = false;

async function refreshStatus(buildUrl) {
  const status = await fetchJson(buildUrl("adaptation"));
  $("adaptation").hidden = false;
  $("adapt").hidden = !status;
  if (!status) return setText("adaptation-status", "This lecture has no lecturer's name, so unhem can't learn from it.");
  const { decisions: decisionCount, needed: requiredCount } = status;
  // The result of a training run stays visible until the count changes.
  if (isTraining || decisionCount === lastDecisionCount) return;
  lastDecisionCount = decisionCount;
  $("adapt").disabled = decisionCount < requiredCount;
  setText("adaptation-status", decisionCount < requiredCount
    ? `${decisionCount} of the ${requiredCount} decisions that unhem needs to learn your fillers.`
    : `${formatCount(decisionCount, "decision")}, of ${requiredCount} needed. unhem can try to learn your fillers.`);
}

async function startAdaptation(buildUrl) {
  $("adapt").disabled = isTraining = true;
  setText("adaptation-status", "Learning from your decisions. This can take a few minutes, and you can go on meanwhile.");
  const message = await fetchJson(buildUrl("adaptation"), {}).catch((error) => `Nothing was learnt: ${error.message}.`);
  setText("adaptation-status", message);
  $("adapt").disabled = isTraining = false;
}

// The request is debounced, because the server reads the log of each of the lecturer's lectures.
export function scheduleAdaptationRefresh(buildUrl) {
  clearTimeout(refreshTimer);
  const delayMs = lastDecisionCount === undefined ? INITIAL_DELAY_MS : DEBOUNCE_MS;
  refreshTimer = setTimeout(() => refreshStatus(buildUrl).catch(() => {}), delayMs);
  $("adapt").onclick = () => startAdaptation(buildUrl);
}
