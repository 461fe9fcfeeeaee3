// The frame of the page: its header, the state of the connection, and the view that the address names.

import { answer, forgetUnasked } from "./answers.js";
import { element, render } from "./dom.js";
import { card, form, note, shown } from "./parts.js";
import { get, watchHealth } from "./server.js";
import { addressOf, go, setKey, start, state } from "./state.js";
import { itemView } from "./views/item.js";
import { matchView } from "./views/match.js";
import { userView } from "./views/user.js";
import { visitorView } from "./views/visitor.js";
import { count, onRatings } from "./words.js";

// The first is shown where the address names none.
const MODEL_VIEWS = [
  { name: "try", text: "Try it", draw: visitorView },
  { name: "user", text: "Users", draw: userView },
  { name: "item", text: "Items", draw: itemView },
];
const MATCHER_VIEWS = [{ name: "match", text: "Matches", draw: matchView }];

let subject; // the view and the id that were drawn last

function draw() {
  const views = !state.health ? [] : state.health.matcher ? MATCHER_VIEWS : MODEL_VIEWS;
  const view = views.find(({ name }) => name === state.view) ?? views[0];
  const main = element("main", { key: view?.name, tabindex: -1 }, content(view));
  render(document.getElementById("page"), [warning(), header(views, view), main]);
  forgetUnasked();
  if (view) arrive(view);
}

// After a link to something else, start at its top, also for the keyboard.
function arrive(view) {
  const id = state.address.get("id");
  document.title = [id, view.text, "simfuse"].filter(Boolean).join(" · ");
  if (subject && subject !== document.title) {
    scrollTo(0, 0);
    if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
  }
  subject = document.title;
}

function header(views, current) {
  const link = (view) =>
    element("a", { href: addressOf(view.name), "aria-current": view === current ? "page" : null }, view.text);
  return element(
    "header",
    {},
    element("h1", {}, element("img", { src: "static/icon.svg", alt: "", width: 22, height: 22 }), "simfuse"),
    element("nav", { "aria-label": "Views" }, views.map(link), element("a", { key: "docs", href: "docs" }, "API")),
    state.health && element("small", { id: "health" }, summary(state.health)),
  );
}

function summary({ model, matcher, users, items, ratings, refitting }) {
  const sizes = matcher
    ? [count(users, "person", "people"), count(ratings, "answer")]
    : [count(users, "user"), count(items, "item"), count(ratings, onRatings() ? "rating" : "interaction")];
  return [model, ...sizes, refitting && "refitting"].filter(Boolean).join(" · ");
}

function warning() {
  const failure = state.health?.refit_error;
  let text = failure && `The last refit failed, so the model before it is in use: ${failure}`;
  if (state.connection === "offline") text = "The server cannot be reached. The page will carry on when it is back.";
  return text && element("p", { id: "warning", role: "alert" }, text);
}

function content(view) {
  if (!view) return state.locked && keyForm();
  if (state.health.items === 0) return emptyServer();
  return shown(
    answer("overview", () => get("overview"), null),
    view.draw,
  );
}

function keyForm() {
  const unlock = ({ key }) => {
    setKey(key.trim());
    watchHealth();
  };
  const field = {
    name: "key",
    type: "password",
    "aria-label": "API key",
    autocomplete: "off",
    autofocus: "",
    required: "",
  };
  return card(
    "unlock",
    "This server needs its API key",
    form({ class: "chooser" }, unlock, element("input", field), element("button", { class: "primary" }, "Unlock")),
    state.connection === "refused" && element("p", { class: "problem", role: "alert" }, "That key was not accepted."),
    note("It is kept in this tab until you close it."),
  );
}

function emptyServer() {
  const { pending } = state.health;
  const example = 'POST /events\n[{"user": "ann", "item": "tea", "rating": 5}]';
  return card(
    "empty",
    "There is no data yet",
    note(
      pending
        ? `${count(pending, "event has", "events have")} come, and the model will learn from them shortly.`
        : "Send some events, with ratings or without. This page will notice.",
    ),
    element("pre", {}, example),
  );
}

addEventListener("keydown", ({ key }) => key === "Escape" && state.address.has("why") && go({ why: null }));
addEventListener("online", watchHealth);
document.addEventListener("visibilitychange", () => document.hidden || watchHealth());
start(draw);
watchHealth();
