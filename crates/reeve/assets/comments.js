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

function openEditor(button, comment) {
  if (editors.get(button)?.isConnected) return editors.get(button);
  const place = placeOf(button);
  const text = element("textarea", { value: comment.text, rows: 2, ariaLabel: button.ariaLabel, placeholder: "What should change here?" });
  const discard = element("button", { type: "button", textContent: "Remove" });
  const box = element("div", { className: "editor" }, text, discard);
  const row = button.closest("tr");
  const holder = row ? element("tr", {}, element("td", { colSpan: row.closest(".split") ? 4 : 2 }, box)) : box;
  (row ?? button).after(holder);
  text.addEventListener("input", () => changeDraft(({ comments }) => (comments[place] = { ...comment, text: text.value })));
  discard.addEventListener("click", () => {
    changeDraft(({ comments }) => delete comments[place]);
    holder.remove();
    button.focus();
  });
  editors.set(button, text);
  return text;
}

/** Shows the draft's comments under those of their lines that are on the page. */
export function placeComments() {
  const { comments } = draft();
  if (Object.keys(comments).length === 0) return;
  for (const button of app.querySelectorAll("button.remark")) {
    const comment = comments[placeOf(button)];
    if (comment) openEditor(button, comment);
  }
}

const restored = new WeakSet();

addEventListener("drawn", () => {
  if (!form()) return;
  if (!restored.has(form())) {
    restored.add(form());
    for (const [name, value] of Object.entries(draft().fields)) {
      const field = form().elements.namedItem(name);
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
