// Draws one sample as the user knows it.

import { el } from "./dom.js";
import { pictureAddress } from "./server.js";
import { answer, called, dropsOf, isDroppedOutright, state } from "./state.js";

export const chip = (label, style = "") => el("span", { className: `chip ${style}` }, called(label));

export const nameOf = (sample) => (sample.id === String(sample.row) ? `row ${sample.row}` : sample.id);

// The answer to this queue's question, and of the others what changes the sample: a new label or a drop.
export function verdict(row) {
  const badge = (action, words) => el("span", { className: `verdict ${action}` }, words);
  const [onLabel, label] = answer(row, "label") ?? [];
  const [here] = answer(row) ?? [];
  const elsewhere = isDroppedOutright(row) ? [] : dropsOf(row).filter((about) => about !== state.queue.about);
  const badges = [
    onLabel === "relabel" && badge("relabel", `Now ${called(label)}`),
    here === "keep" && badge("keep", "Kept"),
    here === "drop" && badge("drop", "Dropped"),
    ...elsewhere.map((about) => badge("drop", `Dropped ${state.findings.questions[about]}`)),
  ].filter(Boolean);
  return badges.length ? el("span", { className: "tags" }, badges) : null;
}

function cellList(cells) {
  return el(
    "dl",
    { className: "cells" },
    cells.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );
}

export function content(sample, size, side = "data") {
  const cells = size === "large" ? sample.cells : sample.cells.slice(0, 6);
  return el(
    "div",
    { className: `content ${size}` },
    sample.has_picture && el("img", { src: pictureAddress(sample.row, size, side), alt: nameOf(sample) }),
    sample.text && el("p", { className: "text", dir: "auto" }, sample.text),
    cells.length > 0 && cellList(cells),
  );
}

export function card(sample, { size = "small", side = "data", className = "", onclick = null, more = [] } = {}) {
  return el(
    "figure",
    { className: `card ${className}`, onclick },
    content(sample, size, side),
    el(
      "figcaption",
      {},
      el("div", { className: "tags" }, chip(sample.label), more, side === "data" && verdict(sample.row)),
      el("div", { className: "id", title: nameOf(sample) }, nameOf(sample)),
    ),
  );
}

// Rows of a table are easiest to compare as columns, side by side.
export function comparison(sample, others) {
  const all = [sample, ...others];
  const head = (one) =>
    el(
      "th",
      {},
      chip(one.label),
      one === sample ? null : verdict(one.row),
      el("div", { className: "id" }, nameOf(one)),
    );
  const line = (name, cells) =>
    el(
      "tr",
      {},
      el("th", {}, name),
      cells.map((cell) => el("td", {}, cell)),
    );
  const lines = sample.cells.map(([name], at) =>
    line(
      name,
      all.map((one) => one.cells[at][1]),
    ),
  );
  if (sample.text)
    lines.unshift(
      line(
        "",
        all.map((one) => one.text),
      ),
    );
  return el(
    "div",
    { className: "compared" },
    el("table", {}, el("thead", {}, el("tr", {}, el("td"), all.map(head))), el("tbody", {}, lines)),
  );
}
