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

const buttons = () => [...document.querySelectorAll("form[method=dialog] button:not(.attached *)")];
export const routeOf = (form, button) => button?.getAttribute("formaction") ?? form.getAttribute("action");

/** What a button does, and to what. A card's notice says what a verdict covers, and can change while it is open. */
function subjectOf(button) {
  const hidden = [...button.form.querySelectorAll("input[type=hidden]")].map((field) => field.value);
  const notice = button.closest(".card")?.querySelector(".notice")?.textContent;
  return JSON.stringify([routeOf(button.form, button), button.textContent, hidden, notice]);
}

export const placesOfButtons = () => new Map(buttons().map((button) => [button, button.getBoundingClientRect()]));

/** Notes which buttons are new, and which have moved from the places that they had `before`. */
export function noteButtons(before) {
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
export function accepts(button) {
  if (!press.isRepeat && press.at >= readyAt(button, press.isAimed)) return true;
  refusedAt = press.at;
  showReadiness();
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
