// Starts the page, and gives the inbox its keys.

import "./forms.js";
import { app, listen, redraw, say, showLocalTimes } from "./page.js";
import { noteButtons } from "./presses.js";

const hasKeys = () => localStorage.getItem("keys") !== "off";

function settle() {
  const address = app.querySelector("[data-address]")?.dataset.address;
  if (address && address !== location.pathname) history.replaceState(null, "", address + location.search);
  const keys = document.getElementById("keys");
  if (keys) keys.checked = hasKeys();
  document.body.classList.toggle("no-keys", !hasKeys());
  listen();
}

addEventListener("drawn", settle);

addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, altKey, repeat } = event;
  if (key === "Escape") {
    app.querySelector(".switcher").open = false;
    target.blur?.();
  } else if (key === "Enter" && (ctrlKey || metaKey) && target.form) {
    // In a card's note, this sends the note back. It never approves.
    const isNote = target.form.querySelector(".verdicts");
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
// Back can bring a page out of the browser's cache, with its form still busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// Times such as "3 min ago" age with no change on record.
setInterval(() => document.hidden || redraw(), 60000);

say(sessionStorage.getItem("said") ?? "");
sessionStorage.removeItem("said");
app.querySelector(".queue [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
showLocalTimes(app);
dispatchEvent(new Event("drawn"));
noteButtons(new Map());
