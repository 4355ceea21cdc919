// Requests to the review server, and the messages for their failures.
import { $, showError } from "./dom.js";
import { toSentence } from "./format.js";

const EXPIRED_MESSAGE = "your link or sign-in has expired. Open a new link, or sign in again, in another tab";
let transientErrorText; // the latest error that the next successful response clears

function describeFailure({ status, type }, detail) {
  // An authenticating proxy redirects to its sign-in page.
  if (status === 401 || type === "opaqueredirect") return EXPIRED_MESSAGE;
  if (typeof detail === "string") return detail;
  if (status === 502 || status === 504) return "the server doesn't answer";
  if (status === 503) return "the server can't reach its storage";
  return `the server failed with error ${status}`;
}

// GET `url`, or POST `body` as JSON. On failure, throw an Error that has the HTTP `status`.
export async function sendRequest(url, body, signal) {
  const postOptions = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { redirect: "manual", signal, ...postOptions }).catch(() => ({ status: 502 }));
  if (response.ok) {
    if ($("error").textContent === transientErrorText) showError(null);
    return response;
  }
  const errorBody = await response.json?.().catch(() => null);
  const message = describeFailure(response, errorBody?.detail);
  if (!errorBody?.detail) transientErrorText = toSentence(message);
  throw Object.assign(new Error(message), { status: response.status });
}

export const fetchJson = async (url, body, signal) => (await sendRequest(url, body, signal)).json();
