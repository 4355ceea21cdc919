// One lecture's page: its current cuts, navigation, playback and decisions.
import { scheduleAdaptationRefresh } from "./adaptation.js";
import { createContextNodes, describeCut, drawCutList, filterCuts, formatAction, getCutKey, isPause, isRedaction, selectRow } from "./cut_list.js";
import { $, setText, showDialog, showError, showMessage, sleep, startPolling } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";
import { fetchJson, sendRequest } from "./http.js";
import { bindShortcuts } from "./keyboard.js";
import { Outbox } from "./outbox.js";
import { OutputPanel } from "./output.js";
import { AudioPlayer, buildSegments } from "./player.js";
import { formatCutSummary } from "./status.js";
import { VideoPlayer } from "./video.js";
import { MIN_CUT_SECONDS, Waveform, clamp, moveBoundary } from "./waveform.js";

const CONTEXT_SECONDS = 1.5;
const QUEUE_PREROLL_SECONDS = 1.3;
const QUEUE_POSTROLL_SECONDS = 0.8;
const QUEUE_GAP_SECONDS = 0.6;
const MIN_PLAYED_SECONDS = 0.5; // of a longer cut, before it counts as played
const NEW_CUT_SECONDS = 0.4;
const NUDGE_SECONDS = 0.02;
const MAX_UNCONFIRMED_CUT_SECONDS = 1;
const ZOOM_FACTOR = 1.5;
const WRITING_DEBOUNCE_MS = 700;
const SAVE_TIMEOUT_MS = 60_000;
const POLL_INTERVAL_SECONDS = 20;

// A playback mode's value is its shortcut, which is also the `data-key` of its button.
const Mode = { ORIGINAL: "o", EDITED: " ", PREVIEW: "p", QUEUE: "enter" };

let lecture; // the first response, which also has the fields that never change
let serverState; // the latest response
let outbox, outputPanel, videoPlayer, audioPlayer, waveform;
let cuts = [];
let listedCuts = []; // the filtered and sorted subset of `cuts`
let selectedCut = null;
let wordsByKey = new Map();
let playedKeys; // of the cuts that the queue has played, persisted in localStorage
let playback = null; // {mode, hasPlayedCut}, or null while stopped
let writingTimer;
let hasRefreshError = false;
const draftBoundaries = new Map(); // moved boundaries of kept fillers, which are saved only on acceptance

// The file can be replaced while the page is open, so every request names the take that the page shows.
const buildUrl = (path, query) => `/api/lectures/${lecture.id}/${path}?${new URLSearchParams({ take: lecture.take, ...query })}`;
const getPlayedStorageKey = () => `heard ${lecture.id} ${lecture.take}`;

// ---- Display

// Return the server's cuts with the pending decisions and the draft boundaries applied.
function computeCurrentCuts() {
  const pendingDecisions = [];
  for (const { path, body } of outbox.pending) {
    if (path === "undo") pendingDecisions.pop();
    else pendingDecisions.push(body);
  }
  const cutsByKey = new Map(serverState.cuts.map((cut) => [getCutKey(cut), cut]));
  for (const { verdict, ...cut } of pendingDecisions) {
    const action = verdict === "cut" ? getCutAction() : verdict;
    const { word_risk } = cutsByKey.get(getCutKey(cut)) ?? {};
    cutsByKey.set(getCutKey(cut), { ...cut, word_risk, action, reviewed: true, unsaved: Boolean(outbox.errorMessage) });
  }
  return [...cutsByKey]
    .map(([key, cut]) => ({ ...cut, ...(cut.action === "keep" && draftBoundaries.get(key)), key, words: wordsByKey.get(key) }))
    .sort((a, b) => a.filler_start - b.filler_start);
}

// Return the action that an accepted cut gets in this lecture.
const getCutAction = () => (serverState.mutes ? "mute" : "cut");
const getFillers = () => cuts.filter((cut) => !isPause(cut));
const findCut = (key) => cuts.find((cut) => cut.key === key) ?? null;
const isQueued = (cut) => !cut.reviewed && !playedKeys.has(cut.key);
const canUndo = () => serverState.can_undo || outbox.pending.length > 0;

function drawPage() {
  cuts = computeCurrentCuts();
  waveform.cuts = cuts;
  listedCuts = filterCuts(cuts, lecture.min_confident_score);
  drawCutList(listedCuts, cuts.length);
  selectCut(findCut(selectedCut?.key));
  drawQueue();
  drawSummary();
  $("undo").disabled = !canUndo();
  const unsavedCount = formatCount(outbox.pending.length, "decision");
  showError(outbox.errorMessage && `${unsavedCount} not saved: ${outbox.errorMessage}. Keep this tab open; it tries again by itself`, "unsaved");
  outputPanel.draw(serverState);
}

function drawSummary() {
  const fillers = getFillers().filter((cut) => !isRedaction(cut));
  const redactionCount = cuts.filter((cut) => isRedaction(cut) && cut.action !== "keep").length;
  const pauseCount = cuts.filter((cut) => isPause(cut) && cut.action === "cut").length;
  const reviewedCount = getFillers().filter((cut) => cut.reviewed).length;
  const counts = {
    found: fillers.filter((cut) => cut.action !== "keep" || !cut.reviewed).length, // a rejected detection is not a filler
    cut: fillers.filter((cut) => cut.action !== "keep").length,
  };
  setText("summary", `${formatCutSummary({ ...serverState, ...counts }, pauseCount, redactionCount)} · ${reviewedCount}\u00a0judged`);
}

function describeQueue(queuedCuts) {
  const isReviewFilter = $("shown").value === "check" && !$("cut-search").value.trim();
  if (!queuedCuts.length) {
    const fillers = getFillers();
    if (fillers.length && fillers.every((cut) => cut.reviewed)) return "Every filler is judged.";
    return isReviewFilter ? "Nothing is left to check." : "Nothing in this list is left to hear.";
  }
  const overheadSeconds = QUEUE_PREROLL_SECONDS + QUEUE_POSTROLL_SECONDS + QUEUE_GAP_SECONDS;
  const seconds = queuedCuts.reduce((sum, cut) => sum + cut.end - cut.start + overheadSeconds, 0);
  const estimate = seconds < 55 ? `${5 * Math.ceil(seconds / 5)} s` : `${Math.round(seconds / 60)} min`;
  if (!isReviewFilter) return `${queuedCuts.length} not heard yet, about ${estimate}.`;
  const unsureCount = queuedCuts.filter((cut) => cut.action === "keep").length;
  const cutCount = queuedCuts.length - unsureCount;
  const counts = [cutCount && formatCount(cutCount, `doubtful ${getCutAction()}`), unsureCount && formatCount(unsureCount, "unsure filler")];
  return `To check: ${counts.filter(Boolean).join(" and ")}, about ${estimate}.`;
}

function drawQueue() {
  const queuedCuts = listedCuts.filter(isQueued);
  const isPlaying = playback?.mode === Mode.QUEUE;
  const playLabel = queuedCuts.length ? "Play them" : "Play again";
  setText("queue-status", describeQueue(queuedCuts));
  $("play-queue").disabled = !isPlaying && listedCuts.every((cut) => cut.reviewed);
  $("play-queue").firstChild.textContent = isPlaying ? "Stop" : playLabel;
}

function selectCut(cut, { shouldScroll = false } = {}) {
  selectedCut = cut;
  waveform.selectedCut = cut;
  selectRow(cut?.key, shouldScroll);
  $("selected-context").replaceChildren(...createContextNodes(cut));
  waveform.requestDraw();
}

function applyListFilter() {
  drawPage();
  if (!listedCuts.includes(selectedCut)) selectCut(null);
  goToCut(selectedCut ?? listedCuts.find(isQueued) ?? listedCuts[0], { shouldPlay: false });
}

// ---- Navigation

// Return [start, end] of `cut` with its context, in seconds.
const getContextRange = (cut, preroll = CONTEXT_SECONDS, postroll = CONTEXT_SECONDS) =>
  [Math.max(0, cut.start - preroll), Math.min(lecture.duration, cut.end + postroll)];

// Return the first listed cut after `current` that satisfies `predicate`, wrapping around at the end.
function findNextCut(current, predicate) {
  const index = listedCuts.findIndex((cut) => cut.key === current?.key);
  const laterCuts = index >= 0 ? listedCuts.slice(index + 1) : listedCuts.filter((cut) => cut.start > current?.start);
  return laterCuts.find(predicate) ?? listedCuts.find(predicate);
}

// Go to the next listed cut if `direction` is 1, and to the previous one if it is -1.
function moveSelection(direction) {
  const index = listedCuts.indexOf(selectedCut);
  if (index >= 0) goToCut(listedCuts[index + direction]);
  else if (direction > 0) goToCut(findNextCut(selectedCut, () => true));
  else goToCut(listedCuts.findLast((cut) => cut.start < selectedCut?.start));
}

function goToCut(cut, { shouldPlay = $("autoplay").checked } = {}) {
  if (!cut) return;
  seek(getContextRange(cut)[0]);
  selectCut(cut, { shouldScroll: true });
  centerAndPrefetch(cut, listedCuts[listedCuts.indexOf(cut) + 1]);
  if (shouldPlay) playSelectedCut(Mode.ORIGINAL);
}

function centerAndPrefetch(cut, nextCut) {
  waveform.centerOn((cut.start + cut.end) / 2);
  // Errors are ignored here, since playback repeats the request and reports them.
  audioPlayer.prefetch(...getContextRange(cut))
    .then(() => nextCut && audioPlayer.prefetch(...getContextRange(nextCut)))
    .catch(() => {});
  clearTimeout(writingTimer);
  writingTimer = setTimeout(loadWritingSpans, WRITING_DEBOUNCE_MS, { at_time: cut.start });
}

function seek(time) {
  stopPlayback();
  waveform.moveCursor(time, true);
  videoPlayer.seek(time);
}

// ---- Playback

const isPlayingContinuously = () => [Mode.QUEUE, Mode.PREVIEW].includes(playback?.mode);

// Stop both players, and make `nextPlayback` the current playback.
function resetPlayback(nextPlayback) {
  audioPlayer.stop();
  videoPlayer.pause();
  playback = nextPlayback;
  for (const button of document.querySelectorAll("[data-key=o], [data-key=' '], #preview")) {
    button.ariaPressed = button.dataset.key === playback?.mode;
  }
  drawQueue();
}

const stopPlayback = () => resetPlayback(null);

// Run `play(session)`, which must return once `session` is no longer the current `playback`.
async function startPlayback(mode, play) {
  const session = { mode, hasPlayedCut: false };
  resetPlayback(session);
  try {
    await play(session);
  } finally {
    if (playback === session) stopPlayback();
  }
}

const playSegments = (segments, onTime) => audioPlayer.play(segments, (time) => {
  waveform.moveCursor(time, playback?.mode === Mode.PREVIEW);
  videoPlayer.syncTo(time);
  onTime?.(time);
});

function playSelectedCut(mode) {
  if (!selectedCut) return;
  const action = selectedCut.action === "mute" ? "mute" : getCutAction();
  const appliedCuts = mode === Mode.ORIGINAL ? [] : [{ ...selectedCut, action }];
  startPlayback(mode, () => playSegments(buildSegments(...getContextRange(selectedCut), appliedCuts)));
}

// Continuous playback selects a cut only after it has been played, so a decision applies to the last one played.
const isPlayedAt = (cut, time) => time >= Math.min(cut.end, cut.start + MIN_PLAYED_SECONDS);

function selectPlayedCut(session, key) {
  session.hasPlayedCut = true;
  selectCut(findCut(key), { shouldScroll: true });
}

// Play the edited lecture from the cursor.
function togglePreview() {
  if (playback?.mode === Mode.PREVIEW) return stopPlayback();
  const start = waveform.cursorTime >= lecture.duration - 0.1 ? 0 : waveform.cursorTime;
  const upcomingCuts = cuts.filter((cut) => cut.end > start);
  startPlayback(Mode.PREVIEW, (session) => playSegments(buildSegments(start, lecture.duration, cuts), (time) => {
    while (upcomingCuts.length && isPlayedAt(upcomingCuts[0], time)) selectPlayedCut(session, upcomingCuts.shift().key);
  }));
}

// Play each listed cut that is neither reviewed nor played yet, unedited.
function toggleQueue() {
  if (playback?.mode === Mode.QUEUE) return stopPlayback();
  if (!listedCuts.some(isQueued)) listedCuts.forEach((cut) => playedKeys.delete(cut.key));
  startPlayback(Mode.QUEUE, async (session) => {
    let cut = listedCuts.includes(selectedCut) && isQueued(selectedCut) ? selectedCut : findNextCut(selectedCut, isQueued);
    while (cut) {
      await playQueuedCut(session, cut);
      if (playback === session) videoPlayer.pause();
      await sleep(QUEUE_GAP_SECONDS);
      if (playback !== session) return;
      cut = findNextCut(cut, isQueued);
    }
    showMessage("That was the last. Those that you didn't decide on stay as they are listed.");
  });
}

function playQueuedCut(session, cut) {
  centerAndPrefetch(cut, findNextCut(cut, isQueued));
  const segments = buildSegments(...getContextRange(cut, QUEUE_PREROLL_SECONDS, QUEUE_POSTROLL_SECONDS), []);
  return playSegments(segments, (time) => {
    if (playedKeys.has(cut.key) || !isPlayedAt(cut, time)) return;
    playedKeys.add(cut.key);
    localStorage.setItem(getPlayedStorageKey(), JSON.stringify([...playedKeys]));
    selectPlayedCut(session, cut.key);
    drawQueue();
  });
}

// ---- Decisions

// Round `time` to milliseconds, without passing either end of the lecture.
const roundTime = (time) => Math.round(1000 * clamp(time, 0, lecture.duration - 0.0005)) / 1000;
const isBeforeFirstPlayedCut = () => isPlayingContinuously() && !playback.hasPlayedCut;

function submitDecision({ start, end, filler_start, filler_end, label = null, score = null }, verdict) {
  draftBoundaries.delete(getCutKey({ filler_start, filler_end }));
  outbox.enqueue("decisions", { verdict, start, end, filler_start, filler_end, label, score });
}

function reviewSelectedCut(verdict) {
  if (isBeforeFirstPlayedCut()) return showMessage("Nothing was decided, since no filler has been played yet.");
  if (!selectedCut) return;
  submitDecision(selectedCut, verdict);
  showMessage(`${{ cut: "Accepted", mute: "Muted", keep: "Rejected" }[verdict]} ${describeCut(selectedCut)}.`);
  if (isPlayingContinuously()) return;
  const nextCut = findNextCut(selectedCut, isQueued) ?? findNextCut(selectedCut, (cut) => !cut.reviewed);
  if (nextCut) goToCut(nextCut);
  else stopPlayback();
}

async function confirmLongCut(duration) {
  stopPlayback();
  const confirmLabel = `${serverState.mutes ? "Mute" : "Cut"} ${formatDuration(duration)}`;
  const buttonIndex = await showDialog(`${confirmLabel}? That is longer than most fillers, and any words in it go too.`, "No", confirmLabel);
  return buttonIndex === 1;
}

// Without a filler's `label`, the server makes the cut a redaction unless it coincides with a detection.
async function addCut(requestedStart, requestedEnd, label = null) {
  const start = roundTime(requestedStart);
  const end = roundTime(requestedEnd);
  const duration = end - start;
  if (duration < MIN_CUT_SECONDS) return;
  if (duration > MAX_UNCONFIRMED_CUT_SECONDS && !(await confirmLongCut(duration))) return;
  const cut = { start, end, filler_start: start, filler_end: end, label };
  submitDecision(cut, "cut");
  $("cut-search").value = "";
  drawPage();
  selectCut(findCut(getCutKey(cut)), { shouldScroll: true });
  showMessage(`Added a ${getCutAction()} of ${formatDuration(duration)}. Undo takes it back.`);
  playSelectedCut(Mode.EDITED);
  reloadWords();
}

async function resizeCut(cut, requestedStart, requestedEnd) {
  const start = roundTime(requestedStart);
  const end = roundTime(requestedEnd);
  const duration = end - start;
  const addedSeconds = duration - (cut.end - cut.start);
  if (duration > MAX_UNCONFIRMED_CUT_SECONDS && addedSeconds > NEW_CUT_SECONDS && !(await confirmLongCut(duration))) return;
  const isKept = cut.action === "keep";
  if (isKept) draftBoundaries.set(cut.key, { start, end });
  else submitDecision({ ...cut, start, end }, serverState.mutes ? "cut" : cut.action);
  drawPage();
  showMessage(`Moved an edge of ${describeCut(cut)}; it is now ${duration.toFixed(2)} s long.${isKept ? " It stays unless you accept it." : ""}`);
  playSelectedCut(Mode.EDITED);
}

function nudgeBoundary(boundary, deltaSeconds) {
  if (!selectedCut || isBeforeFirstPlayedCut()) return;
  const { start, end } = moveBoundary(selectedCut, boundary, deltaSeconds, lecture.duration);
  if (start !== selectedCut.start || end !== selectedCut.end) resizeCut(selectedCut, start, end);
}

function undo() {
  if (draftBoundaries.delete(selectedCut?.key)) {
    drawPage();
    showMessage(`Undid moving the edges of ${describeCut(selectedCut)}.`);
  } else if (canUndo()) {
    outbox.enqueue("undo", {});
  } else {
    showMessage("There is nothing to undo.");
  }
}

// Name what the undone `decision` had done. `restoredCut` is undefined if the decision had added the cut.
function describeUndoneAction(decision, restoredCut) {
  if (!restoredCut) return "adding";
  if (!["cut", "mute"].includes(decision.verdict)) return "rejecting";
  const wasResized = restoredCut.action !== "keep" && (restoredCut.start !== decision.start || restoredCut.end !== decision.end);
  if (wasResized) return "moving an edge of";
  return decision.verdict === "mute" ? "muting" : "accepting";
}

function showUndoResult(decision) {
  if (!decision) return;
  drawPage();
  const key = getCutKey(decision);
  const restoredCut = serverState.cuts.find((cut) => getCutKey(cut) === key);
  const currentAction = restoredCut ? ` It is now listed as “${formatAction(restoredCut)}”.` : "";
  showMessage(`Undid ${describeUndoneAction(decision, restoredCut)} ${describeCut(decision)}.${currentAction}`);
  if (!isPlayingContinuously()) goToCut(findCut(key), { shouldPlay: false });
}

// ---- Requests

async function sendPendingRequest({ path, body }) {
  if (path === "undo") body.subject ??= serverState.last; // makes a retry idempotent
  outbox.persist();
  serverState = await fetchJson(buildUrl(path), body, AbortSignal.timeout(SAVE_TIMEOUT_MS));
  scheduleAdaptationRefresh(buildUrl);
  if (path === "undo") setTimeout(showUndoResult, 0, serverState.undone);
}

async function refreshState() {
  const { revision } = outbox;
  const result = await fetchJson(buildUrl("cuts")).catch((error) => error);
  if (outbox.pending.length || revision !== outbox.revision) return; // the response to a save is newer
  if (result instanceof Error) {
    hasRefreshError = true;
    return showError(result.message);
  }
  if (hasRefreshError) showError(null);
  hasRefreshError = false;
  serverState = result;
  drawPage();
}

async function fetchWords() {
  const entries = await fetchJson(buildUrl("words"));
  return new Map(entries.map((entry) => [getCutKey(entry), entry.words]));
}

async function reloadWords() {
  while (outbox.pending.length) await sleep(0.2);
  wordsByKey = await fetchWords();
  drawPage();
}

// Load all handwriting spans detected so far. The server first scans the video around `query.at_time`, if given.
async function loadWritingSpans(query) {
  if (!lecture.views.length) return;
  waveform.writingSpans = await fetchJson(buildUrl("writing", query)).catch(() => waveform.writingSpans);
  waveform.requestDraw();
}

// Load the lecture and its caption words. Return the waveform's levels.
async function loadLecture(id) {
  lecture = await fetchJson(`/api/lectures/${id}`);
  serverState = lecture;
  const [levels, words] = await Promise.all([
    sendRequest(buildUrl("outline")).then((response) => response.arrayBuffer()),
    fetchWords().catch(() => new Map()),
  ]);
  wordsByKey = words;
  return new Uint8Array(levels);
}

// ---- Initialization

const SHORTCUTS = {
  o: () => playSelectedCut(Mode.ORIGINAL),
  " ": () => (isPlayingContinuously() ? stopPlayback() : playSelectedCut(Mode.EDITED)),
  p: togglePreview,
  enter: toggleQueue,
  escape: stopPlayback,
  a: () => reviewSelectedCut("cut"),
  r: () => reviewSelectedCut("keep"),
  m: () => reviewSelectedCut(serverState.mutes ? "cut" : "mute"),
  u: undo,
  n: () => moveSelection(1),
  arrowdown: () => moveSelection(1),
  arrowright: () => moveSelection(1),
  arrowup: () => moveSelection(-1),
  arrowleft: () => moveSelection(-1),
  h: () => nudgeBoundary("start", -NUDGE_SECONDS),
  j: () => nudgeBoundary("start", NUDGE_SECONDS),
  k: () => nudgeBoundary("end", -NUDGE_SECONDS),
  l: () => nudgeBoundary("end", NUDGE_SECONDS),
  f: () => addCut(waveform.cursorTime - NEW_CUT_SECONDS / 2, waveform.cursorTime + NEW_CUT_SECONDS / 2, "uh"),
  "+": () => waveform.zoom(ZOOM_FACTOR),
  "=": () => waveform.zoom(ZOOM_FACTOR),
  "-": () => waveform.zoom(1 / ZOOM_FACTOR),
  v: () => videoPlayer.showNextView(),
  "/": () => $("cut-search").focus(),
};

export async function showLecture(id) {
  setText("title", "Opening…");
  const levels = await loadLecture(id).catch((error) => {
    setText("title", "This lecture can't be opened");
    throw error;
  });
  document.title = lecture.name;
  setText("title", lecture.name);
  playedKeys = new Set(JSON.parse(localStorage.getItem(getPlayedStorageKey())));
  outbox = new Outbox(`unsaved ${id} ${lecture.take}`, sendPendingRequest, drawPage);
  outputPanel = new OutputPanel(buildUrl, lecture, outbox, refreshState);
  audioPlayer = new AudioPlayer(buildUrl, lecture.sound);
  videoPlayer = new VideoPlayer(buildUrl, lecture.views);
  waveform = new Waveform(levels, lecture.duration, { onSeek: seek, onSelect: goToCut, onResize: resizeCut, onAdd: addCut });
  $("lecture").hidden = false;
  $("selected-context").hidden = !wordsByKey.size;
  $("mute").hidden = $("legend-cut").hidden = lecture.mutes;
  for (const element of document.querySelectorAll(".cut-action")) element.textContent = getCutAction();
  if (!filterCuts(computeCurrentCuts(), lecture.min_confident_score).length) $("shown").value = "time";
  applyListFilter();

  bindShortcuts(SHORTCUTS);
  $("cuts").onclick = (event) => goToCut(findCut(event.target.closest("li")?.id));
  $("cut-search").oninput = applyListFilter;
  $("shown").onchange = () => {
    if ($("shown").value === "score") selectCut(null); // start at the lowest score
    applyListFilter();
    $("shown").blur();
  };
  outbox.flush();
  loadWritingSpans();
  scheduleAdaptationRefresh(buildUrl);
  startPolling(refreshState, POLL_INTERVAL_SECONDS);
  document.body.dataset.ready = "";
}
