// The lanes of labels, proposals, doubt, steps and attributes.

import { byId, surface } from "./dom.js";
import { attributesOf, target } from "./editing.js";
import { MODEL, touching } from "./labels.js";
import { colourAt, palette, state, visibleProposals } from "./state.js";
import { GUTTER, rate, scale, timeText } from "./time.js";

/** @typedef {ReturnType<typeof surface> & ReturnType<typeof scale>} Sheet */
/** @typedef {{ name: string, height: number, draw(sheet: Sheet, top: number, height: number): void }} Row */

export const OVERVIEW = 10;
export const RULER = 18;
export const LABELS = 34;
const SECONDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];

const canvas = byId("timeline", HTMLCanvasElement);

export function drawTimeline() {
  if (!state.recording) return;
  const rows = rowsOf(state.recording);
  canvas.style.height = `${rows.reduce((sum, row) => sum + row.height, 2)}px`;
  const sheet = { ...surface(canvas), ...scale(canvas.clientWidth) };
  let top = 0;
  for (const row of rows) {
    row.draw(sheet, top, row.height - 2);
    nameRow(sheet.pen, row.name, top, row.height);
    top += row.height;
  }
  drawMarks(sheet, OVERVIEW);
}

/** @param {Recording} recording @returns {Row[]} */
function rowsOf({ labels, steps, answers, frames, gaps }) {
  const [hides, proposals, colour] = [
    state.lead?.hides ?? "nothing",
    visibleProposals(),
    palette(),
  ];
  const all = touching(state.preview ?? labels, state.view);
  const own = hides === "all" ? [] : all.filter(({ by }) => hides === "nothing" || by !== MODEL);
  /** @type {(name: string, height: number, spans: Label[], paint: typeof colour) => Row} */
  const bars = (name, height, spans, paint) => ({
    name,
    height,
    draw: (sheet, top, high) => drawBars(sheet, touching(spans, state.view), top, high, paint),
  });
  /** @type {Row[]} */
  const rows = [
    { name: "", height: OVERVIEW, draw: (sheet) => drawOverview(sheet, frames) },
    { name: "", height: RULER, draw: (...place) => drawRuler(...place, gaps) },
    bars("labels", LABELS, own, colour),
  ];
  if (answers.length && hides !== "all") rows.push(bars("answers*.csv", 14, answers, colour));
  if (proposals) {
    rows.push(bars("proposals", 22, proposals.labels, colour));
    rows.push({
      name: "doubt",
      height: 22,
      draw: (...a) => drawDoubt(...a, proposals.doubts, frames),
    });
  }
  if (steps.length) {
    const order = [...new Set(steps.map(({ name }) => name))];
    rows.push(bars("steps", 20, steps, (name) => colourAt(order.indexOf(name) + 5)));
  }
  const held = own.map(attributesOf);
  for (const attribute of hides === "nothing" ? state.status.vocabulary.attributes : []) {
    const holding = own.filter((_, at) => held[at].includes(attribute));
    rows.push(bars(attribute, 10, holding, () => "#7d8aa0"));
  }
  return rows;
}

/** @param {CanvasRenderingContext2D} pen @param {string} name @param {number} top @param {number} height */
export function nameRow(pen, name, top, height) {
  pen.clearRect(0, top, GUTTER, height);
  pen.fillStyle = "#39414e";
  pen.font = `${Math.min(height - 1, 11)}px system-ui, sans-serif`;
  pen.fillText(name, 6, top + height / 2 - 1, GUTTER - 10);
  pen.font = "11px system-ui, sans-serif";
}

/** A model's are paler, and striped along the bottom.
 * @param {Sheet} sheet @param {Label[]} spans @param {number} top @param {number} height
 * @param {(name: string) => string} colour */
function drawBars({ pen, x, width }, spans, top, height, colour) {
  pen.fillStyle = "#f1f3f7";
  pen.fillRect(GUTTER, top, width, height);
  let covered = 0;
  for (const { start, end, name, by } of spans) {
    const [left, right] = [Math.max(x(start), GUTTER), Math.min(x(end), width)];
    const isAnswer = end - start === 1 && by !== MODEL;
    if (right < covered && !isAnswer) continue;
    const long = Math.max(right - left - Number(right - left > 5), isAnswer ? 3 : 1);
    covered = left + long;
    pen.fillStyle = colour(name);
    pen.globalAlpha = by === MODEL ? 0.5 : 1;
    pen.fillRect(left, top, long, height);
    pen.globalAlpha = 1;
    pen.fillStyle = "#1b212b";
    if (isAnswer) pen.fillRect(left, top, long, 3);
    for (let at = left; by === MODEL && height > 20 && at < right - 3; at += 6) {
      pen.fillRect(at, top + height - 2, 3, 2);
    }
    if (long > 26 && height > 12)
      pen.fillText(fitted(name, long), left + 3, top + height / 2, long - 5);
  }
}

/** Names often differ at their end. @param {string} name @param {number} pixels */
function fitted(name, pixels) {
  const room = Math.floor(pixels / 5.6);
  return name.length > room ? `${name.slice(0, room / 2)}…${name.slice(0.5 - room / 2)}` : name;
}

/** @param {Sheet} sheet @param {number} frames */
function drawOverview({ pen, width }, frames) {
  const { start, end } = state.view;
  const perFrame = (width - GUTTER) / frames;
  pen.fillStyle = "#e7eaf0";
  pen.fillRect(GUTTER, 2, width, OVERVIEW - 4);
  pen.fillStyle = "#7d8aa0";
  pen.fillRect(GUTTER + start * perFrame, 2, Math.max((end - start) * perFrame, 3), OVERVIEW - 4);
}

/** @param {Sheet} sheet @param {number} top @param {number} height @param {number[]} gaps */
function drawRuler({ pen, x, perPixel }, top, height, gaps) {
  pen.fillStyle = "#ffc9c9";
  for (const gap of gaps) pen.fillRect(x(gap + 1) - 3, top, 6, height);
  const least = Math.max(75 * perPixel, 1) / rate();
  const seconds = SECONDS.find((step) => step >= least) ?? 3600 * Math.ceil(least / 3600);
  const step = seconds * rate();
  pen.fillStyle = "#5b6472";
  for (let tick = Math.ceil(state.view.start / step); tick * step < state.view.end; tick++) {
    pen.fillRect(x(tick * step), top + 3, 1, height);
    pen.fillText(
      timeText(tick * step, seconds < 1 ? 2 : 0),
      x(tick * step) + 4,
      top + height / 2 + 1,
    );
  }
}

/** @param {Sheet} sheet @param {number} top @param {number} height @param {number[]} doubts
 * @param {number} frames */
function drawDoubt({ pen, width, frame }, top, height, doubts, frames) {
  const indexAt = (/** @type {number} */ x) => Math.floor((frame(x) / frames) * doubts.length);
  pen.fillStyle = "#e8590c";
  for (let x = GUTTER; x < width; x++) {
    const own = doubts.slice(indexAt(x), Math.max(indexAt(x + 1), indexAt(x) + 1));
    const high = Math.min(Math.max(0, ...own) / 70, 1) * height;
    pen.fillRect(x, top + height - high, 1, high);
  }
}

/** What the keys would label, the stop of a lead, and the cursor.
 * @param {Sheet} sheet @param {number} top */
export function drawMarks({ pen, x, width, height }, top) {
  const [span, stop] = [
    state.lead?.hides === "all" ? null : target(),
    state.lead?.stops[state.lead.at],
  ];
  pen.beginPath();
  pen.rect(GUTTER, top, width, height);
  pen.clip();
  if (span) {
    pen.fillStyle = state.selection ? "#1d5fd133" : "#1d5fd112";
    pen.fillRect(x(span.start), top, x(span.end) - x(span.start), height);
  }
  pen.fillStyle = "#e8590c";
  const edges = stop ? (stop.end - stop.start > 1 ? [stop.start, stop.end] : [stop.start]) : [];
  for (const edge of edges) pen.fillRect(x(edge) - 1, top, 3, height);
  pen.fillStyle = "#1b212b";
  pen.fillRect(x(state.cursor), top, 1.5, height);
}
