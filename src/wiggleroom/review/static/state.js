// What the page knows, and where the user is.

export const PAGE = 48;
export const MEMBERS = 12;

export const state = {
  findings: null,
  names: new Map(), // label → what it is called
  decisions: new Map(), // row → { action, label }, the latest last. Only what the server has on disk.
  missing: [],
  problems: [],
  version: null,
  queue: null,
  filter: { label: null, other: null, undecided: false },
  cases: [], // of the queue, filtered
  position: 0, // among them; one past the last at the end
  member: 0,
  grid: false,
  selected: new Set(), // of cases
};

export function takeFindings(findings) {
  const asCase = ([rows, score, likely, heldOut]) => ({ rows, score, likely, heldOut });
  const asQueue = ([id, title, about, scoreName, cases]) => ({ id, title, about, scoreName, cases: cases.map(asCase) });
  state.findings = { ...findings, queues: findings.queues.map(asQueue) };
  state.names = new Map(findings.classes);
}

export function takeDecisions(list) {
  const asChange = ([row, [action, label]]) => ({ row, action, label });
  state.decisions = new Map(list.made.map(asChange).map((change) => [change.row, change]));
  state.missing = list.missing.map(asChange);
  state.problems = list.problems;
  state.version = list.version;
}

export const labelOf = (row) => state.findings.classes[state.findings.labels[row]][0];

export const called = (label) => state.names.get(label) ?? label;

export const isSettled = (item) => item.rows.every((row) => state.decisions.has(row));

export const current = () => state.cases[state.position];

export const hasGroups = () => ["conflicts", "copies", "leaks"].includes(state.queue.id);

// A pair of classes matches either way round.
function passes(item) {
  const { label, other, undecided } = state.filter;
  if (undecided && isSettled(item)) return false;
  const labels = item.rows.map(labelOf);
  if (other === null) return label === null || labels.includes(label);
  if (item.likely !== null) labels.push(item.likely);
  return labels.includes(other) && (label === null || labels.includes(label));
}

export function moveTo(position) {
  state.position = Math.max(0, Math.min(position, state.cases.length - (state.grid ? 1 : 0)));
  state.member = Math.max(0, current()?.rows.findIndex((row) => !state.decisions.has(row)) ?? 0);
}

// The first undecided case from a position on, else the first before it, else the end.
export function moveToUndecided(from) {
  let position = state.cases.findIndex((item, at) => at >= from && !isSettled(item));
  if (position < 0) position = state.cases.findIndex((item) => !isSettled(item));
  moveTo(position < 0 ? state.cases.length : position);
}

export function showQueue(queue, filter = state.filter) {
  state.queue = queue;
  state.filter = filter;
  state.cases = queue.cases.filter(passes);
  state.selected.clear();
  moveToUndecided(0);
}

// Whether each of the latest decided suspects was really wrong, oldest first.
export function latestVerdicts(count) {
  state.queue.rows ??= new Set(state.queue.cases.flatMap((item) => item.rows));
  const verdicts = [];
  for (const [row, decision] of state.decisions) {
    if (state.queue.rows.has(row)) verdicts.push(decision.action !== "keep");
  }
  return verdicts.slice(-count);
}
