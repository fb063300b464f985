// The header, signing in, and the pages that are lists with buttons.

import { $, alert, send } from "./dom.js";
import { pick } from "./picker.js";

const search = $("form[data-rows]");
let start = 0, searching = new AbortController();

function showTimes() {
  const format = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: $("ol.trail") ? "medium" : "short" });
  for (const time of document.querySelectorAll("time")) time.textContent = format.format(new Date(time.dateTime));
}

async function refresh() {
  if (!search) return location.reload();
  searching.abort();
  searching = new AbortController();
  const asked = { ...Object.fromEntries(new FormData(search)), start };
  // The gateway's templates have escaped every text in these rows.
  $("#rows").innerHTML = await (await send(search.dataset.rows, asked, searching.signal)).text();
  showTimes();
}

async function label(row, protocol) {
  const [result] = await (await send("/precedents", { order_id: row.dataset.order, protocol })).json();
  if (result.cause) throw new Error(result.cause);
  await refresh();
}

async function edit(action, protocol, to) {
  await send("/protocols", { action, protocol, to });
  await refresh();
}

const actions = {
  label: (row, button) => label(row, button.dataset.protocol),
  async relabel(row) {
    const protocol = await pick({ title: "Relabel as", subject: row.querySelector(".text").innerText });
    if (protocol) await label(row, protocol);
  },
  retract: (row) => confirm(`Stop learning from ${row.dataset.order}? This cannot be undone here.`) && label(row, null),
  async add() {
    const name = prompt("The new protocol's name");
    if (name) await edit("add", name);
  },
  async rename({ dataset: { protocol } }) {
    const name = prompt("Its new name", protocol);
    if (name) await edit("rename", protocol, name);
  },
  async merge({ dataset: { protocol } }) {
    const into = await pick({ title: "Merge into", subject: protocol, adds: false });
    if (into && confirm(`From now on, count every ${protocol} as ${into}? This cannot be undone.`)) await edit("merge", protocol, into);
  },
  retire: (row) => edit("retire", row.dataset.protocol),
  restore: (row) => edit("restore", row.dataset.protocol),
};

addEventListener("unhandledrejection", ({ reason }) => reason.name === "AbortError" || alert(reason.message));

addEventListener("click", async ({ target }) => {
  if (target.dataset.act) await actions[target.dataset.act](target.closest("tr"), target);
  if (target.dataset.start) {
    start = Number(target.dataset.start);
    await refresh();
    scrollTo(0, 0);
  }
});

$("#theme").onclick = () => {
  const dark = localStorage.theme ? localStorage.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = localStorage.theme = dark ? "light" : "dark";
};

$("#sign-out")?.addEventListener("click", async () => {
  await send("/logout", {});
  location.assign("/logout");
});

$("#sign-in")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  await send("/login", Object.fromEntries(new FormData(event.target)));
  location.assign("/");
});

if (search) {
  search.onsubmit = (event) => event.preventDefault();
  search.oninput = () => { start = 0; refresh(); };
  refresh();
}
showTimes();
