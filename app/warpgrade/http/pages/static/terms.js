// An assignment's form. A stored time is rewritten for the zone that is chosen, so it still names the same moment.
const { elements } = document.querySelector("[name=time_zone]").form;
const zone = elements.time_zone;
const isOffered = (name) => [...zone.list.options].some(({ value }) => value === name);

/** Such as 2030-03-01T23:59:00+01:00. */
function writtenIn(timeZone, moment) {
  const format = new Intl.DateTimeFormat("sv-SE", {
    timeZone, timeZoneName: "longOffset",
    year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit",
  });
  const [date, time, offset] = format.format(moment).split(" ");
  return `${date}T${time}${offset.replace("GMT", "").replace("−", "-") || "+00:00"}`;
}

const wallTime = (written) => written.slice(0, 19).replace(/:00$/, "");

zone.addEventListener("input", () => {
  if (!isOffered(zone.value)) return;
  for (const time of zone.form.querySelectorAll("[type=datetime-local]")) {
    const meant = elements[`${time.name}.meant`];
    if (!meant.value || time.value !== wallTime(meant.value)) continue; // it was typed, for whichever zone is chosen
    const value = writtenIn(zone.value, new Date(meant.value));
    meant.replaceWith(Object.assign(document.createElement("input"), { type: "hidden", name: meant.name, value }));
    time.value = wallTime(value);
  }
});

const rubric = document.getElementById("rubric");
Object.assign(rubric.querySelector("button"), { hidden: false }).addEventListener("click", () => {
  const rows = rubric.querySelector("tbody");
  const row = rows.appendChild(rows.lastElementChild.cloneNode(true));
  for (const input of row.querySelectorAll("input")) {
    input.value = "";
    input.ariaLabel &&= input.ariaLabel.replace(/\d+/, rows.children.length);
  }
  row.querySelector("[name=criterion_title]").focus();
});

const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
if ("ownZone" in zone.dataset && isOffered(own)) zone.value = own;
