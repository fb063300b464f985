// How an order looks: as a row of the list, and in full.

import { h } from "./dom.js";

export const ROUTINE = 3;
export const isOpen = (row) => ["review", "abstain"].includes(row.suggestion.status) && !row.saving;
export const reasonOf = (order) => [order?.reason, order?.text].filter(Boolean).join(" ");

const COMMON = new Set("a an and at by for from in is of on or the to with".split(" "));
const WORDS = /([\p{L}\p{N}]+(?:\/\p{L}\b)?)/u;
const percent = (share) => (share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
const tag = (kind, text) => h("span", { class: `tag ${kind}` }, text);
const urgency = (row) => row.urgency < ROUTINE && tag("urgent", ["Stat", "ASAP", "Urgent"][row.urgency]);
const notice = (kind, ...text) => h("p", { class: `notice ${kind}` }, text);

function age(opened) {
  const minutes = Math.max(0, Math.floor((Date.now() / 1000 - opened) / 60));
  return minutes < 60 ? `${minutes} min` : minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
}

function ending(row) {
  if (row.saving) return "Saving";
  const by = row.mine ? "Confirmed" : `Confirmed by ${row.reviewer || "someone else"}`;
  return { confirmed: by, auto: "Assigned automatically", withdrawn: "Cancelled" }[row.suggestion.status];
}

export function summary(row) {
  const { order, suggestion } = row, open = isOpen(row);
  const tags = open
    ? [row.changed && tag("changed", "Changed"), row.was && tag("learnt", "Updated"), suggestion.holds.length > 0 && tag("held", "Held")]
    : tag(suggestion.status === "withdrawn" ? "" : "confirmed", ending(row));
  return [
    h("span", {}, urgency(row), (reasonOf(order) || order?.procedure || suggestion.order_id).slice(0, 300)),
    h("span", {}, row.saving || suggestion.protocol || (open && tag("abstain", "Unfamiliar"))),
    h("small", {}, [age(row.opened), order?.procedure?.slice(0, 200)].filter(Boolean).join(" · ")),
    h("small", {}, open && suggestion.protocol && percent(suggestion.confidence), tags),
  ];
}

function marked(text, own) {
  const shared = new Set(own.toLowerCase().split(WORDS).filter((word, place) => place % 2 && !COMMON.has(word)));
  return text.split(WORDS).map((part) => (shared.has(part.toLowerCase()) ? h("mark", {}, part) : part));
}

function facts({ patient = {}, references = {} }) {
  const said = (value) => (value == null ? null : value === true ? "yes" : value === false ? "no" : `${value}`);
  const known = {
    Age: said(patient.age == null ? null : Math.floor(patient.age)),
    eGFR: patient.egfr == null ? null : `${patient.egfr}${patient.egfr_at ? ` (${patient.egfr_at})` : ""}`,
    "Contrast allergy": said(patient.contrast_allergy),
    Pregnant: said(patient.pregnant),
    Implant: said(patient.implant),
  };
  const entries = [...(Object.keys(patient).length ? Object.entries(known) : []), ...Object.entries(references)];
  return h("p", { class: "facts" }, entries.map(([name, value]) => h("span", {}, `${name} `, value ? h("b", {}, value) : "unknown")));
}

function news(row, act) {
  const { suggestion } = row;
  if (!isOpen(row)) {
    const protocol = row.saving || suggestion.protocol;
    return notice(row.mine || row.saving ? "settled" : "", h("b", {}, ending(row)), protocol ? `: ${protocol}.` : ". It needs no protocol.");
  }
  return [
    row.changed && notice("", h("b", {}, "This order has changed. "), "Read it again, then ", h("button", { onclick: act.seen }, "continue ", h("kbd", {}, "Space"))),
    row.was && notice("learnt", h("b", {}, suggestion.source === "chain" ? "Revised by the chain. " : "Updated from a recent decision. "), `It was ${row.was}.`),
    suggestion.holds.map((hold) => notice("", h("b", {}, "Hold: "), hold.detail)),
    suggestion.status === "abstain" && notice("", h("b", {}, "Unfamiliar. "), suggestion.candidates.length ? "These are only guesses: pick one, or type." : "Type a protocol's name."),
  ];
}

function choices(row, act) {
  const { candidates, protocol } = row.suggestion;
  const exception = h("input", { type: "checkbox", checked: row.exception ? "" : null, onchange: act.exception });
  return [
    h("div", { class: "candidates" }, candidates.slice(0, 3).map((each, place) =>
      h("button", { class: protocol && !place ? "first" : null, onclick: () => act.choose(each.protocol) },
        h("kbd", {}, place + 1), h("span", {}, each.protocol),
        h("progress", { value: each.probability, "aria-hidden": "true" }), h("span", { class: "n" }, percent(each.probability))))),
    h("div", { class: "choices" },
      h("button", { class: "plain", onclick: () => act.find("") }, "Another protocol…"),
      h("label", {}, exception, " For this patient only: do not learn it ", h("kbd", {}, "!"))),
  ];
}

function section(title, rows) {
  return rows.length > 0 && [h("h3", {}, title), h("table", { "aria-label": title }, h("tbody", {}, rows))];
}

export function details(row, act) {
  const { suggestion } = row, order = row.order ?? {}, reason = reasonOf(order);
  const answer = (protocol, note) => h("td", { class: protocol === suggestion.candidates[0]?.protocol ? null : "other" }, protocol, h("small", {}, note));
  return h("div", {},
    h("p", { class: "top quiet" }, urgency(row), h("span", {}, suggestion.order_id), order.modality && h("span", {}, order.modality),
      h("span", {}, `ordered ${age(row.opened)} ago`), h("a", { href: `/trail?${new URLSearchParams({ order_id: suggestion.order_id })}` }, "Audit trail")),
    h("p", { class: "procedure" }, order.procedure),
    h("h2", { class: reason.length > 300 && "long" }, reason || "No reason given"),
    facts(order),
    news(row, act),
    isOpen(row) && choices(row, act),
    section("Each link of the chain", suggestion.learners.map((each) =>
      h("tr", {}, h("td", {}, each.learner, h("small", {}, `wrong on ${percent(each.error)} in training`)), answer(each.protocol, percent(each.probability))))),
    section("Precedents", suggestion.precedents.map((each) =>
      h("tr", {},
        h("td", {}, marked(each.reason, reason), h("small", {}, each.procedure)),
        answer(each.protocol, `${each.reviewer || "no reviewer named"} · ${percent(Math.max(0, each.similarity))} alike`)))));
}
