// Precision against recall. A click takes a point's threshold, and shows the detections at it. So do the arrows.

import { byId, percent, show, svg } from "./dom.js";
import { go, score, select, shownModel } from "./view.js";

const [LEFT, TOP, WIDTH, HEIGHT] = [30, 8, 340, 140];
const AT_THE_THRESHOLD = { show: "all", order: "unsure" };
const x = (recall) => LEFT + recall * WIDTH;
const y = (precision) => TOP + (1 - precision) * HEIGHT;

function axes() {
  return [0, 0.25, 0.5, 0.75, 1].map((at) => [
    svg("path", { class: "grid", d: `M${x(0)},${y(at)}H${x(1)}M${x(at)},${y(0)}V${y(1)}` }),
    svg("text", { x: LEFT - 5, y: y(at) + 3.5, "text-anchor": "end" }, at),
    svg("text", { x: x(at), y: y(0) + 15, "text-anchor": "middle" }, at),
  ]);
}

export function showCurves({ curves, counts }) {
  const chart = byId("curve");
  const points = curves[shownModel()];
  const pointer = svg("g");
  const line = (curve, model) =>
    svg("polyline", { class: `model-${model}`, points: curve.map(([recall, precision]) => [x(recall), y(precision)]).join(" ") });
  const dot = ({ recall, precision }, model) =>
    recall !== null && precision !== null && svg("circle", { class: `model-${model}`, cx: x(recall), cy: y(precision), r: 4.5 });
  show(chart, axes(), curves.map(line), counts.map(dot), pointer);

  const nearest = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    const distance = ([recall, precision]) => Math.hypot(x(recall) - at.x, y(precision) - at.y);
    return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  };
  chart.onpointerleave = () => show(pointer);
  chart.onpointermove = (event) => {
    if (!points.length) return;
    const [recall, precision, threshold] = nearest(event);
    const text = `score ${threshold}: precision ${percent(precision)}, recall ${percent(recall)}`;
    show(
      pointer,
      svg("circle", { class: "pointer", cx: x(recall), cy: y(precision), r: 4.5 }),
      svg("text", { class: "readout", x: x(0) + 6, y: y(0) - 7 }, text),
    );
  };
  chart.onclick = (event) => points.length && select({ score: nearest(event)[2], ...AT_THE_THRESHOLD });
  chart.setAttribute("aria-valuenow", score());
  chart.onkeydown = (event) => {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    event.preventDefault();
    const point = event.key === "ArrowRight" ? points.find((each) => each[2] < score()) : points.findLast((each) => each[2] > score());
    if (point) go({ score: point[2], error: null, ...AT_THE_THRESHOLD }, { replace: true });
  };
}
