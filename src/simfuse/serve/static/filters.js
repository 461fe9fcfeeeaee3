// A list's options: its variety, its aim and its conditions on attributes. They live in the address.

import { element } from "./dom.js";
import { form, select } from "./parts.js";
import { go, state, update } from "./state.js";

const VARIETIES = [
  ["", "None"],
  ["0.25", "A little"],
  ["0.5", "Some"],
  ["0.75", "A lot"],
];
const AIMS = [
  ["", "Default"],
  ["next", "Very next"],
  ["soon", "Soon"],
  ["any", "Any time"],
];
const COMPARISONS = [
  ["=", "is"],
  ["!=", "is not"],
  [">=", "at least"],
  ["<=", "at most"],
];
const LIMITS = [1, 2, 3];

// As the fields of a request.
export function chosenOptions() {
  const { address } = state;
  const [, name, most] = /^(.*)=(\d+)$/.exec(address.get("max_per")) ?? [];
  return {
    variety: Number(address.get("variety")) || undefined,
    where: address.has("where") ? address.getAll("where") : undefined,
    max_per: name && { [name]: Number(most) },
  };
}

const limitText = (limit) => limit.replace(/^(.*)=(\d+)$/, "$2 with the same $1");
const change = (changes) => go({ ...changes, page: null });

export function filters(data, hasAims) {
  const names = Object.keys(data.attributes);
  const choice = (label, name, options) =>
    select(label, options, state.address.get(name) ?? "", (value) => change({ [name]: value }));
  const limits = names.flatMap((name) => LIMITS.map((most) => `${name}=${most}`));
  const byAttributes = () =>
    element(
      "details",
      {},
      element("summary", {}, "Filters"),
      conditionForm(data.attributes),
      element(
        "div",
        { class: "options" },
        choice("At most", "max_per", [["", "Any number"], ...limits.map((limit) => [limit, limitText(limit)])]),
      ),
    );
  return [
    element(
      "div",
      { class: "options" },
      choice("Variety", "variety", VARIETIES),
      hasAims && choice("Aim", "aim", AIMS),
    ),
    names.length > 0 && byAttributes(),
    element("ul", { class: "chips", "aria-label": "Filters" }, chips()),
  ];
}

function conditionForm(attributes) {
  const names = Object.keys(attributes);
  const chosen = names.includes(state.filterName) ? state.filterName : names[0];
  const options = (pairs) => pairs.map(([value, text]) => element("option", { value }, text));
  const add = ({ name, comparison, value }, { elements }) => {
    change({ where: [...new Set([...state.address.getAll("where"), name + comparison + value])] });
    elements.value.value = "";
  };
  const onchange = ({ target }) => update({ filterName: target.value });
  return form(
    { class: "condition" },
    add,
    element(
      "select",
      { name: "name", "aria-label": "Attribute", onchange },
      options(names.map((name) => [name, name])),
    ),
    element("select", { name: "comparison", "aria-label": "Comparison" }, options(COMPARISONS)),
    element("input", {
      name: "value",
      "aria-label": "Value",
      placeholder: attributes[chosen][0],
      list: "values",
      required: "",
      autocomplete: "off",
    }),
    element("datalist", { id: "values" }, options(attributes[chosen].map((value) => [value]))),
    element("button", {}, "Add"),
  );
}

function chips() {
  const conditions = state.address.getAll("where");
  const limit = state.address.get("max_per");
  const conditionChip = (condition) => {
    const text = condition.replace(/[!<>]?=/, (sign) => ` ${new Map(COMPARISONS).get(sign)} `);
    return chip(text, { where: conditions.filter((other) => other !== condition) });
  };
  return [conditions.map(conditionChip), limit && chip(`At most ${limitText(limit)}`, { max_per: null })];
}

function chip(text, removal) {
  const attributes = { "aria-label": `Remove ${text}`, onclick: () => change(removal) };
  return element("li", { key: text }, element("button", attributes, `${text} ×`));
}
