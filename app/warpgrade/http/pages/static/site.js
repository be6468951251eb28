// What every page has: times in the reader's zone, confirmations, and parts that refresh themselves.
import { fetchPage, localiseTimes, replaceParts } from "./pages.js";

localiseTimes(document);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

async function keepFresh(id) {
  const warning = Object.assign(document.createElement("p"), { className: "banner error", role: "alert" });
  for (let part; (part = document.getElementById(id)).dataset.refresh; ) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * (part.dataset.seconds ?? 1)));
    if (document.hidden) continue;
    try {
      replaceParts(await fetchPage(part.dataset.refresh), [id]);
      warning.remove();
    } catch (error) {
      if (!warning.isConnected) part.before(warning);
      if (warning.textContent !== error.message) warning.textContent = error.message;
    }
  }
}

for (const { id } of document.querySelectorAll("[data-refresh]")) keepFresh(id);
