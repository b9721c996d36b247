// Elements are made from text alone, so that no name is ever read as HTML.

/** @template {HTMLElement} [T=HTMLElement] @param {string} id @param {new () => T} [_kind] */
export function byId(id, _kind) {
  return /** @type {T} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, unknown>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties).append(...children);
  return element;
}

/** After a click, the keys go on working for the page.
 * @param {() => unknown} run @param {(Node | string)[]} children */
export function button(run, ...children) {
  const element = make("button", { type: "button", onclick: () => run() }, ...children);
  element.onmousedown = (event) => event.preventDefault();
  return element;
}

const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

/** @param {string} key */
export function keyCap(key) {
  const short = Object.entries(KEY_NAMES).reduce((text, [a, b]) => text.replace(a, b), key);
  return make("kbd", {}, short.replace(/^[A-Z]$/, "⇧$&"));
}

/** @type {WeakMap<HTMLElement, string>} */
const shown = new WeakMap();

/** Fills an element, unless it shows these facts already.
 * @param {string} id @param {unknown} facts @param {() => (Node | string)[]} children */
export function fill(id, facts, children) {
  const element = byId(id);
  const key = JSON.stringify(facts);
  if (shown.get(element) === key) return false;
  shown.set(element, key);
  element.replaceChildren(...children());
  return true;
}

/** A cleared canvas, to be drawn on in CSS pixels. @param {HTMLCanvasElement} canvas */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return { pen, width, height };
}

/** It stays until the next key. A fault, or work under way, stays until Esc.
 * @param {string} text */
export function say(text, fault = false) {
  const box = byId("message");
  const sentence = text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
  Object.assign(box, { textContent: sentence, hidden: !text, className: fault ? "fault" : "" });
}

/** @template T @param {string} text @param {Promise<T>} work */
export async function meanwhile(text, work) {
  say(text);
  const result = await work;
  if (byId("message").textContent === text) say("");
  return result;
}

/** @param {(Node | string)[]} children */
export function showDialog(...children) {
  const dialog = byId("dialog", HTMLDialogElement);
  dialog.replaceChildren(...children);
  dialog.append(button(() => dialog.close(), "Close ", keyCap("Escape")));
  dialog.showModal();
  return dialog;
}

/** Never resolves if the dialog is closed.
 * @param {string} question @param {string} value @param {string[]} options
 * @returns {Promise<string>} */
export function askText(question, value = "", options = []) {
  const input = make("input", { value, required: true, maxLength: 100, autocomplete: "off" });
  const list = make("datalist", { id: "options" }, ...options.map((one) => new Option(one)));
  const form = make("form", { method: "dialog" }, make("label", {}, `${question} `, input), list);
  input.setAttribute("list", list.id);
  showDialog(form);
  input.select();
  return new Promise((resolve) => {
    form.onsubmit = () => resolve(input.value.trim().replace(/\s+/g, " "));
  });
}
