// What the editing keys do at the cursor.

import { get, post } from "./api.js";
import { askText, say } from "./dom.js";
import { commit, forgetHistory } from "./history.js";
import * as labels from "./labels.js";
import { allSent } from "./outbox.js";
import { followProposals, loaded, refresh, reload } from "./recordings.js";
import { activityOf, current, frame, state, update, visibleProposals } from "./state.js";
import { seek, upToCursor } from "./time.js";

/**
 * The frames that a key labels: the selection, or else the label at the cursor. In a blank, the
 * proposal there or, with none, from the last label up to the cursor. Answers end no blank.
 * @returns {Span | undefined}
 */
export function target() {
  const [own, at] = [current().labels, frame()];
  const chosen = state.selection ?? labels.spanAt(own, at);
  if (chosen) return { start: chosen.start, end: chosen.end };
  const intervals = own.filter(({ start, end }) => end - start > 1);
  const index = labels.firstAfter(intervals, at);
  const blank = { start: intervals[index - 1]?.end ?? 0, end: intervals[index]?.start ?? Infinity };
  const proposal = labels.spanAt(labels.clipped(visibleProposals()?.labels ?? [], blank), at);
  const behind = { start: blank.start, end: upToCursor() };
  const span = proposal ?? (behind.start < behind.end ? behind : intervals[index - 1]);
  return span && { start: span.start, end: span.end };
}

function neededTarget() {
  const span = target();
  if (!span) throw new Error("move the cursor to where the activity ends, or select it");
  return span;
}

/** @param {Span} span @param {Label[]} pieces */
function put(span, pieces) {
  update({ selection: null, anchor: null });
  return commit(labels.replace(current().labels, span, pieces));
}

/** The attributes stay if the class does, and else become the class's commonest.
 * @param {string} name @param {Span} span */
export function label(name, span = neededTarget()) {
  const { start, end } = span;
  const old = labels.spanAt(current().labels, start);
  const usual = end - start > 1 ? activityOf(name)?.attributes : null;
  const attributes = (old?.name === name ? old.attributes : usual) ?? null;
  return put(span, [{ start, end, name, attributes, by: labels.PERSON }]);
}

/** @param {Span} span @param {Label[]} kept */
function proposalsAround(span, kept) {
  const proposed = visibleProposals()?.labels ?? [];
  return labels.blanks(kept, span).flatMap((blank) => labels.clipped(proposed, blank));
}

/** The model's labels, and its proposals for the blanks, become the person's. */
export function accept(span = neededTarget()) {
  const own = labels.clipped(current().labels, span);
  const pieces = [...own, ...proposalsAround(span, own)].map(labels.checked);
  if (!pieces.length) throw new Error("there is no proposal here to accept");
  seek(span.end);
  return put(span, pieces);
}

/** They stay the model's, and replace an earlier model's. */
export async function fillWithProposals() {
  await followProposals();
  if (!visibleProposals()) throw new Error("there are no proposals: train a model first");
  const span = state.selection ?? { start: 0, end: current().frames };
  const own = labels.clipped(current().labels, span).filter(({ by }) => by !== labels.MODEL);
  put(span, [...own, ...proposalsAround(span, own)]);
}

/** The model's first three for the target. @returns {Promise<[string, number][]>} */
export async function choices() {
  const span = visibleProposals() && target();
  return span ? get("choices", { recording: current().name, ...span }) : [];
}

export const clear = () => put(neededTarget(), []);

export function split() {
  const [own, at] = [labels.spanAt(current().labels, frame()), frame()];
  if (!own || own.start === at) throw new Error("to split a label, put the cursor inside it");
  put(own, [
    { ...own, end: at },
    { ...own, start: at },
  ]);
}

/** The label at the cursor takes in the next one, or the longest in a selection all others. */
export function merge() {
  const all = current().labels;
  const index = labels.firstAfter(all, frame());
  const pair = all[index]?.start <= frame() ? all.slice(index, index + 2) : [];
  const own = state.selection ? labels.touching(all, state.selection) : pair;
  if (own.length < 2) throw new Error("there are not two labels here to merge");
  const span = { start: own[0].start, end: own[own.length - 1].end };
  if (state.selection) own.sort((a, b) => b.end - b.start - (a.end - a.start));
  put(span, [labels.checked({ ...own[0], ...span })]);
}

export function borderToCursor() {
  const { labels: own, frames } = current();
  const border = labels.nearestBorder(own, frame());
  if (border !== undefined) commit(labels.moveBorder(own, border, upToCursor(), frames));
}

/** Those of the label that the keys would change, if it is one. */
export function targetLabel() {
  const span = target();
  const own = span ? labels.touching(current().labels, span) : [];
  return own.length === 1 && own[0].start === span?.start && own[0].end === span.end
    ? own[0]
    : null;
}

/** @param {Label} one */
export const attributesOf = (one) => one.attributes ?? activityOf(one.name)?.attributes ?? [];

/** Those that it excludes go. The server refuses what breaks another rule.
 * @param {string} attribute */
export function toggle(attribute) {
  const own = targetLabel();
  if (!own) return;
  const rivals = state.status.vocabulary.exclusive.filter((g) => g.includes(attribute)).flat();
  const held = attributesOf(own);
  const attributes = held.includes(attribute)
    ? held.filter((name) => name !== attribute)
    : [...held.filter((name) => !rivals.includes(name)), attribute];
  commit({ remove: [own], add: [labels.checked({ ...own, attributes })] });
}

const classNames = () => state.status.vocabulary.classes.map(({ name }) => name);

/** A known class, or a new one, which is added. @param {string} question */
export async function askClass(question) {
  const name = await askText(question, "", classNames());
  if (!activityOf(name)) await post("class", { name }).then(refresh);
  return activityOf(name)?.name ?? name;
}

export async function renameClass() {
  const given = await askText("Rename which class?", targetLabel()?.name, classNames());
  const old = activityOf(given)?.name ?? given;
  const name = await askText(`New name for ${old}`, old);
  const twin = activityOf(name)?.name ?? old;
  if (twin !== old && !confirm(`Merge ${old} into ${twin}? That cannot be undone.`)) return;
  await allSent();
  await post("rename", { old, name: twin === old ? name : twin });
  forgetHistory();
  await Promise.all([...loaded.values()].map(reload));
  await refresh();
  say(`${old} is now ${name} in all recordings.`);
  await followProposals(true);
}
