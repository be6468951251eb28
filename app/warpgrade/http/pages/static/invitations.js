// A download leaves its page as it was, so a later press would pass for a retry, and get the earlier file.
import { ask, element, fetchPage, renewFormKeys, replaceParts, say, sayFailure } from "./pages.js";

document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("#invitations") && event.preventDefault());

document.addEventListener("submit", async (event) => {
  const [form, part] = [event.target, event.target.closest("#invitations")];
  if (!part || event.defaultPrevented) return;
  event.preventDefault();
  if (part.ariaBusy) return;
  part.ariaBusy = "true";
  try {
    const file = new Blob([(await ask(form.action, new FormData(form))).text], { type: "text/csv" });
    Object.assign(element("a", ""), { href: URL.createObjectURL(file), download: "invitations.csv" }).click();
    renewFormKeys();
    say();
  } catch (error) {
    sayFailure(error, "");
    // Until it has had an answer, the form must stay the same one.
    if (error.status !== 409) return (part.ariaBusy = null);
  }
  await fetchPage(part.dataset.page).then((page) => replaceParts(page, [part.id]), () => {});
  part.ariaBusy = null;
});
