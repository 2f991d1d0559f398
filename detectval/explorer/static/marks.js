// Marks, as the server last listed them.

import { ask } from "./view.js";

const listeners = [];
let marks = [];

export const onMarks = (listener) => listeners.push(listener);
export const markCount = () => marks.length;

/** A label can be wrong. A detection that hit nothing can show that a label is missing. */
export function kindFor(shape) {
  if (shape.key.startsWith("m")) return shape.outcome;
  if (shape.key.startsWith("o")) return "wrong";
  return shape.outcome === "hit" ? null : "missing";
}

export function isMarked(image, shape) {
  const isSame = (mark) => mark.name === shape.name && mark.box.every((side, place) => side === shape.box[place]);
  return marks.some((mark) => mark.image === image && mark.kind === kindFor(shape) && isSame(mark));
}

export async function loadMarks(options) {
  ({ marks } = await ask("api/marks", options));
  listeners.forEach((listener) => listener());
}

export function toggleMark(image, shape) {
  const mark = { kind: kindFor(shape), image, name: shape.name, box: shape.box, present: !isMarked(image, shape) };
  return loadMarks({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(mark) });
}

/** Toggles the mark of this kind on the first of `shapes` that can have it. */
export function toggleKind(kind, image, shapes) {
  const shape = shapes.find((each) => each && kindFor(each) === kind);
  if (shape) toggleMark(image, shape);
}
