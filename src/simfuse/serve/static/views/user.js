// A known user: their history, and their lists as they would read them.

import { element } from "../dom.js";
import { historyCard, historyOf } from "../history.js";
import { card, itemLink, note, withUser } from "../parts.js";
import { currentShelf, shelves } from "../shelves.js";
import { named } from "../words.js";

export function userView(data) {
  return withUser("User", (user) => {
    const history = historyOf(user);
    if (history.error?.status === 404) return card("missing", "No such user", note(`There is no user “${user}”.`));
    return element(
      "div",
      { key: user, class: "columns lists-first" },
      historyCard(data.timed ? "History, latest first" : "History", history, data, itemLink),
      shelves(`Lists for ${named("user", user)}`, currentShelf({ user }, data, data.aims), data),
    );
  });
}
