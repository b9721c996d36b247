// Every command with its keys. The buttons and the help are made from this table.

import { byId, say } from "./dom.js";
import * as editing from "./editing.js";
import { turn } from "./figure.js";
import { redo, undo } from "./history.js";
import { borders } from "./labels.js";
import { acceptStop, backOneStop, endLead, nameStop, rejectStop } from "./leading.js";
import { answerQuestions, findMore, review, spotChecks } from "./leads.js";
import { chooseExport, openStudy, train } from "./model.js";
import { changeSpeed, editOffset, play } from "./playback.js";
import { open, wantedName } from "./recordings.js";
import { scrollLanes } from "./signals.js";
import { current, frame, state, update, visibleProposals } from "./state.js";
import { pan, seek, show, zoom } from "./time.js";

const CLASS_KEYS = "123456789qwertyuiopasdfghjkl";
export const CHOICE_KEYS = [",", ".", "/"];

/** One for each class, as far as they go. The last class, `other`, always has 0. */
export const classKeys = () =>
  state.status.vocabulary.classes.map((_, at, all) => (all[at + 1] ? CLASS_KEYS[at] : "0"));

/** @param {string} name */
export const giveClass = (name) => (state.lead ? nameStop(name) : editing.label(name));

async function giveTypedClass() {
  await giveClass(await editing.askClass("Class"));
}

/** @param {number} rank */
export async function choose(rank) {
  const asked = JSON.stringify([current().name, editing.target()]);
  const choice = (await editing.choices())[rank];
  if (!choice) throw new Error("there are no proposals here");
  if (asked === JSON.stringify([current().name, editing.target()])) await giveClass(choice[0]);
}

/** @param {string} name */
export function openRecording(name) {
  endLead();
  return open(name);
}

/** @param {number} by */
function otherRecording(by) {
  const names = state.status.recordings.map(({ name }) => name);
  const name = names[names.indexOf(wantedName()) + by];
  return name === undefined ? undefined : openRecording(name);
}

/** @param {number} to */
function moveTo(to) {
  update({ direction: 0, selection: state.lead ? state.selection : null });
  seek(to);
}

/** @param {number} sign */
function toBorder(sign) {
  const labels = state.lead?.hides === "all" ? [] : current().labels;
  const all = borders([...labels, ...(visibleProposals()?.labels ?? [])]);
  const ahead = all.map((at) => sign * (at - frame())).filter((distance) => distance > 0);
  moveTo(frame() + sign * ahead.reduce((a, b) => Math.min(a, b), current().frames));
}

/** @param {number} sign */
function leap(sign) {
  moveTo(frame() + sign * Math.ceil((state.view.end - state.view.start) / 40));
}

function backOut() {
  if (!byId("message").hidden) say("");
  else endLead();
}

/** A question is about one frame, so nothing else is edited meanwhile. @param {() => unknown} run */
const freely = (run) => () =>
  state.lead && state.lead.hides !== "nothing" ? say("Leave the questions first: Esc.") : run();

/** @param {string} keys @param {string} title @param {() => unknown} run
 * @param {Command["button"]} [button] @returns {Command} */
const on = (keys, title, run, button) => ({ keys: keys.split(" "), title, run, button });

/** @type {Record<string, Command[]>} */
export const COMMANDS = {
  Move: [
    on("Shift+Space", "play backwards", () => play(-1), ["transport", "◀"]),
    on("Space", "play, or stop", () => play(1), ["transport", "▶"]),
    on("[", "slower", () => changeSpeed(-1), ["transport", "slower"]),
    on("]", "faster", () => changeSpeed(1), ["transport", "faster"]),
    on("ArrowLeft", "a frame back", () => moveTo(frame() - 1)),
    on("ArrowRight", "a frame on", () => moveTo(frame() + 1)),
    on("Shift+ArrowLeft", "a leap back", () => leap(-1)),
    on("Shift+ArrowRight", "a leap on", () => leap(1)),
    on("ArrowUp", "to the border before", () => toBorder(-1)),
    on("ArrowDown", "to the next border", () => toBorder(1)),
    on("Home", "to the start", () => moveTo(0)),
    on("End", "to the end", () => moveTo(current().frames)),
    on("PageUp", "the recording before", () => otherRecording(-1)),
    on("PageDown", "the next recording", () => otherRecording(1)),
  ],
  See: [
    on("+ =", "zoom in; or the wheel", () => zoom(0.5)),
    on("-", "zoom out", () => zoom(2)),
    on("W", "the whole recording", () => show(0, current().frames)),
    on("Shift+ArrowUp", "pan back; or Shift and the wheel", () => pan(-0.5)),
    on("Shift+ArrowDown", "pan on", () => pan(0.5)),
    on("{", "earlier signals", () => scrollLanes(-1)),
    on("}", "further signals", () => scrollLanes(1)),
    on("<", "turn the skeleton; or drag it", () => turn(-0.3)),
    on(">", "turn it the other way", () => turn(0.3)),
    on("V", "set the video's offset", editOffset),
    on("I", "notes on reading it", () =>
      say([`Edits are saved in ${current().file}.`, ...current().notes].join("\n")),
    ),
  ],
  Edit: [
    on("Enter", "accept the model's labels", () => (state.lead ? acceptStop() : editing.accept()), [
      "edits",
      "Accept",
    ]),
    on("F", "fill with proposals, as the model's", freely(editing.fillWithProposals), [
      "edits",
      "Fill",
    ]),
    ...CHOICE_KEYS.map((key, rank) =>
      on(key, `the model's choice ${rank + 1}`, () => choose(rank)),
    ),
    on("v", "select from here; or drag", () => update({ anchor: frame(), selection: null }), [
      "edits",
      "Select",
    ]),
    on("Ctrl+a", "select all", () =>
      update({ anchor: null, selection: { start: 0, end: current().frames } }),
    ),
    on("b", "nearest border to the cursor; or drag it", freely(editing.borderToCursor), [
      "edits",
      "Border",
    ]),
    on("x", "split at the cursor", freely(editing.split), ["edits", "Split"]),
    on("m", "merge with the next, or the selection", freely(editing.merge), ["edits", "Merge"]),
    on("Delete Backspace", "clear", () => (state.lead ? rejectStop() : editing.clear()), [
      "edits",
      "Clear",
    ]),
    on("z Ctrl+z", "undo", () => (state.lead ? backOneStop() : undo()), ["edits", "Undo"]),
    on("Z Ctrl+Z Ctrl+y", "redo", freely(redo), ["edits", "Redo"]),
    on("n", "add a class", () => editing.askClass("New class"), ["naming", "Add"]),
    on("c", "give a class by its name", giveTypedClass, ["naming", "Type"]),
    on("N F2", "rename a class", editing.renameClass, ["naming", "Rename"]),
    on("A", "to the attributes: Tab, Space, Esc", () =>
      byId("attributes").querySelector("input")?.focus(),
    ),
    on("Escape", "close a message, a selection or a lead", backOut),
  ],
  Tasks: [
    on("Q", "answer questions", answerQuestions, ["tasks", "Questions"]),
    on("R", "review the least certain stretches", review, ["tasks", "Review"]),
    on("L", "find more like this", findMore, ["tasks", "More like this"]),
    on("S", "do spot checks", spotChecks, ["tasks", "Spot checks"]),
    on("T", "train, or stop that", train, ["tasks", "Train"]),
    on("O", "open the time study", openStudy, ["tasks", "Study"]),
    on("E", "export the labels", chooseExport, ["tasks", "Export"]),
  ],
};
