// "Why?": what gave a row its place in a list. The address says which row's explanation is open.

import { answer } from "./answers.js";
import { element } from "./dom.js";
import { bar, note, shown } from "./parts.js";
import { post } from "./server.js";
import { factorsOf } from "./shares.js";
import { go, state } from "./state.js";
import { capitalised, count } from "./words.js";

// These are the same for every item, so they have no bearing on a row's place.
const CONSTANT_KINDS = ["baseline", "user-bias", "time"];
// A row of one of these kinds is about one item that the person has had.
const OWN_KINDS = ["similar-item", "joint", "follows", "repeat"];
const LABELS = {
  "similar-user": "What people with similar taste made of it",
  "similar-both": "What people with similar taste made of similar items",
  "item-bias": "How it is usually rated",
  borrowed: "It is new, and resembles items that would suit you",
  liking: "How well it is rated",
  trending: "It is popular at the moment",
  shrinkage: "There is little evidence to go on",
};

export const isOpen = (id) => state.address.get("why") === id;

export function whyButton(id, name) {
  const open = isOpen(id);
  const onclick = () => go({ why: open ? null : id });
  const attributes = { class: "why-button", "aria-label": `Why ${name}?`, "aria-expanded": String(open), onclick };
  return element("button", attributes, open ? "Close" : "Why?");
}

// The old explanation is never shown for a new question.
export function whyPanel(found, show) {
  const current = found.stale ? { ...found, value: undefined } : found;
  return element("div", { id: "why", role: "region", "aria-label": "Explanation" }, shown(current, show));
}

// `question` is the list's own, with the row's `item`.
export function whyInList(question, ...remarks) {
  const load = (asked) => post("explain", { ...asked, of: "score" });
  return whyPanel(answer("why", load, question, { live: question.user != null }), ({ rows, why }) => {
    const others = (many) => `${count(many, "other item")} in your history, together`;
    const factors = factorsOf(rows, (row) => describe(row, why), others);
    return [factors.length ? shareTable(factors) : note("Nothing sets it apart from other items."), remarks];
  });
}

// The row that is the list's reason keeps the list's own words, `why`.
function describe(row, why) {
  if (CONSTANT_KINDS.includes(row.kind)) return null;
  const label = capitalised(row.reason ? why : (LABELS[row.kind] ?? row.text));
  const isItem = OWN_KINDS.includes(row.kind);
  return { key: isItem ? `item ${row.item}` : row.kind, label, isItem };
}

export function shareTable(factors) {
  const part = (heading, style, members) =>
    members.length > 0 && [element("h4", {}, heading), element("ul", { class: `shares ${style}` }, members.map(line))];
  return [
    part(
      "For",
      "helping",
      factors.filter(({ amount }) => amount >= 0),
    ),
    part(
      "Against",
      "hindering",
      factors.filter(({ amount }) => amount < 0),
    ),
  ];
}

function line({ label, share, reason }) {
  return element(
    "li",
    { class: reason ? "reason" : null },
    element("span", {}, label),
    bar(share / 100),
    element("b", {}, share ? `${share}%` : "<1%"),
  );
}
