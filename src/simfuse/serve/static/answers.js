// What the screen has asked the server. Each place on it has one question, and only that question's answer.

import { Unreachable } from "./server.js";
import { state, update } from "./state.js";

const places = new Map();
const asked = new Set(); // the places on the screen that is being drawn

// Gives { value, error, stale }. If the question is new, it calls `load(question)` and draws again when that
// ends. Until then `stale` is set, and `value` is the answer to the question before, if there was one.
// An answer is renewed after a refit, and a `live` one after every event too.
export function answer(name, load, question, { live = false } = {}) {
  asked.add(name);
  const { generation, feedback, scale, ratings, pending } = state.health;
  const text = JSON.stringify(question);
  const version = JSON.stringify([state.reconnections, generation, feedback, scale, ratings, live && pending]);
  const before = places.get(name);
  const isNew = !before || before.text !== text;
  if (isNew || (before.version !== version && !before.loading)) {
    const place = { text, version, value: before?.value, stale: isNew || before.stale, loading: true };
    places.set(name, place);
    fill(name, place, load(question));
  }
  return places.get(name);
}

async function fill(name, place, loading) {
  const changes = {};
  try {
    Object.assign(place, { value: await loading, stale: false });
  } catch (error) {
    if (error instanceof Unreachable) changes.connection = "offline";
    else Object.assign(place, { value: undefined, stale: false, error });
  }
  place.loading = false;
  if (places.get(name) === place) update(changes); // or else it is late, and nobody is waiting for it
}

// Call it after each drawing.
export function forgetUnasked() {
  for (const name of places.keys()) {
    if (!asked.has(name)) places.delete(name);
  }
  asked.clear();
}
