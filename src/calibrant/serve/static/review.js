// Fetch an item, let the form of its kind make a verdict, and send that.
import { byId } from "./dom.js";
import { graphForm } from "./graphs.js";
import { labelForm } from "./labels.js";

const LOOK_AGAIN = 5_000;
const KEEP_HOLDING = 180_000;

const card = JSON.parse(byId("card").textContent);
const form = (card.kind === "labels" ? labelForm : graphForm)(card, refresh);
const reviewer = (sessionStorage.reviewer ??= crypto.getRandomValues(new Uint32Array(3)).join("-"));
const done = [];
let item, busy, timer;

async function ask(method, path, query = {}, body = undefined) {
  // From the location, since a login in the page's address would make fetch refuse.
  const address = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const headers = { "content-type": "application/json" };
  const response = await fetch(address, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ?? `The server answered ${response.status}.`);
}

function refresh() {
  byId("confirm").disabled = !item || !form.verdict();
  byId("skip").disabled = !item;
  byId("undo").disabled = !done.length;
}

function show(next, verdict) {
  item = next;
  byId("item").hidden = !item;
  byId("empty").hidden = Boolean(item);
  document.activeElement.blur();
  if (item) {
    byId("id").textContent = item.id;
    form.show(item, verdict);
    scrollTo(0, 0);
  }
}

async function fetchItem() {
  const [next] = await ask("GET", "queue", { limit: 1, reviewer });
  if (!item || next?.id !== item.id) show(next);
}

// One thing at a time, so that a second key press cannot answer an item that nobody has seen.
async function act(work) {
  if (busy) return;
  busy = true;
  document.body.ariaBusy = "true";
  clearTimeout(timer);
  try {
    await work();
    byId("trouble").hidden = true;
  } catch (error) {
    byId("trouble").textContent = error.message;
    byId("trouble").hidden = false;
  }
  busy = false;
  document.body.ariaBusy = "false";
  refresh();
  timer = setTimeout(() => act(item ? keepHolding : fetchItem), item ? KEEP_HOLDING : LOOK_AGAIN);
  ask("GET", "status").then(showStatus, () => {});
}

const keepHolding = () => ask("GET", "queue", { limit: 1, reviewer });

function showStatus(status) {
  byId("waiting").textContent = status.waiting.toLocaleString("en");
  byId("broken").hidden = status.promise !== "broken";
}

async function moveOn(said) {
  byId("said").textContent = said;
  item = undefined;
  await fetchItem();
}

const actions = {
  async confirm() {
    const verdict = form.verdict();
    await ask("POST", "verdicts", {}, [{ id: item.id, ...verdict }]);
    done.push({ item, verdict });
    await moveOn(`Saved ${item.id}.`);
  },
  async skip() {
    await ask("POST", "skip", { id: item.id });
    await moveOn(`Skipped ${item.id}. It will come round again.`);
  },
  async undo() {
    await ask("DELETE", "verdicts", { id: done.at(-1).item.id });
    const last = done.pop();
    show(last.item, last.verdict);
    byId("said").textContent = `Took back the verdict on ${item.id}.`;
  },
};
for (const [name, work] of Object.entries(actions)) {
  byId(name).addEventListener("click", () => act(work));
}

addEventListener("keydown", (event) => {
  const native = event.key === "Enter" && event.target.matches("a, button");
  if (native || event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const button = { enter: "confirm", s: "skip", u: "undo" }[key];
  if (button) {
    if (!event.repeat) byId(button).click();
  } else if (item && !busy && form.press(key)) {
    event.preventDefault();
  }
});

act(fetchItem);
