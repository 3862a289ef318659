// Sends forms to the API. `web/pages/forms.rs` lists the attributes.

import { attachmentsIn } from "./attachments.js";
import { forgetViewed } from "./changes.js";
import { forgetDraft, writtenComments } from "./comments.js";
import { isSaying, redraw, say } from "./page.js";
import { accepts, routeOf } from "./presses.js";

const isUnchanged = (field) => (field.options ? field.selectedOptions[0].defaultSelected : field.value === field.defaultValue);

function valueIn(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  if ("list" in field.dataset) return field.value.split(/[\s,]+/).filter(Boolean);
  // A blank line at the end says that a commit message has no more body than this.
  return "whole" in field.dataset ? `${field.value}\n\n` : field.value;
}

function bodyOf(form, only) {
  const body = {};
  for (const field of [...form.elements].filter((field) => field.name && field.type !== "file" && (!only || field.name === only))) {
    const isBlank = field.value.trim() === "" && !field.required;
    if ((isBlank && !("null" in field.dataset)) || ("changed" in field.dataset && isUnchanged(field))) continue;
    if ("json" in field.dataset) {
      Object.assign(body, JSON.parse(field.value));
    } else if ("many" in field.dataset) {
      body[field.name] ??= [];
      if (field.checked) body[field.name].push(field.value);
    } else {
      const path = field.name.split(".");
      const key = path.pop();
      path.reduce((within, name) => (within[name] ??= {}), body)[key] = isBlank ? null : valueIn(field);
    }
  }
  return body;
}

/** What to say once a request has worked. */
function report(answer, done) {
  const landed = answer.task?.landed;
  const warnings = answer.decided_at ? answer.warnings : [];
  if (answer.items?.[0]?.decided_at) return `Approved ${answer.items.length}`;
  if (answer.status === "approved" && answer.task?.status === "submitted") return [`Pull request #${answer.task.pull_request.number} has it`, ...warnings].join(". Note: ");
  if (answer.problems?.length) return answer.problems[0].message;
  return [landed && answer.artifact_id ? `Landed ${landed.commit.slice(0, 10)} on ${landed.branch}` : done, ...warnings].join(". Note: ");
}

async function send(form, button) {
  const { needs, only, with: more = "{}", method = "POST", done, then, ...rest } = { ...form.dataset, ...button?.dataset };
  const isVerdict = form.querySelector(".verdicts") !== null;
  const comments = isVerdict ? writtenComments() : [];
  const sendsComments = needs === "note" && comments.length > 0;
  const needed = form.elements.namedItem(needs);
  if (needed && !needed.value.trim() && !sendsComments) {
    needed.focus();
    return say(needed.tagName === "TEXTAREA" ? "Write it first; Ctrl+Enter sends it" : "Choose one first");
  }
  if (form.ariaBusy) return;
  if (!accepts(button ?? form.querySelector("button"))) {
    return isSaying() || say("Not done: the page had only just changed. Look, and press again.");
  }
  const question = comments.length > 0 && !sendsComments ? "Your comments go only with a revision. Drop them?" : rest.confirm;
  if (question && !confirm(question)) return;

  const refusal = form.querySelector(".refusal");
  const body = { ...bodyOf(form, only), ...JSON.parse(more), ...(sendsComments && { comments }) };
  form.ariaBusy = "true";
  refusal.textContent = "";
  try {
    const request = { method, headers: { "content-type": "application/json" }, body: JSON.stringify({ ...body, ...(await attachmentsIn(form)) }) };
    const response = await fetch(routeOf(form, button), request);
    const answer = await response.json();
    if (!response.ok) {
      const { message, hint } = answer.error;
      refusal.textContent = hint ? `${message}\n${hint}` : message;
      // The form may be gone by now, as when a landing turns into a conflict.
      await redraw();
      if (form.isConnected) refusal.scrollIntoView({ block: "center" });
      else say(message, 10000);
    } else if (then) {
      if (isVerdict) forgetDraft();
      if (["done", "cancelled"].includes(answer.task?.status)) forgetViewed(answer.task.id);
      sessionStorage.setItem("said", report(answer, done));
      // It stays busy, so that a second key press cannot decide twice.
      return location.assign(then.replace("{id}", answer.id));
    } else {
      say(answer.problems ? report(answer, done) : done);
      await redraw();
      form.reset();
    }
  } catch (error) {
    refusal.textContent = error instanceof RangeError ? error.message : "reeve cannot be reached. Look whether this took effect before you try again.";
  }
  form.ariaBusy = null;
}

addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "dialog") return;
  event.preventDefault();
  send(event.target, event.submitter);
});
