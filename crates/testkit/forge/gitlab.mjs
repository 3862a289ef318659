// GitLab's REST API, as far as reeve uses it. It is written from GitLab's documentation.

import { Answer, append, change, checksOn, find, headOf, issues, openPull, pulls, state, users } from "./state.mjs";

const SYSTEM_NOTES = { edited: "changed the description", renamed: "changed title from **a** to **b**" };

const account = (username) => ({ id: users[username], username });
const note = ({ id, user, body, at }, more) => ({ id, author: account(user), body, system: false, internal: false, created_at: at, updated_at: at, ...more });

const common = (item) => ({
  iid: item.number,
  web_url: `${state.url}/owner/app/-/${item.branch ? "merge_requests" : "issues"}/${item.number}`,
  title: item.title,
  description: item.body || null,
  author: account(item.user),
  labels: item.labels,
  state: item.squash ? "merged" : item.state.replace("open", "opened"),
  updated_at: item.updated,
});
const mergeRequest = (item) => ({
  ...common(item),
  source_branch: item.branch,
  target_branch: item.base,
  source_project_id: 7,
  target_project_id: 7,
  sha: headOf(item),
  merge_commit_sha: null,
  squash_commit_sha: item.squash ?? null,
  merge_user: item.squash ? account(item.endedBy) : null,
  closed_by: item.endedBy && !item.squash ? account(item.endedBy) : null,
});

/** A merge request keeps the pipeline of an earlier commit until its head has one. */
function pipelineOf(item) {
  const checks = checksOn(headOf(item));
  const has = (wanted) => checks.some((check) => check.state === wanted);
  if (checks.length) item.pipeline = { id: checks[0].id, sha: headOf(item), status: has("failure") ? "failed" : has("pending") ? "running" : "success" };
  return item.pipeline ?? null;
}

function notesOf(item) {
  const ofReview = ({ id, summaryId, user, body, at, comments }) => [
    ...comments.map((one) => note({ ...one, user, at }, { resolved: false, position: { new_path: one.path, new_line: one.new_position, old_line: null } })),
    ...(body ? [note({ id: summaryId, user, body, at })] : []),
    note({ id, user, at, body: "requested changes" }, { system: true }),
  ];
  const edits = item.events.filter(({ kind }) => SYSTEM_NOTES[kind]).map((event) => note({ ...event, body: SYSTEM_NOTES[event.kind] }, { system: true }));
  const requests = item.reviews.filter(({ event }) => event !== "APPROVED");
  return [...item.comments.map((one) => note(one)), ...edits, ...requests.flatMap(ofReview)].sort((one, other) => one.id - other.id);
}

const threadOf = ({ kind, iid }) => find(iid, kind === "issues" ? issues() : pulls());

const ofProject = {
  "GET ": () => ({ default_branch: "main" }),
  "GET /members/all/{id}": ({ id }) => {
    if (!Object.values(users).includes(Number(id))) throw new Answer(404, { message: "404 Not found" });
    return { access_level: Number(id) === users.outsider ? 20 : 30 };
  },
  "GET /issues": ({ query }) => issues().map(common).filter((one) => one.state === query.state && one.labels.includes(query.labels)),
  "GET /issues/{iid}": ({ iid }) => common(find(iid, issues())),
  "GET /issues/{iid}/resource_label_events": ({ iid }) =>
    find(iid, issues()).events.filter(({ label }) => label).map(({ user, label, at }) => ({ action: "add", user: account(user), label: { name: label }, created_at: at })),
  "GET /{kind}/{iid}/notes": (call) => (call.query.sort === "asc" ? notesOf(threadOf(call)) : notesOf(threadOf(call)).reverse()),
  "POST /{kind}/{iid}/notes": (call) => new Answer(201, note(append(threadOf(call), "comments", { user: call.user, ...call.body }))),
  "GET /merge_requests": ({ query }) =>
    pulls().map(mergeRequest).filter((one) => [undefined, one.state].includes(query.state) && [undefined, one.source_branch].includes(query.source_branch)),
  "POST /merge_requests": ({ user, body }) => {
    const fields = { branch: body.source_branch, base: body.target_branch, title: body.title, body: body.description };
    return new Answer(201, mergeRequest(openPull(user, fields, new Answer(409, { message: ["Another open merge request already exists"] }))));
  },
  "GET /merge_requests/{iid}": ({ iid }) => ({ ...mergeRequest(find(iid, pulls())), head_pipeline: pipelineOf(find(iid)) }),
  "PUT /merge_requests/{iid}": ({ user, body, iid }) => mergeRequest(change(find(iid, pulls()), user, { base: body.target_branch, isClosed: body.state_event === "close" })),
  "GET /merge_requests/{iid}/reviewers": ({ iid }) => {
    const latest = new Map(find(iid, pulls()).reviews.map(({ user, event }) => [user, event]));
    return [...latest].map(([user, event]) => ({ user: account(user), state: event === "APPROVED" ? "approved" : "requested_changes" }));
  },
  "GET /merge_requests/{iid}/discussions": ({ iid }) => notesOf(find(iid, pulls())).map((one) => ({ notes: [one] })),
  "GET /repository/commits/{sha}": () => ({ parent_ids: ["0".repeat(40)] }),
  "GET /pipelines/{id}/jobs": ({ id }) =>
    checksOn(state.checks.find((check) => check.id === Number(id)).commit)
      .filter((check) => check.log)
      .map((check) => ({ id: check.id, name: check.context, allow_failure: false, failure_reason: "script_failure" })),
  "GET /pipelines/{id}/bridges": () => [],
  "GET /jobs/{id}/trace": ({ id }) => state.checks.find((check) => check.id === Number(id)).log,
};

/** GitLab would run such a line, unless it is in a code block. It drops carriage returns first. */
function quickActions({ body, description } = {}) {
  const outsideCode = (body ?? description ?? "").replaceAll("\r", "").replace(/^```.*?^```/gms, "");
  return outsideCode.split("\n").filter((line) => /^\/\w/.test(line)).map((line) => `a quick action was sent: ${line}`);
}

export default function gitlab() {
  const routes = Object.entries(ofProject).map(([name, handler]) => [name.replace(" ", " /projects/owner%2Fapp"), handler]);
  return {
    root: "/api/v4",
    hasEtags: false,
    routes: { ...Object.fromEntries(routes), "GET /user": ({ user }) => account(user) },
    faultsOfRequest: (_, call) => quickActions(call.body),
    complete: () => [],
  };
}
