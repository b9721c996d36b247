// The four ways to be led.

import { post } from "./api.js";
import { meanwhile } from "./dom.js";
import { accept, label, target } from "./editing.js";
import { spanAt } from "./labels.js";
import { startLead } from "./leading.js";
import { allSent } from "./outbox.js";
import { followProposals } from "./recordings.js";
import { current, state, visibleProposals } from "./state.js";

const NOTHING = () => {};

/** @param {string} route @param {unknown} body @param {Record<string, number>} query
 * @returns {Promise<Stop[]>} */
const stopsFrom = (route, body = {}, query = {}) => allSent().then(() => post(route, body, query));

/** The person may have selected other frames than the stop's. @param {Stop} stop */
const shown = (stop) => state.selection ?? stop;

export async function answerQuestions() {
  const stops = await meanwhile("Choosing questions…", stopsFrom("questions", [], { count: 50 }));
  /** @type {Lead} */
  const lead = {
    stops,
    at: 0,
    hides: "model",
    prompt: () => "What happens at the orange mark? Press its class's key.",
    name: (stop, name) => label(name, stop),
    reject: { title: "Cannot tell", run: (stop) => post("pass", stop).then(() => NOTHING) },
    more: (pending) => stopsFrom("questions", pending, { count: 25 }),
  };
  await startLead(lead, "There is nothing left to ask.");
}

export async function review() {
  /** @type {Lead} */
  const lead = {
    stops: await meanwhile("Finding the least certain stretches…", stopsFrom("review")),
    at: 0,
    hides: "nothing",
    prompt: ({ name, score = 0 }) => `Is this ${name}? The model says ${percent(score)}.`,
    name: (stop, name) => label(name, shown(stop)),
    accept: { title: "Yes", run: (stop) => followProposals().then(() => accept(shown(stop))) },
    reject: { title: "Skip", run: () => NOTHING },
  };
  await startLead(lead, "A person has labelled all that the model proposes.");
}

export async function findMore() {
  const [span, { name: recording, labels }] = [target(), current()];
  const middle = span ? (span.start + span.end) >> 1 : -1;
  const name = (spanAt(labels, middle) ?? spanAt(visibleProposals()?.labels ?? [], middle))?.name;
  if (!name) throw new Error("put the cursor on a label, which is the example");
  /** @type {Lead} */
  const lead = {
    stops: await meanwhile("Searching…", stopsFrom("like", { recording, ...span, name })),
    at: 0,
    hides: "nothing",
    prompt: () => `Is this ${name} too?`,
    name: (stop, other) => label(other, shown(stop)),
    accept: { title: "Accept", run: (stop) => label(name, shown(stop)) },
    reject: { title: "Reject", run: (stop) => post("reject", stop).then(() => NOTHING) },
  };
  await startLead(lead, "Nothing like it is left without a label.");
}

export async function spotChecks() {
  /** @param {Stop} before @param {string} name */
  async function answer(before, name) {
    const after = await post("spot-check", { before, name });
    return () => post("spot-check", { before: after, name: "" });
  }
  /** @type {Lead} */
  const lead = {
    stops: await meanwhile("Drawing spot checks…", stopsFrom("spot-checks")),
    at: 0,
    hides: "all",
    prompt: () => "Spot check: what happens at the orange mark?",
    name: answer,
    reject: { title: "Cannot tell", run: (stop) => answer(stop, "?") },
  };
  await startLead(lead, "No spot check could be drawn.");
}

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;
