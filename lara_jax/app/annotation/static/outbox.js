// Sends edits in order. Until the server has one on disk, the browser's storage holds it.

import { Failure, post } from "./api.js";
import { update } from "./state.js";

const RETRY_MS = 1000;

/** @type {Change[]} */
const queue = [];
let [storageKey, trouble, sending] = ["", "", Promise.resolve()];
let listener = {
  /** @type {(change: Change, versions: { before: string, after: string }) => void} */
  saved() {},
  /** @type {(change: Change, why: string) => void} */
  refused() {},
};

export const isSaved = () => !queue.length;
export const whySaveFails = () => trouble;
export const allSent = () => sending;

/** @param {string} recording */
export const unsavedIn = (recording) => queue.filter((change) => change.recording === recording);

/** Takes over what an earlier page for this folder could not save.
 * @param {string} folder @param {typeof listener} hooks */
export function startOutbox(folder, hooks) {
  [storageKey, listener] = [`${folder}:${Date.now()}:${crypto.randomUUID()}`, hooks];
  for (const key of Object.keys(localStorage).sort()) {
    if (!key.startsWith(`${folder}:`)) continue;
    for (const change of JSON.parse(localStorage[key])) send(change);
    localStorage.removeItem(key);
  }
  addEventListener("beforeunload", (event) => trouble && event.preventDefault());
}

/** @param {Change} change */
export function send(change) {
  if (queue.push(change) === 1) sending = drain();
  keep();
}

function keep() {
  update();
  try {
    if (queue.length) localStorage[storageKey] = JSON.stringify(queue);
    else localStorage.removeItem(storageKey);
  } catch {
    // Too large for the storage. The page still says that it is not saved.
  }
}

async function drain() {
  while (queue.length) {
    const [{ recording, ...edit }] = queue;
    const reply = await post("edit", edit, { recording }).catch((error) => error);
    const refused = reply instanceof Failure && [409, 413].includes(reply.status);
    trouble = reply instanceof Error && !refused ? reply.message : "";
    if (trouble) {
      update();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      continue;
    }
    const [change] = queue.splice(0, 1);
    keep();
    if (refused) listener.refused(change, reply.message);
    else listener.saved(change, reply);
  }
}
