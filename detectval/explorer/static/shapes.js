// How a label or a detection is drawn, described and pointed at.

import { fixed, floored, html, svg } from "./dom.js";
import { effect } from "./marks.js";
import { overview } from "./view.js";

export const OUTCOMES = {
  hit: "hit",
  false_alarm: "false alarm",
  miss: "miss",
  found: "label",
  below: "below the score",
  ignored: "not scored",
  suspect: "suspect",
  marked: "marked",
  new: "new box",
};

const isRing = (line) => line.length > 3 && line[0][0] === line.at(-1)[0] && line[0][1] === line.at(-1)[1];

function pathOf(shape) {
  const step = (line) => `M${line.join("L")}${line.length === 1 ? "h0" : isRing(line) ? "Z" : ""}`;
  const [x, y, width, height] = shape.box;
  return shape.lines.length ? shape.lines.map(step).join("") : `M${x},${y}h${width}v${height}h${-width}Z`;
}

/** A dark line under the coloured one keeps it visible on any photo. */
export function draw(shape) {
  const d = pathOf(shape);
  const dots = shape.lines.filter((line) => line.length === 1).map((line) => `M${line[0]}h0`);
  return svg(
    "g",
    { class: `shape ${shape.outcome}`, "data-shape": shape.key },
    svg("path", { class: "shade", d }),
    svg("path", { class: "line", d }),
    dots.length > 0 && svg("path", { class: "dots", d: dots.join("") }),
  );
}

/** A detection's name goes at the top of its box and a label's at the foot, so that a pair does not collide. */
export function caption(shape) {
  const [x, top, , height] = shape.box;
  if (shape.mark?.copy) return ""; // it is about the whole photo
  const place = "score" in shape ? { y: top, dy: "1.1em" } : { y: top + height, dy: "-0.4em" };
  return svg("text", { class: shape.outcome, x, dx: "0.3em", ...place }, title(shape));
}

export const swatch = (outcome) => html("i", { class: `swatch ${outcome}` });

export const title = (shape) => ("score" in shape ? `${shape.name} ${floored(shape.score)}` : shape.name || `copy of ${shape.mark?.copy}`);

/** What became of it, in a few words. */
export function verdict(shape) {
  if (shape.note) return `${shape.note} · ${effect(shape.mark)}?`;
  const overlap = shape.similarity ? `${overview.similarity} ${fixed(shape.similarity)}` : null;
  const parts = [OUTCOMES[shape.outcome]];
  if (shape.outcome === "false_alarm") {
    const isOtherClass = shape.partner && shape.partner_name !== shape.name;
    parts.push(isOtherClass ? `${shape.error}: labelled ${shape.partner_name}` : shape.error, overlap);
  } else if (shape.outcome === "miss") {
    if (shape.error === "class") parts.push(`class: taken for ${shape.taken_for}`);
    else if (shape.error !== "missed") parts.push(shape.error);
    else if (shape.found_at !== null) parts.push(`found only at ${floored(shape.found_at)}`);
  } else if (shape.outcome === "found") {
    parts.push(`found at ${floored(shape.found_at)}`, overlap);
  } else {
    parts.push(overlap);
  }
  return parts.filter(Boolean).join(" · ");
}

function ringArea(ring) {
  return Math.abs(ring.slice(1).reduce((sum, [x, y], place) => sum + ring[place][0] * y - x * ring[place][1], 0)) / 2;
}

function crossings(ring, x, y) {
  const crosses = ([x1, y1], [x2, y2]) => y1 > y !== y2 > y && x < x1 + ((y - y1) * (x2 - x1)) / (y2 - y1);
  return ring.slice(1).filter((point, place) => crosses(ring[place], point)).length;
}

/** The shape's area if it covers the point. Skeletons, and shapes too small to hit, go by their box. */
function areaAt(shape, x, y, slack) {
  const rings = shape.lines.filter(isRing);
  const [left, top, width, height] = shape.box;
  if (rings.length && Math.min(width, height) > 2 * slack) {
    const isInside = rings.reduce((sum, ring) => sum + crossings(ring, x, y), 0) % 2 === 1;
    return isInside ? rings.reduce((sum, ring) => sum + ringArea(ring), 0) : Infinity;
  }
  const isNear = x >= left - slack && x <= left + width + slack && y >= top - slack && y <= top + height + slack;
  return isNear ? width * height : Infinity;
}

/** The smallest wins, since a large one can be reached anywhere else. */
export function shapeAt(shapes, x, y, slack) {
  let best = null;
  let least = Infinity;
  for (const shape of shapes) {
    const area = areaAt(shape, x, y, slack);
    if (area < least) [best, least] = [shape, area];
  }
  return best;
}
