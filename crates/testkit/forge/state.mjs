// What a stand-in forge holds, and the part of Gitea's API by which a test's people change that.

import { execFileSync } from "node:child_process";

export const users = { owner: 11, writer: 12, outsider: 13, bot: 14 };
export const state = { url: "", folder: "", items: [], checks: [], behaviour: {}, requests: [], faults: [] };

let lastId = 100;
export const nextId = () => ++lastId;
export const now = () => new Date().toISOString();

/** An answer that is no plain 200. */
export class Answer {
  constructor(status, body = { message: "Not Found" }, headers = {}) {
    Object.assign(this, { status, body, headers });
  }
}

export function git(...args) {
  const settings = ["-C", `${state.folder}/owner/app.git`, "-c", "user.name=Forge", "-c", "user.email=forge@example.com"];
  return execFileSync("git", [...settings, ...args], { encoding: "utf8" }).trim();
}

let tips;
export const forgetTips = () => (tips = undefined);
export function tipOf(branch) {
  tips ??= new Map(git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads").split("\n").map((line) => line.split(" ")));
  return tips.get(branch);
}

export const issues = () => state.items.filter((item) => !item.branch);
export const pulls = () => state.items.filter((item) => item.branch);
export const headOf = (pull) => pull.lastHead ?? tipOf(pull.branch);

export function find(number, among = state.items) {
  const item = among.find((one) => one.number === Number(number));
  if (!item) throw new Answer(404);
  return item;
}

export function add(user, fields) {
  const item = { number: state.items.length + 1, user, state: "open", labels: [], events: [], comments: [], reviews: [], updated: now(), ...fields };
  state.items.push(item);
  return item;
}

export function append(item, list, entry) {
  item.updated = now();
  item[list].push({ id: nextId(), at: item.updated, ...entry });
  return item[list].at(-1);
}

export function openPull(user, fields, refusal) {
  const isTaken = pulls().some((pull) => pull.branch === fields.branch && pull.state === "open");
  if (isTaken || !tipOf(fields.branch) || !tipOf(fields.base)) throw refusal;
  return add(user, fields);
}

export function change(item, user, { base, isClosed }) {
  Object.assign(item, { updated: now() }, base && { base }, isClosed && { state: "closed", endedBy: user, lastHead: headOf(item) });
  return item;
}

const shown = (pull) => ({ ...pull, head: { ref: pull.branch, sha: headOf(pull) }, base: { ref: pull.base } });

export const routesForPeople = {
  "GET ": () => ({ empty: false }),
  "GET /stand-in": () => ({ requests: state.requests, faults: state.faults }),
  "POST /stand-in": ({ body }) => Object.assign(state.behaviour, body),
  "POST /issues": ({ user, body }) => add(user, body),
  "PATCH /issues/{n}": ({ user, body, n }) => append(Object.assign(find(n), body), "events", { user, kind: body.title ? "renamed" : "edited" }),
  "POST /issues/{n}/labels": ({ user, body, n }) => append(Object.assign(find(n), body), "events", { user, kind: "labeled", label: body.labels[0] }),
  "GET /issues/{n}/comments": ({ n }) => find(n).comments.map(({ user, body }) => ({ user: { login: user }, body })),
  "POST /issues/{n}/comments": ({ user, body, n }) => append(find(n), "comments", { user, ...body }),
  "GET /pulls": ({ query }) => (query.page === "1" ? pulls().map(shown) : []),
  "GET /pulls/{n}": ({ n }) => shown(find(n)),
  "PATCH /pulls/{n}": ({ user, n }) => change(find(n), user, { isClosed: true }),
  "POST /statuses/{commit}": ({ body, commit }) => state.checks.unshift({ id: nextId(), commit, ...body }),
  "POST /jobs/{commit}": ({ body, commit }) => state.checks.unshift({ id: nextId(), commit, context: "test", state: "failure", ...body }),
  "POST /pulls/{n}/reviews": ({ user, body, n }) => {
    const comments = (body.comments ?? []).map((comment) => ({ id: nextId(), ...comment }));
    return append(find(n), "reviews", { user, ...body, comments, summaryId: nextId() });
  },
  "POST /pulls/{n}/merge": ({ user, n }) => {
    const pull = find(n);
    const squash = git("commit-tree", "-p", pull.base, "-m", pull.title, git("merge-tree", "--write-tree", pull.base, pull.branch));
    git("update-ref", `refs/heads/${pull.base}`, squash);
    forgetTips();
    return Object.assign(change(pull, user, { isClosed: true }), { squash });
  },
};

/** The latest result of each job or outside service on a commit. A job is one that has a log. */
export const checksOn = (commit) =>
  state.checks.filter((check) => check.commit === commit).filter((check, place, all) => all.findIndex((one) => one.context === check.context) === place);
