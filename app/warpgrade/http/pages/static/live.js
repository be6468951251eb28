// Shows a submission's way through the queue and its cases, until it is graded.
import { element } from "./pages.js";

const RETRY_MS = 2000;

/** Returns the element that shows it. `onLost` is called each time that the stream breaks. */
export function follow(url, { onDone, onLost, onBack }) {
  const title = element("h2", "", "Waiting");
  const detail = element("p", "", "It is stored, and will be graded even if you leave.");
  const cases = element("ul", "live-cases");
  const header = element("header", "outcome busy", title, detail);
  const show = (heading, text) => ([title.textContent, detail.textContent] = [heading, text]);
  const handlers = {
    place: ({ place }) => show("Waiting", `Place ${place} in the queue.`),
    queued({ retry_seconds }) {
      const trouble = "The grader had trouble of its own, and tries again by itself. That costs you nothing.";
      show("Waiting", retry_seconds ? trouble : "It is stored, and will be graded even if you leave.");
      cases.replaceChildren();
    },
    running() {
      show("Grading", "Each case shows as it finishes.");
      cases.replaceChildren();
    },
    case({ name, passed, skipped }) {
      const [kind, word] = !passed ? ["bad", "failed"] : skipped ? ["plain", "skipped"] : ["good", "passed"];
      cases.append(element("li", `chip ${kind}`, `${name} ${word}`));
    },
    done() {
      stream.close();
      header.classList.remove("busy");
      show("Graded", "The report is on its way.");
      onDone();
    },
  };
  let stream;
  function connect() {
    stream = new EventSource(url);
    for (const [kind, handle] of Object.entries(handlers)) {
      stream.addEventListener(kind, (event) => handle(JSON.parse(event.data)));
    }
    stream.onopen = onBack;
    stream.onerror = () => {
      stream.close(); // browsers give up after an error status, so the retry is ours
      setTimeout(connect, RETRY_MS);
      onLost();
    };
  }
  connect();
  return element("div", "report", header, cases);
}
