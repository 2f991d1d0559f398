// The view lives in the URL, and the server is asked in the same words.

const listeners = [];
const OF_THE_VIEWER = ["image", "shape"];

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
}

/** The address at which the server answers for the view. */
export function address(path, more = {}) {
  return `${path}?${query({ ...view(), ...Object.fromEntries(OF_THE_VIEWER.map((key) => [key, null])), ...more })}`;
}

export async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The explorer has stopped. Start it again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const isCompared = () => overview.models.length > 1;
export const shownModel = () => (view().model === "B" ? 1 : 0);
export const score = () => Number(view().score ?? overview.score);
