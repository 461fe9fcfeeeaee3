// The pieces that several views are made of.

import { answer } from "./answers.js";
import { element } from "./dom.js";
import { get, watchHealth } from "./server.js";
import { addressOf, addressWith, amend, go, state } from "./state.js";
import { titleOf } from "./words.js";

export const PAGE_LENGTH = 10;

export const note = (...text) => element("p", { class: "note" }, text);
export const bar = (share) => element("span", { class: "bar", "--share": Math.max(0, Math.min(1, share)) });
export const itemLink = (row) => element("a", { href: addressOf("item", { id: row.item }) }, titleOf(row));
export const rank = (place) => element("span", { class: "rank" }, place);

export function figure(value, meaning) {
  return element("span", { class: "figure" }, element("b", {}, value), element("small", {}, meaning));
}

export function card(id, heading, ...children) {
  const label = element("h2", { id: `${id}-heading`, tabindex: -1 }, heading);
  return element("section", { id, key: id, class: "card", "aria-labelledby": `${id}-heading` }, label, children);
}

export function nameAndNote(name, text) {
  return element("div", { class: "name" }, name, text && element("small", {}, text));
}

// Draws an answer with `show`, or says why there is none. An answer that is being replaced is dimmed.
export function shown({ value, error, stale }, show) {
  if (error) return element("p", { class: "problem", role: "alert" }, error.message);
  const waiting = state.connection === "offline" ? "Waiting for the server…" : "Loading…";
  return element("div", { "aria-busy": String(stale) }, value === undefined ? note(waiting) : show(value));
}

// The rows, with each item's attributes, its number of users, and whether another item has its title.
export async function withDetails(rows) {
  if (!rows.length) return rows;
  const { items } = await get("items", { item: rows.map((row) => row.item), details: true });
  const details = new Map(items.map((row) => [row.item, row]));
  return rows.map((row) => ({ ...details.get(row.item), ...row }));
}

// The first row of a list whose page number is in the address under `name`.
export function offsetOf(name, length = PAGE_LENGTH) {
  return length * (Math.max(1, parseInt(state.address.get(name), 10) || 1) - 1);
}

export function pager(name, hasMore, middle, length = PAGE_LENGTH) {
  const page = offsetOf(name, length) / length + 1;
  const link = (text, to) => {
    const href = addressWith({ [name]: to > 1 ? to : null, why: null });
    return element("a", { href, onclick: ({ target }) => reveal(target.closest(".card")) }, text);
  };
  if (page === 1 && !hasMore) return null;
  return element(
    "p",
    { class: "pager" },
    element("span", {}, page > 1 && link("Previous", page - 1)),
    element("small", {}, middle ?? `Page ${page}`),
    element("span", {}, hasMore && link("Next", page + 1)),
  );
}

function reveal(node) {
  if (node.getBoundingClientRect().top < 0) node.scrollIntoView();
}

export function searchField() {
  return element("input", {
    type: "search",
    "aria-label": "Search by title or id",
    placeholder: "Search by title or id",
    maxlength: 200,
    autocomplete: "off",
    value: state.address.get("search") ?? "",
    oninput: ({ target }) => amend({ search: target.value, offers: null }),
  });
}

export function select(label, options, current, choose) {
  const choices = options.map(([value, text]) => element("option", { value, selected: value === current }, text));
  const onchange = ({ target }) => choose(target.value);
  return element("label", {}, element("small", {}, label), element("select", { onchange }, choices));
}

// Calls `action` with the form's fields by name.
export function form(attributes, action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action(Object.fromEntries(new FormData(event.target)), event.target);
  };
  return element("form", { ...attributes, onsubmit }, children);
}

// A field for a user's id above `show(id)`. Without an id in the address, it shows the first user.
// The shelf and the filters stay, so that users can be compared.
export function withUser(noun, show) {
  const visit = (id) => go({ id, page: null, history: null, mutual: null, why: null });
  const anyone = async () => {
    const { users } = await get("users", { n: 1, offset: Math.floor(Math.random() * state.health.users) });
    if (users.length) visit(users[0]);
  };
  const id = state.address.get("id");
  const field = { name: "id", value: id ?? "", "aria-label": `${noun} id`, placeholder: `${noun} id` };
  const chooser = form(
    { class: "chooser" },
    (fields) => visit(fields.id),
    element("input", { ...field, required: "", autocomplete: "off", autocapitalize: "off" }),
    element("button", { class: "primary" }, "Show"),
    element("button", { type: "button", onclick: () => anyone().catch(watchHealth) }, "Pick at random"),
  );
  if (id) return [chooser, show(id)];
  const first = answer("first user", () => get("users", { n: 1 }), null);
  return [chooser, shown(first, ({ users }) => (users.length ? show(users[0]) : note("There is nobody yet.")))];
}
