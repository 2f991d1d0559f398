// A whole photo with its labels and detections, once for each model.

import * as camera from "./camera.js";
import { byId, count, html, onKeys, show, svg } from "./dom.js";
import { focusCard, grid, loadMore, open, subjectOf } from "./grid.js";
import { isMarked, kindFor, onMarks, toggleKind, toggleMark } from "./marks.js";
import { caption, draw, shapeAt, swatch, title, verdict } from "./shapes.js";
import { address, ask, go, isCompared, overview, shownModel, view } from "./view.js";

const SLACK = 4; // pixels of the screen: how far a click may move, or miss a tiny shape
const ZOOM_STEP = 1.5;
const LIST_ORDER = ["false_alarm", "miss", "missing", "hit", "found", "ignored"];

let photo = null; // as the server describes it
let opened = null; // the address of that description, and the shape that the URL names
let chosen = { model: 0, key: null };

const find = (model, key) => photo.panes[model].find((shape) => shape.key === key);
const chosenShape = () => find(chosen.model, chosen.key);
const placeInGrid = () =>
  grid.cards.findIndex((card) => card.image === Number(view().image) && subjectOf(card).key === view().shape);

/** A missing label that is a detection's box shows on that detection. */
function visible(model) {
  const shapes = photo.panes[model];
  const repeats = (mark) => shapes.some((each) => each.key[0] === "d" && String(each.box) === String(mark.box));
  const wanted = { o: () => byId("with-truth").checked, d: () => byId("with-detections").checked, m: (mark) => !repeats(mark) };
  const rank = (shape) => LIST_ORDER.indexOf(shape.outcome);
  return shapes.filter((shape) => wanted[shape.key[0]](shape)).sort((one, other) => rank(one) - rank(other));
}

function choose(model, shape) {
  chosen = { model, key: shape?.key ?? null };
  showChoice();
}

function showChoice() {
  const shape = chosenShape();
  const objectKey = shape?.partner ?? shape?.key;
  byId("panes").querySelectorAll("svg").forEach((canvas, model) => {
    canvas.classList.toggle("has-choice", Boolean(shape));
    for (const group of canvas.querySelectorAll(".shape")) {
      const own = find(model, group.dataset.shape);
      const isChosen = model === chosen.model && own === shape;
      group.classList.toggle("chosen", isChosen);
      group.classList.toggle("related", Boolean(shape) && !isChosen && (own.partner ?? own.key) === objectKey && objectKey[0] === "o");
    }
    const inFront = [...canvas.querySelectorAll(".related"), ...canvas.querySelectorAll(".chosen")];
    canvas.querySelectorAll("text").forEach((text) => text.remove());
    canvas.append(...inFront, ...inFront.map((group) => caption(find(model, group.dataset.shape))));
  });
  const markButton = (each) => {
    const text = kindFor(each) === "wrong" ? `The label ${each.name} is wrong (w)` : `A label ${each.name} is missing (m)`;
    const onclick = () => toggleMark(photo.image, each);
    return html("button", { "data-key": kindFor(each), "aria-pressed": isMarked(photo.image, each), onclick }, text);
  };
  show(
    byId("chosen"),
    shape
      ? [html("h3", {}, swatch(shape.outcome), title(shape)), html("p", {}, verdict(shape)), markable().map(markButton)]
      : html("p", { class: "note" }, "Click a shape to choose it. Drag to move, and scroll to zoom."),
  );
  const entry = (each, model) =>
    html(
      "button",
      { "data-key": `${model}${each.key}`, "aria-pressed": model === chosen.model && each === shape, onclick: () => choose(model, each) },
      html("span", { class: "name" }, swatch(each.outcome), title(each), isMarked(photo.image, each) && html("mark", {}, kindFor(each))),
      html("span", { class: "verdict" }, verdict(each)),
    );
  const list = (_, model) => [isCompared() && html("h3", { class: `model-${model}` }, "AB"[model]), visible(model).map((each) => entry(each, model))];
  show(byId("shapes"), photo.panes.flatMap(list));
  byId("shapes").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
}

/** The chosen shape and the label that it is about, as far as they can be marked. */
function markable() {
  const shape = chosenShape();
  return [shape, shape && find(chosen.model, shape.partner)].filter((each) => each && kindFor(each));
}

function showTip(event, shape) {
  const tip = byId("tip");
  tip.hidden = !shape;
  if (!shape) return;
  show(tip, html("b", {}, title(shape)), html("span", {}, verdict(shape)));
  Object.assign(tip.style, { left: `${event.clientX + 14}px`, top: `${event.clientY + 16}px` });
}

function markDrawn(box) {
  const name = byId("drawn-class").value;
  toggleMark(photo.image, { key: "m", outcome: "missing", name, box: box.map((side) => Number(side.toFixed(2))) });
}

/** A click chooses, a drag moves the photo, and a drag with Shift draws a missing label. */
function followPointer(canvas, model) {
  const outline = svg("rect", { class: "drawing" });
  const under = ({ x, y, pixel }) => shapeAt(visible(model), x, y, SLACK * pixel);
  const spanned = (from, to) => [Math.min(from.x, to.x), Math.min(from.y, to.y), Math.abs(to.x - from.x), Math.abs(to.y - from.y)];
  let drag = null;
  canvas.append(outline);
  canvas.onpointerdown = (event) => {
    drag = { from: camera.locate(event, canvas), event, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const at = camera.locate(event, canvas);
    showTip(event, !drag && under(at));
    if (!drag) return;
    drag.hasMoved ||= Math.hypot(event.clientX - drag.event.clientX, event.clientY - drag.event.clientY) > SLACK;
    if (drag.event.shiftKey) spanned(drag.from, at).forEach((side, place) => outline.setAttribute(["x", "y", "width", "height"][place], side));
    else if (drag.hasMoved) camera.pan(at.x - drag.from.x, at.y - drag.from.y);
  };
  canvas.onpointerup = (event) => {
    const at = camera.locate(event, canvas);
    if (drag && !drag.hasMoved) choose(model, under(at));
    else if (drag?.event.shiftKey) markDrawn(spanned(drag.from, at));
    drag = null;
  };
  canvas.onpointerleave = (event) => showTip(event, null);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const { x, y } = camera.locate(event, canvas);
    camera.zoom(ZOOM_STEP ** Math.max(-1, Math.min(1, -event.deltaY / 120)), x, y);
  };
}

/** With no photo and no stated size, the canvas is as large as what is on it. */
function size() {
  const reach = (axis) => Math.max(1, ...photo.panes.flat().map(({ box }) => box[axis] + box[axis + 2]));
  return photo.frame ?? [reach(0) * 1.05, reach(1) * 1.05];
}

function showPanes() {
  const [width, height] = size();
  const pane = (_, model) => {
    const picture = svg("image", { href: `photo/${photo.image}`, width, height, preserveAspectRatio: "none" });
    const canvas = svg("svg", {}, picture, visible(model).toReversed().map(draw));
    followPointer(canvas, model);
    const heading = html("figcaption", {}, html("b", { class: `letter model-${model}` }, "AB"[model]), overview.models[model].name);
    return html("figure", {}, isCompared() && heading, canvas);
  };
  show(byId("panes"), photo.panes.map(pane));
  camera.aim();
  showChoice();
}

export async function showViewer() {
  const dialog = byId("viewer");
  const { image, shape } = view();
  if (image === undefined) {
    opened = null;
    return dialog.close();
  }
  const source = address(`api/image/${encodeURIComponent(image)}`);
  if (opened?.source !== source || opened?.shape !== shape) {
    const wanted = (opened = { source, shape });
    const answer = await ask(source);
    if (opened !== wanted) return;
    [photo, chosen] = [answer, { model: shownModel(), key: shape }];
    camera.frame(...size());
    if (chosenShape()) camera.closeIn(chosenShape().box, 0.15);
    byId("drawn-class").value = chosenShape()?.name ?? view().class ?? overview.classes[0];
    byId("photo-problem").textContent = photo.problem ? `No photo: ${photo.problem}` : "";
    if (!dialog.open) dialog.showModal();
    showPanes();
  }
  const place = placeInGrid();
  if (photo) show(byId("viewer-file"), photo.file, place >= 0 && html("small", {}, `${count(place + 1)} of ${count(grid.total)}`));
}

async function step(steps) {
  const place = placeInGrid() + steps;
  if (place >= grid.cards.length && place < grid.total) await loadMore();
  if (grid.cards[place]) open(grid.cards[place], { replace: true });
}

function stepShape(steps) {
  const all = photo.panes.flatMap((_, model) => visible(model).map((shape) => [model, shape]));
  const place = all.findIndex(([model, shape]) => model === chosen.model && shape.key === chosen.key);
  if (all.length) choose(...all.at((place + steps) % all.length));
}

export function setUpViewer() {
  const dialog = byId("viewer");
  const zoomToShape = () => chosenShape() && camera.closeIn(chosenShape().box, 0.6);
  const controls = {
    previous: [() => step(-1), "ArrowLeft"],
    next: [() => step(1), "ArrowRight"],
    "zoom-in": [() => camera.zoom(ZOOM_STEP), "+", "="],
    "zoom-out": [() => camera.zoom(1 / ZOOM_STEP), "-"],
    "zoom-whole": [camera.showWhole, "0"],
    "zoom-shape": [zoomToShape, "z"],
    "with-truth": [showPanes, "l"],
    "with-detections": [showPanes, "d"],
    close: [() => dialog.close()],
  };
  const keys = {
    ArrowDown: () => stepShape(1),
    ArrowUp: () => stepShape(-1),
    w: () => toggleKind("wrong", photo.image, markable()),
    m: () => toggleKind("missing", photo.image, markable()),
  };
  for (const [id, [action, ...shortcuts]] of Object.entries(controls)) {
    byId(id).onclick = () => void action();
    for (const key of shortcuts) keys[key] = () => byId(id).click();
  }
  onKeys(dialog, keys);
  dialog.onclose = () => {
    const place = placeInGrid();
    if ("image" in view() && !dialog.open) go({ image: null, shape: null });
    focusCard(place);
  };
  show(byId("drawn-class"), overview.classes.map((name) => html("option", { value: name }, name)));
  onMarks(async () => {
    if (!dialog.open) return;
    const wanted = opened;
    const answer = await ask(wanted.source);
    if (opened !== wanted) return;
    photo = answer;
    showPanes();
  });
}
