// The signals, in lanes. If the values for a view are slow to come, the last ones stand in.

import { floats } from "./api.js";
import { byId, surface } from "./dom.js";
import { current, state, update } from "./state.js";
import { clamp, GUTTER, scale } from "./time.js";
import { drawMarks, nameRow } from "./timeline.js";

/** @typedef {{ recording: string, start: number, step: number, count: number, channel: number[] }} Tile */

const LEAST_HEIGHT = 38;
const PATIENCE_MS = 80;
const COLOURS = ["#1d5fd1", "#d9480f", "#2b8a3e"];

const canvas = byId("signals", HTMLCanvasElement);
let arrived = /** @type {{ tile: Tile, values: Float32Array } | null} */ (null);
let drawn = arrived;
let fetching = false;
let patientUntil = 0;

const laneCount = () => Math.max(Math.floor(canvas.clientHeight / LEAST_HEIGHT), 1);

/** @param {number} pages */
export function scrollLanes(pages) {
  const last = Math.max(current().lanes.length - laneCount(), 0);
  update({ firstLane: clamp(state.firstLane + Math.round(pages * laneCount()), 0, last) });
}

/** Steps are powers of two, as the server's bins are, and tiles begin at few places.
 * @param {Recording} recording @param {Lane[]} lanes @param {number} perPixel @returns {Tile} */
function tileFor(recording, lanes, perPixel) {
  const step = 2 ** Math.max(Math.ceil(Math.log2(perPixel)), 0);
  const start = Math.floor(state.view.start / step / 256) * step * 256;
  const count = Math.min((Math.ceil((state.view.end - start) / step / 256) + 1) * 256, 8192);
  return {
    recording: recording.name,
    start,
    step,
    count,
    channel: lanes.flatMap((l) => l.channels),
  };
}

/** @param {Tile} tile */
async function fetchTile(tile) {
  [fetching, patientUntil] = [true, performance.now() + PATIENCE_MS];
  setTimeout(() => fetching && update(), PATIENCE_MS + 1);
  const values = await floats("envelope", tile).catch(() => null);
  fetching = false;
  if (!values) return;
  arrived = { tile, values };
  update();
}

export function drawSignals() {
  const { recording, firstLane } = state;
  if (!recording) return;
  const lanes = recording.lanes.slice(firstLane, firstLane + laneCount());
  const tile = tileFor(recording, lanes, scale(canvas.clientWidth).perPixel);
  const sharp = JSON.stringify(tile) === JSON.stringify(arrived?.tile);
  canvas.ariaBusy = String(!sharp);
  if (!sharp && !fetching) fetchTile(tile);
  if (!sharp && drawn === arrived && performance.now() < patientUntil) return;
  drawn = arrived;
  const sheet = { ...surface(canvas), ...scale(canvas.clientWidth) };
  const height = Math.min(sheet.height / lanes.length, 160);
  for (const [index, lane] of lanes.entries()) {
    sheet.pen.fillStyle = "#e7eaf0";
    sheet.pen.fillRect(GUTTER, index * height, sheet.width, 1);
    if (arrived?.tile.recording === recording.name)
      drawLane(sheet, arrived, lane, index * height, height);
    nameRow(sheet.pen, lane.name, index * height, height);
  }
  if (lanes.length < recording.lanes.length) {
    const text = `${firstLane + 1}–${firstLane + lanes.length} of ${recording.lanes.length}  { }`;
    sheet.pen.fillText(text, 6, sheet.height - 6);
  }
  drawMarks(sheet, 0);
}

/** Each column is a bar from its lowest to its highest value, which reaches the one before.
 * @param {import("./timeline.js").Sheet} sheet @param {NonNullable<typeof arrived>} source
 * @param {Lane} lane @param {number} top @param {number} height */
function drawLane({ pen, x, frame, width, perPixel }, { tile, values }, lane, top, height) {
  const stride = 2 * tile.channel.length;
  const gain = (height - 6) / (lane.high - lane.low || 1);
  const y = (/** @type {number} */ value) =>
    top + clamp(3 + (lane.high - value) * gain, 1, height - 1);
  const first = Math.max(Math.floor((frame(GUTTER) - tile.start) / tile.step), 0);
  const stop = Math.min((frame(width) - tile.start) / tile.step + 1, values.length / stride);
  const wide = tile.step / perPixel;
  for (const [number, channel] of lane.channels.entries()) {
    const place = tile.channel.indexOf(channel);
    pen.fillStyle = pen.strokeStyle = COLOURS[number];
    pen.globalAlpha = lane.channels.length > 1 ? 0.75 : 1;
    pen.beginPath();
    let [lowBefore, highBefore] = [Number.NaN, Number.NaN];
    for (let column = first; place >= 0 && column < stop; column++) {
      const low = y(values[column * stride + place]);
      const high = y(values[column * stride + stride / 2 + place]);
      const left = x(tile.start + column * tile.step);
      if (wide > 2) {
        pen[Number.isNaN(lowBefore) ? "moveTo" : "lineTo"](left, (low + high) / 2);
      } else if (!Number.isNaN(low)) {
        // Whole pixels are much quicker to fill.
        const [from, upper] = [Math.floor(left), Math.floor(Math.min(high, lowBefore || high))];
        const lower = Math.floor(Math.max(low, highBefore || low));
        pen.fillRect(from, upper, Math.max(Math.floor(left + wide) - from, 1), lower - upper + 1);
      }
      [lowBefore, highBefore] = [low, high];
    }
    pen.stroke();
  }
  pen.globalAlpha = 1;
}
