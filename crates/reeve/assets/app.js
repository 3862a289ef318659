// Keeps a page up to date, sends its forms to the API, and gives the inbox its keys.
// The server draws everything. Text from it is only ever set as text.

const app = document.getElementById("app");
const toast = document.getElementById("toast");

let toastTimer = 0;
function say(text, milliseconds = 4000) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  if (milliseconds) toastTimer = setTimeout(() => (toast.textContent = ""), milliseconds);
}

// Presses
//
// A button acts only once it has been on the screen, for the same thing and in the same place, for as long as a
// person needs to see that. So a second press, or one that was aimed before a live update, changes nothing unseen.

const TO_SEE_MS = 700;
/** Less than the gap between two buttons. */
const DRIFT_PX = 4;

/** For each button: what it acts on, since when, and when it last moved. */
const sightings = new WeakMap();
/** The key press or click that is being handled. */
let press = { at: 0, isAimed: false, isRepeat: false };
let refusedAt = Number.NEGATIVE_INFINITY;
let readyTimer = 0;

const buttons = () => [...app.querySelectorAll("form[method=dialog] button")];
const routeOf = (form, button) => button?.getAttribute("formaction") ?? form.getAttribute("action");

/** What a button does, and to what. A card's notice says what a verdict covers, and can change while it is open. */
function subjectOf(button) {
  const hidden = [...button.form.querySelectorAll("input[type=hidden]")].map((field) => field.value);
  const notice = button.closest(".card")?.querySelector(".notice")?.textContent;
  return JSON.stringify([routeOf(button.form, button), button.textContent, hidden, notice]);
}

const placesOfButtons = () => new Map(buttons().map((button) => [button, button.getBoundingClientRect()]));

/** Notes which buttons are new, and which have moved from the places that they had `before`. */
function noteButtons(before) {
  const now = performance.now();
  for (const [button, place] of placesOfButtons()) {
    const subject = subjectOf(button);
    const earlier = before.get(button);
    if (!earlier || sightings.get(button)?.subject !== subject) {
      sightings.set(button, { subject, shownAt: now, movedAt: now });
    } else if (Math.hypot(place.x - earlier.x, place.y - earlier.y) > DRIFT_PX) {
      sightings.get(button).movedAt = now;
    }
  }
  showReadiness();
}

/** A key names its button wherever that is, so only a click has to wait for a button that has moved. */
function readyAt(button, isAimed) {
  const { shownAt, movedAt } = sightings.get(button);
  return Math.max(isAimed ? movedAt : shownAt, refusedAt) + TO_SEE_MS;
}

/** Dims each button until it is ready. */
function showReadiness() {
  clearTimeout(readyTimer);
  const now = performance.now();
  const waits = [];
  for (const button of buttons()) {
    const wait = readyAt(button, true) - now;
    button.ariaDisabled = wait > 0 ? "true" : null;
    if (wait > 0) waits.push(wait);
  }
  if (waits.length) readyTimer = setTimeout(showReadiness, Math.min(...waits));
}

/** Whether the press is one that the person meant for this button. After one that is not, the keys must rest. */
function accepts(button) {
  if (!press.isRepeat && press.at >= readyAt(button, press.isAimed)) return true;
  refusedAt = press.at;
  showReadiness();
  if (!toast.textContent) say("Not done: the page had only just changed. Look, and press again.");
  return false;
}

// An event's own time counts, since a busy page handles it late.
function notePress({ type, timeStamp, detail, repeat }) {
  // A key that activates a button also makes a click, whose `detail` is 0.
  const followsKey = type === "click" && detail === 0 && timeStamp - press.at < TO_SEE_MS;
  if (followsKey) return;
  press = { at: timeStamp, isAimed: type === "click" && detail > 0, isRepeat: Boolean(repeat) || detail > 1 };
}
addEventListener("keydown", notePress, { capture: true });
addEventListener("click", notePress, { capture: true });

// Drawing again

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
function redraw() {
  if (isWanted) return drawing;
  isWanted = true;
  drawing = drawing.then(async () => {
    isWanted = false;
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("app");
    if (!fresh) return location.reload();
    const root = document.documentElement;
    const follows = app.querySelector(".working") && scrollY > 0 && root.scrollHeight - scrollY - innerHeight < 80;
    document.title = page.title;
    const before = placesOfButtons();
    morph(app, fresh);
    if (follows) scrollTo(0, root.scrollHeight);
    noteButtons(before);
    settle();
  }).catch(() => say("reeve cannot be reached", 0));
  return drawing;
}

let stream = null;

/** A browser allows a host six connections, so only a tab that is seen holds one. */
function listen() {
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

const hasKeys = () => localStorage.getItem("keys") !== "off";

function settle() {
  const card = app.querySelector("[data-address]");
  if (card && card.dataset.address !== location.pathname) history.replaceState(null, "", card.dataset.address + location.search);
  const keys = document.getElementById("keys");
  if (keys) keys.checked = hasKeys();
  document.body.classList.toggle("no-keys", !hasKeys());
  listen();
}

// Forms

function bodyOf(form) {
  const body = {};
  for (const field of [...form.elements].filter((field) => field.name)) {
    const isBlank = field.value.trim() === "";
    if (isBlank && !field.required && !("null" in field.dataset)) continue;
    if ("json" in field.dataset) {
      Object.assign(body, JSON.parse(field.value));
      continue;
    }
    const text = "list" in field.dataset ? field.value.split(/[\s,]+/).filter(Boolean) : field.value;
    const typed = { checkbox: field.checked, number: field.valueAsNumber }[field.type] ?? text;
    const path = field.name.split(".");
    const key = path.pop();
    path.reduce((within, name) => (within[name] ??= {}), body)[key] = isBlank && !field.required ? null : typed;
  }
  return body;
}

async function send(form, button) {
  const { needs, confirm: question, method = "POST", done, then } = { ...form.dataset, ...button?.dataset };
  const refusal = form.querySelector(".refusal");
  const needed = form.elements.namedItem(needs);
  if (needed && !needed.value.trim()) {
    needed.focus();
    return say(needed.tagName === "TEXTAREA" ? "Write it first; Ctrl+Enter sends it" : "Choose one first");
  }
  if (form.ariaBusy || !accepts(button ?? form.querySelector("button")) || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  refusal.textContent = "";
  try {
    const request = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(bodyOf(form)) };
    const response = await fetch(routeOf(form, button), request);
    const answer = await response.json();
    if (!response.ok) {
      const { message, hint } = answer.error;
      refusal.textContent = hint ? `${message}\n${hint}` : message;
      // The form may be gone by now, as when a landing turns into a conflict.
      await redraw();
      if (!form.isConnected) say(message, 10000);
    } else if (then) {
      const landed = answer.task?.landed;
      sessionStorage.setItem("said", landed ? `Landed ${landed.commit.slice(0, 10)} on ${landed.branch}` : done);
      // It stays busy, so that a second key press cannot decide twice.
      return location.assign(then.replace("{id}", answer.id));
    } else {
      say(done);
      await redraw();
      form.reset();
    }
  } catch {
    refusal.textContent = "reeve cannot be reached. Look whether this took effect before you try again.";
  }
  form.ariaBusy = null;
}

addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "dialog") return;
  event.preventDefault();
  send(event.target, event.submitter);
});

// Keys

addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey, repeat } = event;
  if (key === "Escape") {
    app.querySelector(".switcher").open = false;
    target.blur?.();
  } else if (key === "Enter" && (ctrlKey || metaKey) && target.form) {
    // In a card's note, this sends the note back. It never approves.
    const isNote = target.form.closest(".verdicts");
    const button = target.form.querySelector(isNote ? "[data-needs]" : "button");
    if (button) target.form.requestSubmit(button);
  } else if (hasKeys() && !(ctrlKey || metaKey || altKey || repeat) && !target.matches("textarea, select, input:not([type=checkbox])")) {
    const control = /^[a-z]$/i.test(key) && app.querySelector(`[aria-keyshortcuts="${key.toLowerCase()}"]`);
    if (!control) return;
    event.preventDefault();
    if (control.form) control.form.requestSubmit(control);
    else control.click();
  }
});

addEventListener("change", ({ target }) => {
  if (target.id !== "keys") return;
  localStorage.setItem("keys", target.checked ? "on" : "off");
  settle();
});

addEventListener("click", ({ target }) => {
  if (!target.closest(".switcher")) app.querySelector(".switcher").open = false;
});

document.addEventListener("visibilitychange", () => {
  listen();
  // What a hidden tab showed was not seen.
  noteButtons(new Map());
});
// Times such as "3 min ago" age with no change on record.
setInterval(() => document.hidden || redraw(), 60000);

say(sessionStorage.getItem("said") ?? "");
sessionStorage.removeItem("said");
app.querySelector(".queue [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
noteButtons(new Map());
settle();
