// Formatting of times, counts and messages.

const padToTwoDigits = (value) => String(value).padStart(2, "0");

// Return `seconds` as "4:05" or "1:04:05".
export function formatTimestamp(seconds) {
  const hours = Math.floor(seconds / 3600);
  const minutes = Math.floor(seconds / 60) % 60;
  const prefix = hours > 0 ? `${hours}:${padToTwoDigits(minutes)}` : minutes;
  return `${prefix}:${padToTwoDigits(Math.floor(seconds) % 60)}`;
}

// Return `seconds` as "2.5 s" or "4 min 5 s".
export const formatDuration = (seconds) =>
  seconds < 60 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Capitalize `text` and end it with a period. A leading file name keeps its letter case.
export const toSentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/\.?$/, ".");
