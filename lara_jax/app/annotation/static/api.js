// The server's side is routes.py.

/** @typedef {Record<string, string | number | number[]>} Query */

/** An answer that is no success. The status is 0 if there was none. */
export class Failure extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} route @param {Query} query */
export function address(route, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, values]) =>
    [values].flat().map((value) => [key, String(value)]),
  );
  return `api/${route}?${new URLSearchParams(pairs)}`;
}

/** @param {string} route @param {Query} query @param {RequestInit} options */
export async function request(route, query = {}, options = {}) {
  const response = await fetch(address(route, query), options).catch(() => {
    throw new Failure(0, "the server does not answer");
  });
  if (!response.ok) throw new Failure(response.status, await response.text());
  return response;
}

/** @param {string} route @param {Query} query @param {AbortSignal} [signal] */
export async function get(route, query = {}, signal = undefined) {
  return (await request(route, query, { signal })).json();
}

/** @param {string} route @param {unknown} body @param {Query} query */
export async function post(route, body = {}, query = {}) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  return (await request(route, query, options)).json();
}

/** @param {string} route @param {Query} query */
export async function floats(route, query) {
  return new Float32Array(await (await request(route, query)).arrayBuffer());
}
