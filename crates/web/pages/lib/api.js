// Calling the REST API. The token lies in this origin's storage, which no other port of the host can read.

/** @typedef {import("../../schema").components["schemas"]} Schemas */

const TOKEN = "gridmill.token";

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return localStorage.getItem(TOKEN) !== null;
}

/** @param {Record<string, string | number | null | undefined>} parameters Those without a value are left out. */
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/**
 * @param {string} path
 * @param {{ method?: string, body?: object, signal?: AbortSignal }} options
 */
export async function send(path, { method = "GET", body, signal } = {}) {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}`, "content-type": "application/json" };
  const response = await fetch(`api/v1/${path}`, { method, headers, body: body && JSON.stringify(body), signal });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, problem.error);
}

/**
 * @template {keyof Schemas} Name
 * @param {Name} _schema Only for the type checker.
 * @param {string} path
 * @param {Parameters<typeof send>[1]} [options]
 * @returns {Promise<Schemas[Name]>}
 */
export async function call(_schema, path, options) {
  return (await send(path, options)).json();
}

/** @param {string} code */
export async function signIn(code) {
  localStorage.setItem(TOKEN, (await call("Session", "session", { method: "POST", body: { code } })).token);
}

export async function signOut() {
  await send("session", { method: "DELETE" }).finally(() => localStorage.removeItem(TOKEN));
}
