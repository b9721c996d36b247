// From keys to commands, and the buttons and the help that show them.

import { COMMANDS, classKeys, giveClass } from "./commands.js";
import { button, byId, keyCap, make, say, showDialog } from "./dom.js";
import { state } from "./state.js";

/** @type {Command} */
const HELP = { keys: ["?"], title: "all keys", run: showHelp, button: ["tasks", "Keys"] };
const ALL = [...Object.values(COMMANDS).flat(), HELP];
const REPEATING = [...COMMANDS.Move.slice(2), ...COMMANDS.See];

function showHelp() {
  const groups = Object.entries(COMMANDS).map(([heading, commands]) =>
    make(
      "section",
      {},
      make("h2", {}, heading),
      ...commands.map(({ keys, title }) => make("p", {}, keyCap(keys[0]), ` ${title}`)),
    ),
  );
  const rule =
    "A class's key labels the shaded frames: the selection, or the label or proposal at the cursor, or else the blank up to the cursor.";
  showDialog(make("p", {}, rule), make("div", { className: "keys" }, ...groups));
}

/** As the table spells it. Caps Lock changes nothing. @param {KeyboardEvent} event */
function spelt({ key, shiftKey, ctrlKey, metaKey, altKey }) {
  const letter = shiftKey ? key.toUpperCase() : key.toLowerCase();
  const named = key.length > 1 || key === " ";
  const own = named ? (shiftKey ? "Shift+" : "") + key.replace(" ", "Space") : letter;
  if (altKey && /^\w/.test(key)) return "";
  // Some keyboards need AltGr, which counts as Ctrl and Alt, for the brackets.
  return ((ctrlKey || metaKey) && !altKey ? "Ctrl+" : "") + own;
}

/** @param {KeyboardEvent} event */
async function onKey(event) {
  const [key, focused] = [spelt(event), document.activeElement];
  if (byId("dialog", HTMLDialogElement).open) return;
  if (focused instanceof HTMLInputElement) {
    const leaves = key === "Escape" || key === "Enter";
    if (leaves) focused.blur();
    if (leaves || key === "Space" || focused.type !== "checkbox") return;
  }
  if (focused instanceof HTMLButtonElement && ["Enter", "Space"].includes(key)) return;
  const command = ALL.find(({ keys }) => keys.includes(key));
  const activity = state.status.vocabulary.classes[classKeys().indexOf(key)];
  if (!command && !activity) return;
  event.preventDefault();
  if (event.repeat && !(command && REPEATING.includes(command))) return;
  const { className, textContent } = byId("message");
  if (key !== "Escape" && className !== "fault" && !textContent.endsWith("…")) say("");
  await (command ? command.run() : giveClass(activity.name));
}

export function listenToKeys() {
  addEventListener("keydown", onKey);
  for (const { keys, title, run, button: [place, text] = [] } of ALL) {
    if (!place) continue;
    byId(place).append(Object.assign(button(run, `${text} `, keyCap(keys[0])), { title }));
  }
}
