// Makes decisions and takes them back. The page's own state changes only once the server has them on disk.

import { counted } from "./dom.js";
import { getDecisions, postDecisions } from "./server.js";
import {
  called,
  current,
  isSettled,
  labelOf,
  moveTo,
  moveToUndecided,
  showQueue,
  state,
  takeDecisions,
} from "./state.js";

const UNDO_STEPS = 200;
const history = restoredHistory();

function restoredHistory() {
  try {
    return JSON.parse(sessionStorage.getItem(location.pathname)) ?? [];
  } catch {
    return [];
  }
}

function keepHistory() {
  history.splice(0, history.length - UNDO_STEPS);
  try {
    sessionStorage.setItem(location.pathname, JSON.stringify(history));
  } catch {
    // Without storage, undo just does not outlive a reload.
  }
}

export const canUndo = () => history.length > 0;

export const keep = (row) => ({ row, action: "keep", label: "" });
export const drop = (row) => ({ row, action: "drop", label: "" });
export const undecided = (row) => ({ row, action: null, label: "" });
export const relabel = (row, label) => (label === labelOf(row) ? keep(row) : { row, action: "relabel", label });

export class NotSaved extends Error {}

async function save(changes) {
  try {
    await postDecisions(changes);
  } catch (error) {
    throw new NotSaved(error.message);
  }
  for (const change of changes) {
    state.decisions.delete(change.row);
    if (change.action) state.decisions.set(change.row, change);
  }
  const changed = new Set(changes.map((change) => change.row));
  state.missing = state.missing.filter((change) => !changed.has(change.row));
}

function inWords(changes) {
  if (changes.length > 1) return `Saved ${counted(changes.length, "decision")}`;
  const [{ action, label }] = changes;
  return (
    { keep: "Saved: kept", drop: "Saved: dropped", relabel: `Saved: now ${called(label)}` }[action] ?? "Taken back"
  );
}

// Returns what happened, in words.
export async function decide(changes) {
  if (!changes.length) return "";
  const before = changes.map(({ row }) => state.decisions.get(row) ?? undecided(row));
  await save(changes);
  history.push({ queue: state.queue.id, before, after: changes });
  keepHistory();
  state.selected.clear();
  if (changes[0].action && current()) {
    if (isSettled(current())) moveToUndecided(state.position);
    else moveTo(state.position);
  }
  return inWords(changes);
}

// A decision that was changed elsewhere since is left as it is.
export async function undo() {
  const step = history.at(-1);
  if (!step) return "Nothing to undo";
  await refresh();
  const stands = ({ row, action, label }) => {
    const now = state.decisions.get(row) ?? undecided(row);
    return now.action === action && now.label === label;
  };
  const changes = step.before.filter((_, at) => stands(step.after[at]));
  if (changes.length) await save(changes);
  history.pop();
  keepHistory();
  revisit(step.queue, step.before[0].row);
  return changes.length ? `Undid ${counted(changes.length, "decision")}` : "That was changed elsewhere since";
}

function revisit(queueId, row) {
  const place = () => state.cases.findIndex((item) => item.rows.includes(row));
  const queue = state.findings.queues.find(({ id }) => id === queueId);
  if (queue !== state.queue || place() < 0) showQueue(queue, { label: null, other: null, undecided: false });
  if (place() >= 0) moveTo(place());
}

// Takes in what another tab or a spreadsheet did. Returns whether there was news.
export async function refresh() {
  const list = await getDecisions(state.version);
  if (list) takeDecisions(list);
  return list !== null;
}
