// Between frames, seconds and pixels; and moving the cursor and the view.

import { current, state, update } from "./state.js";

export const GUTTER = 112;
const FEWEST_FRAMES = 12;
const RATE_IF_UNKNOWN = 30;

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

export const rate = () => current().rate ?? RATE_IF_UNKNOWN;

/** Since the start, by the recording's clock, which may have gaps. @param {number} frame */
export function secondsAt(frame) {
  const [frames, seconds] = current().knots;
  if (!frames.length) return frame / rate();
  const at = clamp(
    frames.findLastIndex((knot) => knot <= frame),
    0,
    frames.length - 2,
  );
  const share = (frame - frames[at]) / (frames[at + 1] - frames[at]);
  return seconds[at] + share * (seconds[at + 1] - seconds[at]);
}

/** @param {number} frame */
export function timeText(frame, digits = 2) {
  if (!current().rate) return String(Math.round(frame));
  const total = Number(secondsAt(frame).toFixed(digits));
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const seconds = (total % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${seconds}`;
}

/** For a canvas of this width. @param {number} width */
export function scale(width) {
  const { start, end } = state.view;
  const perPixel = (end - start) / Math.max(width - GUTTER, 1);
  return {
    perPixel,
    x: (/** @type {number} */ frame) => GUTTER + (frame - start) / perPixel,
    frame: (/** @type {number} */ x) => start + (x - GUTTER) * perPixel,
  };
}

/** @param {number} start @param {number} length */
export function show(start, length) {
  const { frames } = current();
  const shown = Math.min(Math.max(length, FEWEST_FRAMES), frames);
  const first = clamp(start, 0, frames - shown);
  update({ view: { start: first, end: first + shown } });
}

/** @param {number} factor @param {number} around */
export function zoom(factor, around = state.cursor) {
  const { start, end } = state.view;
  const length = clamp((end - start) * factor, FEWEST_FRAMES, current().frames);
  const share = around < start || around > end ? 0.5 : (around - start) / (end - start);
  show(around - share * length, length);
}

/** @param {number} share */
export function pan(share) {
  const { start, end } = state.view;
  show(start + share * (end - start), end - start);
}

/** The view follows, and so does a selection that has an anchor. @param {number} frame */
export function seek(frame) {
  const { anchor, view } = state;
  const cursor = clamp(frame, 0, current().frames - 1);
  const length = view.end - view.start;
  if (cursor < view.start || cursor >= view.end) {
    show(cursor - (cursor < view.start ? 0.8 : 0.2) * length, length);
  }
  update({ cursor });
  if (anchor !== null) update({ selection: between(anchor, upToCursor()) });
}

/** Where a span ends that reaches the cursor. The last frame would otherwise never be in one. */
export function upToCursor() {
  const at = Math.floor(state.cursor);
  return at + Number(at === current().frames - 1);
}

/** @param {number} one @param {number} other @returns {Span | null} */
export const between = (one, other) =>
  one === other ? null : { start: Math.min(one, other), end: Math.max(one, other) };
