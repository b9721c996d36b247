// Training, the accuracy so far, the study and the exports.

import { address, post, request } from "./api.js";
import { button, byId, keyCap, make, meanwhile, say, showDialog, surface } from "./dom.js";
import { percent } from "./leads.js";
import { allSent } from "./outbox.js";
import { refresh } from "./recordings.js";
import { current, state } from "./state.js";

export async function train() {
  const { running } = state.status.training;
  if (running && !confirm("Stop the training that is under way?")) return;
  await allSent();
  await post(running ? "stop-training" : "train");
  await refresh();
}

export async function openStudy() {
  const work = allSent().then(() => post("study"));
  const { problems, folder, model } = await meanwhile("Making the time study…", work);
  const src = address("report");
  showDialog(
    make(
      "p",
      {},
      `By ${model}. Its tables are in ${folder}. `,
      make("a", { href: src, target: "_blank" }, "Own tab"),
    ),
    make("iframe", { src, title: "Time study" }),
  );
  if (problems.length) say(problems.join("\n"), true);
}

export function chooseExport() {
  const recording = current().name;
  /** @param {string} form @param {string} download */
  async function save(form, download) {
    dialog.close();
    await allSent();
    const href = URL.createObjectURL(await (await request("export", { recording, form })).blob());
    make("a", { href, download }).click();
  }
  const dialog = showDialog(
    make("p", {}, `Download the labels of ${recording} for`),
    button(() => save("elan", `${recording}.eaf`), "ELAN"),
    button(() => save("lara", `${recording}_windows.txt`), "the LARa authors' tool"),
  );
}

export function drawModel() {
  const { rounds, training } = state.status;
  const [value, low, high] = rounds.at(-1)?.accuracy ?? [];
  /** @type {(Node | string)[]} */
  let words = ["None yet. Answer some questions, then train ", keyCap("T")];
  if (high) words = [`Accuracy about ${percent(value)} (${percent(low)} to ${percent(high)})`];
  else if (value) words = [`Accuracy ${percent(value)} in validation`];
  else if (rounds.length) words = ["Too few answers to estimate its accuracy"];
  byId("accuracy").replaceChildren(...words);
  byId("accuracy").title = rounds.at(-1)?.workdir ?? "";
  const bar = byId("progress", HTMLProgressElement);
  bar.hidden = !training.running;
  if (training.share) bar.value = training.share;
  else bar.removeAttribute("value");
  byId("training").textContent = (training.failed ? "Training failed: " : "") + training.line;
  drawGrowth(rounds.map(({ accuracy }) => accuracy).filter(({ length }) => length));
}

/** A point for each model, with its interval. @param {number[][]} accuracies */
function drawGrowth(accuracies) {
  const canvas = byId("growth", HTMLCanvasElement);
  canvas.hidden = accuracies.length < 2;
  if (canvas.hidden) return;
  const { pen, width, height } = surface(canvas);
  const floor = Math.min(0.9, Math.floor(10 * Math.min(...accuracies.flat())) / 10);
  const y = (/** @type {number} */ share) => 6 + ((1 - share) / (1 - floor)) * (height - 12);
  pen.fillStyle = "#5b6472";
  for (const share of [floor, 1]) pen.fillText(percent(share), 8, y(share));
  pen.fillStyle = pen.strokeStyle = "#1d5fd1";
  for (const [index, [value, low = value, high = value]] of accuracies.entries()) {
    const x = 54 + (index * (width - 70)) / (accuracies.length - 1);
    pen.fillRect(x - 0.5, y(high), 1, y(low) - y(high));
    pen.fillRect(x - 2.5, y(value) - 2.5, 5, 5);
    pen.lineTo(x, y(value));
  }
  pen.stroke();
}
