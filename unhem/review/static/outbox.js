// The queue of unsaved decisions. It sends them sequentially, retries each until the server has saved it,
// and persists in sessionStorage, so that it survives a reload of the tab.
import { showError, sleep } from "./dom.js";

const RETRY_DELAY_SECONDS = 1;
const SLOW_RESPONSE_SECONDS = 4;

export class Outbox {
  errorMessage = null; // why the first pending request is not saved
  revision = 0; // incremented by every change of the queue or of `errorMessage`
  #flushPromise = null;

  constructor(storageKey, send, onChange) {
    Object.assign(this, { storageKey, send, onChange });
    this.pending = JSON.parse(sessionStorage.getItem(storageKey)) ?? [];
  }

  enqueue(path, body) {
    this.pending.push({ path, body });
    this.#update(this.errorMessage);
    this.flush();
  }

  persist() {
    sessionStorage.setItem(this.storageKey, JSON.stringify(this.pending));
  }

  flush() {
    if (this.pending.length) this.#flushPromise ??= this.#sendPending();
  }

  async #sendPending() {
    while (this.pending.length) {
      const slowTimer = setTimeout(() => this.#update(this.errorMessage ?? "the server is slow to answer"), 1000 * SLOW_RESPONSE_SECONDS);
      const error = await this.send(this.pending[0]).then(() => null, (error) => error);
      clearTimeout(slowTimer);
      // Status 422 means an invalid request, for which no retry can succeed.
      if (error && error.status !== 422) {
        this.#update(error.message);
        await sleep(RETRY_DELAY_SECONDS);
        continue;
      }
      if (error) showError(`A decision wasn't saved: ${error.message}`);
      this.pending.shift();
      this.#update(this.pending.length ? this.errorMessage : null); // the remaining ones stay marked as unsaved
    }
    this.#flushPromise = null;
  }

  #update(errorMessage) {
    this.errorMessage = errorMessage;
    this.revision += 1;
    this.persist();
    this.onChange();
  }
}
