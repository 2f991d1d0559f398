// Starts the page, and keeps it in step with the URL.

import { byId, count, counted, html, onKeys, show } from "./dom.js";
import { describeSelection, setUpFilters, showFilters, stepScore } from "./filters.js";
import { grid, loadMore, setUpGrid, showGrid } from "./grid.js";
import { loadMarks, markCount, onMarks } from "./marks.js";
import { showCorrected, showNumbers } from "./numbers.js";
import { address, ask, clearProblem, go, isCompared, onChange, overview, select, showProblem, view } from "./view.js";
import { setUpViewer, showViewer } from "./viewer.js";

const SETTLED_BY = { user: "as given", file: "from the file", evidence: "by evidence", default: "by default" };

let shown = null; // the address that the numbers and the grid are for
let isUpdating = false;

/** One request at a time: a slider that moves faster than the server skips the views between. */
async function update() {
  if (isUpdating) return;
  isUpdating = true;
  document.body.setAttribute("aria-busy", "true");
  try {
    while (shown !== address("")) {
      const wanted = address("");
      if (view().show === "leak") byId("selection").textContent = "Comparing the photos…";
      const [summary, page] = await Promise.all([ask(`api/summary${wanted}`), ask(`api/cards${wanted}`)]).catch((error) => {
        shown = null;
        if (wanted !== address("")) return []; // the user has moved on
        showGrid({ cards: [], total: 0 });
        byId("selection").textContent = "";
        throw error;
      });
      if (!page) continue;
      shown = wanted;
      showGrid(page); // first, since it makes the browser lay out whatever has changed before
      showNumbers(summary);
      byId("selection").textContent = describeSelection(grid.total);
    }
  } finally {
    isUpdating = false;
    document.body.setAttribute("aria-busy", "false");
  }
  await showViewer();
}

/** A reload returns to the same cards, which the address does not name. */
async function keepPosition() {
  const scrollers = [document.scrollingElement, ...document.querySelectorAll("main, aside, aside .scroll")];
  const saved = JSON.parse(sessionStorage.getItem("position"));
  addEventListener("pagehide", () => {
    const position = { url: location.href, cards: grid.cards.length, tops: scrollers.map((each) => each.scrollTop) };
    sessionStorage.setItem("position", JSON.stringify(position));
  });
  if (saved?.url !== location.href) return;
  while (grid.cards.length < Math.min(saved.cards, grid.total)) await loadMore();
  scrollers.forEach((each, place) => (each.scrollTop = saved.tops[place]));
  await showViewer(); // it may now know its place among the cards
}

function decisionItem({ question, answer, by, note, input }) {
  return html("li", {}, input && `${input}: `, html("b", {}, `${question} ${answer}`), `, ${SETTLED_BY[by]}. `, note);
}

function showOverview() {
  const { truth, models, images, objects, protocol, reading, warnings } = overview;
  document.title = `${models.map((model) => model.name).join(", ")} on ${truth}`;
  byId("truth").textContent = truth;
  byId("scope").textContent = `${counted(images, "image")} · ${counted(objects, "object")} · ${protocol} rules`;
  byId("marks-file").textContent = overview.marks_file;
  byId("reading").hidden = !reading.length;
  show(byId("reading").querySelector("ul"), reading.map(decisionItem));
  byId("warnings").hidden = !warnings.length;
  byId("warnings").querySelector("summary").textContent = `${counted(warnings.length, "warning")} about these files`;
  show(byId("warnings").querySelector("ul"), warnings.map((warning) => html("li", {}, warning)));
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showProblem(event.reason);
});

async function start() {
  Object.assign(overview, await ask("api/overview"));
  showOverview();
  setUpFilters();
  setUpGrid();
  setUpViewer();
  byId("show-keys").onclick = () => byId("keys").showModal();
  byId("keys").onclick = ({ target }) => target === byId("keys") && byId("keys").close();
  for (const button of byId("review").children) button.onclick = () => select({ show: button.value });
  byId("to-numbers").onclick = () => scrollTo(0, 0);
  onKeys(document, {
    "[": () => stepScore(-1),
    "]": () => stepScore(1),
    "/": () => byId("filters").elements.file.focus(),
    s: () => select({ show: "suspect" }),
    "?": () => byId("keys").showModal(),
    a: () => go({ model: "A" }),
    b: () => isCompared() && go({ model: "B" }),
  });
  onMarks(() => (byId("show-marks").textContent = `Marks: ${count(markCount())}`));
  onMarks(showCorrected);
  onChange(clearProblem);
  onChange(showFilters);
  onChange(update);
  showFilters();
  await Promise.all([loadMarks(), update().then(keepPosition)]);
}

start();
