// Finds the class that a typed name was probably meant to be.

const plain = (text) => text.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

// Letters to add, drop, change or swap.
function distance(a, b) {
  const table = [...Array(a.length + 1)].map((_, i) => [i]);
  for (let j = 1; j <= b.length; j++) table[0][j] = j;
  for (let i = 1; i <= a.length; i++) {
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      table[i][j] = Math.min(
        table[i - 1][j] + 1,
        table[i][j - 1] + 1,
        table[i - 1][j - 1] + (a[i - 1] !== b[j - 1]),
        swapped ? table[i - 2][j - 2] + 1 : Infinity,
      );
    }
  }
  return table[a.length][b.length];
}

export function lookalike(typed, classes) {
  const text = plain(typed);
  let [best, least] = [null, Infinity];
  for (const label of classes) {
    const other = plain(label);
    const longer = Math.max(text.length, other.length);
    // One letter is all that tells "A" from "B", or "11" from "12".
    const allowed = longer < 2 || /^\d+$/.test(text) ? 0 : longer < 7 ? 1 : 2;
    const apart = Math.abs(text.length - other.length) > allowed ? Infinity : distance(text, other);
    if (apart <= allowed && apart < least) [best, least] = [label, apart];
  }
  return best;
}
