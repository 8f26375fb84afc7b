const CONTEXT = 2;

/**
 * Marks the lines that differ from `others`, and folds those that are far from any.
 * @param {string[]} lines
 * @param {string[]} others
 * @returns {({text: string, differs: boolean} | {skipped: number})[]}
 */
export function markLines(lines, others) {
  // A hidden Secret value reads the same on both sides.
  if (lines.length === 1) return [{ text: lines[0], differs: true }];
  const shorter = Math.min(lines.length, others.length);
  let [head, tail] = [0, 0];
  while (head < shorter && lines[head] === others[head]) head++;
  while (head + tail < shorter && lines.at(-1 - tail) === others.at(-1 - tail)) tail++;

  // Between the common ends, a line is alike if it follows the last alike one on the other side too.
  /** @type {Map<string, number[]>} */
  const places = new Map();
  for (let place = others.length - tail - 1; place >= head; place--) {
    const known = places.get(others[place]) ?? [];
    known.push(place);
    places.set(others[place], known);
  }
  let reached = -1;
  const differs = lines.map((text, index) => {
    if (index < head || index >= lines.length - tail) return false;
    const candidates = places.get(text) ?? [];
    while ((candidates.at(-1) ?? Infinity) <= reached) candidates.pop();
    reached = candidates.at(-1) ?? reached;
    return candidates.length === 0;
  });

  /** @type {ReturnType<typeof markLines>} */
  const shown = [];
  lines.forEach((text, index) => {
    const isNear =
      Math.abs(index - head) <= CONTEXT ||
      differs.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).includes(true);
    const last = shown.at(-1);
    if (isNear) shown.push({ text, differs: differs[index] });
    else if (last && "skipped" in last) last.skipped++;
    else shown.push({ skipped: 1 });
  });
  return shown;
}
