// Edits of labels, which are in order and do not overlap. Nothing here changes its arguments.

export const PERSON = "person";
export const MODEL = "model";

/** The index of the first that ends after this frame. @param {Span[]} spans @param {number} at */
export function firstAfter(spans, at) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle].end <= at) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @template {Span} T @param {T[]} spans @param {Span} span */
export function touching(spans, { start, end }) {
  const stop = firstAfter(spans, end);
  return spans.slice(firstAfter(spans, start), stop + Number(spans[stop]?.start < end));
}

/** @template {Span} T @param {T[]} spans @param {number} at @returns {T | undefined} */
export const spanAt = (spans, at) => touching(spans, { start: at, end: at + 1 })[0];

/** @template {Span} T @param {T[]} spans @param {Span} span @returns {T[]} */
export const clipped = (spans, span) =>
  touching(spans, span).map((one) => ({
    ...one,
    start: Math.max(one.start, span.start),
    end: Math.min(one.end, span.end),
  }));

/** The parts of `span` that no label covers. @param {Span[]} labels @param {Span} span */
export function blanks(labels, span) {
  const within = [...clipped(labels, span), { start: span.end, end: span.end }];
  return within
    .map((one, index) => ({ start: within[index - 1]?.end ?? span.start, end: one.start }))
    .filter(({ start, end }) => start < end);
}

/** @param {Label} label */
const identity = ({ start, end, name, attributes, by }) =>
  JSON.stringify([start, end, name, attributes?.toSorted(), by]);

/** @param {Label[]} labels @param {Label[]} others */
export function without(labels, others) {
  const starts = new Set(others.map((one) => one.start));
  const gone = new Set(others.map(identity));
  return labels.filter((one) => !(starts.has(one.start) && gone.has(identity(one))));
}

/** @param {Label[]} labels @param {Edit} edit */
export const applied = (labels, { remove, add }) =>
  [...without(labels, [...remove, ...add]), ...add].sort((a, b) => a.start - b.start);

/** Puts `pieces` in the place of all within `span`.
 * @param {Label[]} labels @param {Span} span @param {Label[]} pieces @returns {Edit} */
export function replace(labels, span, pieces) {
  const old = touching(labels, span);
  const before = clipped(old, { start: 0, end: span.start });
  const now = [...before, ...pieces, ...clipped(old, { start: span.end, end: Infinity })];
  return { remove: without(old, now), add: without(now, old) };
}

/** @param {Label} label @returns {Label} */
export const checked = (label) => (label.by === MODEL ? { ...label, by: PERSON } : label);

/** The labels on both sides keep at least a frame, and become the person's.
 * @param {Label[]} labels @param {number} from @param {number} to @param {number} frames
 * @returns {Edit} */
export function moveBorder(labels, from, to, frames) {
  const index = firstAfter(labels, from);
  const [before, after] = [labels[index - 1], labels[index]];
  const [ends, starts] = [before?.end === from, after?.start === from];
  const lowest = ends ? before.start + 1 : (before?.end ?? 0);
  const highest = starts ? after.end - 1 : (after?.start ?? frames);
  const place = Math.max(lowest, Math.min(to, highest));
  /** @type {Edit} */
  const edit = { remove: [], add: [] };
  if (ends && place !== from) {
    edit.remove.push(before);
    edit.add.push(checked({ ...before, end: place }));
  }
  if (starts && place !== from) {
    edit.remove.push(after);
    edit.add.push(checked({ ...after, start: place }));
  }
  return edit;
}

/** @param {Span[]} spans */
export const borders = (spans) => spans.flatMap(({ start, end }) => [start, end]);

/** @param {Span[]} spans @param {number} at @returns {number | undefined} */
export function nearestBorder(spans, at) {
  const index = firstAfter(spans, at);
  const near = borders(spans.slice(Math.max(index - 1, 0), index + 1));
  return near.sort((a, b) => Math.abs(a - at) - Math.abs(b - at))[0];
}
