// Names, numbers and dates as people read them.

import { state } from "./state.js";

export const onRatings = () => state.health.feedback === "explicit";
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const number = (value) => (value + 0).toLocaleString("en", { maximumFractionDigits: 2 }).replace("-", "−");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

// Adding 0 turns −0 into 0.
export const predicted = (value) => (Number(value.toFixed(1)) + 0).toFixed(1).replace("-", "−");

export function date(seconds) {
  const parts = { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" };
  return new Date(1000 * seconds).toLocaleDateString("en-GB", parts);
}

// A bare number does not read as a name, so it gets a noun.
export const named = (noun, id) => (/^\d+$/.test(id) ? `${noun} ${id}` : id);

export function titleOf(row) {
  if (!row.title) return named(state.health.matcher ? "Person" : "Item", row.item);
  return row.shares_title ? `${row.title} #${row.item}` : row.title;
}

export function ratingText(rating, data) {
  const isYesOrNo = data.scale?.[0] === 0 && data.scale[1] === 1 && data.step === 1;
  return isYesOrNo ? ["No", "Yes"][rating] : number(rating);
}

export function attributesOf(row) {
  const entries = Object.entries(row.attributes ?? {}).filter(([, value]) => value);
  const texts = entries.map(([name, value]) => (isNaN(value) ? value.split("|").join(", ") : `${name} ${value}`));
  return texts.join(" · ");
}
