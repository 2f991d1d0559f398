"use strict";
const alphabet = new Intl.Collator(undefined, { numeric: true });

// Undefined values stay last, whichever way a column is sorted.
function sortBy(header) {
  const table = header.closest("table");
  const isText = header.classList.contains("text");
  const before = header.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : isText;
  const sign = ascending ? 1 : -1;
  const rows = Array.from(table.tBodies[0].rows, (row) => {
    const text = row.cells[header.cellIndex].textContent;
    return { row, text, number: isText ? NaN : parseFloat(text.replaceAll(",", "")) };
  });
  rows.sort((a, b) =>
    isNaN(a.number) - isNaN(b.number) ||
    sign * (isNaN(a.number) ? alphabet.compare(a.text, b.text) : a.number - b.number));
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
    const wanted = filter.value.trim().toLowerCase();
    for (const row of filter.closest("article").querySelectorAll("tbody tr")) {
      row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    }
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

for (const key of document.querySelectorAll(".key")) {
  key.addEventListener("change", () => {
    const off = Array.from(key.querySelectorAll("input:not(:checked)"), (box) => box.value);
    for (const group of key.closest("article").querySelectorAll(".frame g")) {
      group.classList.toggle("off", off.some((name) => group.classList.contains(name)));
    }
  });
}

for (const figure of document.querySelectorAll(".gallery figure")) {
  const zoom = () => {
    figure.classList.toggle("large");
    figure.scrollIntoView({ block: "nearest" });
  };
  figure.addEventListener("click", zoom);
  figure.addEventListener("keydown", (event) => event.key === "Enter" && zoom());
}
