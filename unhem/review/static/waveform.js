// The waveform around the cursor, and the minimap of the whole lecture. Only the visible range is drawn.
// Dragging the waveform scrolls it. Only dragging a handle, or dragging with Shift, edits cuts.
import { $ } from "./dom.js";
import { formatTimestamp } from "./format.js";

export const MIN_CUT_SECONDS = 0.06;
const MIN_PIXELS_PER_SECOND = 10;
const MAX_PIXELS_PER_SECOND = 1000;
const BAR_WIDTH_PIXELS = 3;
const MIN_RECT_WIDTH_PIXELS = 1.5;
const WAVEFORM_HEIGHT_PIXELS = 96;
const MINIMAP_HEIGHT_PIXELS = 22;
const MIN_TICK_SPACING_PIXELS = 70;
const DRAG_THRESHOLD_PIXELS = 4;
const OFFSCREEN_LEFT_PIXELS = -99;
const OFFSCREEN_RIGHT_PIXELS = 9999;
const BOUNDARIES = ["start", "end"];
const COLOR_VARIABLES = ["cut", "mute", "keep", "writing", "accent", "waveform", "secondary-text", "text"];

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

// Return a copy of `cut` whose `boundary` ("start" or "end") is moved by `deltaSeconds`, but not past the other one.
export function moveBoundary(cut, boundary, deltaSeconds, lectureDuration) {
  const limits = boundary === "start" ? [0, Math.max(0, cut.end - MIN_CUT_SECONDS)] : [cut.start + MIN_CUT_SECONDS, lectureDuration];
  return { ...cut, [boundary]: clamp(cut[boundary] + deltaSeconds, ...limits) };
}

// `onStart(pointerDownEvent)` returns {onMove(deltaPixels), onDrop(), onClick()}. `onEnd` runs after every gesture.
function makeDraggable(target, onStart, onEnd) {
  target.onpointerdown = (downEvent) => {
    if (downEvent.button || !downEvent.isPrimary) return;
    const { onMove, onDrop, onClick } = onStart(downEvent);
    let hasMoved = false;
    target.setPointerCapture(downEvent.pointerId);
    target.onpointermove = ({ clientX, isPrimary }) => {
      if (!isPrimary) return;
      const deltaPixels = clientX - downEvent.clientX;
      hasMoved ||= Math.abs(deltaPixels) > DRAG_THRESHOLD_PIXELS;
      if (hasMoved) onMove(deltaPixels);
    };
    target.onpointerup = target.onpointercancel = ({ type }) => {
      target.onpointermove = target.onpointerup = target.onpointercancel = null;
      if (type === "pointerup") (hasMoved ? onDrop : onClick)?.();
      onEnd();
    };
  };
}

// Resize and clear `canvas`. Return its 2D context, scaled to CSS pixels.
function resetCanvas(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  return context;
}

// Return a function that fills the rectangle between two times. `getX` converts a time to pixels.
const createSpanPainter = (context, colors, getX) => (start, end, top, height, colorName, alpha = 1) => {
  context.fillStyle = colors[colorName];
  context.globalAlpha = alpha;
  context.fillRect(getX(start), top, Math.max(MIN_RECT_WIDTH_PIXELS, getX(end) - getX(start)), height);
};

export class Waveform {
  cuts = [];
  writingSpans = [];
  selectedCut = null;
  cursorTime = 0;
  #centerTime = 0;
  #pixelsPerSecond = clamp(innerWidth / 8, 80, 140);
  #draggedCut = null; // {key, start, end, action}; a new cut has no key
  #animationFrameId = null;

  // `callbacks` has onSeek(time), onSelect(cut), onResize(cut, start, end) and onAdd(start, end).
  constructor(levels, duration, callbacks) {
    Object.assign(this, { levels, duration, callbacks });
    const endDrag = () => this.#setDraggedCut(null);
    makeDraggable($("waveform-canvas"), (event) => (event.shiftKey ? this.#startAdding(event) : this.#startScrolling(event)), endDrag);
    for (const boundary of BOUNDARIES) makeDraggable($(`handle-${boundary}`), () => this.#startResizing(boundary), endDrag);
    $("waveform").onwheel = (event) => {
      event.preventDefault();
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-clamp(event.deltaY, -30, 30) / 100));
      else this.centerOn(this.#centerTime + (event.deltaX || event.deltaY) / this.#pixelsPerSecond);
    };
    $("minimap").onclick = (event) => callbacks.onSeek((event.offsetX / $("minimap").clientWidth) * duration);
    addEventListener("resize", () => this.requestDraw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.requestDraw());
  }

  #getTimeAt = (x) => this.#centerTime + (x - $("waveform-canvas").clientWidth / 2) / this.#pixelsPerSecond;
  #getVisibleRange = () => [0, $("waveform-canvas").clientWidth].map(this.#getTimeAt);
  #clampTime = (time) => clamp(time, 0, this.duration);

  #isVisible(time) {
    const [visibleStart, visibleEnd] = this.#getVisibleRange();
    return visibleStart <= time && time <= visibleEnd;
  }

  #setDraggedCut(cut) {
    this.#draggedCut = cut;
    this.requestDraw();
  }

  #startScrolling(downEvent) {
    const initialCenter = this.#centerTime;
    const time = this.#clampTime(this.#getTimeAt(downEvent.offsetX));
    const toleranceSeconds = DRAG_THRESHOLD_PIXELS / this.#pixelsPerSecond;
    const cut = this.cuts.find(({ start, end }) => start - toleranceSeconds <= time && time <= end + toleranceSeconds);
    return {
      onMove: (deltaPixels) => this.centerOn(initialCenter - deltaPixels / this.#pixelsPerSecond),
      onClick: () => (cut ? this.callbacks.onSelect(cut) : this.callbacks.onSeek(time)),
    };
  }

  #startAdding(downEvent) {
    const anchorTime = this.#getTimeAt(downEvent.offsetX);
    return {
      onMove: (deltaPixels) => {
        const pointerTime = anchorTime + deltaPixels / this.#pixelsPerSecond;
        const [start, end] = [anchorTime, pointerTime].sort((a, b) => a - b).map(this.#clampTime);
        this.#setDraggedCut({ start, end, action: "cut" });
      },
      onDrop: () => this.callbacks.onAdd(this.#draggedCut.start, this.#draggedCut.end),
    };
  }

  #startResizing(boundary) {
    const cut = this.selectedCut;
    return {
      onMove: (deltaPixels) => this.#setDraggedCut(moveBoundary(cut, boundary, deltaPixels / this.#pixelsPerSecond, this.duration)),
      onDrop: () => this.callbacks.onResize(cut, this.#draggedCut.start, this.#draggedCut.end),
    };
  }

  // Multiply the scale by `factor`. If the selected cut is visible, it becomes the center.
  zoom(factor) {
    const cutCenter = this.selectedCut && (this.selectedCut.start + this.selectedCut.end) / 2;
    const wasVisible = this.selectedCut && this.#isVisible(cutCenter);
    this.#pixelsPerSecond = clamp(this.#pixelsPerSecond * factor, MIN_PIXELS_PER_SECOND, MAX_PIXELS_PER_SECOND);
    this.centerOn(wasVisible ? cutCenter : this.#centerTime);
  }

  centerOn(time) {
    this.#centerTime = this.#clampTime(time);
    this.requestDraw();
  }

  moveCursor(time, shouldScroll) {
    this.cursorTime = time;
    if (shouldScroll && !this.#isVisible(time)) this.#centerTime = time;
    this.requestDraw();
  }

  requestDraw() {
    this.#animationFrameId ??= requestAnimationFrame(() => {
      this.#animationFrameId = null;
      this.#draw();
    });
  }

  #draw() {
    const style = getComputedStyle(document.documentElement);
    const colors = Object.fromEntries(COLOR_VARIABLES.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    const [visibleStart, visibleEnd] = this.#getVisibleRange();
    this.#drawMinimap(colors, visibleStart, visibleEnd);

    const context = resetCanvas($("waveform-canvas"));
    const getX = (time) => (time - visibleStart) * this.#pixelsPerSecond;
    const fillSpan = createSpanPainter(context, colors, getX);
    this.#drawLevels(fillSpan, visibleStart, visibleEnd);
    this.#drawCuts(fillSpan, visibleStart, visibleEnd);
    this.#drawRuler(context, fillSpan, getX, visibleStart, visibleEnd);

    const cut = this.#draggedCut?.key ? this.#draggedCut : this.selectedCut;
    for (const boundary of BOUNDARIES) {
      const x = cut ? clamp(getX(cut[boundary]), OFFSCREEN_LEFT_PIXELS, OFFSCREEN_RIGHT_PIXELS) : OFFSCREEN_LEFT_PIXELS;
      $(`handle-${boundary}`).style.left = `${x}px`;
    }
  }

  #drawMinimap(colors, visibleStart, visibleEnd) {
    const pixelsPerSecond = $("minimap").clientWidth / this.duration;
    const fillSpan = createSpanPainter(resetCanvas($("minimap")), colors, (time) => time * pixelsPerSecond);
    fillSpan(visibleStart, visibleEnd, 0, MINIMAP_HEIGHT_PIXELS, "accent", 0.25);
    for (const cut of this.cuts) fillSpan(cut.start, cut.end, 3, 11, cut.action);
    for (const [start, end] of this.writingSpans) fillSpan(start, end, 16, 4, "writing");
    fillSpan(this.cursorTime, this.cursorTime, 0, MINIMAP_HEIGHT_PIXELS, "accent");
  }

  #drawLevels(fillSpan, visibleStart, visibleEnd) {
    const levelsPerSecond = this.levels.length / this.duration;
    const levelsPerBar = Math.max(1, Math.round((BAR_WIDTH_PIXELS * levelsPerSecond) / this.#pixelsPerSecond));
    const startIndex = Math.max(0, Math.floor((visibleStart * levelsPerSecond) / levelsPerBar) * levelsPerBar);
    const endIndex = Math.min(this.levels.length, visibleEnd * levelsPerSecond);
    for (let index = startIndex; index < endIndex; index += levelsPerBar) {
      const peak = Math.max(...this.levels.subarray(index, index + levelsPerBar));
      const height = Math.max(1, (WAVEFORM_HEIGHT_PIXELS * peak) / 255);
      const barEnd = (index + levelsPerBar) / levelsPerSecond - 1 / this.#pixelsPerSecond;
      fillSpan(index / levelsPerSecond, barEnd, (WAVEFORM_HEIGHT_PIXELS - height) / 2, height, "waveform");
    }
  }

  #drawCuts(fillSpan, visibleStart, visibleEnd) {
    const draggedCut = this.#draggedCut;
    const cuts = draggedCut ? [...this.cuts.filter(({ key }) => key !== draggedCut.key), draggedCut] : this.cuts;
    for (const cut of cuts.filter(({ start, end }) => end > visibleStart && start < visibleEnd)) {
      const isSelected = cut.key === this.selectedCut?.key;
      fillSpan(cut.start, cut.end, 0, WAVEFORM_HEIGHT_PIXELS, cut.action, isSelected ? 0.4 : 0.2);
      if (!isSelected) continue;
      for (const time of [cut.start - MIN_RECT_WIDTH_PIXELS / this.#pixelsPerSecond, cut.end]) {
        fillSpan(time, time, 0, WAVEFORM_HEIGHT_PIXELS + 4, "text");
      }
    }
    for (const [start, end] of this.writingSpans) {
      if (end > visibleStart && start < visibleEnd) fillSpan(start, end, WAVEFORM_HEIGHT_PIXELS - 5, 5, "writing");
    }
    fillSpan(this.cursorTime, this.cursorTime, 0, WAVEFORM_HEIGHT_PIXELS, "accent");
  }

  #drawRuler(context, fillSpan, getX, visibleStart, visibleEnd) {
    const tickSeconds = [1, 2, 5, 10].find((seconds) => seconds * this.#pixelsPerSecond >= MIN_TICK_SPACING_PIXELS);
    const firstTick = Math.max(0, Math.floor(visibleStart / tickSeconds) * tickSeconds);
    context.font = "11px system-ui, sans-serif";
    for (let time = firstTick; time < Math.min(visibleEnd, this.duration); time += tickSeconds) {
      fillSpan(time, time, WAVEFORM_HEIGHT_PIXELS + 4, 12, "secondary-text");
      context.fillText(formatTimestamp(time), getX(time) + 4, WAVEFORM_HEIGHT_PIXELS + 15);
    }
  }
}
