// The overview: the list of lectures, and each lecturer's weekly statistics.
import { $, createElement, setText, showError, startPolling } from "./dom.js";
import { formatCount, formatDuration, formatTimestamp } from "./format.js";
import { fetchJson } from "./http.js";
import { createFileNodes, createStatusNodes, formatCutSummary } from "./status.js";

const PAGE_SIZE = 100;
const MAX_BAR_WIDTH_PIXELS = 70;
const SEARCH_DEBOUNCE_SECONDS = 0.15;
const POLL_INTERVAL_SECONDS = 60;
const RENDERING_POLL_INTERVAL_SECONDS = 1;

let rowLimit = PAGE_SIZE;
let latestRequestId = 0;
let drawnSignature;
let refreshTimer;

function createLectureRow(lecture) {
  const { id, name, course, lecturer, date, duration, outputs } = lecture;
  const title = duration ? Object.assign(createElement("a", "", name), { href: `/lectures/${id}` }) : name;
  const details = [course, lecturer, date, duration && formatTimestamp(duration), outputs.length > 1 && `${outputs.length} files`];
  return createElement("li", "",
    createElement("div", "", createElement("h2", "", title), createElement("p", "secondary", details.filter(Boolean).join(" · "))),
    createElement("p", "", duration ? formatCutSummary(lecture) : ""),
    createElement("div", "", createElement("p", "", ...createStatusNodes(lecture)), ...(duration ? createFileNodes(lecture) : [])));
}

function createStatisticsCard({ lecturer, weeks, totals }) {
  const maxRate = Math.max(...weeks.map((week) => week.fillers_a_minute), 0.1);
  const rows = weeks.map((week) => {
    const bar = createElement("span", "bar");
    bar.style.width = `${(MAX_BAR_WIDTH_PIXELS * week.fillers_a_minute) / maxRate}px`;
    return createElement("tr", "",
      createElement("td", "", week.monday),
      createElement("td", "", bar, week.fillers_a_minute.toFixed(1)),
      createElement("td", "number", formatDuration(week.saved)));
  });
  const headerRow = createElement("tr", "",
    createElement("th", "", "Week of"), createElement("th", "", "Fillers a minute"), createElement("th", "number", "Saved"));
  const summary = `${formatCount(totals.lectures, "lecture")}, ${totals.fillers_a_minute.toFixed(1)} fillers a minute, ${formatDuration(totals.saved)} saved`;
  return createElement("article", "",
    createElement("h2", "", lecturer ?? "Without a lecturer"),
    createElement("p", "secondary", summary),
    createElement("table", "", headerRow, ...rows));
}

function getEmptyListMessage(query, userName) {
  if (query) return `No lecture matches “${query}”.`;
  return userName ? `No lectures are listed under the name ${userName}.` : "No lectures yet. Run “unhem clean” on a recording.";
}

function formatListStatus({ lectures, remaining_count: remainingCount, missing_count: missingCount, visitor: userName }, query) {
  const sentences = [];
  if (!lectures.length) sentences.push(getEmptyListMessage(query, userName));
  if (remainingCount) sentences.push(`And ${remainingCount} more.`);
  if (missingCount) sentences.push(`Not listed: ${formatCount(missingCount, "recording")} that ${missingCount === 1 ? "was" : "were"} moved or deleted.`);
  return sentences.join(" ");
}

async function refreshOverview() {
  const requestId = ++latestRequestId;
  const query = $("lecture-search").value.trim();
  const overview = await fetchJson(`/api/lectures?${new URLSearchParams({ search: query, limit: rowLimit })}`);
  if (requestId !== latestRequestId) return;
  showError(null);
  setText("overview-status", formatListStatus(overview, query));
  if (overview.lectures.some((lecture) => lecture.rendering)) scheduleRefresh(RENDERING_POLL_INTERVAL_SECONDS);
  // Replacing unchanged rows would lose the keyboard focus.
  const signature = JSON.stringify(overview);
  if (signature === drawnSignature) return;
  drawnSignature = signature;
  $("lectures").replaceChildren(...overview.lectures.map(createLectureRow));
  $("statistics").replaceChildren(...overview.statistics.map(createStatisticsCard));
  $("show-more").hidden = !overview.remaining_count;
}

function scheduleRefresh(delaySeconds) {
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refreshOverview, 1000 * delaySeconds);
}

export async function showOverview() {
  $("overview").hidden = false;
  $("lecture-search").oninput = () => {
    rowLimit = PAGE_SIZE;
    scheduleRefresh(SEARCH_DEBOUNCE_SECONDS);
  };
  $("show-more").onclick = () => {
    rowLimit += PAGE_SIZE;
    refreshOverview();
  };
  startPolling(refreshOverview, POLL_INTERVAL_SECONDS);
  await refreshOverview();
  document.body.dataset.ready = "";
}
