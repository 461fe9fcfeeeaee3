// A person's lists: one tab for each kind that the data supports.

import { answer } from "./answers.js";
import { element } from "./dom.js";
import { chosenOptions, filters } from "./filters.js";
import {
  PAGE_LENGTH,
  card,
  figure,
  itemLink,
  nameAndNote,
  note,
  offsetOf,
  pager,
  rank,
  shown,
  withDetails,
} from "./parts.js";
import { post } from "./server.js";
import { addressWith, state } from "./state.js";
import { isOpen, whyButton, whyInList } from "./why.js";
import { capitalised, predicted, titleOf } from "./words.js";

const SHARES = "The list is ordered by a score, and these are the shares of what moved it.";
const SAME_FOR_ALL = "This shelf is ordered by what everyone is choosing, so nothing personal counts.";

function kindsOf(data) {
  const again = data.repeats ? [["again", "Again"]] : [];
  return new Map([["new", "For you"], ...again, ["trending", data.timed ? "Trending" : "Popular"]]);
}

// The shelf that the address asks for. `person` is { user }, { history } or { context }.
export function currentShelf(person, data, hasAims) {
  const kind = kindsOf(data).has(state.address.get("kind")) ? state.address.get("kind") : "new";
  const aim = (hasAims && kind === "new" && state.address.get("aim")) || undefined;
  const question = { ...person, kind, aim };
  const wholeQuestion = { ...question, ...chosenOptions(), offset: offsetOf("page") };
  const list = answer(`shelf ${kind} ${person.user}`, load, wholeQuestion, { live: person.user != null });
  return { question, list, hasAims: hasAims && kind === "new" };
}

async function load(question) {
  const { items, notes } = await post("recommend", { ...question, n: PAGE_LENGTH + 1, why: true });
  const rows = await withDetails(items.slice(0, PAGE_LENGTH));
  return { rows, notes: notes ?? [], offset: question.offset, hasMore: items.length > PAGE_LENGTH };
}

export function shelves(heading, { question, list, hasAims }, data) {
  const tab = ([kind, text]) => {
    const href = addressWith({ kind: kind === "new" ? null : kind, page: null, why: null });
    return element("a", { href, "aria-current": kind === question.kind ? "true" : null }, text);
  };
  return card(
    "shelves",
    heading,
    element("nav", { class: "tabs", "aria-label": "Shelves" }, [...kindsOf(data)].map(tab)),
    filters(data, hasAims),
    shown(list, ({ rows, notes, offset, hasMore }) => [
      element(
        "div",
        {},
        notes.map((text) => note(text)),
      ),
      departed(rows, question),
      element(
        "ol",
        { class: "rows" },
        rows.map((row, place) => listed(row, offset + place + 1, question)),
      ),
      rows.length === 0 && note(whyEmpty(question.kind)),
      pager("page", hasMore),
    ]),
  );
}

function whyEmpty(kind) {
  if (state.address.has("where")) return "No item passes these filters.";
  return kind === "again" ? "This shelf holds what someone has had before." : "There is nothing more to recommend.";
}

function listed(row, place, question) {
  const prediction = row.prediction != null && figure(predicted(row.prediction), "predicted");
  return element(
    "li",
    { key: row.item },
    rank(place),
    nameAndNote(itemLink(row), capitalised(row.why ?? "")),
    element("div", { class: "aside" }, prediction, whyButton(row.item, titleOf(row))),
    isOpen(row.item) && explanation(row.item, question),
  );
}

function explanation(item, question) {
  const { variety, max_per } = chosenOptions();
  const rules = (variety || max_per) && " Rows may then have moved, to keep the list varied.";
  return whyInList({ ...question, item }, note(question.kind === "trending" ? SAME_FOR_ALL : SHARES, rules));
}

// An open explanation stays when a new rating pushes its row out of the list, since it then says why.
function departed(rows, question) {
  const item = state.address.get("why");
  if (item == null || rows.some((row) => row.item === item)) return null;
  return shown(answer(`departed ${item}`, withDetails, [{ item }]), ([row]) => {
    const text = row.users == null ? "There is no such item." : "It is not on this page of the list now.";
    const parts = [nameAndNote(itemLink(row), text), whyButton(item, titleOf(row))];
    return element(
      "ul",
      { class: "rows departed" },
      element("li", {}, parts, row.users != null && explanation(item, question)),
    );
  });
}
