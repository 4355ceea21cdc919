// Sample-accurate playback of segments of the speech track, with Web Audio.
// Seeking in a video element is too late and too audible for evaluating a cut.
import { sleep } from "./dom.js";
import { sendRequest } from "./http.js";

const FADE_SECONDS = 0.006;
const START_LATENCY_SECONDS = 0.03;
const MAX_LOOKAHEAD_SECONDS = 6;
const MAX_CACHED_CHUNK_COUNT = 40;
const TIME_UPDATE_INTERVAL_SECONDS = 0.016;

export class AudioPlayer {
  #chunkPromises = new Map();
  #session = null; // {output, scheduled, isFullyScheduled} of the active `play` call

  constructor(buildUrl, { rate: sampleRate, seconds: chunkSeconds }) {
    Object.assign(this, { buildUrl, sampleRate, chunkSeconds });
  }

  async #fetchChunk(index) {
    const response = await sendRequest(this.buildUrl("sound", { piece: index }));
    const samples = Float32Array.from(new Int16Array(await response.arrayBuffer()), (sample) => sample / 32768);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: this.sampleRate });
    buffer.copyToChannel(samples, 0);
    return buffer;
  }

  // Return a cached promise of the chunk's AudioBuffer. Failed requests and the oldest chunks are evicted.
  #loadChunk(index) {
    const cache = this.#chunkPromises;
    if (!cache.has(index)) {
      const promise = this.#fetchChunk(index);
      promise.catch(() => cache.delete(index));
      cache.set(index, promise);
      if (cache.size > MAX_CACHED_CHUNK_COUNT) cache.delete(cache.keys().next().value);
    }
    return cache.get(index);
  }

  prefetch(start, end) {
    return Promise.all([start, end].map((time) => this.#loadChunk(Math.max(0, Math.floor(time / this.chunkSeconds)))));
  }

  stop() {
    this.#session?.output.disconnect();
    this.#session = null;
  }

  // Play `segments`, which are {start, end, isSilent} in source seconds, and call `onTime` with the source time.
  // Resolve at the end, or when playback is stopped.
  async play(segments, onTime) {
    this.stop();
    this.context ??= new AudioContext({ sampleRate: this.sampleRate });
    this.context.resume();
    const session = { output: this.context.createGain(), scheduled: [], isFullyScheduled: false };
    this.#session = session;
    session.output.connect(this.context.destination);
    try {
      await Promise.all([this.#scheduleSegments(session, segments), this.#reportTime(session, onTime)]);
    } finally {
      if (session === this.#session) this.stop();
    }
  }

  // Split `segments` at chunk boundaries into slices, and schedule those back to back.
  async #scheduleSegments(session, segments) {
    const roundToSample = (time) => Math.round(time * this.sampleRate) / this.sampleRate;
    let contextTime = 0;
    for (const segment of segments) {
      const start = roundToSample(segment.start);
      const end = roundToSample(segment.end);
      let sourceTime = start;
      while (sourceTime < end) {
        const chunkIndex = Math.floor(sourceTime / this.chunkSeconds);
        const sliceEnd = Math.min(end, (chunkIndex + 1) * this.chunkSeconds);
        const buffer = await this.#loadChunk(chunkIndex);
        while (session === this.#session && contextTime > this.context.currentTime + MAX_LOOKAHEAD_SECONDS) await sleep(0.2);
        if (session !== this.#session) return;
        contextTime = Math.max(contextTime, roundToSample(this.context.currentTime + START_LATENCY_SECONDS));
        const slice = { contextTime, sourceTime, duration: sliceEnd - sourceTime };
        if (!segment.isSilent) {
          const offset = sourceTime - chunkIndex * this.chunkSeconds;
          this.#scheduleSlice(session, slice, { buffer, offset, fadeIn: sourceTime === start, fadeOut: sliceEnd === end });
        }
        session.scheduled.push(slice);
        contextTime += slice.duration;
        sourceTime = sliceEnd;
      }
    }
    session.isFullyScheduled = true;
  }

  #scheduleSlice(session, { contextTime, duration }, { buffer, offset, fadeIn, fadeOut }) {
    const source = new AudioBufferSourceNode(this.context, { buffer });
    const gainNode = this.context.createGain();
    const fadeSeconds = Math.min(FADE_SECONDS, duration / 2);
    const endTime = contextTime + duration;
    if (fadeIn) gainNode.gain.setValueAtTime(0, contextTime).linearRampToValueAtTime(1, contextTime + fadeSeconds);
    if (fadeOut) gainNode.gain.setValueAtTime(1, endTime - fadeSeconds).linearRampToValueAtTime(0, endTime);
    source.connect(gainNode).connect(session.output);
    source.start(contextTime, offset, duration);
  }

  // This uses a timer, because animation frames stop while the tab is hidden.
  async #reportTime(session, onTime) {
    const { scheduled } = session;
    while (session === this.#session) {
      const now = this.context.currentTime;
      while (scheduled.length && scheduled[0].contextTime + scheduled[0].duration < now) {
        const { sourceTime, duration } = scheduled.shift();
        onTime(sourceTime + duration);
      }
      const [current] = scheduled;
      if (!current && session.isFullyScheduled) return;
      if (current && now >= current.contextTime) onTime(current.sourceTime + now - current.contextTime);
      await sleep(TIME_UPDATE_INTERVAL_SECONDS);
    }
  }
}

// Return the segments that remain between `start` and `end` after the cuts and mutes in `cuts` are applied.
export function buildSegments(start, end, cuts) {
  const segments = [];
  let position = start;
  for (const cut of cuts.toSorted((a, b) => a.start - b.start)) {
    if (cut.action === "keep" || cut.end <= position || cut.start >= end) continue;
    if (cut.start > position) segments.push({ start: position, end: cut.start });
    if (cut.action === "mute") segments.push({ start: Math.max(position, cut.start), end: cut.end, isSilent: true });
    position = cut.end;
  }
  if (position < end) segments.push({ start: position, end });
  return segments;
}
