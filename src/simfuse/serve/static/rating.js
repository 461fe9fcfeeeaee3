// The control with which a visitor rates an item, on the data's own scale, or chooses it where there is none.

import { element } from "./dom.js";
import { choices, setChoices, state, update } from "./state.js";
import { number, ratingText, titleOf } from "./words.js";

const MOST_BUTTONS = 11;
const MOST_SLIDER_STEPS = 200;

const tidy = (value) => Number(value.toFixed(6)); // so that three steps of 0.1 are 0.3

export const unchoose = (item) => setChoices(choices().filter((choice) => choice.item !== item));

function choose(item, rating) {
  state.dragged = null;
  const isKnown = choices().some((choice) => choice.item === item);
  const changed = choices().map((choice) => (choice.item === item ? { item, rating } : choice));
  setChoices(isKnown ? changed : [...changed, { item, rating }]);
}

export function ratingControl(row, data) {
  const own = choices().find((choice) => choice.item === row.item);
  if (!data.scale) return toggle(row, own);
  const [low, high] = data.scale;
  const length = Math.round((high - low) / data.step) + 1;
  if (length > MOST_BUTTONS) return slider(row, own, data);
  const levels = Array.from({ length }, (_, place) => tidy(low + place * data.step));
  return buttons(row, own, levels, data);
}

function toggle(row, own) {
  const onclick = () => (own ? unchoose(row.item) : choose(row.item));
  const attributes = { "aria-label": `Choose ${titleOf(row)}`, "aria-pressed": String(Boolean(own)), onclick };
  return element("button", { class: "toggle", ...attributes }, own ? "Chosen" : "Choose");
}

// Radio buttons, so that a row is one stop for the Tab key. Pressing the chosen one takes the rating back.
function buttons(row, own, levels, data) {
  const button = (level) => {
    const checked = own?.rating === level;
    const onclick = () => (checked ? unchoose(row.item) : choose(row.item, level));
    const text = ratingText(level, data);
    const input = element("input", { type: "radio", name: `rate ${row.item}`, "aria-label": text, checked, onclick });
    return element("label", {}, input, element("span", {}, text.replace(/^0?(\d*)\.5$/, "$1½")));
  };
  const group = { class: "scale", role: "radiogroup", "aria-label": `Rate ${titleOf(row)}`, "--levels": levels.length };
  return element("div", group, levels.map(button));
}

// Its ends are round, so that data from −9.95 to 10 has 0 in the middle. A rating stays within the data's range.
function slider(row, own, data) {
  const [low, high] = data.scale;
  const step = Math.max(data.step, 10 ** Math.ceil(Math.log10((high - low) / MOST_SLIDER_STEPS)));
  const unit = high - low > MOST_BUTTONS ? Math.max(step, 1) : step;
  const min = tidy(unit * Math.floor(tidy(low / unit)));
  const max = tidy(unit * Math.ceil(tidy(high / unit)));
  const current = state.dragged?.item === row.item ? state.dragged : own;
  const rate = ({ target }) => choose(row.item, Math.max(low, Math.min(high, target.valueAsNumber)));
  const input = element("input", {
    type: "range",
    "aria-label": `Rate ${titleOf(row)}`,
    min,
    max,
    step,
    value: current?.rating ?? (min + max) / 2,
    oninput: ({ target }) => update({ dragged: { item: row.item, rating: target.valueAsNumber } }),
    onchange: rate,
    // The handle starts in the middle, so choosing the middle is no change.
    onpointerup: rate,
    onkeydown: (event) => event.key === "Enter" && rate(event),
  });
  const end = (rating) => element("small", {}, number(rating));
  const value = element("output", {}, current ? number(current.rating) : "–");
  return element("div", { class: current ? "slider" : "slider unset" }, end(min), input, end(max), value);
}
