// The lists and the lines of text around the timeline.

import { CHOICE_KEYS, choose, classKeys, giveClass, openRecording } from "./commands.js";
import { button, byId, fill, keyCap, make } from "./dom.js";
import { attributesOf, choices, target, targetLabel, toggle } from "./editing.js";
import { MODEL } from "./labels.js";
import { percent } from "./leads.js";
import { isSaved, whySaveFails } from "./outbox.js";
import { frame, palette, state, update, visibleProposals } from "./state.js";
import { timeText } from "./time.js";

let [choicesFor, choosing] = ["", false];

/** @param {() => unknown} run @param {string} name @param {Node[]} before @param {Node[]} after */
function row(run, name, before, after) {
  const text = make("span", { className: "name" }, name);
  return Object.assign(button(run, ...before, text, ...after), {
    className: "row",
    title: name,
    tabIndex: -1,
  });
}

/** @param {string} className @param {string} background */
function patch(className, background) {
  const element = make("span", { className });
  element.style.background = background;
  return element;
}

/** @param {Listed} listed */
function recordingRow({ name, split, problem, progress }) {
  const { person = 0, model = 0, answers = 0 } = progress ?? {};
  const stops = `#1d5fd1 ${100 * person}%, #a9c2ee 0 ${100 * (person + model)}%, #dfe3ea 0`;
  const facts = [
    split === "test" && split,
    answers && `${answers} ans.`,
    `${Math.floor(100 * person)}%`,
  ];
  const text = problem ? "cannot be read" : progress ? facts.filter(Boolean).join(" · ") : "…";
  const meter = patch("meter", `linear-gradient(to right, ${stops})`);
  const element = row(() => openRecording(name), name, [], [make("small", {}, text), meter]);
  element.title =
    problem ?? `${name}: ${percent(person)} by a person, ${percent(model)} by a model`;
  return element;
}

export function drawRecordings() {
  const { recordings } = state.status;
  fill("recordings", recordings, () => recordings.map(recordingRow));
  const [list, index] = [
    byId("recordings"),
    recordings.findIndex((one) => one.name === state.recording?.name),
  ];
  const [before, now] = [list.querySelector("[aria-current]"), list.children[index]];
  if (!now || before === now) return;
  before?.removeAttribute("aria-current");
  now.ariaCurrent = "true";
  if (before) now.scrollIntoView({ block: "nearest" });
}

export function drawClasses() {
  const { classes } = state.status.vocabulary;
  const colour = palette();
  const hint = make("p", { className: "row" }, "Add your activities with ", keyCap("n"));
  fill("classes", classes, () => [
    ...classes.map(({ name }, at) =>
      row(
        () => giveClass(name),
        name,
        [keyCap(classKeys()[at] ?? "c"), patch("swatch", colour(name))],
        [],
      ),
    ),
    classes.length > 1 ? "" : hint,
  ]);
}

export function drawAttributes() {
  const { attributes } = state.status.vocabulary;
  const hidden = !state.recording || (state.lead && state.lead.hides !== "nothing");
  const own = hidden ? null : targetLabel();
  byId("attributes").hidden = !attributes.length;
  fill("attributes", attributes, () => [
    make("legend", {}, "Attributes ", keyCap("A")),
    ...attributes.map((name) => {
      const box = make("input", { type: "checkbox", name, onchange: () => toggle(name) });
      box.onmouseup = () => setTimeout(() => box.blur());
      return make("label", { className: "name", title: name }, box, name);
    }),
  ]);
  for (const box of byId("attributes").querySelectorAll("input")) {
    box.checked = own !== null && attributesOf(own).includes(box.name);
    box.disabled = !own;
  }
}

export async function drawChoices() {
  const { recording, status } = state;
  const shown = recording && visibleProposals();
  const key = JSON.stringify(
    shown && [recording.name, target(), status.rounds.length, status.vocabulary],
  );
  byId("choices").hidden = !shown;
  if (key === choicesFor || choosing || !shown) return;
  [choicesFor, choosing] = [key, true];
  const [found, colour] = [await choices().catch(() => []), palette()];
  choosing = false;
  fill("choices", found, () =>
    found.map(([name, chance], rank) => {
      const before = [keyCap(CHOICE_KEYS[rank]), patch("swatch", colour(name))];
      return row(() => choose(rank), name, before, [make("small", {}, percent(chance))]);
    }),
  );
  update();
}

export function drawSaved() {
  const why = whySaveFails();
  const text = why ? `Not saved: ${why}` : isSaved() ? "Saved" : "Saving…";
  Object.assign(byId("saved"), { textContent: text, className: why ? "failing" : "" });
}

export function drawPosition() {
  const { recording, speed, direction, lead } = state;
  if (!recording) return;
  byId("recording").textContent = recording.revised
    ? `${recording.name}, as revised`
    : recording.name;
  const pace = `${["◀", "", "▶"][direction + 1]} ${speed}×`;
  byId("position").textContent = `${pace} · ${timeText(frame())} · frame ${frame()}`;
  const [span, own] = lead && lead.hides !== "nothing" ? [] : [target(), targetLabel()];
  const whose = own?.by === MODEL ? "the model" : own?.by.replace(/^person$/, "a person");
  const what = own ? `: ${own.name}, by ${whose}` : "";
  const text = span ? `Keys label ${timeText(span.start)} to ${timeText(span.end)}${what}` : "";
  byId("target").textContent = text;
}
