// Brings back the scroll positions of a history entry. The browser cannot, as a view's content arrives after it.

/** How long a position waits for its content. */
const PATIENCE_MS = 5000;

/** By history entry, and then by what scrolls. @type {Map<number, Map<string, number>>} */
const positions = new Map();
/** @type {Map<string, number>} */
let current = new Map();
let restoring = new AbortController();

/** @param {string} name */
const scroller = (name) => (name ? document.querySelector(`[data-scroll="${name}"]`) : document.documentElement);

/** Call it once. Besides the page, it follows each element that has a `data-scroll` name. */
export function trackScrolling() {
  history.scrollRestoration = "manual";
  restoring.abort();
  /** @param {Event} event */
  function note({ target }) {
    const name = target instanceof HTMLElement ? target.dataset.scroll : "";
    if (name !== undefined && restoring.signal.aborted) current.set(name, scroller(name)?.scrollTop ?? 0);
  }
  document.addEventListener("scroll", note, true);
  for (const event of ["wheel", "keydown", "pointerdown"])
    addEventListener(event, () => restoring.abort(), { passive: true });
}

/** Call it before a view is drawn. It returns whether the user has been at this entry before. */
export function enterHistoryEntry() {
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  const wanted = [...(positions.get(history.state.entry) ?? [])];
  positions.set(history.state.entry, (current = new Map(wanted)));
  restoring.abort();
  const attempt = (restoring = new AbortController());
  const deadline = performance.now() + PATIENCE_MS;
  requestAnimationFrame(function restore() {
    if (attempt.signal.aborted) return;
    const missed = wanted.filter(([name, position]) => {
      const element = scroller(name);
      element?.scrollTo({ top: position });
      return Math.abs((element?.scrollTop ?? Infinity) - position) > 1;
    });
    if (missed.length > 0 && performance.now() < deadline) requestAnimationFrame(restore);
    else attempt.abort();
  });
  return wanted.length > 0;
}
