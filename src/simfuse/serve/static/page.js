// The two views. A visitor's ratings stay in the page and go with each question, so the server stores nothing.

import { element, short, titleOf } from "./dom.js";
import { picture } from "./picture.js";

const byId = (id) => document.getElementById(id);
const rated = new Map(); // by item id: its row, with a `rating` unless the model is of clicks
const turns = new Map();
let health;
let key = "";

async function api(path, query = {}, body) {
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, request);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// Fills a place with what `make` returns, unless a later call for that place has overtaken it.
async function fill(id, make) {
  const turn = Symbol();
  turns.set(id, turn);
  let children = [];
  try {
    children = await make();
  } catch (error) {
    if (turns.get(id) === turn) complain(error.message);
  }
  if (turns.get(id) === turn) byId(id).replaceChildren(...children);
}

function complain(text) {
  byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

const orElse = (rows, text) => (rows.length ? rows : [element("li", { class: "muted" }, text)]);
const link = (kind, id, text) => element("a", { href: `#browse?${new URLSearchParams({ [kind]: id })}` }, text);
const named = (row, note) =>
  element("span", { class: "name" }, link("item", row.item, titleOf(row)), note && element("small", {}, note));
const figure = (text, meaning) => element("span", { class: "number", title: meaning }, text);

// `whom` is {user} or {history}.
async function listFor(whom) {
  const { items } = await api("recommend", {}, { ...whom, n: 8, why: true });
  const rows = items.map((row) =>
    element(
      "li",
      { "data-item": row.item },
      named(row, row.why[0].toUpperCase() + row.why.slice(1)),
      row.prediction != null && figure(`${row.prediction.toFixed(1)} ★`, "Predicted rating"),
      element("button", { "aria-label": `Why ${titleOf(row)}?`, onclick: () => explain(whom, row) }, "Why?"),
    ),
  );
  return orElse(rows, "Nothing to recommend yet.");
}

async function explain(whom, row) {
  await fill("why", async () => {
    const explanation = await api("explain", {}, { ...whom, item: row.item });
    return picture(explanation, row, whom.user == null ? "you" : `user ${whom.user}`);
  });
  byId("why").hidden = !byId("why").hasChildNodes();
  byId("why").focus();
}

function rate(row, rating, again) {
  if (again) rated.delete(row.item);
  else rated.set(row.item, { ...row, rating });
  showList();
  markRatings();
}

function scale(row) {
  const group = { class: "scale", role: "group", "aria-label": `Rate ${titleOf(row)}` };
  const choice = (rating, text) =>
    element(
      "button",
      { "data-rating": rating, onclick: ({ target }) => rate(row, rating, target.ariaPressed === "true") },
      text,
    );
  if (health.feedback !== "explicit") return element("span", group, choice(null, "Like"));
  const [low, high] = health.scale ?? [1, 5];
  if (Number.isInteger(high) && high - low <= 5 && high - low >= 1) {
    const steps = Array.from({ length: high - Math.ceil(low) + 1 }, (_, step) => Math.ceil(low) + step);
    return element("span", group, steps.map((rating) => choice(rating, String(rating))));
  }
  const step = Number.isInteger(high - low) && high - low > 5 ? 1 : "any";
  const slider = { type: "range", min: low, max: high, step, "aria-label": group["aria-label"] };
  const onchange = ({ target }) => rate(row, target.valueAsNumber);
  const value = rated.get(row.item)?.rating ?? (low + high) / 2;
  return element("span", group, element("input", { ...slider, value, onchange }), element("output"));
}

// In place, so that the keyboard's focus stays where it is.
function markRatings() {
  for (const line of byId("found").querySelectorAll("[data-item]")) {
    const own = rated.get(line.dataset.item);
    for (const button of line.querySelectorAll("button")) {
      button.ariaPressed = String(Boolean(own) && button.dataset.rating === String(own.rating));
    }
    line.querySelector("output")?.replaceChildren(own ? short(own.rating) : "–");
  }
}

async function showSearch() {
  await fill("found", async () => {
    const { items } = await api("items", { search: byId("search").value, n: 8 });
    const rows = items.map((row) =>
      element("li", { "data-item": row.item }, named(row, Object.values(row.attributes)[0]?.slice(0, 80)), scale(row)),
    );
    return orElse(rows, health.items ? "No title matches." : "There are no items yet. Send some events.");
  });
  markRatings();
}

function showList() {
  const chips = [...rated.values()].map((row) => {
    const onclick = () => (rate(row, null, true), byId("search").focus());
    const text = `${titleOf(row)}${row.rating == null ? "" : ` · ${short(row.rating)}`}`;
    return element("li", {}, element("button", { "aria-label": `Remove ${text}`, onclick }, `${text} ×`));
  });
  byId("rated").replaceChildren(...orElse(chips, "What is popular, until you rate something. Nothing is stored."));
  byId("why").hidden = true;
  return fill("list", () => listFor({ history: [...rated.values()].map(({ item, rating }) => ({ item, rating })) }));
}

const section = (heading, style, rows) => [element("h3", {}, heading), element("ol", { class: style }, rows)];
const chip = (...target) => element("li", {}, link(...target));

function showUser(user) {
  return fill("user-view", async () => {
    user ??= (await api("users", { n: 1 })).users[0];
    if (user == null) return [];
    byId("user").value = user;
    const [seen, similar, list, matches] = await Promise.all([
      api(`users/${encodeURIComponent(user)}`, { n: 6 }),
      api("similar", { user, n: 6 }),
      listFor({ user }),
      health.matcher && api("match", { user, n: 6 }),
    ]);
    const valued = (row, value) => `${titleOf(row)}${value == null ? "" : ` · ${short(value)}`}`;
    const favourites = seen.items.map((row) => chip("item", row.item, valued(row, row.rating ?? row.quantity)));
    const neighbours = similar.items.map((row) => chip("user", row.user, `${row.user} · ${row.score.toFixed(2)}`));
    const offers = (matches.items ?? []).map((row) => chip("item", row.item, valued(row, row.score)));
    return [
      ...section("Likes most", "chips", orElse(favourites, "Nothing that the model knows yet.")),
      ...section("Similar users", "chips", orElse(neighbours, "None.")),
      ...(matches ? section("Matches", "chips", orElse(offers, "None.")) : []),
      ...section("Recommended", "rows ranked", list),
    ];
  });
}

function showItem(search = "") {
  return fill("item-view", async () => {
    const [item] = (await api("items", { search, n: 1 })).items;
    if (!item) return [element("h3", {}, "No item matches.")];
    byId("item").value = titleOf(item);
    const rows = (await api("similar", { item: item.item, n: 10 })).items.map((row) =>
      element("li", {}, named(row, `${row.overlap} users have both`), figure(row.score.toFixed(2), "Similarity")),
    );
    return section(`Most like ${titleOf(item)}`, "rows ranked", orElse(rows, "It has no neighbours yet."));
  });
}

function route() {
  const [name, query] = location.hash.slice(1).split("?");
  const view = name === "browse" ? name : "try";
  complain("");
  byId("why").hidden = true;
  for (const id of ["try", "browse"]) {
    byId(id).hidden = id !== view;
    document.querySelector(`nav [href="#${id}"]`).ariaCurrent = id === view ? "page" : null;
  }
  if (view === "try") return Promise.all([showSearch(), showList()]);
  const { user, item } = Object.fromEntries(new URLSearchParams(query));
  if (user != null || !byId("user-view").hasChildNodes()) showUser(user);
  if (item != null || !byId("item-view").hasChildNodes()) showItem(item);
  if (item != null) byId("item-form").scrollIntoView({ block: "nearest" });
}

async function start() {
  try {
    health = await api("health");
  } catch (error) {
    return complain(key ? "That key was not accepted." : error.message);
  }
  byId("unlock").hidden = "generation" in health; // without its key, the server says only that it is up
  if (!byId("unlock").hidden) return byId("key").focus();
  const count = (name) => `${health[name].toLocaleString("en")} ${name}`;
  byId("health").textContent = [health.model, count("users"), count("items"), `generation ${health.generation}`].join(" · ");
  onhashchange = route;
  route();
}

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    complain("");
    action();
  });
}

onSubmit("unlock", () => ((key = byId("key").value.trim()), start()));
onSubmit("user-form", () => showUser(byId("user").value));
onSubmit("item-form", () => showItem(byId("item").value));
byId("search").addEventListener("input", () => (complain(""), showSearch()));
start();
