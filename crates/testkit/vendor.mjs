// A TLS stand-in for the subscription endpoints of Anthropic, OpenAI and Google.
// Usage: node vendor.mjs CERT KEY [PORT] [ADDRESS]
// Prints {"port"}, then one JSON line per request.
// A refresh token works once, if it starts with "refresh-". An access token that ends in
// "limited" has used up its plan, one that ends in "revoked" gets 401, one that ends in "status-NNN" gets that status
// from the model, one that ends in "personal" is not served by Google, and any other works.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { buffer } from "node:stream/consumers";

const [cert, key, port = 0, address = "127.0.0.1"] = process.argv.slice(2);
const TEXT = "hello";
const HOUR = 3600;
const spent = new Set();

const inAnHour = () => Math.floor(Date.now() / 1000) + HOUR;
const log = (entry) => console.log(JSON.stringify(entry));
const json = (status, body, headers) => [status, { "content-type": "application/json", ...headers }, JSON.stringify(body)];
const frame = (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
const stream = (...events) => [200, { "content-type": "text/event-stream" }, events.map(frame).join("")];

function refresh(host, body) {
  const token = body.startsWith("{") ? JSON.parse(body).refresh_token : new URLSearchParams(body).get("refresh_token");
  if (!token?.startsWith("refresh-") || spent.has(token)) {
    return host === "auth.openai.com"
      ? json(401, { error: { code: "refresh_token_reused", message: "Your refresh token has already been used." } })
      : json(400, { error: "invalid_grant", error_description: "Refresh token not found or invalid" });
  }
  spent.add(token);
  // Codex reads the expiry from the token itself, so every access token is a JWT.
  const claims = Buffer.from(JSON.stringify({ exp: inAnHour() })).toString("base64url");
  // Without this scope, Claude Code spends the refresh token and discards the answer.
  const scope = host === "platform.claude.com" ? "user:inference user:profile" : undefined;
  return json(200, { access_token: `e30.${claims}.access-${spent.size}`, refresh_token: `${token}x`, expires_in: HOUR, scope });
}

const anthropic = {
  answer: () => stream(
    { type: "message_start", message: { id: "m1", type: "message", role: "assistant", model: "claude-sonnet-5-5", content: [],
      usage: { input_tokens: 100, cache_read_input_tokens: 40, cache_creation_input_tokens: 10, output_tokens: 1 } } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: TEXT } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 20 } },
    { type: "message_stop" },
  ),
  limit: () => json(429, { type: "error", error: { type: "rate_limit_error", message: "Rate limit exceeded." } }, {
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-representative-claim": "five_hour",
    "anthropic-ratelimit-unified-reset": inAnHour(),
  }),
};

const openai = {
  answer: () => stream(
    { type: "response.created", response: { id: "r1" } },
    { type: "response.output_item.done", item: { type: "message", role: "assistant", id: "m1", content: [{ type: "output_text", text: TEXT }] } },
    { type: "response.completed", response: { id: "r1",
      usage: { input_tokens: 150, input_tokens_details: { cached_tokens: 40 }, output_tokens: 20, total_tokens: 170 } } },
  ),
  limit: () => json(429, { error: { type: "usage_limit_reached", message: "The usage limit has been reached", plan_type: "plus", resets_at: inAnHour() } }),
};

const google = {
  answer: () => stream({ response: {
    candidates: [{ content: { role: "model", parts: [{ text: TEXT }] }, finishReason: "STOP" }],
    usageMetadata: { promptTokenCount: 140, cachedContentTokenCount: 40, candidatesTokenCount: 15, thoughtsTokenCount: 5, totalTokenCount: 160 },
  } }),
  limit: () => json(429, { error: { code: 429, status: "RESOURCE_EXHAUSTED",
    message: "You have exhausted your capacity on this model. Your quota will reset after 1h0m0s.",
    details: [
      { "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason: "QUOTA_EXHAUSTED", domain: "cloudcode-pa.googleapis.com" },
      { "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: `${HOUR}s` },
    ] } }),
};

const MODELS = { "/v1/messages": anthropic, "/backend-api/codex/responses": openai, "/v1internal:streamGenerateContent": google };
const ACCOUNT = {
  "/backend-api/codex/models": { models: [] },
  "/v1internal:listExperiments": {},
  "/v1internal:onboardUser": { done: true, response: {} },
  "/tokeninfo": { expires_in: HOUR, scope: "openid" },
  "/v1internal:loadCodeAssist": { currentTier: { id: "standard-tier" }, cloudaicompanionProject: "dummy" },
};

function reply({ method, host, path, bearer }, body) {
  if (path.endsWith("/token")) return refresh(host, body);
  if (!bearer || bearer.endsWith("revoked")) return json(401, { error: { code: 401, type: "authentication_error", message: "The token was revoked." } });
  if (bearer.endsWith("personal") && path.endsWith("loadCodeAssist")) {
    const reasonMessage = "This client is no longer supported for Gemini Code Assist for individuals.";
    return json(200, { ineligibleTiers: [{ reasonCode: "UNSUPPORTED_CLIENT", reasonMessage, tierId: "free-tier" }] });
  }
  const status = Number(bearer.match(/status-(\d+)$/)?.[1]);
  if (status && MODELS[path]) return json(status, { type: "error", error: { code: status, type: "api_error", message: "Try later." } });
  if (method === "POST" && MODELS[path]) return bearer.endsWith("limited") ? MODELS[path].limit() : MODELS[path].answer();
  return ACCOUNT[path] ? json(200, ACCOUNT[path]) : json(404, { error: { message: "not found" } });
}

const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, async (request, response) => {
  const { method, url, headers } = request;
  const seen = { method, host: headers.host, path: url.split("?")[0], bearer: headers.authorization?.replace("Bearer ", "") };
  const body = String(await buffer(request).catch(() => ""));
  const [status, replyHeaders, text] = reply(seen, body);
  log({ ...seen, status, grant: seen.path.endsWith("/token") ? body : undefined, prompt: MODELS[seen.path] ? body : undefined });
  response.writeHead(status, replyHeaders).end(text);
});
server.listen(Number(port), address, () => log({ port: server.address().port }));
