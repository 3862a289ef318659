// Keeps the page up to date. The server draws everything, and text from it is only ever set as text.

import { noteButtons, placesOfButtons } from "./presses.js";

export const app = document.getElementById("app");
const toast = document.getElementById("toast");
let toastTimer = 0;

export const isSaying = () => toast.textContent !== "";

export function say(text, milliseconds = 4000) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  if (milliseconds) toastTimer = setTimeout(() => (toast.textContent = ""), milliseconds);
}

const TIME_OF_DAY = { hour: "2-digit", minute: "2-digit" };
const CLOCKS = {
  date: new Intl.DateTimeFormat([], { year: "numeric", month: "short", day: "numeric", ...TIME_OF_DAY, timeZoneName: "short" }),
  time: new Intl.DateTimeFormat([], { ...TIME_OF_DAY, second: "2-digit", hourCycle: "h23" }),
};

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const at = new Date(time.dateTime);
    time.title = CLOCKS.date.format(at);
    if (time.dataset.clock) time.textContent = CLOCKS[time.dataset.clock].format(at);
  }
}

/** What this browser remembers under `key`, such as a draft. Without storage the page still works, and forgets. */
export function remembered(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

export function remember(key, value) {
  try {
    if (value === null) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify(value));
  } catch {
    say("This browser cannot keep that for later");
  }
}

/** The attributes that the person or this script sets, which a redraw leaves alone. */
const SCRIPTS_OWN = ["open", "aria-busy", "aria-disabled"];

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.getAttribute?.("action") ?? ""}`;

/** Makes `old` like `fresh`, keeping its focus, what was typed in it, and what was unfolded. */
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (SCRIPTS_OWN.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const kindOf = (node) => `${identity(node)} ${node.classList?.[0] ?? ""}`;
  const spare = Map.groupBy(old.childNodes, kindOf);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(kindOf(child))?.shift(), child]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let place = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) morph(kept, child);
    if (kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? child, place);
  }
}

let drawing = Promise.resolve();
let isWanted = false;

/** Fetches the page again, after any fetch that is under way. */
export function redraw() {
  if (isWanted) return drawing;
  isWanted = true;
  drawing = drawing.then(async () => {
    isWanted = false;
    const kept = [...app.querySelectorAll("[data-keep][data-key]")].map((part) => part.dataset.key);
    const response = await fetch(location.href, { headers: { "reeve-has": kept.join(" ") } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("app");
    if (!fresh) return location.reload();
    const root = document.documentElement;
    const follows = app.querySelector(".working") && scrollY > 0 && root.scrollHeight - scrollY - innerHeight < 80;
    document.title = page.title;
    const before = placesOfButtons();
    showLocalTimes(fresh);
    morph(app, fresh);
    if (follows) scrollTo(0, root.scrollHeight);
    dispatchEvent(new Event("drawn"));
    noteButtons(before);
  }).catch(() => say("reeve cannot be reached", 0));
  return drawing;
}

let stream = null;

/** A browser allows a host six connections, so only a tab that is seen holds one. */
export function listen() {
  const wanted = document.hidden ? null : new URL(app.dataset.live, location).href;
  if (stream?.url === wanted && stream.readyState !== EventSource.CLOSED) return;
  stream?.close();
  stream = wanted && new EventSource(wanted);
  if (!stream) return;
  let wasLost = false;
  stream.onmessage = ({ data }) => {
    if (wasLost) say("Connected again");
    wasLost = false;
    if (data !== app.dataset.version) redraw();
  };
  stream.onerror = ({ target }) => {
    wasLost = true;
    if (target.readyState === EventSource.CLOSED) setTimeout(redraw, 1000);
    else setTimeout(() => wasLost && stream === target && say("reeve cannot be reached; trying again", 0), 1500);
  };
}
