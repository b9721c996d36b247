import { Failure, post } from "./api.js";
import { byId, meanwhile, say } from "./dom.js";
import { drawFigure } from "./figure.js";
import { replies } from "./history.js";
import { listenToKeys } from "./keyboard.js";
import { drawLead } from "./leading.js";
import { drawModel } from "./model.js";
import { startOutbox } from "./outbox.js";
import * as panels from "./panels.js";
import { advance, followWithVideo } from "./playback.js";
import { listenToPointer } from "./pointer.js";
import { followProposals, open, refresh } from "./recordings.js";
import { drawSignals } from "./signals.js";
import { onUpdate, state, update } from "./state.js";
import { drawTimeline } from "./timeline.js";

const POLL_MS = 1000;

async function poll() {
  await refresh().catch(() => {});
  setTimeout(poll, POLL_MS);
}

/** @param {string[]} names */
async function openFirstReadable(names) {
  const problems = [];
  for (const name of names) {
    const result = await meanwhile(`Reading ${name}…`, open(name)).catch((error) => error);
    if (!(result instanceof Error)) return refresh();
    problems.push(result.message);
  }
  say(problems.join("\n"), true);
}

async function start() {
  const folder = await post("scan");
  document.title = byId("folder").textContent =
    folder.name + (folder.simulated ? " (simulated)" : "");
  startOutbox(folder.id, replies);
  await poll();
  const names = state.status.recordings.map(({ name }) => name);
  const last = names.filter((name) => `#${encodeURIComponent(name)}` === location.hash);
  await openFirstReadable([...new Set([...last, ...names])]);
  if (folder.problems.length) say(folder.problems.join("\n"), true);
}

/** Commands say what they cannot do by throwing. Other errors also go to the console.
 * @param {Event} event @param {Error} error */
function tell(event, error) {
  say(error.message, error.constructor !== Error);
  if (error instanceof Failure || error.constructor === Error) event.preventDefault();
}

addEventListener("unhandledrejection", (event) => tell(event, event.reason));
addEventListener("error", (event) => event.error && tell(event, event.error));
addEventListener("resize", () => update());
onUpdate(advance, drawLead, followWithVideo, drawFigure, drawModel, () => void followProposals());
onUpdate(...Object.values(panels), drawSignals, drawTimeline);
listenToKeys();
listenToPointer();
start();
