// The muted video, which is synchronized to the audio player, and switching between a lecture's views.
import { $, setText } from "./dom.js";

const SYNC_TOLERANCE_SECONDS = 0.25;

export class VideoPlayer {
  #mainTime = 0;
  #video = $("video");

  // Each of `views` has a `number`, a `name`, and the `offset` and `drift` of its timeline.
  constructor(buildUrl, views) {
    Object.assign(this, { buildUrl, views, view: views[0] });
    const showUnsupported = () => this.#setPlaceholder("This browser can't show the picture. The sound and the cuts work as usual.");
    this.#video.onerror = showUnsupported;
    this.#video.onloadedmetadata = () => (this.#video.videoWidth ? this.seek(this.#mainTime) : showUnsupported());
    $("view").hidden = views.length < 2;
    if (this.view) this.#loadView();
    else this.#setPlaceholder("This recording has no picture.");
  }

  #loadView() {
    this.#setPlaceholder("");
    this.#video.src = this.buildUrl("media", { view: this.view.number });
    $("view").firstChild.textContent = `View ${this.views.indexOf(this.view) + 1} of ${this.views.length}: ${this.view.name}`;
  }

  // Show `message` instead of the video, or the video if `message` is empty.
  #setPlaceholder(message) {
    this.#video.hidden = Boolean(message);
    $("no-picture").hidden = !message;
    setText("no-picture", message);
  }

  showNextView() {
    if (this.views.length < 2) return;
    this.view = this.views[(this.views.indexOf(this.view) + 1) % this.views.length];
    this.#loadView();
  }

  // Store `mainTime` and update the placeholder. Return the time in the view's file, or null if it has no frame there.
  #updatePosition(mainTime) {
    this.#mainTime = mainTime;
    if (!this.#video.readyState || !this.#video.videoWidth) return null;
    const viewTime = (mainTime - this.view.offset) * (1 + this.view.drift);
    const isOutOfRange = viewTime < -SYNC_TOLERANCE_SECONDS || viewTime > this.#video.duration + SYNC_TOLERANCE_SECONDS;
    this.#setPlaceholder(isOutOfRange ? "This view wasn't recording at this moment." : "");
    return isOutOfRange ? null : Math.max(0, viewTime);
  }

  seek(mainTime) {
    const viewTime = this.#updatePosition(mainTime);
    if (viewTime !== null) this.#video.currentTime = viewTime;
  }

  // Keep the video playing, and seek only if it is further than the tolerance from `mainTime`.
  syncTo(mainTime) {
    const viewTime = this.#updatePosition(mainTime);
    const video = this.#video;
    if (viewTime === null || viewTime >= video.duration) return video.pause();
    if (!video.seeking && Math.abs(video.currentTime - viewTime) > SYNC_TOLERANCE_SECONDS) video.currentTime = viewTime;
    if (video.paused && !video.ended) video.play().catch(() => {});
  }

  pause() {
    this.#video.pause();
  }
}
