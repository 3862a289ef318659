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

// Drawing again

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
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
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
    morph(app, fresh);
    if (follows) scrollTo(0, root.scrollHeight);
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
    const typed = { checkbox: field.checked, number: field.valueAsNumber }[field.type] ?? field.value;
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
  if (form.ariaBusy || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  refusal.textContent = "";
  try {
    const request = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(bodyOf(form)) };
    const response = await fetch(button?.getAttribute("formaction") ?? form.getAttribute("action"), request);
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
  if (event.target.getAttribute("method") !== "post") return;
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
    control.click();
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

document.addEventListener("visibilitychange", listen);
// Times such as "3 min ago" age with no change on record.
setInterval(() => document.hidden || redraw(), 60000);

say(sessionStorage.getItem("said") ?? "");
sessionStorage.removeItem("said");
app.querySelector(".queue [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
settle();
