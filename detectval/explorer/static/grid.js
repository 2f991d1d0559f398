// The selection as a grid of crops, a page at a time.

import { byId, html, onKeys, show, svg } from "./dom.js";
import { effect, isProposal, markOn, onMarks, setMark, toggleKind } from "./marks.js";
import { OUTCOMES, draw, swatch, title, verdict } from "./shapes.js";
import { address, ask, clearProblem, go } from "./view.js";

export const grid = { cards: [], total: 0 };
let loading = null;

export const subjectOf = (card) => card.panes[0][0];
export const open = (card, options) => go({ image: card.image, shape: subjectOf(card).key }, options);

function crop(card, shapes, model) {
  const [x, y, side] = card.crop;
  return html(
    "span",
    { class: "crop" },
    html("img", { src: `crop/${card.image}?x=${x}&y=${y}&side=${side}`, alt: "", loading: "lazy" }),
    svg("svg", { viewBox: `${x} ${y} ${side} ${side}` }, shapes.toReversed().map(draw)),
    card.panes.length > 1 && html("b", { class: `letter model-${model}` }, "AB"[model]),
  );
}

/** The whole photo and, in the queue of leaks, its copy. */
function photos(card, subject) {
  const sources = [`photo/${card.image}`, isProposal(subject) && `copy/${subject.key}`].filter(Boolean);
  return html("span", { class: "photos" }, sources.map((src) => html("img", { src, alt: "", loading: "lazy" })));
}

function pane(card, shapes, model) {
  const [subject] = shapes;
  return html(
    "span",
    { class: "pane" },
    card.crop ? crop(card, shapes, model) : photos(card, subject),
    html("span", { class: "name" }, swatch(subject.outcome), !card.crop && `${card.file}, `, title(subject)),
    html("span", { class: "verdict" }, verdict(subject)),
  );
}

function element(card) {
  const isPair = card.panes.length > 1 || subjectOf(card).key.startsWith("l");
  const attributes = { class: isPair ? "card pair" : "card", title: card.file, tabindex: -1, onclick: () => open(card) };
  return html("button", attributes, card.panes.map((shapes, model) => pane(card, shapes, model)));
}

function showMarks() {
  grid.cards.forEach((card, place) => {
    const mark = card.panes.flat().map((shape) => markOn(card.image, shape)).find(Boolean);
    byId("grid").children[place].dataset.mark = mark ? effect(mark) : "";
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

const focused = () => [...byId("grid").children].indexOf(document.activeElement);

/** The grid is one stop for the Tab key, and the arrows move within it. */
function makeTabStop(card) {
  byId("grid").querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  card?.setAttribute("tabindex", 0);
}

/** If a card had the focus, it stays on that card or else at that place. */
export function showGrid(page) {
  const [place, before] = [focused(), grid.cards];
  [grid.cards, loading] = [[], null];
  byId("grid").replaceChildren();
  byId("grid").parentElement.scrollTop = 0;
  add(page);
  makeTabStop(byId("grid").firstElementChild);
  if (place < 0) return;
  const same = grid.cards.findIndex((card) => subjectOf(card).key === subjectOf(before[place]).key);
  focusCard(same >= 0 ? same : Math.min(place, grid.cards.length - 1));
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
  const across = () => cards().filter((card) => card.offsetTop === cards()[0].offsetTop).length;
  const move = (steps) => focusCard(focused() < 0 ? 0 : Math.min(Math.max(focused() + steps, 0), cards().length - 1));
  const mark = (kind) => {
    const card = grid.cards[focused()];
    if (card) toggleKind(kind, card.image, card.panes[0]);
  };
  const decide = (verdictOn, steps) => {
    const card = grid.cards[focused()];
    if (!card || (steps && !isProposal(subjectOf(card)))) return;
    setMark(card.image, subjectOf(card), verdictOn(subjectOf(card)));
    move(steps);
  };
  onKeys(document, {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    ArrowUp: () => move(-across()),
    ArrowDown: () => move(across()),
    w: () => mark("wrong"),
    m: () => mark("missing"),
    y: () => decide((subject) => subject.mark, 1),
    x: () => decide(() => ({ kind: "dismissed" }), 1),
    u: () => decide(() => null, 0),
  });
  byId("grid").addEventListener("focusin", ({ target }) => makeTabStop(target));
  byId("more").onclick = () => loadMore().then(clearProblem);
  new IntersectionObserver(([entry]) => entry.isIntersecting && loadMore()).observe(byId("more"));
  onMarks(showMarks);
}
