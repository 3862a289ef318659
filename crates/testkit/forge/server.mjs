// A stand-in for GitHub Enterprise Server or for GitLab, with git over HTTP. It prints its address.
// Usage: node server.mjs github|gitlab FOLDER TOOLS
//
// A test sets its behaviour:
//   isDown        every request gets 502
//   losesAnswers  the next so many writes take effect, and their connection is cut
//   limit         every request to the API gets this status, with these headers
//   isFineGrained GitHub's check runs are forbidden
//   pageSize      lists have pages of at most this many

import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { Answer, forgetTips, routesForPeople, state, users } from "./state.mjs";

const [kind, folder, tools] = process.argv.slice(2);
const api = (await import(`./${kind}.mjs`)).default(tools);
state.folder = folder;
execFileSync("git", ["init", "--quiet", "--bare", "--initial-branch=main", `${folder}/owner/app.git`]);

function userOf(authorization = "") {
  const [scheme, value = ""] = authorization.split(" ");
  const token = scheme === "Basic" ? atob(value).split(":")[1] : value;
  return Object.keys(users).find((name) => token === `token-of-the-${name}`);
}

/** Finds the handler for a request. A route is a method and a path, in which `{name}` is a parameter. */
function route(routes, method, path) {
  for (const [name, handler] of Object.entries(routes)) {
    const match = new RegExp(`^${name.replace(/{(\w+)}/g, "(?<$1>[^/]+)")}$`).exec(`${method} ${path}`);
    if (match) return { name, handler, parameters: match.groups };
  }
  throw new Answer(404);
}

function serveGit(request, url, input, user) {
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: folder,
    GIT_HTTP_EXPORT_ALL: "1",
    REMOTE_USER: user,
    REQUEST_METHOD: request.method,
    PATH_INFO: url.pathname,
    QUERY_STRING: url.search.slice(1),
    CONTENT_TYPE: request.headers["content-type"] ?? "",
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"] ?? "",
    GIT_PROTOCOL: request.headers["git-protocol"] ?? "",
  };
  const { stdout } = spawnSync("git", ["http-backend"], { env, input, maxBuffer: 2 ** 30 });
  forgetTips();
  const end = stdout.indexOf("\r\n\r\n");
  return new Answer(200, stdout.subarray(end + 4), { "content-type": /Content-Type: (.*)/.exec(stdout.subarray(0, end))[1] });
}

function serveApi(request, url, call) {
  const { limit, pageSize = 100 } = state.behaviour;
  if (limit) return new Answer(limit.status, { message: "You have exceeded a secondary rate limit" }, limit.headers);
  const { name, handler, parameters } = route(api.routes, request.method, url.pathname.replace(api.root, ""));
  state.faults.push(...api.faultsOfRequest(name, call, request.headers));
  const result = handler({ ...call, ...parameters });
  const answer = result instanceof Answer ? result : new Answer(200, result);
  if (Array.isArray(answer.body)) {
    const [page, size] = [Number(call.query.page ?? 1), Math.min(pageSize, call.query.per_page ?? 20)];
    if (answer.body.length > page * size) answer.headers.link = `<${url.origin}${url.pathname}?page=${page + 1}>; rel="next"`;
    answer.body = answer.body.slice((page - 1) * size, page * size);
  }
  state.faults.push(...api.complete(name, answer));
  if (api.hasEtags && request.method === "GET" && answer.status === 200) {
    answer.headers.etag = `W/"${createHash("sha256").update(JSON.stringify(answer.body)).digest("hex")}"`;
    if (request.headers["if-none-match"] === answer.headers.etag) return new Answer(304, "");
  }
  return answer;
}

function answerTo(request, url, input) {
  const user = userOf(request.headers.authorization);
  const call = () => ({ user, query: Object.fromEntries(url.searchParams), body: input.length ? JSON.parse(input) : undefined });
  if (url.pathname.startsWith("/api/v1/")) {
    const { handler, parameters } = route(routesForPeople, request.method, url.pathname.replace("/api/v1/repos/owner/app", ""));
    return new Answer(200, handler({ ...call(), ...parameters }));
  }
  if (state.behaviour.isDown) return new Answer(502, "<html>Bad Gateway</html>");
  if (!user) return new Answer(401, { message: "Bad credentials" }, { "www-authenticate": 'Basic realm="forge"' });
  return url.pathname.startsWith("/api/") ? serveApi(request, url, call()) : serveGit(request, url, input, user);
}

const listen = (server) => new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(`http://127.0.0.1:${server.address().port}`)));

// GitHub keeps logs on another host, which must not get the token.
state.storage = await listen(
  createServer((request, response) => {
    if (request.headers.authorization) state.faults.push("the token was sent to the host of the logs");
    response.end(state.checks.find((check) => `/${check.id}` === request.url).log);
  }),
);

state.url = await listen(
  createServer(async (request, response) => {
    const url = new URL(request.url, state.url);
    const input = await buffer(request).catch(() => undefined);
    if (!input) return;
    let answer;
    try {
      answer = answerTo(request, url, input);
    } catch (error) {
      if (!(error instanceof Answer)) state.faults.push(error.stack);
      answer = error instanceof Answer ? error : new Answer(500);
    }
    const isToApi = /^\/api\/(?!v1)/.test(url.pathname);
    if (isToApi) state.requests.push({ at: Date.now(), method: request.method, path: url.pathname, status: answer.status });
    const isWrite = isToApi ? request.method !== "GET" : url.pathname.endsWith("/git-receive-pack");
    if (isWrite && state.behaviour.losesAnswers > 0) {
      state.behaviour.losesAnswers--;
      return response.destroy();
    }
    const isRaw = typeof answer.body === "string" || Buffer.isBuffer(answer.body);
    response.writeHead(answer.status, answer.headers).end(isRaw ? answer.body : JSON.stringify(answer.body));
  }),
);
console.log(state.url);
