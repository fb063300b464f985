// The worklist: keeps the queue live, and turns keys into decisions.

import { $, alert, h, send } from "./dom.js";
import { ROUTINE, details, isOpen, reasonOf } from "./order.js";
import { pick } from "./picker.js";
import { Queue } from "./queue.js";

const PAGE = 50, MOST = 1000;
// A key that comes sooner than this after a suggestion changed was meant for the old one.
const READING_MS = 700;
const filters = $("#filters"), queue = new Queue(drawSelected), undoable = [];
let listing = null, limit = PAGE, asking = new AbortController(), drawn = "";

const isSure = (row) => isOpen(row) && !row.changed && !row.exception && row.suggestion.status === "review"
  && row.suggestion.confidence >= Number(filters.dataset.sure) && !row.suggestion.holds.length;
const say = (message) => { $("#last").textContent = message; };

async function follow(afresh) {
  asking.abort();
  const { signal } = (asking = new AbortController());
  let after = null, lost = null;
  while (!signal.aborted) {
    const asked = Object.fromEntries([...new FormData(filters)].filter(([, value]) => value));
    const shown = queue.shown.slice(-2 * MOST).map((row) => row.id);
    try {
      listing = await (await send("/worklist", { ...asked, limit, shown, after }, signal)).json();
      after = listing.version;
      lost = lost?.remove();
      queue.update(listing, afresh);
      afresh = false;
      drawTally();
    } catch (error) {
      if (!signal.aborted) lost ??= alert(`The list is not live (${error.message}). Trying again.`);
      after = null;
    }
    await new Promise((resolve) => setTimeout(resolve, lost ? 2000 : 200));
  }
  lost?.remove();
}

function drawTally() {
  const count = (counts) => listing.tally.filter(counts).reduce((sum, each) => sum + each.orders, 0).toLocaleString();
  $("#tally").textContent = listing.loading
    ? "Still loading"
    : `${count(() => true)} open · ${count((each) => each.urgency < ROUTINE)} urgent · ${count((each) => each.held)} held`;
  const offered = new Set([...filters.modality.options].map((option) => option.value));
  for (const name of new Set(listing.tally.map((each) => each.modality).sort())) {
    if (!offered.has(name)) filters.modality.add(new Option(name));
  }
  $("#more").hidden = !listing.more || limit >= MOST;
}

function drawSelected() {
  const row = queue.selected, sure = queue.shown.filter(isSure).length;
  const filtered = [...new FormData(filters).values()].some(Boolean);
  const content = row ? details(row, act) : h("p", { class: "empty" }, filtered ? "No open order matches." : "Nothing is waiting. New orders appear here as they come.");
  // Only if it differs, so that focus and selected text survive other orders' news.
  if (drawn !== (drawn = content.outerHTML)) $("#detail").replaceChildren(content);
  $("#together").disabled = !sure;
  $("#together").textContent = `Accept ${sure || "the"} sure order${sure === 1 ? "" : "s"}…`;
  const urgent = queue.isUrgentOutOfPlace;
  $("#tidy").replaceChildren(urgent ? "An urgent order is waiting: sort the list " : "Clear finished orders ", h("kbd", {}, "."));
  $("#tidy").classList.toggle("urgent", urgent);
  $("#undo").hidden = !undoable.length;
}

/** Each choice holds the revision that the reviewer saw. Returns the choices that were taken. */
async function decide(choices) {
  const decisions = choices.map(({ row, ...choice }) => ({ order_id: row.id, exception: Boolean(row.exception), ...choice }));
  const results = await send("/worklist/decisions", { decisions }).then(
    (response) => response.json(),
    (error) => decisions.map(({ order_id }) => ({ order_id, cause: error.message })));
  return choices.filter(({ row }) => {
    const { cause, revision } = results.find((each) => each.order_id === row.id);
    if (cause) alert(`${row.id} is not changed: ${cause}.`);
    Object.assign(row, cause ? { saving: null, mine: false } : { decided: revision });
    return !cause;
  });
}

async function confirmAll(choices) {
  for (const { row, protocol } of choices) Object.assign(row, { saving: protocol, was: null, decided: null });
  const deciding = decide(choices);
  undoable.push(deciding);
  if (queue.selected && !isOpen(queue.selected)) queue.selectNextOpen();
  else queue.draw();
  queue.list.focus();
  const taken = await deciding;
  if (taken.length) say(taken.length > 1 ? `Accepted ${taken.length} orders.` : `${taken[0].row.id}: ${taken[0].protocol}.`);
  else if (undoable.includes(deciding)) undoable.splice(undoable.indexOf(deciding), 1);
  queue.draw();
}

async function undo() {
  const taken = (await undoable.pop()) ?? [];
  if (!taken.length) return;
  const undone = await decide(taken.map(({ row }) => ({ row, revision: row.decided, protocol: null })));
  if (!undone.length) return queue.draw();
  for (const { row } of undone) queue.rows.set(row.id, Object.assign(row, { saving: null, exception: false }));
  say(undone.length > 1 ? `Retracted ${undone.length} orders.` : `Retracted ${undone[0].row.id}.`);
  queue.select(undone[0].row);
  follow(false);
}

function mayDecide(row) {
  if (row && isOpen(row) && !row.changed) return true;
  if (row) say(isOpen(row) ? "This order has changed. Read it, then press Space." : "This order is no longer open.");
  return false;
}

const act = {
  choose(protocol) {
    const row = queue.selected;
    if (!mayDecide(row) || !protocol) return;
    if (performance.now() - row.revisedAt < READING_MS) return say("The suggestion has just changed. Look again.");
    return confirmAll([{ row, protocol, revision: row.suggestion.revision }]);
  },
  async find(typed) {
    const row = queue.selected;
    if (!mayDecide(row)) return;
    const { revision } = row.suggestion, subject = reasonOf(row.order) || row.order.procedure;
    const protocol = await pick({ title: `Protocol for ${row.id}`, subject, typed, modality: row.order.modality });
    if (protocol) await confirmAll([{ row, protocol, revision }]);
  },
  exception: () => change({ exception: !queue.selected?.exception }),
  seen: () => change({ changed: false }),
};

function change(fields) {
  if (queue.selected) Object.assign(queue.selected, fields);
  queue.draw();
  queue.list.focus();
}

function together() {
  const dialog = $("#batch");
  const offered = queue.shown.filter(isSure).map((row) => (
    { row, protocol: row.suggestion.protocol, revision: row.suggestion.revision }));
  if (!offered.length) return say("No order in the list is sure and free of holds.");
  const boxes = offered.map(() => h("input", { type: "checkbox", checked: "" }));
  $("#batch-rows").replaceChildren(...offered.map(({ row, protocol }, place) =>
    h("label", {}, boxes[place], h("span", {}, reasonOf(row.order), h("small", {}, row.order.procedure)), h("b", {}, protocol))));
  dialog.returnValue = "";
  dialog.onclose = () => {
    const ticked = offered.filter((_, place) => boxes[place].checked);
    if (dialog.returnValue && ticked.length) confirmAll(ticked);
  };
  dialog.showModal();
}

function command({ key, shiftKey, ctrlKey, metaKey, altKey, repeat }) {
  const suggestion = queue.selected?.suggestion;
  if (key === "ArrowDown" || key === "ArrowUp") return () => queue.step(key === "ArrowDown" ? 1 : -1);
  // A key that is held down must not confirm the orders that follow.
  if (repeat) return key === "Enter" ? () => {} : null;
  if (ctrlKey || metaKey || altKey) return key === "z" && !altKey ? undo : null;
  if (key === "Enter") return shiftKey ? together : () => act.choose(suggestion?.protocol);
  if (/^[1-3]$/.test(key)) return () => act.choose(suggestion?.candidates[key - 1]?.protocol);
  if (/^\p{L}$/u.test(key)) return () => act.find(key);
  const dismiss = () => $("#alerts").replaceChildren();
  return { " ": act.seen, "!": act.exception, ".": () => queue.tidy(), "/": () => filters.search.select(), Escape: dismiss }[key];
}

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target.closest("dialog") || $("dialog[open]")) return;
  if (target.matches("input[type=search]") && ["Enter", "ArrowDown"].includes(key)) {
    event.preventDefault();
    return queue.list.focus();
  }
  const itsOwn = target.matches("input[type=search], select") || (target.matches("button, a, input") && ["Enter", " "].includes(key));
  const run = !itsOwn && command(event);
  if (!run) return;
  event.preventDefault();
  run();
});

filters.onsubmit = (event) => event.preventDefault();
filters.oninput = () => { limit = PAGE; follow(true); };
$("#more").onclick = () => { limit = Math.min(MOST, 2 * limit); follow(false); queue.list.focus(); };
$("#tidy").onclick = () => { queue.tidy(); queue.list.focus(); };
$("#together").onclick = together;
$("#undo").onclick = () => { queue.list.focus(); undo(); };
queue.list.focus();
follow(true);
