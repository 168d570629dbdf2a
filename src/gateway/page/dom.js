// Builds the page from text nodes only, so that nothing an agent or a server says is markup.

const HIDDEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
const escapeUnit = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
const visible = (text) => text.replace(HIDDEN, (found) => (found === "\n" ? "\\n" : found.split("").map(escapeUnit).join("")));

export const byId = (id) => document.getElementById(id);

/** `name` is a tag and its classes, as in `span.pill.bad`. Empty children are left out. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(2).filter(Boolean)) node.append(child instanceof Node ? child : visible(String(child)));
  return node;
}

export const link = (href, ...children) => Object.assign(el("a", ...children), { href });
export const button = (name, label, onclick) => Object.assign(el(name, label), { onclick });
export const pill = (tone, text) => el(`span.pill.${tone}`, text);
export const code = (text) => text && el("code", text);
/** A sentence in which backticks mark code. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part));
export const digest = (hash) => hash && Object.assign(code(hash.slice(0, 16)), { title: hash });
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const dotted = (...parts) => parts.filter(Boolean).flatMap((part, index) => (index ? [" · ", part] : [part]));

/** Pairs of a label and a value. Those without a value are left out. */
export function facts(pairs) {
  return el("dl.facts", pairs.filter(([, value]) => value).map(([label, value]) => [el("dt", label), el("dd", value)]));
}

/** Replaces the content, and keeps the keyboard focus on the same link. */
export function fill(container, ...children) {
  const focused = container.contains(document.activeElement) && document.activeElement.href;
  container.replaceChildren(...el("div", ...children).childNodes);
  if (focused) [...container.querySelectorAll("a")].find((it) => it.href === focused)?.focus({ preventScroll: true });
}

export function duration(ms) {
  if (ms < 1000) return `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

/** The time of day, with the date if it is not today's. */
export function moment(timestamp) {
  const date = new Date(timestamp);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString([], { month: "short", day: "numeric" })} `;
  const node = el("time.muted", day + date.toLocaleTimeString([], { hourCycle: "h23" }));
  return Object.assign(node, { dateTime: timestamp, title: timestamp });
}
