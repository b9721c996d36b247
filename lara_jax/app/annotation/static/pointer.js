// The mouse on the timeline and the signals.

import { byId } from "./dom.js";
import { commit } from "./history.js";
import { applied, moveBorder, nearestBorder, spanAt } from "./labels.js";
import { scrollLanes } from "./signals.js";
import { current, state, update, visibleProposals } from "./state.js";
import { between, clamp, GUTTER, pan, scale, seek, show, zoom } from "./time.js";
import { LABELS, OVERVIEW, RULER } from "./timeline.js";

/** @typedef {{ move(event: PointerEvent): void, drop?(): void }} Drag */

const GRIP_PIXELS = 5;

const timeline = byId("timeline");
/** @type {Drag | null} */
let drag = null;

/** @param {MouseEvent} event */
function frameOf({ offsetX }) {
  return clamp(scale(timeline.clientWidth).frame(offsetX), 0, current().frames);
}

/** @param {MouseEvent} event */
function borderUnder(event) {
  const depth = event.target === timeline ? event.offsetY - OVERVIEW - RULER : -1;
  if (depth < 0 || depth > LABELS || (state.lead && state.lead.hides !== "nothing")) return;
  const border = nearestBorder(current().labels, frameOf(event));
  const pixels = scale(timeline.clientWidth).x(border ?? Infinity) - event.offsetX;
  return Math.abs(pixels) <= GRIP_PIXELS ? border : undefined;
}

/** @param {number} border @returns {Drag} */
function draggingBorder(border) {
  let to = border;
  const edit = () => moveBorder(current().labels, border, to, current().frames);
  return {
    move(event) {
      to = Math.round(frameOf(event));
      update({ preview: applied(current().labels, edit()) });
      seek(to);
    },
    drop() {
      update({ preview: null });
      commit(edit());
    },
  };
}

/** @param {PointerEvent} start @returns {Drag} */
function dragFrom(start) {
  const [border, from] = [borderUnder(start), Math.round(frameOf(start))];
  if (border !== undefined) return draggingBorder(border);
  const depth = start.target === timeline ? start.offsetY : Infinity;
  /** @param {PointerEvent} event */
  function move(event) {
    const length = state.view.end - state.view.start;
    const share = (event.offsetX - GUTTER) / (timeline.clientWidth - GUTTER);
    if (depth < OVERVIEW) return show(share * current().frames - length / 2, length);
    const selects = depth > OVERVIEW + RULER && Math.abs(event.offsetX - start.offsetX) > 3;
    update({ anchor: null, direction: 0 });
    if (selects) update({ selection: between(from, Math.round(frameOf(event))) });
    else if (!state.lead) update({ selection: null });
    seek(Math.floor(clamp(frameOf(event), state.view.start + 0.5, state.view.end - 0.5)));
  }
  move(start);
  return { move };
}

/** @param {WheelEvent} event */
function onWheel(event) {
  event.preventDefault();
  if (!state.recording) return;
  const { deltaX, deltaY, shiftKey, offsetX } = event;
  if (offsetX < GUTTER) scrollLanes(Math.sign(deltaY) / 4);
  else if (shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) pan((deltaX || deltaY) / 800);
  else zoom(Math.exp(deltaY / 300), frameOf(event));
}

export function listenToPointer() {
  for (const canvas of [timeline, byId("signals")]) {
    canvas.addEventListener("wheel", onWheel, { passive: false });
    canvas.onpointerdown = (event) => {
      if (!state.recording || event.button || event.offsetX < GUTTER - GRIP_PIXELS) return;
      canvas.setPointerCapture(event.pointerId);
      drag = dragFrom(event);
    };
    canvas.onpointermove = (event) => {
      if (drag || !state.recording) return drag?.move(event);
      canvas.style.cursor = borderUnder(event) === undefined ? "" : "col-resize";
      const spans = visibleProposals()?.labels ?? [];
      const own = spanAt(current().labels, frameOf(event)) ?? spanAt(spans, frameOf(event));
      canvas.title = canvas === timeline && !state.lead ? (own?.name ?? "") : "";
    };
    canvas.onlostpointercapture = () => {
      drag?.drop?.();
      drag = null;
    };
  }
}
