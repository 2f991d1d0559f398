// The view lives in the URL, and the server is asked in the same words.

import { byId, html, show } from "./dom.js";

const listeners = [];
const OF_THE_PAGE = ["image", "shape", "sort"]; // these change no number and no card

export const overview = {};
export const view = () => Object.fromEntries(new URLSearchParams(location.search));
export const onChange = (listener) => listeners.push(listener);
export const refresh = () => listeners.forEach((listener) => listener());
addEventListener("popstate", refresh);

function query(values) {
  return String(new URLSearchParams(Object.entries(values).filter(([, value]) => value !== null)));
}

/** A null removes its key. `replace` keeps small steps, such as a slider's, out of the history. */
export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", `?${query({ ...view(), ...changes })}`);
  refresh();
}

/** Shows other objects in the grid, under the same filters. */
export function select(changes) {
  go({ show: null, error: null, truth: null, predicted: null, ...changes });
  // On a narrow screen, the pictures are far below the numbers.
  if (matchMedia("(max-width: 820px)").matches) byId("heading").scrollIntoView();
}

/** The address at which the server answers for the view. */
export function address(path, more = {}) {
  return `${path}?${query({ ...view(), ...Object.fromEntries(OF_THE_PAGE.map((key) => [key, null])), ...more })}`;
}

export async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The explorer has stopped. Start it again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** The page and the viewer each have a banner, since one covers the other. */
export function showProblem(error) {
  for (const banner of document.querySelectorAll(".problem")) {
    show(banner, error && [error.message, " ", html("a", { href: "." }, "Start over")]);
    banner.hidden = !error;
  }
}
export const clearProblem = () => showProblem(null);

export const isCompared = () => overview.models.length > 1;
export const shownModel = () => (view().model === "B" ? 1 : 0);
export const score = () => Number(view().score ?? overview.score);
