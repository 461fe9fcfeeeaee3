// One explanation as the paper draws it: the asker's row, the item's column, and the block between them.

import { element, short, titleOf } from "./dom.js";

const SOURCES = [
  { style: "users", kinds: ["similar-user"], name: "Similar users, this item" },
  { style: "items", kinds: ["similar-item", "joint", "repeat"], name: "This user, similar items" },
  { style: "both", kinds: ["similar-both"], name: "Similar users, similar items" },
];
const SHOWN = 5;
const phone = matchMedia("(max-width: 760px)");

const total = (rows) => rows.reduce((sum, row) => sum + row.contribution, 0);
const size = (rows) => rows.reduce((sum, row) => sum + Math.abs(row.contribution), 0);
const signed = (number) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(2);

export function picture(explanation, target, asker) {
  const sources = SOURCES.map((source) => ({
    ...source,
    rows: explanation.rows.filter((row) => source.kinds.includes(row.kind)),
  }));
  const rest = explanation.rows.filter((row) => !SOURCES.some(({ kinds }) => kinds.includes(row.kind)));
  const result = explanation.of === "prediction" ? "predicted rating" : "score";
  return [
    element("h2", {}, `${titleOf(target)}: why its ${result} for ${asker} is ${explanation.value.toFixed(2)}`),
    element("div", { class: "halves" }, matrix(sources, explanation.value, target, asker), bars(sources, rest)),
  ];
}

// The users or items that weigh most: first by their own source, then by the block.
function strongest(own, both, key, except) {
  const ranked = (rows) =>
    [...Map.groupBy(rows, (row) => row[key])].sort((a, b) => size(b[1]) - size(a[1])).map(([, [row]]) => row);
  const distinct = new Map([...ranked(own), ...ranked(both)].map((row) => [row[key], row]));
  distinct.delete(except);
  distinct.delete(undefined);
  return [...distinct.values()].slice(0, SHOWN);
}

function matrix([byUser, byItem, byBoth], value, target, asker) {
  const users = strongest(byUser.rows, byBoth.rows, "user");
  const items = strongest(byItem.rows, byBoth.rows, "item", target.item).slice(0, phone.matches ? 3 : SHOWN);
  const cell = (source, matches) => {
    const rows = source.rows.filter(matches);
    if (!rows.length) return element("td", { class: source.style });
    const largest = source.rows.reduce((most, row) => Math.max(most, Math.abs(row.contribution)), 1e-12);
    const look = { class: source.style, "--strength": Math.min(1, size(rows) / largest) };
    const hint = `${rows[0].text}: ${signed(total(rows))}`;
    return element("td", { ...look, title: hint }, rows[0].rating == null ? "✓" : short(rows[0].rating));
  };
  const heading = (row) => element("th", { scope: "col", title: titleOf(row) }, element("span", {}, titleOf(row)));
  const line = (name, ...cells) => element("tr", {}, element("th", { scope: "row", title: name }, name), ...cells);
  return element(
    "table",
    { class: "matrix" },
    element("caption", { class: "muted" }, "The ratings that count most. A deeper colour counts for more."),
    element("thead", {}, element("tr", {}, element("td"), [target, ...items].map(heading))),
    element(
      "tbody",
      {},
      line(
        asker,
        element("td", { class: "target" }, value.toFixed(2)),
        items.map(({ item }) => cell(byItem, (row) => row.item === item)),
      ),
      users.map(({ user }) =>
        line(
          `user ${user}`,
          cell(byUser, (row) => row.user === user),
          items.map(({ item }) => cell(byBoth, (row) => row.user === user && row.item === item)),
        ),
      ),
    ),
  );
}

function bars(sources, rest) {
  const widest = Math.max(1e-12, ...sources.map(({ rows }) => Math.abs(total(rows))));
  const entry = (style, name, rows, ...details) =>
    element(
      "li",
      { class: style },
      element("p", {}, element("b", {}, name), element("span", { class: "number" }, signed(total(rows)))),
      ...details,
    );
  const restInWords = rest.slice(0, SHOWN).map((row) => `${row.text} ${signed(row.contribution)}`);
  return element(
    "ul",
    { class: "sources" },
    rest.length > 0 && entry("rest", "Baseline", rest, element("small", {}, restInWords.join(", "))),
    sources.map(({ style, name, rows }) =>
      entry(
        style,
        name,
        rows,
        element("div", { class: "bar" }, element("i", { "--share": total(rows) / widest })),
        element("small", {}, rows.length ? `Strongest: ${rows[0].text}` : "No part in this one."),
      ),
    ),
  );
}
