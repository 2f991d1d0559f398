// Starts the page, and keeps it in step with the URL.

import { byId, count, counted, html, onKeys, show } from "./dom.js";
import { describeSelection, setUpFilters, showFilters, stepScore } from "./filters.js";
import { grid, setUpGrid, showGrid } from "./grid.js";
import { loadMarks, markCount, onMarks } from "./marks.js";
import { showNumbers } from "./numbers.js";
import { address, ask, go, isCompared, onChange, overview, refresh, select } from "./view.js";
import { setUpViewer, showViewer } from "./viewer.js";

const SETTLED_BY = { user: "as given", file: "from the file", evidence: "by evidence", default: "by default" };

let shown = null; // the address that the numbers and the grid are for
let isUpdating = false;

function showProblem(error) {
  show(byId("problem"), error.message, " ", html("a", { href: "." }, "Start over"));
  byId("problem").hidden = false;
  byId("photo-problem").textContent = error.message;
}

/** One request at a time: a slider that moves faster than the server skips the views between. */
async function update() {
  if (isUpdating) return;
  isUpdating = true;
  document.body.setAttribute("aria-busy", "true");
  try {
    while (shown !== address("")) {
      shown = address("");
      const [summary, page] = await Promise.all([ask(`api/summary${shown}`), ask(`api/cards${shown}`)]);
      byId("problem").hidden = true;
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
  byId("show-marks").onclick = () => select({ show: "marked" });
  onKeys(document, {
    "[": () => stepScore(-1),
    "]": () => stepScore(1),
    "/": () => byId("filters").elements.file.focus(),
    "?": () => byId("keys").showModal(),
    a: () => go({ model: "A" }),
    b: () => isCompared() && go({ model: "B" }),
  });
  onMarks(() => (byId("show-marks").textContent = `Marks: ${count(markCount())}`));
  onChange(showFilters);
  onChange(update);
  refresh();
  await loadMarks();
}

start();
