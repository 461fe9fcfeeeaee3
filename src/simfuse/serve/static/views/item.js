// An item with its neighbours and its audience, or the search for one.

import { answer } from "../answers.js";
import { element } from "../dom.js";
import {
  PAGE_LENGTH,
  card,
  figure,
  itemLink,
  nameAndNote,
  note,
  rank,
  searchField,
  shown,
  withDetails,
} from "../parts.js";
import { ratingControl } from "../rating.js";
import { get } from "../server.js";
import { addressOf, state } from "../state.js";
import { isOpen, whyButton, whyInList } from "../why.js";
import { attributesOf, count, named, number, onRatings, predicted, titleOf } from "../words.js";

export function itemView(data) {
  const item = state.address.get("id");
  const search = state.address.get("search")?.trim();
  return [
    element("div", { class: "chooser" }, searchField()),
    search || !item
      ? results(search)
      : shown(answer(`item ${item}`, withDetails, [{ item }]), ([row]) => details(row, data)),
  ];
}

function results(search) {
  const found = answer("results", (question) => get("items", question), { search, n: PAGE_LENGTH, details: true });
  const line = (row) =>
    element(
      "li",
      { key: row.item },
      nameAndNote(itemLink(row), attributesOf(row)),
      element("small", {}, count(row.users, "user")),
    );
  const show = ({ items }) =>
    items.length ? element("ul", { class: "rows" }, items.map(line)) : note("No item matches.");
  return card("results", search ? "Items found" : "The most popular items", shown(found, show));
}

function details(row, data) {
  if (row.users == null) return card("missing", "No such item", note(`There is no item with the id “${row.item}”.`));
  const facts = [
    attributesOf(row),
    row.users ? `${onRatings() ? "Rated" : "Chosen"} by ${count(row.users, "user")}` : "Nobody has had it yet",
    row.mean != null && `Mean ${predicted(row.mean)}`,
    !row.available && "Not available, so lists leave it out",
    `Id ${row.item}`,
  ];
  return element(
    "div",
    { key: row.item, class: "columns" },
    card(
      "item",
      titleOf(row),
      note(facts.filter(Boolean).join(" · ")),
      row.users > 0 &&
        element("div", { class: "options" }, element("small", {}, "For your own lists"), ratingControl(row, data)),
    ),
    neighbours(row.item),
    audience(row.item),
  );
}

function neighbours(item) {
  const load = async (question) => withDetails((await get("similar", question)).items);
  const line = (row, place) => {
    const shared = row.overlap > 0 && figure(number(row.overlap), row.overlap === 1 ? "has both" : "have both");
    return element("li", { key: row.item }, rank(place + 1), nameAndNote(itemLink(row), attributesOf(row)), shared);
  };
  const show = (rows) =>
    rows.length ? element("ol", { class: "rows" }, rows.map(line)) : note("It has no neighbours yet.");
  return card("neighbours", "Similar items", shown(answer("neighbours", load, { item, n: PAGE_LENGTH }), show));
}

function audience(item) {
  const line = ({ user }, place) =>
    element(
      "li",
      { key: user },
      rank(place + 1),
      nameAndNote(element("a", { href: addressOf("user", { id: user }) }, named("User", user))),
      whyButton(user, named("user", user)),
      isOpen(user) &&
        whyInList({ user, item }, note("The shares of what moved its score, worded as they would read it.")),
    );
  const show = ({ items }) =>
    items.length ? element("ol", { class: "rows" }, items.map(line)) : note("There is nobody to offer it to.");
  const found = answer("audience", (question) => get("audience", question), { item, n: PAGE_LENGTH });
  return card(
    "audience",
    "Whom to offer it to",
    note("Users who have not had it, by its score in their lists."),
    shown(found, show),
  );
}
