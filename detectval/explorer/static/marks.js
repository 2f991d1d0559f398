// Marks, as the server last listed them, and the ways to make one.

import { byId } from "./dom.js";
import { ask, clearProblem, overview } from "./view.js";

const listeners = [];
let marks = [];
let saving = Promise.resolve();

export const onMarks = (listener) => listeners.push(listener);
export const markCount = () => marks.length;
export const isProposal = (shape) => shape?.outcome === "suspect";

/** A label can be wrong. A detection that hit nothing can show that a label is missing. */
export function kindFor(shape) {
  if (shape.mark) return { missing: "missing", wrong: "wrong", changed: "wrong" }[shape.mark.kind];
  if (shape.key.startsWith("o")) return "wrong";
  return shape.outcome === "hit" || shape.outcome === "new" ? undefined : "missing";
}

/** What a mark on this shape is about: a pair of images, or a class and a box. */
const subjectOf = (shape) => (shape.mark?.copy ? { copy: shape.mark.copy } : { class_name: shape.name, box: shape.box });

export function markOn(image, shape) {
  const subject = Object.entries(subjectOf(shape));
  return marks.find((mark) => mark.image === image && subject.every(([key, value]) => String(mark[key]) === String(value)));
}

/** What a mark does, in a few words. */
export function effect({ kind, new_class_name: name, new_box: box }) {
  const verb = { wrong: "remove", missing: "add", leaked: "leave out", dismissed: "dismissed" }[kind];
  return [verb, name && (verb ? `as ${name}` : `change to ${name}`), box && (verb ? "redrawn" : "redraw")].filter(Boolean).join(", ");
}

export async function loadMarks(options) {
  ({ marks } = await ask("api/marks", options));
  listeners.forEach((listener) => listener());
}

/** Replaces the shape's mark, or removes it for null. Marks are saved in the order in which they were made. */
export function setMark(image, shape, mark) {
  const { kind = "dismissed", new_class_name, new_box } = mark ?? {};
  const body = JSON.stringify({ image, mark: { kind, ...subjectOf(shape), new_class_name, new_box }, present: mark !== null });
  const save = () => loadMarks({ method: "POST", headers: { "Content-Type": "application/json" }, body });
  clearProblem();
  return (saving = saving.then(save, save));
}

/** Toggles the mark of this kind on the first of `shapes` that can have it. */
export function toggleKind(kind, image, shapes) {
  const shape = shapes.find((each) => each && kindFor(each) === kind);
  if (shape) setMark(image, shape, markOn(image, shape)?.kind === kind ? null : { kind });
}

/** Gives a label, or a missing one, a new class or box. An earlier change of the other stays. */
export function amend(image, shape, change) {
  const { new_class_name, new_box } = markOn(image, shape) ?? {};
  return setMark(image, shape, { kind: kindFor(shape) === "missing" ? "missing" : "changed", new_class_name, new_box, ...change });
}

/** Resolves to the class that the user picks, or to null. */
export function askClass(usual) {
  const [dialog, list] = [byId("class-dialog"), byId("class-list")];
  if (!list.length) list.append(...overview.label_names.toSorted((one, other) => one.localeCompare(other)).map((name) => new Option(name, name)));
  list.value = usual;
  if (list.selectedIndex < 0) list.selectedIndex = 0;
  list.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    dialog.close("ok");
  };
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "ok" ? list.value : null)));
}
