// Goes from stop to stop, and plays each as a loop.

import { button, byId, fill, keyCap, meanwhile, say } from "./dom.js";
import { load, open } from "./recordings.js";
import { current, state, update } from "./state.js";
import { clamp, rate, show } from "./time.js";

const FEW_LEFT = 25;
const MARGIN_SECONDS = 1;

/** @type {TakeBack[]} */
let takeBacks = [];
/** @type {Promise<void> | null} */
let refilling = null;
let busy = false;

/** @param {Lead} lead @param {string} ifEmpty */
export async function startLead(lead, ifEmpty) {
  if (!lead.stops.length) return say(ifEmpty);
  [takeBacks, refilling] = [[], null];
  await goTo(lead, 0);
}

export function endLead() {
  update({ lead: null, loop: null, selection: null, anchor: null });
  if (state.direction) update({ direction: 0 });
}

/** @param {Lead} lead @param {number} at */
async function goTo(lead, at) {
  if (at >= lead.stops.length && refilling) {
    await meanwhile("Choosing more…", refilling);
    if (state.lead !== lead) return;
  }
  const stop = lead.stops[at];
  if (!stop) {
    // It lasts until Esc, or a key too many would label what is at the cursor.
    lead.at = at;
    return update({ direction: 0 });
  }
  if (!(await open(stop.recording))) return;
  const [margin, { frames }] = [MARGIN_SECONDS * rate(), current()];
  const [start, end] = [stop.start - margin, stop.end + margin].map((x) => clamp(x, 0, frames));
  lead.at = at;
  show(start - (end - start), 3 * (end - start));
  update({ lead, loop: { start, end }, cursor: start, direction: 1 });
  update({ selection: { start: stop.start, end: stop.end }, anchor: null });
  lookAhead(lead);
}

/** @param {Lead} lead */
function lookAhead(lead) {
  const pending = lead.stops.slice(lead.at);
  if (pending[1]) load(pending[1].recording).catch(() => {});
  if (!lead.more || refilling || pending.length > FEW_LEFT) return;
  refilling = lead.more(pending).then(
    (stops) => {
      lead.stops.push(...stops);
      if (stops.length) refilling = null;
    },
    (error) => say(error.message, true),
  );
}

/** A key that comes before the next stop shows would answer what nobody has seen.
 * @param {(lead: Lead) => Promise<void>} action */
async function alone(action) {
  if (busy || !state.lead) return;
  busy = true;
  await action(state.lead).finally(() => {
    busy = false;
  });
}

/** @param {(lead: Lead, stop: Stop) => Promise<TakeBack> | TakeBack | undefined} verdict */
const decide = (verdict) =>
  alone(async (lead) => {
    const stop = lead.stops[lead.at];
    const takeBack = stop && (await verdict(lead, stop));
    if (!takeBack) return;
    takeBacks.push(takeBack);
    await goTo(lead, lead.at + 1);
  });

/** @param {string} name */
export const nameStop = (name) => decide((lead, stop) => lead.name(stop, name));
export const acceptStop = () => decide((lead, stop) => lead.accept?.run(stop));
export const rejectStop = () => decide((lead, stop) => lead.reject.run(stop));

export const backOneStop = () =>
  alone(async (lead) => {
    await takeBacks.at(-1)?.();
    if (takeBacks.pop()) await goTo(lead, lead.at - 1);
  });

export function drawLead() {
  const { lead, cursor } = state;
  const stop = lead?.stops[lead.at];
  byId("lead").hidden = !lead;
  const slack = stop ? 0.1 * rate() : 0;
  const now = stop !== undefined && stop.start - slack <= cursor && cursor < stop.end + slack;
  byId("stage").classList.toggle("now", now);
  if (!lead) return;
  const count = lead.more ? "" : ` of ${lead.stops.length}`;
  const text = stop ? `${lead.at + 1}${count}. ${lead.prompt(stop)}` : "That was the last one.";
  fill("lead", [stop, text], () => [
    text,
    stop && lead.accept ? button(acceptStop, `${lead.accept.title} `, keyCap("Enter")) : "",
    stop ? button(rejectStop, `${lead.reject.title} `, keyCap("Backspace")) : "",
    button(backOneStop, "Back ", keyCap("z")),
    button(endLead, "Leave ", keyCap("Escape")),
  ]);
}
