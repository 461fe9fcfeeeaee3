// A user's whole history, a page at a time.

import { answer } from "./answers.js";
import { element } from "./dom.js";
import { card, nameAndNote, note, offsetOf, pager, shown, withDetails } from "./parts.js";
import { get } from "./server.js";
import { date, number, onRatings, ratingText } from "./words.js";

const LENGTH = 12;

export function historyOf(user) {
  return answer(`history ${user}`, load, { user, n: LENGTH, offset: offsetOf("history", LENGTH) }, { live: true });
}

async function load(question) {
  const { items, total } = await get("history", question);
  return { rows: await withDetails(items), total, offset: question.offset };
}

// `link(row)` gives a row's name.
export function historyCard(heading, history, data, link) {
  const line = (row) =>
    element(
      "li",
      { key: row.item },
      nameAndNote(link(row), row.time != null && date(row.time)),
      element("b", { class: "figure" }, valueOf(row, data)),
    );
  const show = ({ rows, total, offset }) => {
    const span = rows.length ? `${number(offset + 1)}–${number(offset + rows.length)} of ${number(total)}` : null;
    return [
      total === 0 && note("Nothing that the model knows yet. New items count after the next refit."),
      element("ul", { class: "rows" }, rows.map(line)),
      pager("history", offset + LENGTH < total, span, LENGTH),
    ];
  };
  return card("history", heading, shown(history, show));
}

function valueOf(row, data) {
  if (onRatings()) return row.rating == null ? "not rated" : ratingText(row.rating, data);
  if (row.quantity == null) return "not wanted";
  return data.ranked ? `choice ${Math.round(1 / row.quantity)}` : `× ${number(row.quantity)}`;
}
