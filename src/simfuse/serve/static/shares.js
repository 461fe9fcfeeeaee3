// From an explanation's many rows to a few factors, with whole percentages that add up to 100.

const MOST_NAMED = { helping: 4, hindering: 2 };
const LEAST_SHARE = 0.005;

// `describe(row)` gives the row's factor as { key, label }, with `isItem` if it is one item of the person's own.
// It gives null for a row to leave out. `others(count)` labels the items that are too many to name.
export function factorsOf(rows, describe, others) {
  const byKey = new Map();
  const reasonFirst = [...rows].sort((a, b) => Number(b.reason ?? false) - Number(a.reason ?? false));
  for (const row of reasonFirst) {
    const factor = describe(row);
    if (!factor) continue;
    // What speaks against the item is never netted against the reason that the list gave for it.
    const key = byKey.get(factor.key)?.reason && row.contribution < 0 ? `against ${factor.key}` : factor.key;
    if (!byKey.has(key)) byKey.set(key, { ...factor, reason: row.reason ?? false, amount: 0 });
    byKey.get(key).amount += row.contribution;
  }
  const all = [...byKey.values()].sort(inOrder);
  const helping = shortened(
    all.filter(({ amount }) => amount > 0),
    MOST_NAMED.helping,
    others,
  );
  const hindering = shortened(
    all.filter(({ amount }) => amount < 0),
    MOST_NAMED.hindering,
    others,
  );
  return withShares([...helping, ...hindering]);
}

const size = (factors) => factors.reduce((sum, { amount }) => sum + Math.abs(amount), 0);
const inOrder = (a, b) => b.reason - a.reason || Math.abs(b.amount) - Math.abs(a.amount);

function shortened(factors, most, others) {
  const unnamed = new Set(factors.filter(({ isItem }) => isItem).slice(most));
  if (unnamed.size < 2) return factors;
  const rest = { label: others(unnamed.size), amount: Math.sign(factors[0].amount) * size([...unnamed]) };
  const named = factors.filter((factor) => !unnamed.has(factor));
  const leads = ({ isItem, reason }) => isItem || reason;
  return [...named.filter(leads), rest, ...named.filter((factor) => !leads(factor))];
}

// Each share is rounded down, and the points left over go to those that lost most by it.
function withShares(all) {
  const factors = all.filter((factor) => factor.reason || size([factor]) >= LEAST_SHARE * size(all));
  const exact = factors.map((factor) => (100 * size([factor])) / size(factors));
  const shares = exact.map(Math.floor);
  const left = 100 - shares.reduce((sum, share) => sum + share, 0);
  const byLoss = [...exact.keys()].sort((a, b) => (exact[b] % 1) - (exact[a] % 1));
  for (const place of byLoss.slice(0, left)) shares[place] += 1;
  return factors
    .map((factor, place) => ({ ...factor, share: shares[place] }))
    .filter(({ share, reason }) => share || reason);
}
