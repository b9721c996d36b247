// Makes edits, takes them back, and deals with the server's replies to them.

import { say } from "./dom.js";
import { applied } from "./labels.js";
import { allSent, send } from "./outbox.js";
import { loaded, open, reload } from "./recordings.js";
import { current, state, update } from "./state.js";
import { seek } from "./time.js";

/** @type {Change[]} */
let done = [];
/** @type {Change[]} */
let undone = [];

/** @param {Change} change @returns {Change} */
const reversed = ({ recording, remove, add }) => ({ recording, remove: add, add: remove });

/** @param {Change} change */
function carryOut(change) {
  const recording = loaded.get(change.recording);
  if (recording) recording.labels = applied(recording.labels, change);
  send(change);
}

/** In the open recording. @param {Edit} edit @returns {TakeBack} */
export function commit(edit) {
  const change = { ...edit, recording: current().name };
  if (!edit.add.length && !edit.remove.length) return () => {};
  carryOut(change);
  done.push(change);
  undone = [];
  return () => {
    if (done.includes(change)) carryOut(reversed(change));
    done = done.filter((one) => one !== change);
  };
}

/** @param {Change[]} from @param {Change[]} to */
async function step(from, to) {
  const last = from.pop();
  if (!last) return say("There is no such edit.");
  const change = reversed(last);
  to.push(change);
  carryOut(change);
  const { start, end } = change.add[0] ?? change.remove[0];
  if (!(await open(change.recording))) return;
  if (end <= state.view.start || start >= state.view.end) seek(start);
}

export const undo = () => step(done, undone);
export const redo = () => step(undone, done);

export function forgetHistory() {
  [done, undone] = [[], []];
}

export const replies = {
  /** @param {Change} change @param {{ before: string, after: string }} versions */
  saved(change, { before, after }) {
    const recording = loaded.get(change.recording);
    if (recording?.version === before) recording.version = after;
  },
  /** @param {Change} change @param {string} why */
  async refused(change, why) {
    [done, undone] = [done, undone].map((own) => own.filter((one) => one !== change));
    say(`An edit of ${change.recording} was not made: ${why}.`, true);
    const recording = loaded.get(change.recording);
    if (!recording) return;
    recording.version = "";
    await allSent();
    await reload(recording);
    update();
  },
};
