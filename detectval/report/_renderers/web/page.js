"use strict";
const alphabet = new Intl.Collator(undefined, { numeric: true });
const NUMBER = /^[-+]?\d[\d,]*(\.\d+)?(e[-+]?\d+)?(%|\s|$)/; // and perhaps its interval or unit

// Undefined values stay last, whichever way a column is sorted.
function sortBy(header) {
  const table = header.closest("table");
  const rows = Array.from(table.tBodies[0].rows, (row) => {
    const text = row.cells[header.cellIndex].textContent;
    return { row, text, number: parseFloat(text.replaceAll(",", "")), isUndefined: text === "-" || text === "" };
  });
  const areNumbers = rows.every((each) => each.isUndefined || NUMBER.test(each.text));
  const before = header.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : !areNumbers || header.cellIndex === 0;
  const sign = ascending ? 1 : -1;
  rows.sort((a, b) =>
    a.isUndefined - b.isUndefined ||
    sign * (areNumbers ? a.number - b.number : alphabet.compare(a.text, b.text)));
  table.tBodies[0].append(...rows.map((each) => each.row));
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
}

for (const header of document.querySelectorAll("th:has(button)")) {
  header.addEventListener("click", () => sortBy(header));
}

for (const filter of document.querySelectorAll("input[type=search]")) {
  filter.hidden = false;
  filter.addEventListener("input", () => {
    const card = filter.closest("article"), wanted = filter.value.trim().toLowerCase();
    const rows = Array.from(card.querySelectorAll("tbody tr"));
    for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    card.querySelector(".no-match").hidden = rows.some((row) => !row.hidden);
  });
}

// A table that goes on to the right says so, since a phone shows no scroll bar.
for (const box of document.querySelectorAll(".scroll")) {
  const hint = Object.assign(document.createElement("p"), { className: "hint", textContent: "Scroll for more columns →" });
  const update = () => {
    hint.hidden = box.scrollWidth <= box.clientWidth + 1;
    box.classList.toggle("cut", box.scrollLeft + box.clientWidth < box.scrollWidth - 1);
  };
  box.before(hint);
  box.addEventListener("scroll", update);
  new ResizeObserver(update).observe(box);
}

// The counts were taken in Python at each of the slider's stops. This only looks them up.
for (const readout of document.querySelectorAll(".readout")) {
  const { scores, start, rows } = JSON.parse(readout.dataset.counts);
  const [chooser, slider, target] = readout.querySelectorAll("select, input");
  const rate = (part, whole) => (whole ? (part / whole).toFixed(3) : "-");
  const show = () => {
    const [, objects, hits, alarms] = rows[chooser.selectedIndex];
    const [tp, fp] = [hits[slider.value], alarms[slider.value]];
    const counts = [tp, fp, objects - tp].map((count) => count.toLocaleString("en"));
    const rates = [rate(tp, tp + fp), rate(tp, objects), rate(2 * tp, tp + fp + objects)];
    const values = [scores[slider.value], ...counts, ...rates];
    readout.querySelectorAll("output").forEach((output, at) => (output.value = values[at]));
  };
  // The most recall at that precision and, among equals, the highest threshold.
  const seek = () => {
    const [, , hits, alarms] = rows[chooser.selectedIndex];
    const reaches = (at) => hits[at] > 0 && hits[at] / (hits[at] + alarms[at]) >= target.valueAsNumber;
    const lowest = scores.findIndex((_, at) => reaches(at));
    if (lowest >= 0) slider.value = hits.lastIndexOf(hits[lowest]);
    const isPercentage = target.valueAsNumber > 1;
    readout.querySelector(".percentage").hidden = !isPercentage;
    readout.querySelector(".unreached").hidden = lowest >= 0 || target.value === "" || isPercentage;
    show();
  };
  chooser.append(...rows.map(([name, objects]) => new Option(`${name} (${objects.toLocaleString("en")})`)));
  slider.max = scores.length - 1;
  slider.value = Math.max(scores.findIndex((score) => score >= start), 0);
  slider.addEventListener("input", () => { target.value = ""; seek(); });
  for (const control of [chooser, target]) control.addEventListener("input", seek);
  show();
}

for (const key of document.querySelectorAll(".key")) {
  key.addEventListener("change", () => {
    const off = Array.from(key.querySelectorAll("input:not(:checked)"), (box) => box.value);
    for (const group of key.closest("article").querySelectorAll(".frame svg > g")) {
      group.classList.toggle("off", off.some((name) => group.classList.contains(name)));
    }
  });
}

for (const figure of document.querySelectorAll(".gallery figure")) {
  const zoom = () => {
    figure.classList.toggle("large");
    // Both of a pair grow, or the later pairs would slip by one place.
    if (figure.matches(".pairs > :nth-child(odd)")) figure.nextElementSibling?.classList.toggle("large");
    if (figure.matches(".pairs > :nth-child(even)")) figure.previousElementSibling.classList.toggle("large");
    figure.scrollIntoView({ block: "nearest" });
  };
  figure.addEventListener("click", zoom);
  figure.addEventListener("keydown", (event) => event.key === "Enter" && zoom());
}
