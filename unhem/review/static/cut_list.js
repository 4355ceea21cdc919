// The cut list beside the player: filtering, row text and selection.
import { $, createElement, setText } from "./dom.js";
import { formatDuration, formatTimestamp } from "./format.js";

const REASON_LABELS = { writing: "you are writing", alone: "it stands alone" };
const rowsByKey = new Map();
let selectedRow;

// The filler's times identify a cut, because no decision changes them.
export const getCutKey = (cut) => `${cut.filler_start}-${cut.filler_end}`;
export const isPause = (cut) => cut.label === "pause";
// A cut has no `kind` until the server has saved it.
export const isRedaction = (cut) => (cut.kind ? cut.kind === "redaction" : cut.score === null && !cut.label);
const getLabel = (cut) => (isRedaction(cut) ? "redaction" : cut.label ?? "filler");

// Return a phrase such as “um” at 0:04.
export function describeCut(cut) {
  const unlabelledName = (cut.redaction ?? cut.kind === "redaction") ? "the redaction" : "the filler";
  const fillerName = cut.label ? `“${cut.label}”` : unlabelledName;
  return `${isPause(cut) ? "the pause" : fillerName} at ${formatTimestamp(cut.filler_start)}`;
}

// From this probability on, a cut is offered for review at any score.
const MIN_REVIEW_WORD_PROBABILITY = 0.03;
// Zero for fillers that the plan keeps, and for models without a word output. Those stay in time order.
const getWordRisk = (cut) => cut.word_risk ?? 0;

// True for low-confidence cuts, possible words and unsure fillers. Reviewed ones stay listed, so that the rows don't shift.
function needsReview(cut, confidentScore) {
  if (cut.score === null) return true;
  const isDoubtful = cut.score < confidentScore || getWordRisk(cut) > MIN_REVIEW_WORD_PROBABILITY;
  return isDoubtful && (cut.reviewed || cut.action !== "keep" || cut.reason === "unsure");
}

export function formatAction(cut) {
  const action = { cut: isPause(cut) ? "shortened" : "cut", mute: "muted", keep: "kept" }[cut.action];
  if (cut.unsaved) return `${action}, not saved`;
  if (cut.reviewed) return `✓ ${action}`;
  return cut.action === "keep" ? `stays: ${REASON_LABELS[cut.reason] ?? cut.reason ?? "kept"}` : action;
}

function formatScoreOrDuration(cut) {
  return isPause(cut) || cut.score === null ? formatDuration(cut.end - cut.start) : `${Math.floor(100 * cut.score)}%`;
}

// Return the nodes of "so the [um] derivative". Each side is a span, so that CSS can truncate its outer end.
export function createContextNodes(cut) {
  if (!cut?.words) return [];
  const [before, filler, after] = cut.words;
  return [
    createElement("span", "before", createElement("span", "", before)), " ",
    createElement("b", "", `[${filler || getLabel(cut)}]`), " ",
    createElement("span", "after", after),
  ];
}

const normalizeSearchText = (text) => text.normalize("NFD").replace(/[\p{M}[\],.]/gu, "").toLowerCase();
const getCellTexts = (cut) => [formatTimestamp(cut.filler_start), getLabel(cut), formatScoreOrDuration(cut), formatAction(cut)];

// Return the cuts to list, in display order. A search covers all `cuts`, whichever filter is selected.
export function filterCuts(cuts, confidentScore) {
  const searchTerms = normalizeSearchText($("cut-search").value).split(/\s+/).filter(Boolean);
  const filterName = $("shown").value;
  const matches = cuts.filter((cut) => {
    if (!searchTerms.length) return filterName !== "check" || needsReview(cut, confidentScore);
    const text = normalizeSearchText([...getCellTexts(cut), ...(cut.words ?? [])].join(" "));
    return searchTerms.every((term) => text.includes(term));
  });
  if (filterName === "check") return matches.sort((a, b) => getWordRisk(b) - getWordRisk(a));
  return filterName === "score" ? matches.sort((a, b) => (a.score ?? 0) - (b.score ?? 0)) : matches;
}

// Return the row element of `cut`. Its children are rebuilt only if its text has changed.
function updateRow(cut) {
  if (!rowsByKey.has(cut.key)) rowsByKey.set(cut.key, Object.assign(createElement("li"), { role: "option", id: cut.key }));
  const row = rowsByKey.get(cut.key);
  const cellTexts = getCellTexts(cut);
  const signature = [cellTexts, cut.words].join();
  if (row.signature === signature) return row;
  const cellClasses = ["", "secondary", "secondary", cut.unsaved ? "unsaved" : cut.action];
  row.replaceChildren(...cellTexts.map((text, index) => createElement("span", cellClasses[index], text)));
  if (cut.words) row.append(Object.assign(createElement("p", "context", ...createContextNodes(cut)), { dir: "auto" }));
  return Object.assign(row, { signature, className: cut.words ? "has-context" : "" });
}

function getEmptyListMessage(totalCount) {
  const query = $("cut-search").value.trim();
  if (query) return `Nothing matches “${query}”.`;
  return totalCount ? "Nothing is doubtful." : "No fillers were found.";
}

export function drawCutList(listedCuts, totalCount) {
  const rows = listedCuts.map(updateRow);
  const { children } = $("cuts");
  if (rows.length !== children.length || rows.some((row, index) => row !== children[index])) $("cuts").replaceChildren(...rows);
  $("cuts").hidden = !rows.length;
  setText("list-status", rows.length ? "" : getEmptyListMessage(totalCount));
}

export function selectRow(key, shouldScroll) {
  const list = $("cuts");
  selectedRow?.removeAttribute("aria-selected");
  selectedRow = rowsByKey.get(key)?.isConnected ? rowsByKey.get(key) : null;
  selectedRow?.setAttribute("aria-selected", "true");
  list.setAttribute("aria-activedescendant", selectedRow?.id ?? "");
  if (!selectedRow || !shouldScroll) return;
  // Keep one row visible above and below. scrollIntoView would scroll the document too.
  const { offsetTop, offsetHeight } = selectedRow;
  list.scrollTop = Math.min(Math.max(list.scrollTop, offsetTop + 2 * offsetHeight - list.clientHeight), offsetTop - offsetHeight);
}
