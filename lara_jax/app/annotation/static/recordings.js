// Opens recordings, and keeps them and the folder's status as the server has them.

import { get } from "./api.js";
import { say } from "./dom.js";
import { applied, without } from "./labels.js";
import { isSaved, unsavedIn } from "./outbox.js";
import { state, update } from "./state.js";

const KEPT = 30;

/** @type {Map<string, Recording>} */
export const loaded = new Map();
let wanted = "";
let proposing = { key: "", control: new AbortController(), done: Promise.resolve() };

/** With the edits that are still on their way. @param {string} name */
async function fetchRecording(name) {
  /** @type {Recording} */
  const recording = await get("recording", { recording: name });
  recording.labels = unsavedIn(name).reduce(applied, recording.labels);
  return recording;
}

/** @param {string} name */
export async function load(name) {
  const recording = loaded.get(name) ?? (await fetchRecording(name));
  const kept = loaded.get(name) ?? recording;
  loaded.delete(name);
  loaded.set(name, kept);
  for (const old of [...loaded.keys()].slice(0, -KEPT)) {
    if (old !== state.recording?.name) loaded.delete(old);
  }
  return kept;
}

/** False if another one has been asked for since. @param {string} name */
export async function open(name) {
  wanted = name;
  const recording = await load(name);
  if (wanted !== name) return false;
  if (recording !== state.recording) {
    const view = { start: 0, end: recording.frames };
    update({ recording, view, proposals: null, cursor: 0, firstLane: 0, direction: 0 });
    update({ selection: null, anchor: null, loop: null });
    if (!recording.rate) say(`${name} has no rate: to train, give its rate_hz in recordings.csv.`);
    history.replaceState(null, "", `#${encodeURIComponent(name)}`);
  }
  return true;
}

export const wantedName = () => wanted;

/** Whether its labels were others than the page had. @param {Recording} recording */
export async function reload(recording) {
  const before = recording.labels;
  const fresh = await fetchRecording(recording.name);
  if (recording.labels !== before) return false;
  Object.assign(recording, fresh);
  update();
  return without(before, fresh.labels).length + without(fresh.labels, before).length > 0;
}

export async function refresh() {
  const { recording } = state;
  /** @type {Status} */
  const status = await get("state", { recording: recording?.name ?? "" });
  update({ status });
  if (recording && isSaved() && status.version !== recording.version && (await reload(recording))) {
    say(`The labels of ${recording.name} were changed in another tab or in their file.`);
  }
}

/** Asks for the newest model's, unless the page has them or hides them. */
export function followProposals(again = false) {
  const { recording, lead, status } = state;
  const key = JSON.stringify([recording?.name, status.rounds.length]);
  const needed = recording && status.rounds.length && (!lead || lead.hides === "nothing");
  if (key !== proposing.key || again) {
    proposing.control.abort();
    proposing.key = "";
  }
  if (needed && !proposing.key) {
    const control = new AbortController();
    const done = get("proposals", { recording: recording.name }, control.signal).then(
      (proposals) => update(recording === state.recording ? { proposals } : {}),
      (error) => (control.signal.aborted ? undefined : say(`No proposals: ${error.message}`, true)),
    );
    proposing = { key, control, done };
  }
  return proposing.done;
}
