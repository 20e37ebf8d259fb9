// A dialog that finds one class among any number.

import { byId, el, fill } from "./dom.js";
import { state } from "./state.js";

const LISTED = 100;

function matching(choices, typed) {
  const wanted = typed.trim().toLowerCase();
  const rank = ({ name, label }) => {
    if (name.toLowerCase() === wanted || label?.toLowerCase() === wanted) return 0;
    return name.toLowerCase().startsWith(wanted) ? 1 : 2;
  };
  const words = wanted.split(/\s+/);
  const found = choices.filter(({ name }) => words.every((word) => name.toLowerCase().includes(word)));
  return found.sort((a, b) => rank(a) - rank(b)).slice(0, LISTED);
}

// Resolves to { label }, whose label is null for "any class", or to null if the user backs out.
export function pickClass(title, { first = null, orAny = false }) {
  const dialog = byId("picker");
  const search = byId("picker-search");
  const choices = state.findings.classes.map(([label, name]) => ({ label, name }));
  choices.sort((a, b) => (b.label === first) - (a.label === first));
  if (orAny) choices.unshift({ label: null, name: "Any class" });
  let listed = [];
  let active = 0;

  return new Promise((resolve) => {
    function choose(choice) {
      resolve(choice);
      dialog.close();
    }

    function draw() {
      const options = listed.map((choice, at) =>
        el(
          "li",
          { id: `option-${at}`, role: "option", "aria-selected": at === active, onclick: () => choose(choice) },
          choice.name,
        ),
      );
      fill("picker-list", options.length ? options : el("li", { className: "quiet" }, "No class matches."));
      search.setAttribute("aria-activedescendant", `option-${active}`);
      options[active]?.scrollIntoView({ block: "nearest" });
    }

    search.oninput = () => {
      listed = matching(choices, search.value);
      active = 0;
      draw();
    };
    search.onkeydown = (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.isComposing || !(by || event.key === "Enter" || event.key === "Escape")) return;
      event.preventDefault();
      event.stopPropagation();
      if (by) {
        active = Math.max(0, Math.min(active + by, listed.length - 1));
        draw();
      } else if (event.key === "Escape" || listed.length) {
        choose(event.key === "Enter" ? listed[active] : null);
      }
    };
    dialog.onclose = () => dialog.open || resolve(null);
    byId("picker-title").textContent = title;
    search.value = "";
    dialog.showModal();
    search.oninput();
  });
}
