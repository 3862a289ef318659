// GitHub's REST API, as far as reeve uses it. Each route has its name in GitHub's description.

import { describedApi } from "./openapi.mjs";
import { Answer, append, change, checksOn, find, headOf, openPull, pulls, state, tipOf, users } from "./state.mjs";

const REPOSITORY = "/repos/{owner}/{repo}";
const GRAPHQL = "POST /api/graphql";

/** GitHub's times are in whole seconds. */
const time = (instant) => instant.replace(/\.\d+/, "");
const account = (login) => ({ id: users[login], login });
const side = (ref, sha) => ({ ref, sha, label: `owner:${ref}`, repo: { id: 7 } });
const comment = ({ id, user, body }) => ({ id, user: account(user), body });

const common = (item) => ({
  number: item.number,
  html_url: `${state.url}/owner/app/${item.branch ? "pull" : "issues"}/${item.number}`,
  title: item.title,
  body: item.body || null,
  user: account(item.user),
  state: item.state,
  updated_at: time(item.updated),
});
const issue = (item) => ({ ...common(item), labels: item.labels, ...(item.branch && { pull_request: {} }) });
const listedPull = (item) => ({
  ...common(item),
  head: side(item.branch, headOf(item)),
  base: side(item.base, tipOf(item.base)),
  merged_at: item.squash ? time(item.updated) : null,
  merge_commit_sha: item.squash ?? "f".repeat(40),
});
const pull = (item) => ({ ...listedPull(item), merged: Boolean(item.squash), merged_by: item.squash ? account(item.endedBy) : null });

const jobsOn = (commit) => checksOn(commit).filter((check) => check.log);
const run = (job) => ({ id: job.id, name: job.context, status: "completed", conclusion: job.state });

const ofRepository = {
  "GET ": () => ({ default_branch: "main", permissions: { admin: false, push: true, pull: true } }),
  "GET /collaborators/{username}/permission": ({ username }) => {
    if (!users[username]) throw new Answer(404);
    return { permission: username === "outsider" ? "read" : "write" };
  },
  "GET /issues": ({ query }) => state.items.filter((item) => item.state === query.state && item.labels.includes(query.labels)).map(issue),
  "GET /issues/{issue_number}": ({ issue_number }) => issue(find(issue_number)),
  "GET /issues/{issue_number}/events": ({ issue_number }) =>
    find(issue_number)
      .events.filter(({ kind }) => kind !== "edited")
      .map(({ user, kind, label, at }) => ({ event: kind, actor: account(user), created_at: time(at), ...(label ? { label: { name: label } } : { rename: {} }) })),
  "GET /issues/{issue_number}/comments": ({ issue_number }) => find(issue_number).comments.map(comment),
  "POST /issues/{issue_number}/comments": ({ user, body, issue_number }) => new Answer(201, comment(append(find(issue_number), "comments", { user, ...body }))),
  "GET /pulls": ({ query }) =>
    pulls()
      .filter((item) => ["all", item.state].includes(query.state) && [undefined, `owner:${item.branch}`].includes(query.head))
      .map(listedPull),
  "POST /pulls": ({ user, body: { head, ...rest } }) => {
    const refusal = new Answer(422, { message: "Validation Failed", errors: [{ message: "A pull request already exists" }] });
    return new Answer(201, pull(openPull(user, { branch: head, ...rest }, refusal)));
  },
  "GET /pulls/{pull_number}": ({ pull_number }) => pull(find(pull_number, pulls())),
  "PATCH /pulls/{pull_number}": ({ user, body, pull_number }) => pull(change(find(pull_number, pulls()), user, { base: body.base, isClosed: body.state === "closed" })),
  "GET /pulls/{pull_number}/reviews": ({ pull_number }) =>
    find(pull_number).reviews.map((review) => ({ ...comment(review), state: review.event === "APPROVED" ? "APPROVED" : "CHANGES_REQUESTED" })),
  "GET /pulls/{pull_number}/comments": ({ pull_number }) =>
    find(pull_number).reviews.flatMap((review) =>
      review.comments.map(({ id, path, new_position, body }) => ({ id, pull_request_review_id: review.id, user: account(review.user), path, line: new_position, body })),
    ),
  "GET /commits/{ref}/status": ({ ref }) => {
    const statuses = checksOn(ref).filter((check) => !check.log);
    return { state: statuses[0]?.state ?? "pending", statuses: statuses.map(({ context, state, description }) => ({ context, state, description })) };
  },
  "GET /commits/{ref}/check-runs": ({ ref }) => {
    if (state.behaviour.isFineGrained) throw new Answer(403, { message: "Resource not accessible by personal access token" });
    return { check_runs: jobsOn(ref).map((job) => ({ ...run(job), app: { slug: "github-actions" } })) };
  },
  "GET /actions/runs": ({ query }) => ({ workflow_runs: jobsOn(query.head_sha).map((job) => ({ ...run(job), id: job.id + 5000, name: "CI" })) }),
  "GET /actions/runs/{run_id}/jobs": ({ run_id }) => ({ jobs: state.checks.filter((job) => job.id + 5000 === Number(run_id)).map(run) }),
  "GET /actions/jobs/{job_id}/logs": ({ job_id }) => new Answer(302, "", { location: `${state.storage}/${job_id}` }),
};

export default function github(tools) {
  const described = describedApi(tools);
  const routes = {
    ...Object.fromEntries(Object.entries(ofRepository).map(([name, handler]) => [name.replace(" ", ` ${REPOSITORY}`), handler])),
    "GET /user": ({ user }) => ({ ...account(user), user_view_type: "private" }),
    [GRAPHQL]: ({ body }) => {
      const edit = find(body.variables.number).events.findLast(({ kind }) => kind === "edited");
      return { data: { repository: { issue: { lastEditedAt: edit ? time(edit.at) : null } } } };
    },
  };
  return {
    root: "/api/v3",
    hasEtags: true,
    routes,
    faultsOfRequest: (route, call, headers) => [
      ...(headers["user-agent"] ? [] : ["GitHub needs a User-Agent"]),
      ...(route === GRAPHQL ? [] : described.faultsOfRequest(route, call)),
    ],
    complete: (route, answer) => (route === GRAPHQL ? [] : described.complete(route, answer)),
  };
}
