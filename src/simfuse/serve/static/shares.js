// From an explanation's many rows to a few factors, with whole percentages that add up to 100.

const MOST_NAMED_ITEMS = 5;
// An item is named from this share up. Small amounts against it are mostly noise, so those need more.
const LEAST_TO_NAME = { helping: 0.02, hindering: 0.05 };
const LEAST_TO_SHOW = 0.005;

const total = (factors) => factors.reduce((sum, { amount }) => sum + amount, 0);
const size = (factors) => factors.reduce((sum, { amount }) => sum + Math.abs(amount), 0);
const reasonFirst = (a, b) => Number(b.reason) - Number(a.reason);
const inOrder = (a, b) => reasonFirst(a, b) || Math.abs(b.amount) - Math.abs(a.amount);

// `describe(row)` gives the row's factor as { key, label }, with `isItem` if it is one item of the person's own.
// It gives null for a row to leave out. `others(count)` labels the items that are not named one by one.
export function factorsOf(rows, describe, others) {
  const groups = new Map();
  for (const row of rows) {
    const factor = describe(row);
    if (!factor) continue;
    if (!groups.has(factor.key)) groups.set(factor.key, []);
    groups.get(factor.key).push({ ...factor, reason: row.reason ?? false, amount: row.contribution });
  }
  const factors = [...groups.values()].flatMap(summed).sort(inOrder);
  return withShares(shortened(factors, others).sort(reasonFirst));
}

// The leading part gives the label. The list's reason stays in view even if the rest of its group outweighs it.
function summed(parts) {
  const [lead, ...rest] = parts.sort(inOrder);
  if (lead.reason && rest.length > 0 && total(parts) <= 0) return [lead, ...summed(rest)];
  return [{ ...lead, amount: total(parts) }];
}

function shortened(factors, others) {
  const whole = size(factors);
  const isLarge = ({ amount }) => amount >= LEAST_TO_NAME.helping * whole || -amount >= LEAST_TO_NAME.hindering * whole;
  const items = factors.filter(({ isItem }) => isItem);
  const named = items.filter((item) => item.reason || isLarge(item)).slice(0, MOST_NAMED_ITEMS);
  const unnamed = items.filter((item) => !named.includes(item));
  const rest =
    unnamed.length < 2 ? unnamed : [{ label: others(unnamed.length), reason: false, amount: total(unnamed) }];
  return [...named, ...rest, ...factors.filter(({ isItem }) => !isItem)];
}

// Each share is rounded down, and the points left over go to those that lost most by it.
function withShares(all) {
  if (size(all) === 0) return [];
  const factors = all.filter(({ reason, amount }) => reason || Math.abs(amount) >= LEAST_TO_SHOW * size(all));
  const exact = factors.map(({ amount }) => (100 * Math.abs(amount)) / size(factors));
  const shares = exact.map(Math.floor);
  const left = 100 - shares.reduce((sum, share) => sum + share, 0);
  const byLoss = [...exact.keys()].sort((a, b) => (exact[b] % 1) - (exact[a] % 1));
  for (const place of byLoss.slice(0, left)) shares[place] += 1;
  const rounded = factors.map((factor, place) => ({ ...factor, share: shares[place] }));
  return rounded.filter(({ share, reason }) => share > 0 || reason);
}
