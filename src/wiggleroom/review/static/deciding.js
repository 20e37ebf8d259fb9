// Makes decisions and takes them back. The page's own state changes only once the server has them on disk.
//
// A change is { row, about, before, after }. The server refuses it unless `before`, the answer on screen, still stands.

import { counted } from "./dom.js";
import { NoAnswer, getDecisions, postDecisions } from "./server.js";
import {
  answer,
  called,
  current,
  dropsOf,
  isDroppedOutright,
  isSettled,
  labelOf,
  moveTo,
  moveToUndecided,
  setAnswer,
  showQueue,
  state,
  takeDecisions,
} from "./state.js";

const UNDO_STEPS = 200;

let saves = 0;
let unconfirmed = null; // the last save that got no reply, and so may have arrived

export const KEEP = ["keep", ""];
export const DROP = ["drop", ""];

export const newLabel = (row, label) => (label === labelOf(row) ? KEEP : ["relabel", label]);

export const change = (row, after, about = state.queue.about) => ({ row, about, before: answer(row, about), after });

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

const stands = ({ row, about, after }) => isSame(answer(row, about), after);

const samplesIn = (changes) => counted(new Set(changes.map(({ row }) => row)).size, "sample");

// A drop that answers every question is one decision, so it is replaced as a whole.
export function answering(row, after, about = state.queue.about) {
  const others = after !== DROP && isDroppedOutright(row) ? dropsOf(row).filter((other) => other !== about) : [];
  return [change(row, after, about), ...others.map((other) => change(row, null, other))];
}

export class NotSaved extends Error {}

// `record` brings the history up to date.
async function save(changes, record) {
  try {
    await postDecisions(changes);
  } catch (error) {
    if (error instanceof NoAnswer) unconfirmed = { changes, record };
    throw new NotSaved(error.message, { cause: error });
  } finally {
    saves++;
  }
  unconfirmed = null;
  changes.forEach(setAnswer);
  record();
}

// Whether a save that got no reply has turned out to be on disk. It says so once.
export function hasArrivedAfterAll() {
  if (!unconfirmed?.changes.every(stands)) return false;
  unconfirmed.record();
  unconfirmed = null;
  return true;
}

function inWords(changes) {
  const [{ row, after }] = changes;
  if (changes.some((other) => other.row !== row)) return `Saved: ${samplesIn(changes)}`;
  if (!after) return "Taken back";
  const [action, label] = after;
  const [dropped] = action === "drop" ? [] : dropsOf(row);
  const words = { keep: "kept", drop: "dropped", relabel: `now ${called(label)}` }[action];
  return `Saved: ${words}${dropped ? `, but still dropped ${state.findings.questions[dropped]}` : ""}`;
}

// Returns what happened, in words.
export async function decide(changes) {
  if (!changes.length) return "";
  const { queue, member } = state;
  const item = current();
  const real = changes.filter(({ before, after }) => !isSame(before, after));
  await save(changes, () => {
    if (real.length) state.history = [...state.history, { queue: queue.id, changes: real }].slice(-UNDO_STEPS);
  });
  const hasStayed = item && item === current() && member === state.member;
  if (changes[0].after && changes[0].about === queue.about && hasStayed) {
    if (isSettled(item)) moveToUndecided(state.position);
    else moveTo(state.position);
  }
  if (changes[0].about === queue.about) state.selected.clear();
  return inWords(changes);
}

// A decision that was changed elsewhere since is left as it is.
export async function undo() {
  const step = state.history.at(-1);
  if (!step) return "Nothing to undo";
  await refresh().catch((error) => Promise.reject(new NotSaved(error.message, { cause: error })));
  if (hasArrivedAfterAll()) return "The last change was saved after all";
  const overtaken = step.changes.filter((made) => !stands(made));
  const changes = step.changes.filter(stands).map(({ row, about, before }) => change(row, before, about));
  const forget = () => (state.history = state.history.filter((other) => other !== step));
  if (changes.length) await save(changes, forget);
  else forget();
  revisit(step.queue, (overtaken[0] ?? changes[0]).row);
  if (overtaken.length) throw new NotSaved(`Undo left ${samplesIn(overtaken)} as changed elsewhere since.`);
  return `Undone: ${samplesIn(changes)}`;
}

function revisit(queueId, row) {
  const place = () => state.cases.findIndex((item) => item.rows.includes(row));
  const queue = state.findings.queues.find(({ id }) => id === queueId);
  if (!queue) return;
  if (queue !== state.queue || place() < 0) showQueue(queue, { label: null, other: null, undecided: false });
  if (place() >= 0) moveTo(place());
}

// Takes in what another tab or a spreadsheet did. Returns whether there was news.
export async function refresh() {
  const savesBefore = saves;
  const list = await getDecisions(state.version);
  if (!list || saves !== savesBefore) return false; // A save may have overtaken the list.
  takeDecisions(list);
  return true;
}
