// A diff's files: fetching them, folding them, and marking them as viewed.

import { placeComments } from "./comments.js";
import { app, redraw, remember, remembered, say } from "./page.js";

/** Replaces a file's placeholder, or the row of a button, with what its address has. */
async function load(source) {
  if (source.ariaBusy) return;
  source.ariaBusy = "true";
  try {
    const response = await fetch(source.dataset.load);
    const part = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok) throw new Error(part.querySelector("main p")?.textContent);
    const row = source.closest("tr");
    if (row) row.replaceWith(...part.querySelectorAll("tbody > tr"));
    else source.replaceWith(...part.body.children);
    placeComments();
  } catch (error) {
    source.ariaBusy = null;
    if (source.matches(".pending")) source.textContent = "This file could not be loaded. Fold it and unfold it to try again.";
    say(error instanceof TypeError ? "reeve cannot be reached" : error.message);
  }
}

const loadsInSight = new IntersectionObserver(
  (sightings) => {
    for (const { target, isIntersecting } of sightings) if (isIntersecting && target.checkVisibility()) load(target);
  },
  { rootMargin: "600px" },
);

/** A mark lasts through a revision that leaves its file as it was. */
const markOf = (file) => `${file.dataset.blobs} ${file.dataset.path}`;
const keyOf = (task) => `viewed ${task}`;
const foldOf = (file) => file.querySelector("details");

export const forgetViewed = (task) => remember(keyOf(task), null);

function showCounts(changes) {
  const viewed = changes.querySelectorAll(".viewed :checked").length;
  changes.querySelector(".viewed-count").textContent = viewed ? `${viewed} viewed` : "";
  const folds = changes.querySelector("[data-folds]");
  if (folds) folds.textContent = changes.querySelector(".file > [open]") ? "Fold all" : "Unfold all";
}

function watch(root) {
  for (const pending of root.querySelectorAll("details[open] > .pending")) {
    loadsInSight.unobserve(pending);
    loadsInSight.observe(pending);
  }
}

const prepared = new WeakSet();

addEventListener("drawn", () => {
  for (const changes of app.querySelectorAll(".changes")) {
    if (prepared.has(changes) || !changes.firstChild) continue;
    prepared.add(changes);
    const marks = new Set(remembered(keyOf(changes.dataset.task)));
    for (const file of changes.querySelectorAll(".file")) {
      if (!marks.has(markOf(file))) continue;
      file.querySelector(".viewed input").checked = true;
      foldOf(file).open = false;
    }
    showCounts(changes);
    watch(changes);
  }
});

addEventListener(
  "toggle",
  ({ target }) => {
    watch(target);
    const changes = target.closest(".changes");
    if (changes) showCounts(changes);
  },
  { capture: true },
);

addEventListener("change", ({ target }) => {
  if (!target.matches(".viewed input")) return;
  const file = target.closest(".file");
  const changes = file.closest(".changes");
  const marks = new Set(remembered(keyOf(changes.dataset.task)));
  if (target.checked) marks.add(markOf(file));
  else marks.delete(markOf(file));
  remember(keyOf(changes.dataset.task), [...marks]);
  foldOf(file).open = !target.checked;
  showCounts(changes);
});

addEventListener("click", ({ target, detail }) => {
  // The second click of a double click would undo the first, or hit what has come in its place.
  if (detail > 1) return;
  if (target.matches("button[data-load]")) {
    load(target);
  } else if (target.matches("[data-folds]")) {
    const folds = [...target.closest(".changes").querySelectorAll(".file")].map(foldOf);
    const opens = !folds.some((fold) => fold.open);
    for (const fold of folds) fold.open = opens;
  } else if (target.matches("[data-layout]")) {
    // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs https
    document.cookie = `reeve_diffs=${target.dataset.layout}; path=/; max-age=31536000; samesite=lax`;
    redraw();
  } else if (target.closest(".listing a")) {
    foldOf(document.querySelector(target.closest("a").hash)).open = true;
  }
});
