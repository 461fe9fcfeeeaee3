// Requests, and the watch on the server's health. Addresses are relative, so that a proxy may add a prefix.

import { state, update } from "./state.js";

const POLL_MILLISECONDS = 3000;
const PATIENCE_MILLISECONDS = 15000;
const PROXY_FAILURES = [502, 503, 504];

export class Unreachable extends Error {}

export function get(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return request(`${path}?${new URLSearchParams(pairs.filter(([, value]) => value != null))}`);
}

export function post(path, body) {
  return request(path, { method: "POST", body: JSON.stringify(body) });
}

async function request(address, options = {}) {
  const headers = { "Content-Type": "application/json" };
  // A header holds bytes, and the server reads them as UTF-8.
  if (state.key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(state.key))}`;
  let response, text;
  try {
    response = await fetch(address, { ...options, headers });
    text = await response.text();
  } catch {
    throw new Unreachable();
  }
  if (response.ok) return JSON.parse(text);
  const isOurs = response.headers.get("Content-Type")?.includes("json");
  if (!isOurs && PROXY_FAILURES.includes(response.status)) throw new Unreachable();
  const message = (isOurs && JSON.parse(text).detail) || `The server answered with error ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

let latestCheck;
let nextCheck;

// Asks now, and then every few seconds while the page is in view.
export async function watchHealth() {
  clearTimeout(nextCheck);
  const check = health();
  latestCheck = check;
  const found = await check;
  if (check !== latestCheck) return;
  const isBack = found.connection === "open" && state.connection !== "open";
  update({ ...found, reconnections: state.reconnections + Number(isBack) });
  if (!document.hidden && found.connection !== "refused") nextCheck = setTimeout(watchHealth, POLL_MILLISECONDS);
}

async function health() {
  const silence = new Promise((_, reject) => setTimeout(reject, PATIENCE_MILLISECONDS, new Unreachable()));
  try {
    const health = await Promise.race([request("health"), silence]);
    const locked = !("generation" in health); // without its key, the server says only that it is up
    return { health: locked ? null : health, locked, connection: "open" };
  } catch (error) {
    return error.status === 401 ? { health: null, locked: true, connection: "refused" } : { connection: "offline" };
  }
}
