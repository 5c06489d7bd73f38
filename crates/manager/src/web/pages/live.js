// @ts-check
// Keeps a page current, and asks before an action that cannot be undone.

const INTERVAL_MS = 3000;

/** @returns {boolean} whether replacing the page would take something from the reader */
function isInUse() {
  return document.querySelector("main :focus") !== null || document.getSelection()?.isCollapsed === false;
}

/** @returns {Promise<void>} */
async function refresh() {
  if (!document.hidden && !isInUse()) {
    const response = await fetch(location.href).catch(() => null);
    const text = response?.ok ? await response.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    const shown = document.querySelector("main");
    document.getElementById("stale")?.toggleAttribute("hidden", fresh !== null);
    if (fresh && shown && !isInUse() && fresh.innerHTML !== shown.innerHTML) {
      const scrolled = Array.from(shown.querySelectorAll("section"), (section) => section.scrollLeft);
      shown.replaceWith(fresh);
      fresh.querySelectorAll("section").forEach((section, index) => (section.scrollLeft = scrolled[index] ?? 0));
    }
  }
  setTimeout(refresh, INTERVAL_MS);
}

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLFormElement ? event.target.dataset.confirm : undefined;
  if (question && !confirm(question)) {
    event.preventDefault();
  }
});

if (document.body.hasAttribute("data-live")) {
  setTimeout(refresh, INTERVAL_MS);
}
