// All that the screen is drawn from. Whoever changes it calls `update`, which draws the screen again.

export const state = {
  view: "", // from the address, as in `#user?id=42`
  address: new URLSearchParams(), // the rest of it
  health: null, // the server's last word on itself
  connection: "open", // or "offline", or "refused" for a wrong key
  locked: false, // whether the server wants a key that it has not been given
  reconnections: 0,
  dragged: null, // { item, rating } while a slider is being moved
  filterName: null, // the attribute of the filter that is being written
  key: stored("sessionStorage", "key") ?? "",
  choices: stored("localStorage", "choices") ?? {}, // a visitor's, by kind of feedback: [{ item, rating }]
};

let draw = () => {};

export function update(changes = {}) {
  Object.assign(state, changes);
  draw();
}

export function start(drawScreen) {
  draw = drawScreen;
  addEventListener("hashchange", readAddress);
  addEventListener("storage", () => update({ choices: stored("localStorage", "choices") ?? {} }));
  readAddress();
}

const readAddress = () => update(parsed(location.hash));

function parsed(hash) {
  const [view, ...query] = hash.slice(1).split("?");
  return { view, address: new URLSearchParams(query.join("?")) };
}

export function addressOf(view, values = {}) {
  const query = String(new URLSearchParams(values));
  return query ? `#${view}?${query}` : `#${view}`;
}

// This view's address with some values changed. A list repeats its name, and null removes it.
export function addressWith(changes) {
  const address = new URLSearchParams(state.address);
  for (const [name, values] of Object.entries(changes)) {
    address.delete(name);
    for (const value of [values].flat()) {
      if (value != null && value !== "") address.append(name, value);
    }
  }
  return addressOf(state.view, address);
}

export function go(changes) {
  history.pushState(null, "", addressWith(changes));
  readAddress();
}

// For typing, where each letter should not be a step for the Back button.
export function amend(changes) {
  const address = addressWith(changes);
  try {
    history.replaceState(null, "", address);
  } catch {
    // Safari refuses after a hundred changes in quick succession, and the next one makes up for it.
  }
  update(parsed(address));
}

export const choices = () => state.choices[state.health.feedback] ?? [];

export function setChoices(list) {
  update({ choices: { ...state.choices, [state.health.feedback]: list } });
  store("localStorage", "choices", state.choices);
}

export function setKey(key) {
  update({ key });
  store("sessionStorage", "key", key);
}

// A browser may refuse storage. The page then works as before, and forgets at a reload.
function stored(storage, name) {
  try {
    return JSON.parse(window[storage].getItem(storedName(name)));
  } catch {
    return null;
  }
}

function store(storage, name, value) {
  try {
    window[storage].setItem(storedName(name), JSON.stringify(value));
  } catch (error) {
    console.warn(error);
  }
}

// Several servers may share one host, behind a proxy.
function storedName(name) {
  return `simfuse ${location.pathname} ${name}`;
}
