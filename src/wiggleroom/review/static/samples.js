// Draws one sample as the user knows it.

import { el } from "./dom.js";
import { pictureAddress } from "./server.js";
import { called, state } from "./state.js";

export const chip = (label, style = "") => el("span", { className: `chip ${style}` }, called(label));

export const nameOf = (sample) => (sample.id === String(sample.row) ? `row ${sample.row}` : sample.id);

export function verdict(row) {
  const decision = state.decisions.get(row);
  if (!decision) return null;
  const words = { keep: "Kept", drop: "Dropped", relabel: `Now ${called(decision.label)}` }[decision.action];
  return el("span", { className: `verdict ${decision.action}` }, words);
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
