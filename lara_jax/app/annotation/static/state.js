// All that the page shows. Change it with `update`, and it is drawn in the next frame.

export const state = {
  /** @type {Status} */
  status: {
    recordings: [],
    vocabulary: { classes: [], attributes: [], exclusive: [] },
    version: "",
    rounds: [],
    training: { running: false, failed: false, share: 0, line: "" },
  },
  recording: /** @type {Recording | null} */ (null),
  proposals: /** @type {Proposals | null} */ (null),
  /** A frame; between two while it plays. */
  cursor: 0,
  view: /** @type {Span} */ ({ start: 0, end: 1 }),
  selection: /** @type {Span | null} */ (null),
  /** Where a selection began that follows the cursor. */
  anchor: /** @type {number | null} */ (null),
  /** The labels as they would be if a drag ended now. */
  preview: /** @type {Label[] | null} */ (null),
  /** -1, 0 or 1. */
  direction: 0,
  speed: 1,
  loop: /** @type {Span | null} */ (null),
  lead: /** @type {Lead | null} */ (null),
  firstLane: 0,
  turn: { yaw: 0.6, pitch: 0.2 },
};

/** @type {(() => void)[]} */
const painters = [];
let due = false;

/** @param {Partial<typeof state>} changes */
export function update(changes = {}) {
  Object.assign(state, changes);
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    for (const paint of painters) paint();
  });
}

/** @param {(() => void)[]} more */
export function onUpdate(...more) {
  painters.push(...more);
}

export function current() {
  if (!state.recording) throw new Error("no recording is open");
  return state.recording;
}

export const frame = () => Math.floor(state.cursor);

export const visibleProposals = () =>
  state.lead && state.lead.hides !== "nothing" ? null : state.proposals;

/** @param {string} name */
export const nameKey = (name) => name.normalize().toLowerCase();

/** @param {string} name */
export const activityOf = (name) =>
  state.status.vocabulary.classes.find((one) => nameKey(one.name) === nameKey(name));

/** Hues a golden angle apart, in three shades. @param {number} index */
export const colourAt = (index) => `hsl(${210 + 137.5 * index} 62% ${[68, 56, 79][index % 3]}%)`;

/** A colour for each class, by its name. */
export function palette() {
  const { classes } = state.status.vocabulary;
  const colours = new Map(classes.map((one, index) => [nameKey(one.name), colourAt(index)]));
  colours.set("other", "#c3c8d0");
  return (/** @type {string} */ name) => colours.get(nameKey(name)) ?? "#c3c8d0";
}
