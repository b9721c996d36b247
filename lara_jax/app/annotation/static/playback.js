// Moves the cursor with time, and keeps the video in step with it.

import { address, post } from "./api.js";
import { byId, say } from "./dom.js";
import { current, state, update } from "./state.js";
import { clamp, rate, secondsAt, seek } from "./time.js";

const SPEEDS = [0.125, 0.25, 0.5, 1, 2, 4, 8, 16];
const MOST_DRIFT_SECONDS = 0.12;

const video = byId("video", HTMLVideoElement);
const offset = byId("offset", HTMLInputElement);
let last = 0;

/** Starts in this direction, or stops. @param {number} direction */
export const play = (direction) => update({ direction: state.direction ? 0 : direction });

/** @param {number} steps */
export function changeSpeed(steps) {
  update({ speed: SPEEDS[clamp(SPEEDS.indexOf(state.speed) + steps, 0, SPEEDS.length - 1)] });
}

export function advance() {
  const { direction, speed, loop, recording } = state;
  const seconds = last ? (performance.now() - last) / 1000 : 0;
  last = direction && performance.now();
  if (!direction || !recording) return;
  const to = state.cursor + direction * speed * rate() * Math.min(seconds, 0.5);
  const { start, end } = loop ?? { start: 0, end: recording.frames };
  const [low, high] = [start, Math.min(end, recording.frames - 1)];
  if (to >= low && to <= high) return seek(to);
  if (!loop) update({ direction: 0 });
  seek(direction > 0 === Boolean(loop) ? low : high);
}

export function followWithVideo() {
  const { recording, direction, speed } = state;
  const source = recording?.video ? address("video", { recording: recording.name }) : "";
  byId("film").hidden = !source;
  if (!source || !recording) return video.pause();
  if (video.getAttribute("src") !== source) video.src = source;
  if (document.activeElement !== offset) offset.value = String(recording.offset);
  const wanted = secondsAt(direction ? state.cursor : Math.floor(state.cursor)) + recording.offset;
  const within = clamp(wanted, 0, video.duration || 0);
  video.style.opacity = within === wanted ? "1" : "0.25";
  // A video cannot play backwards, so then it is stepped.
  const rolls = direction > 0 && within === wanted;
  if (rolls) video.playbackRate = speed;
  if (rolls && video.paused) video.play().catch(() => {});
  if (!rolls) video.pause();
  const slack = rolls ? MOST_DRIFT_SECONDS * Math.max(speed, 1) : 0.001;
  if (!video.seeking && Math.abs(video.currentTime - within) > slack) video.currentTime = within;
}

export function editOffset() {
  if (!current().video) throw new Error(`there is no video, such as ${current().name}.mp4`);
  offset.select();
  offset.focus();
}

offset.onchange = async () => {
  const [recording, seconds] = [current(), offset.valueAsNumber || 0];
  await post("offset", { recording: recording.name, seconds });
  recording.offset = seconds;
  update();
};
video.onloadedmetadata = video.onseeked = () => update();
video.onerror = () => say("This browser cannot play the video. WebM and H.264 MP4 do.", true);
