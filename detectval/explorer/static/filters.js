// The controls that change the view, and the words for what the grid holds.

import { byId, counted, fixed, html, percent, show } from "./dom.js";
import { address, ask, go, isCompared, overview, score, select, shownModel, view } from "./view.js";

// For each kind of selection: its name in the menu, and what one and several of it are called.
const SELECTIONS = {
  mistake: ["mistakes", "mistake", "mistakes"],
  false_alarm: ["false alarms", "false alarm", "false alarms"],
  miss: ["misses", "miss", "misses"],
  hit: ["hits", "hit", "hits"],
  ignored: ["not scored", "detection that is not scored", "detections that are not scored"],
  all: ["everything", "detection or miss", "detections and misses"],
  lost: ["only A finds", "object that only A finds", "objects that only A finds"],
  gained: ["only B finds", "object that only B finds", "objects that only B finds"],
  suspect: ["suspect labels", "suspect label", "suspect labels"],
  leak: ["leaked images", "leaked pair", "leaked pairs"],
  marked: ["marks", "mark", "marks"],
  cell: ["a confusion"],
};
const ORDERS = { confident: "most confident", unsure: "least confident", large: "largest", small: "smallest", file: "by image" };
const FILTERS = ["show", "class", "error", "size", "slice", "file", "truth", "predicted", "order"];
const SLIDER_STEPS = 100;

const fields = () => byId("filters").elements;
export const isReview = () => ["suspect", "leak", "marked"].includes(view().show);
const defaults = () => ({ show: "mistake", order: "confident", iou: overview.iou });
const scoreStep = () => (Math.ceil(overview.score_range[1]) - Math.floor(overview.score_range[0])) / SLIDER_STEPS;

function offer(name, options) {
  show(fields()[name], options.map(([value, text]) => html("option", { value }, text)));
  fields()[name].closest("label").hidden = options.length < 2;
}

export function stepScore(steps) {
  const { min, max } = byId("score-slider");
  go({ score: Number(Math.min(Math.max(score() + steps * scoreStep(), min), max).toFixed(6)) }, { replace: true });
}

async function findThreshold(precision) {
  const found = await ask(address("api/threshold", { precision }));
  const reached = `Score ${found.score_threshold} gives precision ${percent(found.precision)} at recall ${percent(found.recall)}.`;
  if (found.score_threshold !== null) go({ score: found.score_threshold });
  const unreached = precision === null ? "Nothing here is hit." : `No score gives a precision of ${percent(precision)} here.`;
  byId("target-answer").textContent = found.score_threshold === null ? unreached : reached;
}

export function setUpFilters() {
  const any = (names) => [["", "any"], ...names.map((name) => [name, name])];
  const kinds = Object.entries(SELECTIONS).filter(([key]) => isCompared() || !["lost", "gained"].includes(key));
  offer("show", kinds.map(([key, [text]]) => [key, text]));
  fields().show.querySelector("[value=cell]").hidden = true; // chosen in the matrix
  offer("class", any(overview.classes.toSorted((one, other) => one.localeCompare(other, "en", { numeric: true }))));
  offer("error", any(Object.keys(overview.errors)));
  offer("size", any(overview.sizes));
  offer("slice", any(overview.slices));
  offer("iou", overview.ious.map((iou) => [iou, Number(iou.toFixed(4))]));
  offer("order", Object.entries(ORDERS));
  byId("similarity").textContent = overview.similarity;

  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("filters").oninput = ({ target: { name, value } }) => {
    if (name === "show" || name === "error") select({ [name]: value || null });
    else go({ [name]: value || null }, { replace: name === "file" });
  };
  byId("clear").onclick = () => go(Object.fromEntries(FILTERS.map((key) => [key, null])));

  const [low, high] = overview.score_range;
  Object.assign(byId("score-slider"), { min: Math.floor(low), max: Math.ceil(high), step: scoreStep() });
  byId("score-slider").oninput = ({ target }) => go({ score: target.value }, { replace: true });
  byId("score").onchange = ({ target }) => go({ score: target.value || null });
  byId("best-f1").onclick = () => findThreshold(null);
  byId("target").onsubmit = (event) => {
    event.preventDefault();
    findThreshold(byId("precision").valueAsNumber / 100);
  };
}

export function showFilters() {
  const current = { ...defaults(), ...view() };
  for (const field of fields()) {
    if (field.value !== String(current[field.name] ?? "")) field.value = current[field.name] ?? "";
  }
  byId("score").value = byId("score-slider").value = score();
  byId("target-answer").textContent = "";
  byId("clear").hidden = !FILTERS.some((key) => key in view());
  byId("export").href = address("selection.csv");
  fields().error.disabled = fields().order.disabled = isReview();
  byId("queue-keys").hidden = !["suspect", "leak"].includes(current.show);
  const model = ({ name, ap }, place) =>
    html(
      "button",
      { "data-key": `model ${place}`, "aria-pressed": place === shownModel(), onclick: () => go({ model: "AB"[place] }) },
      isCompared() && html("b", { class: `model-${place}` }, "AB"[place]),
      name,
      html("small", {}, `AP ${fixed(ap, 3)}`),
    );
  show(byId("models"), overview.models.map(model));
}

/** A cell of the confusion matrix, where null is the background. */
export function describeCell(total, truth, predicted) {
  if (!truth) return `${counted(total, "detection")} of ${predicted}, paired with no label`;
  if (!predicted) return `${counted(total, "label")} of ${truth}, paired with no detection`;
  return `${counted(total, "case")} labelled ${truth}, detected as ${predicted}`;
}

export function describeSelection(total) {
  const { show: kind = "mistake", class: name, error, truth, predicted } = view();
  if (kind === "cell") return describeCell(total, truth, predicted);
  const what = counted(total, ...SELECTIONS[kind].slice(1));
  if (kind === "leak") return what;
  return `${what}${name ? ` of ${name}` : ""}${error ? `: ${overview.errors[error]}` : ""}`;
}
