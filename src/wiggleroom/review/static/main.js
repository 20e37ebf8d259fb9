// Starts the page, and runs the user's commands one after another.

import { commands, filterByLabel, filterByPair, showHelp, toggleGrid, toggleUndecided } from "./commands.js";
import { NotSaved, refresh } from "./deciding.js";
import { byId, el, fill } from "./dom.js";
import { drawFrame } from "./frame.js";
import { getFindings } from "./server.js";
import { stage } from "./stage.js";
import { isSettled, showQueue, state, takeFindings } from "./state.js";

const POLL_MILLISECONDS = 3000;
const MAY_REPEAT = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];

let line = Promise.resolve(); // The commands wait here, so that quick keys each act on the next case.
let failures = 0;
let waiting = 0;
let lastFailure = null;

function showFailure(error) {
  lastFailure = error;
  byId("failure").hidden = !error;
  if (error) fill("failure", error instanceof NotSaved && el("b", {}, "Not saved. "), error.message);
}

async function draw() {
  const focused = document.activeElement?.id;
  fill("stage", await stage(act));
  drawFrame(act, press);
  if (focused) byId(focused)?.focus();
  for (const shown of document.querySelectorAll(".focused, [aria-current=true]")) {
    shown.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

// After a failure the commands that were waiting are dropped: they were meant for cases that never came up.
function inTurn(work) {
  const failuresBefore = failures;
  document.body.setAttribute("aria-busy", ++waiting > 0);
  line = line
    .then(() => failures === failuresBefore && work())
    .catch((error) => {
      failures++;
      byId("status").textContent = "";
      if (error instanceof NotSaved || !(lastFailure instanceof NotSaved)) showFailure(error);
    })
    .finally(() => document.body.setAttribute("aria-busy", --waiting > 0));
}

function act(command) {
  inTurn(async () => {
    const happened = await command();
    if (typeof happened === "string" && happened) {
      byId("status").textContent = happened;
      showFailure(null);
    }
    await draw();
  });
}

const press = (key) =>
  act(() =>
    commands()
      .find((command) => command.key === key)
      ?.run(),
  );

function onKey(event) {
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  const key = isUndo ? "u" : event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isForBrowser = !isUndo && (event.ctrlKey || event.metaKey || event.altKey);
  const isForControl = key === " " && event.target.matches("button:focus-visible, summary");
  if (isForBrowser || isForControl || document.querySelector("dialog[open]")) return;
  if (!commands().some((command) => command.key === key)) return;
  event.preventDefault();
  if (!event.repeat || (MAY_REPEAT.includes(key) && !waiting)) press(key); // A key held down decides only once.
}

function poll() {
  if (waiting || document.hidden) return;
  inTurn(async () => {
    if (await refresh()) await draw();
    if (!(lastFailure instanceof NotSaved)) showFailure(null);
  });
}

async function start() {
  takeFindings(await getFindings());
  await refresh();
  const { name, file, next_command: nextCommand, queues } = state.findings;
  document.title = `Review ${name}`;
  fill("name", name);
  fill("help-file", file);
  fill("help-command", nextCommand);
  showQueue(queues.find((queue) => !queue.cases.every(isSettled)) ?? queues[0]);
  const controls = {
    "filter-label": filterByLabel,
    "filter-other": filterByPair,
    "filter-open": toggleUndecided,
    "toggle-grid": toggleGrid,
    "show-help": showHelp,
  };
  for (const [id, command] of Object.entries(controls)) byId(id).onclick = () => act(command);
  document.addEventListener("keydown", onKey);
  window.addEventListener("focus", poll);
  setInterval(poll, POLL_MILLISECONDS);
  await draw();
}

// A small picture is enlarged as its pixels are, and not smeared.
document.addEventListener("load", ({ target }) => target.classList?.toggle("tiny", target.naturalWidth < 30), true);
inTurn(start);
