// The mouse and fingers on a photo. A click chooses, a drag moves or draws, and the wheel or a pinch zooms.

import * as camera from "./camera.js";
import { cancelDrawing, finishDrawing, isDrawing, showDrawing } from "./drawing.js";

const SLACK = 4; // pixels of the screen: how far a click may move, or miss a tiny shape

const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
const spanned = (from, to) => [Math.min(from.x, to.x), Math.min(from.y, to.y), Math.abs(to.x - from.x), Math.abs(to.y - from.y)];

/** `under(x, y, slack)` finds a shape. `hover` and `choose` are given it, and Shift-drag calls `drawNew`. */
export function followPointer(canvas, { under, hover, choose, drawNew }) {
  const pressed = new Map(); // each pointer's latest event
  const shapeAt = ({ x, y, pixel }) => under(x, y, SLACK * pixel);
  let drag = null;

  canvas.onpointerdown = (event) => {
    pressed.set(event.pointerId, event);
    drag = pressed.size === 1 ? { from: camera.locate(event, canvas), event, hasMoved: false } : null;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const [at, before] = [camera.locate(event, canvas), pressed.get(event.pointerId)];
    hover(event, !pressed.size && !isDrawing() && shapeAt(at));
    if (before) pressed.set(event.pointerId, event);
    if (before && pressed.size === 2) {
      const other = [...pressed.values()].find((each) => each !== event);
      const { x, y } = camera.locate(other, canvas);
      camera.zoom(apart(event, other) / apart(before, other) || 1, x, y);
    } else if (drag && (drag.hasMoved ||= apart(event, drag.event) > SLACK)) {
      if (drag.event.shiftKey && !isDrawing()) drawNew();
      if (isDrawing()) showDrawing(spanned(drag.from, at));
      else camera.pan(at.x - drag.from.x, at.y - drag.from.y);
    }
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    pressed.delete(event.pointerId);
    if (event.type === "pointercancel") cancelDrawing();
    else if (drag?.hasMoved && isDrawing()) finishDrawing();
    else if (drag && !drag.hasMoved && !isDrawing()) choose(shapeAt(camera.locate(event, canvas)));
    drag = null;
  };
  canvas.onpointerleave = (event) => hover(event, null);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const { x, y } = camera.locate(event, canvas);
    camera.zoom(camera.ZOOM_STEP ** Math.max(-1, Math.min(1, -event.deltaY / 120)), x, y);
  };
}
