// Finds a protocol as the user types, or takes the name of a new one.

import { $, alert, h, send } from "./dom.js";

const SHOWN = 9;
const fold = (text) => text.toLowerCase().trim().split(/\s+/).join(" ");

function matches(protocols, typed, modality) {
  const words = fold(typed).split(" ");
  const holds = (text) => words.every((word) => fold(text).includes(word));
  const starts = (text) => words.every((word) => ` ${fold(text)}`.includes(` ${word}`));
  const rank = (each) =>
    8 * (fold(each.protocol) === fold(typed)) +
    4 * holds(each.protocol) +
    2 * (!modality || !each.modality || each.modality.toUpperCase().includes(modality)) +
    starts(each.protocol);
  return protocols
    .filter((each) => holds(each.protocol) || starts(`${each.protocol} ${each.code} ${each.description}`))
    .sort((a, b) => rank(b) - rank(a) || b.precedents - a.precedents)
    .slice(0, SHOWN);
}

/** Resolves to the protocol's name, once it can be confirmed, or to null. */
export async function pick({ title, subject, typed = "", modality = "", adds = true }) {
  const dialog = $("#picker"), input = $("#picker input");
  let protocols = null, options = [], place = 0, chosen = null, closed = false, asked = null;

  function draw() {
    const name = input.value.trim();
    options = matches(protocols ?? [], name, modality.toUpperCase());
    if (adds && protocols && name && !protocols.some((each) => fold(each.protocol) === fold(name))) {
      options.push({ protocol: name, isNew: true });
    }
    place = Math.max(0, Math.min(place, options.length - 1));
    $("#picker-options").replaceChildren(...options.map((each, number) =>
      h("div", { role: "option", id: `option-${number}`, "aria-selected": `${number === place}`, onclick: () => choose(each) },
        h("span", {}, !each.isNew ? each.protocol : `${asked === name ? "Choose again to add" : "Add"} “${name}” as a new protocol`),
        h("span", { class: "quiet" }, each.code))));
    input.setAttribute("aria-activedescendant", options.length ? `option-${place}` : "");
  }

  function choose(option) {
    // A new name takes two presses, so that a slip of the keys does not become a protocol.
    if (option?.isNew && asked !== (asked = option.protocol)) return draw();
    chosen = option;
    if (option) dialog.close();
  }

  $("#picker-title").textContent = title;
  $("#picker-subject").textContent = subject;
  input.value = typed;
  dialog.showModal();
  draw();
  const loaded = send("/protocols/choices").then((response) => response.json())
    .then((found) => { ({ protocols, closed } = found); draw(); }, (error) => { alert(error.message); dialog.close(); });
  input.oninput = () => { place = 0; draw(); };
  input.onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || event.isComposing) return;
    event.preventDefault();
    await loaded;
    place += step;
    draw();
    if (!step && !event.repeat) choose(options[place]);
  };
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (chosen?.isNew && closed) await send("/protocols", { action: "add", protocol: chosen.protocol });
  return chosen?.protocol ?? null;
}
