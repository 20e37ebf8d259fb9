// Talks to the server. Addresses are relative, so each carries the page's token.

const KEPT = 500;
const answers = new Map();

async function call(address, options = {}) {
  let response;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(20000) });
  } catch {
    throw new Error("The server does not answer. Is wiggleroom review still running?");
  }
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}

// Samples never change while the server runs, so each request is made once.
function remembered(address) {
  if (!answers.has(address)) {
    if (answers.size >= KEPT) answers.delete(answers.keys().next().value);
    const answer = call(address).then((found) => found.samples);
    answer.catch(() => answers.delete(address));
    answers.set(address, answer);
  }
  return answers.get(address);
}

export const getFindings = () => call("api/findings");

// Gives null if they are still at the known version.
export const getDecisions = (known) => call(`api/decisions?${new URLSearchParams(known === null ? {} : { known })}`);

export const postDecisions = (changes) =>
  call("api/decisions", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ changes }),
  });

export const getSamples = (rows, side = "data") =>
  remembered(`api/${side}/samples?${new URLSearchParams(rows.map((row) => ["row", row]))}`);

export const getNearest = (row, label) =>
  remembered(`api/data/nearest?${new URLSearchParams(label === null ? { row } : { row, label })}`);

export const pictureAddress = (row, size, side = "data") => `api/${side}/${row}/${size}`;
