// @ts-check
// Keeps a page current, follows a log, and asks before an action that cannot be undone.

const INTERVAL_MS = 3000;
const FOLLOW_INTERVAL_MS = 1000;
const PATIENCE_MS = 15000;

/** @returns {Element | null} the log that is being followed */
function followed() {
  return document.querySelector("[data-follow]");
}

/** @returns {boolean} whether replacing the page would take something from the reader */
function isInUse() {
  const log = followed();
  return (
    document.querySelector("main:active, main :is(input, select):focus") !== null ||
    Array.from(document.querySelectorAll("input")).some((input) => input.value !== input.defaultValue) ||
    document.getSelection()?.isCollapsed === false ||
    (log !== null && log.scrollHeight - log.scrollTop > log.clientHeight + 40)
  );
}

/**
 * @param {Element | null} element
 * @returns {string | undefined} where a link or a button leads, which is how it is known in a fresh page
 */
function destination(element) {
  return element?.getAttribute("href") ?? element?.closest("form")?.action;
}

/**
 * Keeps the keyboard's place, and how far tables are scrolled.
 * @param {HTMLElement} shown
 * @param {HTMLElement} fresh
 * @returns {void}
 */
function replace(shown, fresh) {
  const scrolled = Array.from(shown.querySelectorAll("section"), (section) => section.scrollLeft);
  const focus = shown.querySelector(":focus");
  const alike = (/** @type {HTMLElement} */ page) =>
    Array.from(page.querySelectorAll("a, button")).filter((one) => destination(one) === destination(focus));
  const heir = focus && alike(fresh)[alike(shown).indexOf(focus)];
  shown.replaceWith(fresh);
  fresh.querySelectorAll("section").forEach((section, index) => (section.scrollLeft = scrolled[index] ?? 0));
  if (heir instanceof HTMLElement) {
    heir.focus({ preventScroll: true });
  }
  showEndOfLog();
}

/** @returns {void} */
function showEndOfLog() {
  const log = document.querySelector("[data-end]");
  log?.scrollTo(0, log.scrollHeight);
}

/** @returns {Promise<void>} */
async function refresh() {
  if (!document.hidden && !isInUse()) {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
    const text = response?.ok ? await response.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    const shown = document.querySelector("main");
    document.getElementById("stale")?.toggleAttribute("hidden", fresh !== null);
    if (fresh && shown && !isInUse() && fresh.innerHTML !== shown.innerHTML) {
      replace(shown, fresh);
    }
  }
  planRefresh();
}

/** @returns {void} */
function planRefresh() {
  if (followed() || document.body.hasAttribute("data-live")) {
    setTimeout(refresh, followed() ? FOLLOW_INTERVAL_MS : INTERVAL_MS);
  }
}

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLFormElement ? event.target.dataset.confirm : undefined;
  if (question && !confirm(question)) {
    event.preventDefault();
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector('input[type="search"]');
  if (event.key === "/" && search instanceof HTMLInputElement && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.select();
  }
});

// YARN's second interface keeps its place in the fragment, which only a browser sees.
const bookmarked = /^#\/yarn-app\/(application_\d+_\d+)/.exec(location.hash);
if (bookmarked) {
  location.replace(`/cluster/app/${bookmarked[1]}`);
}
showEndOfLog();
planRefresh();
