// The selection as a grid of crops, a page at a time.

import { byId, html, onKeys, show, svg } from "./dom.js";
import { isMarked, kindFor, onMarks, toggleKind } from "./marks.js";
import { OUTCOMES, draw, swatch, title, verdict } from "./shapes.js";
import { address, ask, go } from "./view.js";

export const grid = { cards: [], total: 0 };
let loading = null;

export const subjectOf = (card) => card.panes[0][0];
export const open = (card, options) => go({ image: card.image, shape: subjectOf(card).key }, options);

function pane(card, shapes, model) {
  const [x, y, side] = card.crop;
  const [subject] = shapes;
  return html(
    "span",
    { class: "pane" },
    html(
      "span",
      { class: "crop" },
      html("img", { src: `crop/${card.image}?x=${x}&y=${y}&side=${side}`, alt: "", loading: "lazy" }),
      svg("svg", { viewBox: `${x} ${y} ${side} ${side}` }, shapes.toReversed().map(draw)),
      card.panes.length > 1 && html("b", { class: `letter model-${model}` }, "AB"[model]),
    ),
    html("span", { class: "name" }, swatch(subject.outcome), title(subject)),
    html("span", { class: "verdict" }, verdict(subject)),
  );
}

function element(card) {
  const attributes = { class: card.panes.length > 1 ? "card pair" : "card", title: card.file, onclick: () => open(card) };
  return html("button", attributes, card.panes.map((shapes, model) => pane(card, shapes, model)));
}

function showMarks() {
  grid.cards.forEach((card, place) => {
    const marked = card.panes.flat().find((shape) => isMarked(card.image, shape));
    byId("grid").children[place].dataset.mark = marked ? `${kindFor(marked)} label` : "";
  });
}

function add({ cards, total }) {
  Object.assign(grid, { cards: [...grid.cards, ...cards], total });
  byId("grid").append(...cards.map(element));
  byId("more").hidden = grid.cards.length >= total;
  const drawn = new Set(grid.cards.flatMap((card) => card.panes.flat()).map((shape) => shape.outcome));
  const entries = Object.entries(OUTCOMES).filter(([outcome]) => drawn.has(outcome));
  show(byId("legend"), entries.map(([outcome, text]) => html("span", {}, swatch(outcome), text)));
  showMarks();
}

export function showGrid(page) {
  [grid.cards, loading] = [[], null];
  byId("grid").replaceChildren();
  byId("grid").parentElement.scrollTop = 0;
  add(page);
}

export function loadMore() {
  const shown = grid.cards;
  loading ??= ask(address("api/cards", { offset: shown.length }))
    .then((page) => grid.cards === shown && add(page)) // unless the view has changed meanwhile
    .finally(() => (loading = null));
  return loading;
}

export function focusCard(place) {
  byId("grid").children[place]?.focus();
}

export function setUpGrid() {
  const cards = () => [...byId("grid").children];
  const focused = () => cards().indexOf(document.activeElement);
  const across = () => cards().filter((card) => card.offsetTop === cards()[0].offsetTop).length;
  const move = (steps) => focusCard(focused() < 0 ? 0 : Math.min(Math.max(focused() + steps, 0), cards().length - 1));
  const mark = (kind) => {
    const card = grid.cards[focused()];
    if (card) toggleKind(kind, card.image, card.panes[0]);
  };
  onKeys(document, {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    ArrowUp: () => move(-across()),
    ArrowDown: () => move(across()),
    w: () => mark("wrong"),
    m: () => mark("missing"),
  });
  byId("more").onclick = loadMore;
  new IntersectionObserver(([entry]) => entry.isIntersecting && loadMore()).observe(byId("more"));
  onMarks(showMarks);
}
