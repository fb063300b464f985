// The rows on the screen. Those down to the selected one never move, nor do any under the pointer.

import { $, h } from "./dom.js";
import { ROUTINE, isOpen, summary } from "./order.js";

const question = ({ order }) => JSON.stringify([order?.reason, order?.text, order?.procedure, order?.modality, order?.patient]);
let rowsMade = 0;

export class Queue {
  rows = new Map();
  shown = [];
  listed = [];
  selected = null;

  constructor(onSelect) {
    this.list = $("#list");
    this.onSelect = onSelect;
    this.list.onpointerleave = () => this.arrange();
  }

  /** Take the gateway's listing. With `afresh`, rows may move, because the user has asked. */
  update({ items, listed }, afresh) {
    for (const item of items) this.#take(item);
    this.listed = listed.map((id) => this.rows.get(id)).filter(Boolean);
    const kept = new Set(items.map((item) => item.suggestion.order_id));
    for (const row of this.shown.filter((each) => !kept.has(each.id) && isOpen(each))) {
      row.suggestion = { ...row.suggestion, status: "withdrawn" };
    }
    if (afresh) this.tidy();
    else this.arrange();
  }

  arrange() {
    const fixed = this.list.matches(":hover") || !this.selected ? this.shown.length : this.shown.indexOf(this.selected) + 1;
    const staying = new Set(this.shown.slice(0, fixed));
    this.shown = [...staying, ...this.listed.filter((row) => !staying.has(row))];
    this.select(this.selected ?? this.shown.find(isOpen) ?? null, false);
  }

  tidy() {
    this.shown = this.listed.filter(isOpen);
    this.rows = new Map(this.listed.map((row) => [row.id, row]));
    this.select(this.shown[0] ?? null);
  }

  get isUrgentOutOfPlace() {
    const open = this.shown.filter(isOpen);
    return open.some((row, place) => row.urgency < ROUTINE && row.urgency < open[place - 1]?.urgency);
  }

  select(row, scroll = true) {
    if (row && !this.shown.includes(row)) this.shown.unshift(row);
    this.selected = row;
    this.draw();
    if (scroll) row?.element.scrollIntoView({ block: "nearest" });
  }

  step(by) {
    this.select(this.shown[this.shown.indexOf(this.selected) + by] ?? this.selected);
  }

  selectNextOpen() {
    const later = this.shown.slice(this.shown.indexOf(this.selected) + 1);
    this.select(later.find(isOpen) ?? this.shown.find(isOpen) ?? null);
  }

  draw() {
    this.shown.forEach((row, place) => {
      const content = h("div", {}, summary(row));
      if (content.innerHTML !== row.element.innerHTML) row.element.replaceChildren(...content.childNodes);
      row.element.className = isOpen(row) ? "row" : "row done";
      row.element.ariaSelected = `${row === this.selected}`;
      if (this.list.children[place] !== row.element) this.list.insertBefore(row.element, this.list.children[place] ?? null);
    });
    while (this.list.children.length > this.shown.length) this.list.lastChild.remove();
    this.list.setAttribute("aria-activedescendant", this.selected?.element.id ?? "");
    this.onSelect();
  }

  #take(item) {
    const id = item.suggestion.order_id;
    let row = this.rows.get(id);
    if (!row) {
      row = { id, ...item };
      row.element = h("div", { role: "option", id: `row-${rowsMade++}`, onclick: () => this.select(row) });
      this.rows.set(id, row);
    }
    const before = row.suggestion, now = item.suggestion;
    if (now.revision < before.revision) return;
    if (now.revision > before.revision) {
      const names = (suggestion) => JSON.stringify([suggestion.protocol, suggestion.candidates.slice(0, 3).map((each) => each.protocol)]);
      if (question(item) !== question(row)) Object.assign(row, { changed: true, was: null });
      else if (isOpen(row) && now.protocol !== before.protocol) row.was = before.protocol ?? "unfamiliar";
      if (names(now) !== names(before)) row.revisedAt = performance.now();
      row.mine = now.status === "confirmed" && (row.decided === now.revision || (!row.decided && now.protocol === row.saving));
      if (now.status !== "review" || row.changed) row.saving = null;
    }
    Object.assign(row, item);
  }
}
