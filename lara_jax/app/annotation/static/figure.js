// The skeleton at the cursor, which can be turned.

import { floats } from "./api.js";
import { byId, surface } from "./dom.js";
import { frame, state, update } from "./state.js";
import { clamp } from "./time.js";

const CHUNK = 256;
const KEPT = 24;
/** @type {Record<string, string>} */
const COLOURS = { l: "#1d5fd1", r: "#d9480f", "": "#39414e" };

const canvas = byId("figure", HTMLCanvasElement);
/** @type {Map<string, Float32Array | null>} */
const chunks = new Map();

/** Null until it has arrived. @param {Recording} recording @param {number} at */
function chunkOf(recording, at) {
  const start = Math.floor(clamp(at, 0, recording.frames - 1) / CHUNK) * CHUNK;
  const key = `${start} ${recording.name}`;
  if (!chunks.has(key)) {
    for (const old of [...chunks.keys()].slice(0, -KEPT)) chunks.delete(old);
    chunks.set(key, null);
    floats("poses", { recording: recording.name, start, count: CHUNK }).then(
      (values) => chunks.set(key, values) && update(),
      () => chunks.delete(key),
    );
  }
  return chunks.get(key);
}

/** @param {number} yaw @param {number} pitch */
export function turn(yaw, pitch = 0) {
  update({
    turn: { yaw: state.turn.yaw + yaw, pitch: clamp(state.turn.pitch + pitch, -1.5, 1.5) },
  });
}

export function drawFigure() {
  const { recording } = state;
  canvas.hidden = !recording?.figure;
  byId("stage").hidden = canvas.hidden && !recording?.video;
  if (!recording?.figure) return;
  const { bones, sides, size } = recording.figure;
  const values = chunkOf(recording, frame());
  chunkOf(recording, frame() + CHUNK * (state.direction || 1));
  if (!values) return;
  const first = (frame() % CHUNK) * sides.length * 3;
  const points = sides.map((_, joint) => [
    ...values.slice(first + 3 * joint, first + 3 * joint + 3),
  ]);
  const seen = points.filter((point) => point.every(Number.isFinite));
  const [across, up, deep] = [0, 1, 2].map((axis) => seen.map((point) => point[axis]));
  const floor = Math.min(...up);
  const [middleX, middleZ] = [across, deep].map(
    (own) => own.reduce((a, b) => a + b, 0) / own.length,
  );
  const { pen, width, height } = surface(canvas);
  const { yaw, pitch } = deep.some(Boolean) ? state.turn : { yaw: 0, pitch: 0 };
  const zoom = (0.68 * height) / size;

  /** @param {number[]} point @returns {[number, number]} */
  function project([x, y, z]) {
    const right = (x - middleX) * Math.cos(yaw) + (z - middleZ) * Math.sin(yaw);
    const near = (z - middleZ) * Math.cos(yaw) - (x - middleX) * Math.sin(yaw);
    const high = (y - floor - size / 2) * Math.cos(pitch) - near * Math.sin(pitch);
    return [width / 2 + zoom * right, 0.54 * height - zoom * high];
  }
  /** @param {number[]} from @param {number[]} to @param {string} colour */
  function line(from, to, colour) {
    pen.strokeStyle = colour;
    pen.beginPath();
    pen.moveTo(...project(from));
    pen.lineTo(...project(to));
    pen.stroke();
  }

  const reach = 0.4 * size;
  for (const by of [-1, -0.5, 0, 0.5, 1].map((share) => share * reach)) {
    line([middleX + by, floor, middleZ - reach], [middleX + by, floor, middleZ + reach], "#d5d9e0");
    line([middleX - reach, floor, middleZ + by], [middleX + reach, floor, middleZ + by], "#d5d9e0");
  }
  pen.lineWidth = 2.5;
  pen.lineCap = "round";
  for (const [a, b] of bones)
    line(points[a], points[b], COLOURS[sides[a] === sides[b] ? sides[a] : ""]);
  pen.lineWidth = 5;
  for (const [joint, point] of points.entries()) {
    line(point, [point[0], point[1] + 1e-4 * size, point[2]], COLOURS[sides[joint]]);
  }
}

canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = (event) =>
  event.buttons && turn(event.movementX / 60, event.movementY / 100);
