// The part of a photo that is in sight. With two models, both panes follow it.

import { byId } from "./dom.js";

export const ZOOM_STEP = 1.5;
const PAN_STEP = 0.1; // of the sight
const MOST_ZOOM = 400;
let whole = [0, 0, 1, 1];
let sight = whole;

export function aim(box = sight) {
  sight = box;
  for (const canvas of byId("panes").querySelectorAll("svg")) {
    canvas.setAttribute("viewBox", sight.join(" "));
    canvas.style.setProperty("--pixel", 1 / canvas.getScreenCTM().a); // keeps text at its size on the screen
  }
}

export const frame = (width, height) => aim((whole = [0, 0, width, height]));
export const showWhole = () => aim(whole);
export const pan = (dx, dy) => aim([sight[0] - dx, sight[1] - dy, sight[2], sight[3]]);
export const panSteps = (across, down) => pan(-across * PAN_STEP * sight[2], -down * PAN_STEP * sight[3]);

/** A box in the middle of the sight, a quarter of its size. */
export const middle = () => [sight[0] + sight[2] * 0.375, sight[1] + sight[3] * 0.375, sight[2] / 4, sight[3] / 4];

/** The part of a box that is on the photo. */
export function clip([x, y, width, height]) {
  const [left, top, right, bottom] = [x, y, x + width, y + height].map((at, place) => Math.min(Math.max(at, 0), whole[2 + (place % 2)]));
  return [left, top, right - left, bottom - top];
}

/** The point (x, y) stays where it is. */
export function zoom(factor, x = sight[0] + sight[2] / 2, y = sight[1] + sight[3] / 2) {
  const [left, top, width, height] = sight;
  const scale = Math.max(1 / factor, whole[2] / MOST_ZOOM / width);
  if (width * scale >= whole[2]) showWhole();
  else aim([x - (x - left) * scale, y - (y - top) * scale, width * scale, height * scale]);
}

/** So that the box fills this share of the sight. */
export function closeIn([x, y, width, height], share) {
  const scale = Math.max(width / whole[2] / share, height / whole[3] / share, 1 / MOST_ZOOM);
  if (scale >= 1) return showWhole();
  const place = (centre, side) => Math.min(Math.max(centre - (side * scale) / 2, 0), side * (1 - scale));
  aim([place(x + width / 2, whole[2]), place(y + height / 2, whole[3]), whole[2] * scale, whole[3] * scale]);
}

/** Where the pointer is on the photo, and how long a pixel of the screen is there. */
export function locate(event, canvas) {
  const inverse = canvas.getScreenCTM().inverse();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(inverse);
  return { x, y, pixel: inverse.a };
}
