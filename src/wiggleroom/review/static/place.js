// Remembers the user's place, filter and undo: in the tab for a reload, and in the folder for the server's next start.

import { putPlace, takePlace } from "./server.js";
import { current, isSettled, moveTo, nameOfCase, showQueue, state } from "./state.js";

let sending = Promise.resolve();
let unsent = null;

function keepInTab() {
  const { findings, queue, filter, grid, member, history } = state;
  const item = nameOfCase(current());
  const place = JSON.stringify({ data: findings.data, queue: queue.id, filter, grid, item, member, history });
  try {
    sessionStorage.setItem(location.pathname, place);
  } catch {
    // Without storage, the place just does not outlive a reload.
  }
  return place;
}

// Only the latest place waits its turn. Nothing depends on it, so a failure is not shown.
export function keepPlace() {
  unsent = keepInTab();
  sending = sending.then(() => {
    const place = unsent;
    unsent = null;
    return place && putPlace(place).catch(() => {});
  });
}

async function earlierPlace() {
  try {
    return JSON.parse(sessionStorage.getItem(location.pathname)) ?? (await takePlace());
  } catch {
    return null;
  }
}

// Returns what could not be carried over, in words.
export async function resume() {
  const { data, queues } = state.findings;
  const place = await earlierPlace();
  const queue = queues.find(({ id }) => id === place?.queue);
  const isOurs = place?.data === data;
  if (isOurs) state.history = place.history;
  if (isOurs && queue) {
    state.grid = place.grid;
    showQueue(queue, place.filter);
    const position = state.cases.findIndex((item) => nameOfCase(item) === place.item);
    if (position >= 0) {
      moveTo(position);
      state.member = Math.min(place.member, current().rows.length - 1);
    }
  } else {
    showQueue(queues.find((one) => !one.cases.every((item) => isSettled(item, one))) ?? queues[0]);
  }
  keepInTab();
  return place && !isOurs ? "The data has changed since your last review, so your place and undo start afresh." : "";
}
