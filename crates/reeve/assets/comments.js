// Comments on lines and passages, and the note. The browser keeps them as a draft until the card is decided.

import { app, remember, remembered } from "./page.js";

const form = () => app.querySelector(".verdicts")?.closest("form");
const draftKey = () => `draft ${app.querySelector(".card")?.dataset.key}`;

/** `comments` has each comment under its place. `fields` has what was typed in the form. */
const draft = () => remembered(draftKey()) ?? { comments: {}, fields: {} };

function changeDraft(change) {
  const changed = draft();
  change(changed);
  remember(draftKey(), changed);
  showCount();
}

export const forgetDraft = () => remember(draftKey(), null);
export const writtenComments = () => Object.values(draft().comments).filter(({ text }) => text.trim());

function showCount() {
  const count = writtenComments().length;
  const shown = app.querySelector(".comment-count");
  if (shown) shown.textContent = count ? `${count} comment${count > 1 ? "s go" : " goes"} with a revision` : "";
}

const codeOf = (button) => button.closest("td").nextElementSibling.textContent;

/** A removed line is known by its text too, since the revision and the whole change number such lines differently. */
function placeOf(button) {
  const { passage, line, removed } = button.dataset;
  if (passage) return `passage ${passage}`;
  return JSON.stringify([button.closest(".file").dataset.path, line, removed === undefined ? null : codeOf(button)]);
}

function newComment(button) {
  const passage = button.closest(".passage")?.querySelector(".words");
  if (passage) {
    const selection = getSelection();
    const isSelected = !selection.isCollapsed && passage.contains(selection.anchorNode);
    return { quote: isSelected ? selection.toString() : passage.textContent, text: "" };
  }
  const { line, removed } = button.dataset;
  const { path } = button.closest(".file").dataset;
  return { path, line: Number(line), removed: removed !== undefined, quote: codeOf(button), text: "" };
}

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

const editors = new WeakMap();

/** A box in which to write the comment for `place`. */
function editorFor(place, comment, label, onRemoved) {
  const text = element("textarea", { value: comment.text, rows: 2, ariaLabel: label, placeholder: "What should change here?" });
  const discard = element("button", { type: "button", textContent: "Remove" });
  text.addEventListener("input", () => changeDraft(({ comments }) => (comments[place] = { ...comment, text: text.value })));
  discard.addEventListener("click", () => {
    changeDraft(({ comments }) => delete comments[place]);
    onRemoved();
  });
  return element("div", { className: "editor" }, text, discard);
}

/** Returns the text field under the line or passage of `button`. */
function openEditor(button, comment) {
  if (!editors.get(button)?.isConnected) {
    const box = editorFor(placeOf(button), comment, button.ariaLabel, () => {
      editors.get(button).remove();
      button.focus();
    });
    const row = button.closest("tr");
    editors.set(button, row ? element("tr", {}, element("td", { colSpan: row.closest(".split") ? 4 : 2 }, box)) : box);
    (row ?? button).after(editors.get(button));
  }
  return editors.get(button).querySelector("textarea");
}

/** Shows each of the draft's comments under its line or, while that is not loaded, under the verdicts. */
export function placeComments() {
  const { comments } = draft();
  const elsewhere = app.querySelector(".elsewhere");
  if (!elsewhere || Object.keys(comments).length === 0) return;
  const unplaced = new Map(Object.entries(comments));
  for (const button of app.querySelectorAll("button.remark")) {
    const place = placeOf(button);
    if (!comments[place]) continue;
    openEditor(button, comments[place]);
    unplaced.delete(place);
  }
  if (elsewhere.childElementCount === unplaced.size) return;
  const entry = ([place, comment]) => {
    const label = `Comment on ${comment.path}, line ${comment.line}`;
    const shown = element("div", {}, element("small", {}, label), editorFor(place, comment, label, () => shown.remove()));
    return shown;
  };
  elsewhere.replaceChildren(...[...unplaced].map(entry));
}

/** Where several results are approved at once, one with a draft starts unticked. */
function warnOfDrafts() {
  for (const warning of app.querySelectorAll(".has-draft[hidden]")) {
    const entry = warning.closest("li");
    const { comments = {}, fields = {} } = remembered(`draft ${entry.dataset.key}`) ?? {};
    const texts = [...Object.values(comments).map(({ text }) => text), ...Object.values(fields)];
    const box = entry.querySelector("[data-many]");
    if (!box || !texts.some((text) => text.trim())) continue;
    warning.hidden = false;
    box.checked = false;
  }
}

const restored = new WeakSet();

addEventListener("drawn", () => {
  warnOfDrafts();
  if (!form()) return;
  if (!restored.has(form())) {
    restored.add(form());
    for (const [name, value] of Object.entries(draft().fields)) {
      const field = form().elements.namedItem(name);
      if (!field) continue;
      field.value = value;
      field.closest("details")?.toggleAttribute("open", true);
    }
  }
  placeComments();
  showCount();
});

addEventListener("input", ({ target }) => {
  if (target.matches("textarea[name]") && target.form === form()) changeDraft(({ fields }) => (fields[target.name] = target.value));
});

addEventListener("click", ({ target }) => {
  const button = target.closest("button.remark");
  if (button) openEditor(button, draft().comments[placeOf(button)] ?? newComment(button)).focus();
});
