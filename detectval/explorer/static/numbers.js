// The side panel. Every number in it is a button that fills the grid with what it counts.

import { byId, compact, count, counted, fixed, html, percent, show } from "./dom.js";
import { showCurves } from "./curve.js";
import { describeCell } from "./filters.js";
import { ask, go, isCompared, overview, select, shownModel, view } from "./view.js";

const COUNTS = { tp: "hit", fp: "false_alarm", fn: "miss" };
const CLASS_COLUMNS = { name: "class", ap: "AP", tp: "TP", fp: "FP", fn: "FN", precision: "P", recall: "R" };
const MOST_CLASS_ROWS = 200; // more would slow the slider; sorting and the class filter reach the others
let latestRequest = null;

function link(changes, attributes, ...content) {
  const current = { show: "mistake", model: "A", ...view() };
  const isCurrent = Object.entries(changes).every(([key, value]) => (current[key] ?? null) === value);
  const button = { "data-key": JSON.stringify(changes), "aria-pressed": isCurrent, onclick: () => select(changes) };
  return html("button", { class: "link", ...button, ...attributes }, content);
}

export function showNumbers(summary) {
  showCounts(summary);
  showCurves(summary);
  showErrors(summary);
  showClasses(summary.classes);
  showConfusion(summary.confusion);
}

function showCounts({ counts, changes }) {
  const heads = ["TP", "FP", "FN", "precision", "recall", "F1"];
  const row = (own, place) => {
    const model = isCompared() ? { model: "AB"[place] } : {};
    return html(
      "tr",
      {},
      isCompared() && html("th", { class: `model-${place}` }, "AB"[place]),
      Object.entries(COUNTS).map(([key, outcome]) =>
        html("td", { class: key }, link({ show: outcome, error: null, ...model }, {}, count(own[key]))),
      ),
      ["precision", "recall", "f1"].map((key) => html("td", { class: key }, percent(own[key]))),
    );
  };
  show(byId("counts"), html("tr", {}, isCompared() && html("td"), heads.map((head) => html("th", {}, head))), counts.map(row));
  show(
    byId("changes"),
    isCompared() && [
      link({ show: "lost" }, {}, `Only A finds ${count(changes.lost)}`),
      link({ show: "gained" }, {}, `Only B finds ${count(changes.gained)}`),
    ],
  );
}

/** A bar is as long as its cost in AP, since the commonest type need not be the costliest. */
function showErrors({ errors, error_costs: costs }) {
  const most = Math.max(1e-9, ...Object.values(costs));
  const bar = ([error, cost]) =>
    link(
      { error },
      { class: "bar", title: overview.errors[error] },
      html("span", {}, error),
      html("span", {}, html("i", { class: error === "missed" ? "fn" : "fp", style: { width: `${(100 * Math.max(cost, 0)) / most}%` } })),
      html("b", {}, fixed(cost, 3)),
      html("span", { class: "count" }, count(errors[error])),
    );
  const head = html("p", { class: "bar note" }, html("span"), html("span"), html("b", {}, "AP cost"), html("span", { class: "count" }, "mistakes"));
  show(byId("errors"), head, Object.entries(costs).sort((one, other) => other[1] - one[1]).map(bar));
  byId("error-iou").textContent = `${overview.similarity} ${fixed(Number(view().iou ?? overview.iou))}`;
}

/** Each model's AP before and after the marks. */
export async function showCorrected() {
  const request = (latestRequest = ask("api/corrected"));
  const { corrections, aps, caveat, problems } = await request;
  if (request !== latestRequest) return;
  const change = (ap, place) =>
    html(
      "p",
      {},
      isCompared() && html("b", { class: `model-${place}` }, `${"AB"[place]} `),
      `AP ${fixed(overview.models[place].ap, 3)} before the marks, `,
      html("b", {}, fixed(ap, 3)),
      " after",
    );
  const notes = [corrections && `Marks: ${corrections}. ${caveat}`, ...problems.map((problem) => `Not scored: ${problem}.`)];
  show(byId("corrected"), aps.map(change), notes.map((note) => html("p", { class: "note" }, note)));
}

function showClasses(classes) {
  const aps = new Map(Object.entries(overview.models[shownModel()].class_aps));
  const order = view().sort ?? "-fn"; // a column, after a minus if it falls
  const [column, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
  const rows = classes.map((each) => ({ ...each, ap: aps.get(each.name) ?? null }));
  const compare = (one, other) => (column === "name" ? one.localeCompare(other, "en", { numeric: true }) : one - other);
  rows.sort((one, other) => (one[column] === null) - (other[column] === null) || sign * compare(one[column], other[column]));

  const head = ([key, name]) => {
    const sort = () => {
      const falls = key === column ? sign > 0 : key in COUNTS;
      go({ sort: falls ? `-${key}` : key }, { replace: true });
      showClasses(classes);
    };
    const direction = key === column ? (sign > 0 ? "ascending" : "descending") : null;
    return html("th", { "aria-sort": direction }, html("button", { class: "link", "data-key": key, onclick: sort }, name));
  };
  const row = (each) => {
    const isChosen = view().class === each.name;
    const choose = { class: "link", "data-key": `class ${each.name}`, onclick: () => go({ class: isChosen ? null : each.name }) };
    return html(
      "tr",
      { class: isChosen ? "chosen" : null },
      html("th", {}, html("button", choose, each.name)),
      html("td", {}, fixed(each.ap)),
      Object.entries(COUNTS).map(([key, outcome]) =>
        html("td", {}, link({ class: each.name, show: outcome }, {}, count(each[key]))),
      ),
      html("td", {}, fixed(each.precision)),
      html("td", {}, fixed(each.recall)),
    );
  };
  const listed = rows.filter((each, place) => place < MOST_CLASS_ROWS || each.name === view().class);
  const rest = rows.length - listed.length;
  show(
    byId("classes"),
    html("thead", {}, html("tr", {}, Object.entries(CLASS_COLUMNS).map(head))),
    html("tbody", {}, listed.map(row)),
    rest > 0 && html("caption", { class: "note" }, `${counted(rest, "more class", "more classes")} follow in this order.`),
  );
}

function showConfusion({ names, counts, left_out: leftOut }) {
  const called = (name) => name ?? "none";
  const isMixUp = (row, column) => row !== column && names[row] !== null && names[column] !== null;
  const most = Math.max(1, ...counts.flatMap((line, row) => line.filter((_, column) => isMixUp(row, column))));
  const cell = (number, row, column) => {
    if (!number) return html("td");
    const [truth, predicted] = [names[row], names[column]];
    const kind = row === column ? "right" : isMixUp(row, column) ? "mixed" : "background";
    const style = kind === "mixed" ? { backgroundColor: `rgb(213 94 0 / ${0.15 + (0.5 * number) / most})` } : {};
    const title = describeCell(number, truth, predicted);
    return html("td", { class: kind, style }, link({ show: "cell", truth, predicted }, { title }, compact(number)));
  };
  // Columns are numbered, since names that share a beginning would look alike when cut short.
  const number = (place) => (names[place] === null ? "–" : place + 1);
  show(
    byId("confusion"),
    html("tr", {}, html("td", { class: "corner" }), names.map((name, place) => html("th", { title: called(name) }, number(place)))),
    counts.map((line, row) =>
      html(
        "tr",
        {},
        html("th", { scope: "row" }, called(names[row]), " ", html("small", {}, number(row))),
        line.map((each, column) => cell(each, row, column)),
      ),
    ),
  );
  const note = `These are the most confused. Choose one of the ${count(leftOut)} other classes to see its own.`;
  byId("confusion-note").textContent = leftOut ? note : "";
}
