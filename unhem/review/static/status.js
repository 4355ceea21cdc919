// The status of a lecture's output files, shared by the overview and the lecture page.
import { createElement } from "./dom.js";
import { formatCount, formatDuration, toSentence } from "./format.js";

export function createStatusNodes({ state, error, warnings, outputs, rendering }) {
  const hasOutput = outputs.some((output) => output.exists);
  const publishedNotice = hasOutput ? " An earlier version is published." : "";
  const [subject, pronoun] = outputs.length > 1 ? ["The cleaned files are", "them"] : ["The cleaned file is", "it"];
  const notRendered = ["Not rendered", "There is no cleaned file yet."];
  const textsByState = {
    done: ["Current", `${subject} up to date.`],
    changed: hasOutput ? ["Changed", `${subject} out of date until you render ${pronoun}.`] : notRendered,
    held: ["Held", `It waits for your approval.${publishedNotice || " Nothing is published."}`],
    failed: ["Failed", `${toSentence(error ?? "it couldn't be cleaned")}${publishedNotice}`],
    waiting: notRendered,
  };
  const [label, description] = rendering ? ["Rendering", ""] : textsByState[state];
  const warningNodes = rendering ? [] : warnings.map(({ message }) => createElement("span", "warning", ` Warning: ${toSentence(message)}`));
  return [createElement("b", rendering ? "" : state, label), ` ${description}`, ...warningNodes];
}

// Return a paragraph for each of `outputs`, with its path and, if it exists, a download link.
export function createFileNodes({ id, state, outputs }) {
  return outputs.map(({ name, path, exists }, view) => {
    if (!exists) return createElement("p", "file secondary", `Will be written to ${path}`);
    const text = state === "done" ? "Download" : "Download the earlier version";
    const href = `/api/lectures/${id}/download/recording?view=${view}`;
    const link = Object.assign(createElement("a", "", text), { href, download: "", ariaLabel: `${text}: ${name}` });
    return createElement("p", "file secondary", link, ` ${path}`);
  });
}

// Unless `state` is "done", the counts describe the next render.
export function formatCutSummary({ state, found: fillerCount, cut: cutCount, saved: savedSeconds, mutes }, pauseCount = 0, redactionCount = 0) {
  const futurePrefix = state === "done" ? "" : "to be ";
  const phrases = [`${cutCount} of ${formatCount(fillerCount, "filler")} ${futurePrefix}${mutes ? "muted" : "cut"}`];
  if (pauseCount) phrases.push(`${formatCount(pauseCount, "pause")} ${futurePrefix}shortened`);
  if (redactionCount) phrases.push(formatCount(redactionCount, "redaction"));
  phrases.push(savedSeconds ? `${formatDuration(savedSeconds)} shorter` : "same length");
  return phrases.join(", ");
}
