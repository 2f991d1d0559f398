// A box that is being drawn on the photo, with a pointer or with the keys.

import * as camera from "./camera.js";
import { byId } from "./dom.js";

const STEP = 0.02; // of the box's larger side
const LEAST_SIDE = 1; // pixels of the photo
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let drawing = null; // the box so far, and who waits for it

export const isDrawing = () => drawing !== null;

export function showDrawing(box = drawing?.box) {
  if (drawing) drawing.box = box;
  const [x, y, width, height] = drawing ? camera.clip(box) : [0, 0, 0, 0];
  byId("panes").querySelectorAll(".drawing").forEach((outline) => outline.setAttribute("d", drawing ? `M${x},${y}h${width}v${height}h${-width}Z` : ""));
  byId("drawing-help").hidden = !drawing;
}

/** Resolves to a box inside the photo, or to null if the user gives up. */
export function drawBox(start) {
  cancelDrawing();
  return new Promise((resolve) => {
    drawing = { resolve };
    showDrawing(start);
  });
}

function end(box) {
  drawing?.resolve(box);
  drawing = null;
  showDrawing();
}

export const cancelDrawing = () => end(null);

export function finishDrawing() {
  const box = camera.clip(drawing.box).map((side) => Number(side.toFixed(2)));
  end(Math.min(box[2], box[3]) >= LEAST_SIDE ? box : null);
}

/** While a box is drawn, arrows move it, or resize it with Shift. */
export function drawByKey(event) {
  if (!drawing || !(event.key in ARROWS || event.key === "Enter" || event.key === "Escape")) return;
  event.preventDefault();
  if (event.key === "Enter") return finishDrawing();
  if (event.key === "Escape") return cancelDrawing();
  const [x, y, width, height] = drawing.box;
  const [dx, dy] = ARROWS[event.key].map((sign) => sign * Math.max(1, Math.round(STEP * Math.max(width, height))));
  showDrawing(event.shiftKey ? [x, y, Math.max(width + dx, LEAST_SIDE), Math.max(height + dy, LEAST_SIDE)] : [x + dx, y + dy, width, height]);
}
