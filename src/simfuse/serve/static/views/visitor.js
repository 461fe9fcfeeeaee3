// A visitor rates a few items and gets lists. The choices stay in the browser and go with each question.

import { answer } from "../answers.js";
import { element } from "../dom.js";
import { card, itemLink, nameAndNote, note, offsetOf, pager, searchField, shown, withDetails } from "../parts.js";
import { ratingControl, unchoose } from "../rating.js";
import { get, post } from "../server.js";
import { currentShelf, shelves } from "../shelves.js";
import { choices, setChoices, state } from "../state.js";
import { attributesOf, onRatings, ratingText, titleOf } from "../words.js";

const OFFERED = 8;
const VARIETY_OF_OFFERS = 0.9;
const PREVIEWED = 2;

export function visitorView(data) {
  const history = choices().filter((choice) => isOnScale(choice, data));
  const hasAims = data.aims && !onRatings();
  // Only a context has an order, and it has no ratings.
  const isInOrder = hasAims && state.address.get("aim") === "next";
  const shelf = currentShelf(isInOrder ? { context: history.map(({ item }) => item) } : { history }, data, hasAims);
  return element(
    "div",
    { class: "columns" },
    card(
      "picker",
      onRatings() ? "Rate a few" : "Choose a few",
      searchField(),
      offers(data),
      chosen(data),
      history.length > 0 && preview(shelf.list),
    ),
    shelves("Your lists", shelf, data),
  );
}

const isOnScale = ({ rating }, { scale }) => !scale || (rating >= scale[0] && rating <= scale[1]);

function offers(data) {
  const question = { search: state.address.get("search")?.trim(), offset: offsetOf("offers", OFFERED) };
  const line = (row) =>
    element(
      "li",
      { key: row.item },
      nameAndNote(
        itemLink(row),
        row.users ? attributesOf(row) : "Nobody has had it yet, so it cannot change your lists.",
      ),
      ratingControl(row, data),
    );
  return shown(answer("offers", loadOffers, question), (rows) => [
    element("ul", { class: "rows offers" }, rows.slice(0, OFFERED).map(line)),
    rows.length === 0 && note(question.search ? "No item matches." : "There are no more items."),
    pager("offers", rows.length > OFFERED, null, OFFERED),
  ]);
}

// Without a search, they are what a newcomer would get with much variety: well known, and unlike each other.
async function loadOffers({ search, offset }) {
  const n = OFFERED + 1;
  if (search) return (await get("items", { search, n: offset + n, details: true })).items.slice(offset);
  return withDetails((await post("recommend", { history: [], variety: VARIETY_OF_OFFERS, n, offset })).items);
}

function chosen(data) {
  if (choices().length === 0) return note("Your choices stay in this browser. The server stores nothing.");
  const described =
    answer(
      "choices",
      withDetails,
      choices().map(({ item }) => ({ item })),
    ).value ?? [];
  const chip = (choice) => {
    const row = described.find(({ item }) => item === choice.item);
    if (!row) return null;
    const rating = choice.rating == null ? "" : ` · ${ratingText(choice.rating, data) ?? choice.rating}`;
    const problem = whyUnused(choice, row, data);
    const text = titleOf(row) + rating + (problem ? ` · not used: ${problem}` : "");
    const button = { class: problem && "unused", "aria-label": `Remove ${text}`, onclick: () => unchoose(row.item) };
    return element("li", { key: row.item }, element("button", button, `${text} ×`));
  };
  const clear = element("button", { class: "quiet", onclick: () => setChoices([]) }, "Clear all");
  return element(
    "div",
    {},
    element("h3", {}, onRatings() ? "Your ratings" : "Your choices"),
    element("ul", { id: "choices", class: "chips" }, choices().map(chip), element("li", { key: "" }, clear)),
  );
}

function whyUnused(choice, row, data) {
  if (row.users == null) return "no such item here";
  if (row.users === 0) return "nobody has had it yet";
  return isOnScale(choice, data) ? null : "off the scale";
}

// On a phone the lists are below the screen, so their top stays in view while someone rates.
function preview(list) {
  const titles = list.error?.message ?? list.value?.rows.slice(0, PREVIEWED).map(titleOf).join(" · ");
  const onclick = () => {
    document.getElementById("shelves").scrollIntoView();
    document.getElementById("shelves-heading").focus({ preventScroll: true });
  };
  const top = element("small", { "aria-busy": String(list.stale) }, titles);
  return element("button", { class: "preview primary", onclick }, element("b", {}, "See your lists ↓"), top);
}
