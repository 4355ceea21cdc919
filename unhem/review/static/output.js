// The output panel: publication status, rendering, exports, and the prompt to render before leaving.
import { $, createElement, showDialog, showError, showMessage, sleep } from "./dom.js";
import { toSentence } from "./format.js";
import { fetchJson } from "./http.js";
import { createFileNodes, createStatusNodes } from "./status.js";

const PROGRESS_POLL_SECONDS = 0.25;
const FORMAT_LABELS = {
  cuts: "Cut list", audacity: "Audacity labels", textgrid: "Praat TextGrid", csv: "CSV", otio: "OpenTimelineIO",
  fcp7: "Premiere, Resolve (XML)", edl: "EDL", opencast: "Opencast", panopto: "Panopto",
};
const STEP_LABELS = {
  waiting: "Waiting for another lecture", sound: "Listening", fillers: "Finding the fillers",
  video: "Looking at the picture", encoding: "Encoding the picture", writing: "Writing the file",
};

export class OutputPanel {
  #progress = null; // of the active render
  #drawnSignature;

  // `refreshState` reloads the lecture's state and redraws the page.
  constructor(buildUrl, { formats, outputs }, outbox, refreshState) {
    Object.assign(this, { buildUrl, outbox, refreshState });
    $("render").onclick = () => this.startRender();
    this.#createExportMenu(formats, outputs);
    this.#installLeavePrompt();
  }

  draw(serverState) {
    this.serverState = serverState;
    const progress = this.#progress;
    const isRendering = Boolean(progress);
    // The render was started in another tab, or before a reload.
    if (serverState.rendering && !isRendering) return this.#pollRender({});
    // An unsaved decision makes the output stale, although the server still reports "done".
    const state = this.outbox.errorMessage && serverState.state === "done" ? "changed" : serverState.state;
    const stepLabel = isRendering ? `${STEP_LABELS[progress.step] ?? "Preparing"}…` : "";
    Object.assign($("render"), {
      disabled: isRendering,
      textContent: serverState.held ? "Approve and render" : "Render",
      className: state === "done" ? "" : "primary",
    });
    $("progress").hidden = !isRendering;
    if (progress?.share) $("progress").value = progress.share;
    else $("progress").removeAttribute("value");

    const signature = JSON.stringify([state, serverState.error, serverState.warnings, serverState.outputs, stepLabel]);
    if (signature === this.#drawnSignature) return;
    this.#drawnSignature = signature;
    const displayedState = { ...serverState, state, rendering: isRendering };
    $("state").replaceChildren(...createStatusNodes(displayedState), stepLabel);
    $("files").replaceChildren(...createFileNodes(displayedState));
  }

  async #waitUntilSaved() {
    while (this.outbox.pending.length && !this.outbox.errorMessage) await sleep(0.05);
    if (this.outbox.errorMessage) throw new Error("that has to wait until your decisions are saved");
  }

  async startRender() {
    showError(null);
    await this.#waitUntilSaved();
    const progress = await fetchJson(this.buildUrl("render"), { edits: this.serverState.edits }).finally(this.refreshState);
    this.#pollRender(progress);
  }

  // Display the render's progress, from the initial `progress` until it finishes, and then its result.
  async #pollRender(progress) {
    if (this.#progress) return;
    try {
      while (progress && !progress.finished) {
        this.#progress = progress;
        this.draw(this.serverState);
        await sleep(PROGRESS_POLL_SECONDS);
        progress = await fetchJson(this.buildUrl("render"));
      }
      await this.refreshState();
    } finally {
      this.#progress = null;
      this.draw({ ...this.serverState, rendering: false });
    }
    if (!progress) return showError("the server was restarted while it rendered; render again");
    if (progress.error) return showError(`Not rendered: ${progress.error}`);
    const status = this.serverState.state === "done" ? "The cleaned file has these cuts." : "You have changed the cuts since.";
    showMessage(["Rendering has finished.", status, ...progress.notes.map(toSentence)].join(" "));
  }

  // Each file of a lecture has its own group of exports, on its own timeline.
  #createExportMenu(formats, outputs) {
    const items = ["cuts", ...formats].map((format) => ({ label: FORMAT_LABELS[format] ?? format, format, everyCut: false }));
    const opencastIndex = items.findIndex(({ format }) => format === "opencast");
    items.splice(opencastIndex + 1, 0, { label: "Opencast, every cut", format: "opencast", everyCut: true });
    for (const { name } of outputs) {
      const options = items.map(({ label }) => createElement("option", "", label));
      $("export").append(Object.assign(createElement("optgroup", "", ...options), { label: name }));
    }
    const allItems = outputs.flatMap((_, view) => items.map((item) => ({ ...item, view })));
    $("export").onchange = () => {
      const item = allItems[$("export").selectedIndex - 1];
      $("export").value = "";
      $("export").blur();
      this.#downloadExport(item);
    };
  }

  async #downloadExport({ label, format, view, everyCut }) {
    await this.#waitUntilSaved();
    const query = { view, every_cut: everyCut };
    // Request the warnings first, because a failed download link can't report its error.
    const warnings = format === "cuts" ? [] : await fetchJson(this.buildUrl(`notes/${format}`, query));
    Object.assign(createElement("a"), { href: this.buildUrl(`download/${format}`, query), download: "" }).click();
    showMessage([`Exported: ${label}.`, ...warnings.map(toSentence)].join(" "));
  }

  // Return whether this tab has made decisions that no render includes.
  #hasUnrenderedDecisions() {
    return !this.#progress && this.outbox.revision > 0 && (this.serverState.state !== "done" || this.outbox.pending.length > 0);
  }

  // Return the index of the clicked button. Button 0 starts a render, and `otherLabels` name the rest.
  async #promptToRender(...otherLabels) {
    const message = this.serverState.held
      ? "This lecture is still held. Approve its cuts and publish it now?"
      : "The cleaned file doesn't have your latest decisions. Render it now?";
    const buttonIndex = await showDialog(message, $("render").textContent, ...otherLabels);
    if (buttonIndex === 0) await this.startRender();
    return buttonIndex;
  }

  #installLeavePrompt() {
    let isLeaving = false;
    $("home").onclick = async (event) => {
      const isStale = this.#hasUnrenderedDecisions() || (this.serverState.state === "changed" && !this.#progress);
      if (this.outbox.errorMessage || !isStale) return;
      event.preventDefault();
      const buttonIndex = await this.#promptToRender("Leave without", "Stay");
      if (buttonIndex !== 0 && buttonIndex !== 1) return;
      await this.#waitUntilSaved();
      isLeaving = true;
      location.assign("/");
    };
    addEventListener("pageshow", () => {
      isLeaving = false;
    });
    // The text of the browser's beforeunload dialog is fixed, so the prompt follows it if the tab stays open.
    addEventListener("beforeunload", (event) => {
      if (isLeaving || !(this.outbox.pending.length || this.#hasUnrenderedDecisions())) return;
      event.preventDefault();
      if (this.outbox.errorMessage) return;
      setTimeout(() => {
        if (!$("dialog").open) this.#promptToRender("Not now");
      }, 300);
    });
  }
}
