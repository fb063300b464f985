// Text only ever enters the page as text nodes.

export const $ = (selector) => document.querySelector(selector);

export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function alert(message) {
  const dismiss = h("button", { class: "plain", onclick: () => line.remove() }, "Dismiss");
  const line = h("p", {}, h("span", {}, message[0].toUpperCase() + message.slice(1)), dismiss);
  $("#alerts").append(line);
  return line;
}

export async function send(address, content, signal) {
  const options = content && { method: "POST", body: JSON.stringify(content) };
  const response = await fetch(address, { ...options, headers: { "X-Protocall": "1" }, signal });
  if (response.status === 401) location.assign("/login");
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.cause ?? `the gateway answered ${response.status}`);
}
