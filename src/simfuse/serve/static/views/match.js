// A matcher's view of one person: whom to suggest, with both directions, and who has already said yes back.

import { answer } from "../answers.js";
import { element } from "../dom.js";
import { historyCard, historyOf } from "../history.js";
import {
  PAGE_LENGTH,
  bar,
  card,
  figure,
  nameAndNote,
  note,
  offsetOf,
  pager,
  select,
  shown,
  withUser,
} from "../parts.js";
import { get } from "../server.js";
import { factorsOf } from "../shares.js";
import { addressOf, go, state } from "../state.js";
import { isOpen, shareTable, whyButton, whyPanel } from "../why.js";
import { named, percent, titleOf } from "../words.js";

const ORDERS = [
  ["", "How much both want it"],
  ["true", "Spreading attention evenly"],
];

// The factor of each kind of row. Other kinds are the same for everyone, or only change the scale.
const FACTORS = {
  "user-bias": "giver",
  "item-bias": "receiver",
  popular: "popular",
  trending: "popular",
  "similar-item": "own",
  joint: "own",
  follows: "own",
  "similar-user": "peers",
  "similar-both": "peersOnSimilar",
};

export function matchView(data) {
  const link = (row) =>
    data.items_are_users
      ? element("a", { href: addressOf("match", { id: row.item }) }, titleOf(row))
      : element("b", {}, titleOf(row));
  return withUser("Person", (user) => {
    const history = historyOf(user);
    if (history.error?.status === 404)
      return card("missing", "No such person", note(`There is nobody with the id “${user}”.`));
    const balance = state.address.get("balance");
    const order = select("Order by", ORDERS, balance ?? "", (value) => go({ balance: value, page: null }));
    const suggested = pairs("page", { user, balance }, link, "There is nobody left to suggest.");
    const mutual = pairs("mutual", { user, mutual: true }, link, "Nobody yet.");
    return element(
      "div",
      { key: user, class: "columns wide-first" },
      card("matches", `Matches for ${named("person", user)}`, element("div", { class: "options" }, order), suggested),
      element(
        "div",
        { class: "stack" },
        card("mutual", "Both have said yes", mutual),
        historyCard("Their answers", history, data, link),
      ),
    );
  });
}

// `name` is that of the page number in the address.
function pairs(name, question, link, ifEmpty) {
  const offset = offsetOf(name);
  const found = answer(
    `${name} ${question.user}`,
    (asked) => get("match", asked),
    { ...question, n: offset + PAGE_LENGTH + 1 },
    { live: true },
  );
  return shown(found, ({ items }) => [
    items.length === 0 && note(ifEmpty),
    element(
      "ol",
      { class: "rows" },
      items.slice(offset, offset + PAGE_LENGTH).map((row) => pair(question.user, row, link)),
    ),
    pager(name, items.length > offset + PAGE_LENGTH),
  ]);
}

function pair(user, row, link) {
  const [one, other] = [named("Person", user), titleOf(row)];
  const direction = (text, share) =>
    element("li", {}, element("span", {}, text), bar(share), element("b", {}, percent(share)));
  return element(
    "li",
    { key: row.item },
    nameAndNote(link(row)),
    figure(percent(row.score), "match"),
    whyButton(row.item, other),
    element(
      "ul",
      { class: "shares directions" },
      direction(`${one} wants them`, row.forward),
      direction(`They want ${named("person", user)}`, row.backward),
    ),
    isOpen(row.item) && explanation(user, row),
  );
}

function explanation(user, row) {
  const [one, other] = [named("person", user), row.title ?? named("person", row.item)];
  const found = answer("why", (asked) => get("explain", asked), { user, item: row.item, of: "match" }, { live: true });
  return whyPanel(found, ({ rows }) => [
    oneDirection(
      rows.filter(({ direction }) => direction === "forward"),
      one,
      other,
    ),
    oneDirection(
      rows.filter(({ direction }) => direction === "backward"),
      other,
      one,
    ),
    note("Shares of what moved each direction. A match is high only where both are."),
  ]);
}

function oneDirection(rows, who, whom) {
  const heading = element("h3", {}, `Does ${who} want ${whom}?`);
  if (rows.some(({ kind }) => kind === "stated")) return [heading, note("They have answered, so this is no guess.")];
  const factors = factorsOf(rows, ({ kind }) => FACTORS[kind] && { key: FACTORS[kind] }).map((factor) => {
    const liked = factor.amount > 0 ? "liked" : "did not take to";
    const labels = {
      giver: `${who} is ${factor.amount > 0 ? "easier to please" : "choosier"} than most`,
      receiver: `${whom} is liked ${factor.amount > 0 ? "more" : "less"} than most`,
      popular: `Others have chosen ${whom}`,
      own: `${who} ${liked} similar people`,
      peers: `Others with this taste ${liked} ${whom}`,
      peersOnSimilar: `Others with this taste ${liked} similar people`,
    };
    return { ...factor, label: labels[factor.key].replace(/^person /, "Person ") };
  });
  return [heading, factors.length ? shareTable(factors) : note("Nothing sets this pair apart from others.")];
}
