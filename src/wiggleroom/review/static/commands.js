// Everything that the user can do, each with its key. A command may return what happened, in words.

import { canUndo, decide, drop, keep, relabel, undecided, undo } from "./deciding.js";
import { byId, number } from "./dom.js";
import { pickClass } from "./picker.js";
import {
  PAGE,
  called,
  current,
  hasGroups,
  isSettled,
  labelOf,
  moveTo,
  moveToUndecided,
  showQueue,
  state,
} from "./state.js";

const chosenCases = () => (state.grid && state.selected.size ? [...state.selected] : [current()].filter(Boolean));

const allRows = () => chosenCases().flatMap((item) => item.rows);

// In the grid a command is for whole cases, and otherwise for the sample in focus.
const chosenRows = () => (state.grid ? allRows() : chosenCases().map((item) => item.rows[state.member]));

function keepOnlyOne() {
  const spared = state.grid ? 0 : state.member;
  return decide(chosenCases().flatMap((item) => item.rows.map((row, at) => (at === spared ? keep(row) : drop(row)))));
}

async function chooseLabel() {
  const rows = chosenRows();
  const title = rows.length > 1 ? `New label for ${number(rows.length)} samples` : "New label";
  const picked = await pickClass(title, { first: current()?.likely });
  return picked ? decide(rows.map((row) => relabel(row, picked.label))) : "";
}

async function chooseFilter(key, title) {
  const picked = await pickClass(title, { orAny: true });
  if (picked) showQueue(state.queue, { ...state.filter, [key]: picked.label });
}

function step(by) {
  if (state.grid) {
    const columns = getComputedStyle(document.querySelector(".grid")).gridTemplateColumns.split(" ").length;
    moveTo(state.position + by * columns);
  } else {
    state.member = Math.max(0, Math.min(state.member + by, current().rows.length - 1));
  }
}

// Selects the undecided among these, or if they all are selected, nothing.
function select(cases) {
  const open = cases.filter((item) => !isSettled(item));
  const isRepeat = open.length === state.selected.size && open.every((item) => state.selected.has(item));
  state.selected = new Set(isRepeat ? [] : open);
}

export function toggleSelected(item) {
  if (!state.selected.delete(item)) state.selected.add(item);
}

export const pageStart = () => state.position - (state.position % PAGE);

export function toggleGrid() {
  state.grid = !state.grid;
  state.selected.clear();
  moveTo(state.position);
}

export const filterByLabel = () => chooseFilter("label", "Show only this label");
export const filterByPair = () => chooseFilter("other", "Show only confusions with this class");
export const toggleUndecided = () => showQueue(state.queue, { ...state.filter, undecided: !state.filter.undecided });
export const showHelp = () => byId("help").showModal();

// Those with a text are buttons too.
export function commands() {
  const item = current();
  const inGroup = item && hasGroups() && !state.grid && item.rows.length > 1;
  const many = state.selected.size ? ` ${number(allRows().length)}` : "";
  const likely = item?.likely != null && (many ? `Use the likely labels of${many}` : `Label as ${called(item.likely)}`);
  const acceptLikely = () =>
    decide(chosenCases().map((one) => relabel(one.rows[0], one.likely ?? labelOf(one.rows[0]))));
  const onCase = [
    { key: "k", text: `Keep${many}`, style: "keep", run: () => decide(chosenRows().map(keep)) },
    likely && { key: "l", text: likely, style: "relabel", run: acceptLikely },
    { key: "r", text: `Relabel${many}…`, run: chooseLabel },
    { key: "d", text: `Drop${many}`, style: "drop", run: () => decide(chosenRows().map(drop)) },
    inGroup && { key: "o", text: "Keep only this", run: keepOnlyOne },
    state.grid && hasGroups() && { key: "o", text: "Keep one of each", run: keepOnlyOne },
    inGroup && { key: "a", text: "Keep all", run: () => decide(allRows().map(keep)) },
    inGroup && { key: "e", text: "Drop all", run: () => decide(allRows().map(drop)) },
    {
      key: "x",
      run: () =>
        decide(
          chosenRows()
            .filter((row) => state.decisions.has(row))
            .map(undecided),
        ),
    },
    { key: "ArrowUp", run: () => step(-1) },
    { key: "ArrowDown", run: () => step(1) },
    state.grid && { key: " ", run: () => toggleSelected(item) },
    state.grid && {
      key: "s",
      text: "Select page",
      run: () => select(state.cases.slice(pageStart(), pageStart() + PAGE)),
    },
    state.grid && { key: "w", text: "Select all", run: () => select(state.cases) },
    state.grid && { key: "Escape", run: () => state.selected.clear() },
  ];
  const always = [
    { key: "u", text: "Undo", disabled: !canUndo(), run: undo },
    { key: "ArrowLeft", run: () => moveTo(state.position - 1) },
    { key: "ArrowRight", run: () => moveTo(state.position + 1) },
    { key: "n", run: () => moveToUndecided(state.position + 1) },
    { key: "f", run: filterByLabel },
    { key: "p", run: filterByPair },
    { key: "h", run: toggleUndecided },
    { key: "g", run: toggleGrid },
    { key: "?", run: showHelp },
    ...state.findings.queues.map((queue, at) => ({ key: String(at + 1), run: () => showQueue(queue) })),
  ];
  return [...(item ? onCase : []), ...always].filter(Boolean);
}
