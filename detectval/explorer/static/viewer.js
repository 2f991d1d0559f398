// A whole photo with its labels and detections, once for each model.

import * as camera from "./camera.js";
import { byId, count, html, onKeys, show, svg } from "./dom.js";
import { cancelDrawing, drawBox, drawByKey, finishDrawing, showDrawing } from "./drawing.js";
import { focusCard, grid, loadMore, open, subjectOf } from "./grid.js";
import { amend, askClass, effect, isProposal, kindFor, markOn, onMarks, setMark, toggleKind } from "./marks.js";
import { followPointer } from "./pointer.js";
import { caption, draw, shapeAt, swatch, title, verdict } from "./shapes.js";
import { address, ask, go, isCompared, overview, shownModel, view } from "./view.js";

const LIST_ORDER = ["suspect", "new", "marked", "false_alarm", "miss", "hit", "found", "ignored"];

let photo = null; // as the server describes it
let opened = null; // the address of that description
let chosen = { model: 0, key: null };
let lastClass = null; // of the label that was drawn last

const find = (model, key) => photo.panes[model].find((shape) => shape.key === key);
const chosenShape = () => find(chosen.model, chosen.key);
const placeInGrid = () =>
  grid.cards.findIndex((card) => card.image === Number(view().image) && subjectOf(card).key === view().shape);

/** A mark shows on the label or detection that it is about, unless it was opened by itself. */
function visible(model) {
  const shapes = photo.panes[model];
  const repeats = (mark) => shapes.some((each) => each.outcome !== "marked" && each.name === mark.name && String(each.box) === String(mark.box));
  const wanted = {
    o: () => byId("with-truth").checked,
    d: () => byId("with-detections").checked,
    m: (mark) => mark.key === view().shape || !repeats(mark),
  };
  const rank = (shape) => LIST_ORDER.indexOf(shape.outcome);
  return shapes.filter((shape) => wanted[shape.key[0]]?.(shape) ?? true).sort((one, other) => rank(one) - rank(other));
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
      group.classList.toggle("related", Boolean(shape) && !isChosen && (own.partner ?? own.key) === objectKey && objectKey[0] !== "d");
    }
    const inFront = [...canvas.querySelectorAll(".related"), ...canvas.querySelectorAll(".chosen")];
    canvas.querySelectorAll("text").forEach((text) => text.remove());
    canvas.append(...inFront, ...inFront.map((group) => caption(find(model, group.dataset.shape))), canvas.querySelector(".drawing"));
  });
  const button = ([key, [text, onclick, isPressed]]) =>
    html("button", { "data-key": key, "aria-pressed": isPressed, onclick }, text, " ", html("kbd", {}, key));
  const badge = (each) => markOn(photo.image, each) && html("mark", {}, effect(markOn(photo.image, each)));
  show(
    byId("chosen"),
    shape
      ? [html("h3", {}, swatch(shape.outcome), title(shape), badge(shape)), html("p", {}, verdict(shape))]
      : html("p", { class: "note" }, "Click a shape to choose it. Drag to move, and scroll to zoom."),
  );
  show(byId("actions"), Object.entries(actions()).filter(([, action]) => action).map(button));
  const entry = (each, model) =>
    html(
      "button",
      { "data-key": `${model}${each.key}`, "aria-pressed": model === chosen.model && each === shape, onclick: () => choose(model, each) },
      html("span", { class: "name" }, swatch(each.outcome), title(each), badge(each)),
      html("span", { class: "verdict" }, verdict(each)),
    );
  const list = (_, model) => [isCompared() && html("h3", { class: `model-${model}` }, "AB"[model]), visible(model).map((each) => entry(each, model))];
  show(byId("shapes"), photo.panes.flatMap(list));
  const pressed = byId("shapes").querySelector("[aria-pressed=true]");
  if (pressed) reveal(pressed, byId("shapes"));
}

/** Scrolls only the list. `scrollIntoView` would also push the buttons above it off a small screen. */
function reveal(entry, list) {
  list.scrollTop = Math.min(Math.max(list.scrollTop, entry.offsetTop + entry.offsetHeight - list.clientHeight), entry.offsetTop);
}

/** The chosen shape and the label that it is about, as far as they can be marked. */
function markable() {
  const shape = chosenShape();
  return [shape, shape && find(chosen.model, shape.partner)].filter((each) => each && kindFor(each));
}

/** What can be done with the chosen shape, by key: the button's text, its action, and whether it is in force. */
function actions() {
  const [image, shape, shapes] = [photo.image, chosenShape(), markable()];
  const mark = shape && markOn(image, shape);
  // A detection cannot be changed, unless it is marked as a missing label. Its label can.
  const target = shapes.find((each) => !each.key.startsWith("d") || markOn(image, each)?.kind === "missing");
  const thenNext = (saved) => Promise.all([saved, isProposal(shape) && step(1)]);
  const toggle = (kind, text) => {
    const own = !isProposal(shape) && shapes.find((each) => kindFor(each) === kind);
    return own && [text, () => toggleKind(kind, image, shapes), markOn(image, own)?.kind === kind];
  };
  const changeClass = async () => {
    const name = await askClass(markOn(image, target)?.new_class_name ?? shape.mark?.new_class_name ?? shape.name);
    if (name !== null) await thenNext(amend(image, target, { new_class_name: name }));
  };
  const redraw = async () => {
    const box = await drawBox(markOn(image, target)?.new_box ?? shape.mark?.new_box ?? shape.box);
    if (box) await thenNext(amend(image, target, { new_box: box }));
  };
  return {
    y: isProposal(shape) && ["Accept", () => thenNext(setMark(image, shape, shape.mark))],
    x: isProposal(shape) && ["Dismiss", () => thenNext(setMark(image, shape, { kind: "dismissed" }))],
    w: toggle("wrong", "Label is wrong"),
    m: toggle("missing", "Label is missing"),
    c: target && [target === shape ? "Change class" : "Change label's class", changeClass],
    r: target && [target === shape ? "Redraw" : "Redraw label", redraw],
    u: mark && ["Undo", () => setMark(image, shape, null)],
    n: !shape?.mark?.copy && ["New label", drawNew],
  };
}

async function drawNew() {
  const [image, box] = [photo.image, await drawBox(camera.middle())];
  const name = box && (await askClass(lastClass ?? view().class ?? chosenShape()?.name));
  if (name !== null) await setMark(image, { name: (lastClass = name), box }, { kind: "missing" });
}

function showTip(event, shape) {
  const tip = byId("tip");
  tip.hidden = !shape;
  if (!shape) return;
  show(tip, html("b", {}, title(shape)), html("span", {}, verdict(shape)));
  Object.assign(tip.style, { left: `${event.clientX + 14}px`, top: `${event.clientY + 16}px` });
}

/** With no photo and no stated size, the canvas is as large as what is on it. */
function size() {
  const reach = (axis) => Math.max(1, ...photo.panes.flat().map(({ box }) => box[axis] + box[axis + 2]));
  return photo.frame ?? [reach(0) * 1.05, reach(1) * 1.05];
}

function showPanes() {
  const [width, height] = size();
  const leak = photo.panes[0].find((shape) => shape.key.startsWith("l"));
  const pane = (_, model) => {
    const picture = svg("image", { href: `photo/${photo.image}`, width, height, preserveAspectRatio: "none" });
    const canvas = svg("svg", {}, picture, visible(model).toReversed().map(draw), svg("path", { class: "drawing" }));
    const under = (x, y, slack) => shapeAt(visible(model), x, y, slack);
    followPointer(canvas, { under, hover: showTip, choose: (shape) => choose(model, shape), drawNew });
    const heading = html("figcaption", {}, html("b", { class: `letter model-${model}` }, "AB"[model]), overview.models[model].name);
    return html("figure", {}, isCompared() ? heading : leak && html("figcaption", {}, photo.file), canvas);
  };
  const copy = leak && html("figure", {}, html("figcaption", {}, leak.mark.copy), html("img", { src: `copy/${leak.key}`, alt: "" }));
  show(byId("panes"), photo.panes.map(pane), copy);
  camera.aim();
  showDrawing();
  showChoice();
}

export async function showViewer() {
  const dialog = byId("viewer");
  const { image, shape } = view();
  if (image === undefined) {
    opened = null;
    return dialog.close();
  }
  const source = address(`api/image/${encodeURIComponent(image)}`, { shape: shape ?? null });
  if (opened !== source) {
    const answer = await ask(source);
    if (image !== view().image || shape !== view().shape) return;
    [opened, photo, chosen] = [source, answer, { model: shownModel(), key: shape }];
    cancelDrawing();
    camera.frame(...size());
    if (chosenShape()?.box[2]) camera.closeIn(chosenShape().box, chosenShape().mark ? 0.4 : 0.15);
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
  const zoomToShape = () => chosenShape()?.box[2] && camera.closeIn(chosenShape().box, 0.6);
  const controls = {
    previous: [() => step(-1)],
    next: [() => step(1)],
    "zoom-in": [() => camera.zoom(camera.ZOOM_STEP), "+", "="],
    "zoom-out": [() => camera.zoom(1 / camera.ZOOM_STEP), "-"],
    "zoom-whole": [camera.showWhole, "0"],
    "zoom-shape": [zoomToShape, "z"],
    "with-truth": [showPanes, "l"],
    "with-detections": [showPanes, "d"],
    "drawing-done": [finishDrawing],
    "drawing-cancel": [cancelDrawing],
    close: [() => dialog.close()],
  };
  const arrow = (across, down) => (event) => (event.shiftKey ? camera.panSteps(across, down) : across ? step(across) : stepShape(down));
  const keys = { ArrowLeft: arrow(-1, 0), ArrowRight: arrow(1, 0), ArrowUp: arrow(0, -1), ArrowDown: arrow(0, 1) };
  // A key that comes before the next photo does would be a verdict on a photo that was not seen.
  const isUpToDate = () => new URL(opened, location.href).searchParams.get("shape") === (view().shape ?? null);
  for (const key of "yxwmcrun") keys[key] = () => isUpToDate() && actions()[key]?.[1]?.();
  for (const [id, [action, ...shortcuts]] of Object.entries(controls)) {
    byId(id).onclick = () => void action();
    for (const key of shortcuts) keys[key] = () => byId(id).click();
  }
  dialog.addEventListener("keydown", drawByKey);
  onKeys(dialog, keys);
  dialog.onclose = () => {
    cancelDrawing();
    const place = placeInGrid();
    if ("image" in view() && !dialog.open) go({ image: null, shape: null });
    focusCard(place);
  };
  onMarks(async () => {
    if (!dialog.open) return;
    const wanted = opened;
    const answer = await ask(wanted);
    if (opened !== wanted) return;
    photo = answer;
    showPanes();
  });
}
