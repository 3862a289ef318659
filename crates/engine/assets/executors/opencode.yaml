schemaVersion: 2
kind: Executor
metadata:
  name: opencode
spec:
  executor_type: direct_agent
  command: opencode
  args: [acp, --pure]
  sandbox: native
  env:
    XDG_CACHE_HOME: ${state}/cache
    XDG_CONFIG_HOME: ${state}/config
    XDG_DATA_HOME: ${state}/data
    XDG_STATE_HOME: ${state}/state
    # Without this, its own API takes orders from any process that can reach its port.
    OPENCODE_SERVER_PASSWORD: ${secret}
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_CLAUDE_CODE: "1"
    OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
    OPENCODE_DISABLE_EXTERNAL_SKILLS: "1"
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
    OPENCODE_DISABLE_MODELS_FETCH: "1"
    OPENCODE_DISABLE_PROJECT_CONFIG: "1"
    OPENCODE_CONFIG_CONTENT: >-
      { "model": "reeve/${model}", "enabled_providers": ["reeve"],
        "agent": { "title": { "disable": true } }, "snapshot": false, "lsp": false, "formatter": false,
        "provider": { "reeve": {
          "npm": "@ai-sdk/openai-compatible",
          "options": { "baseURL": "${base_url}/v1", "apiKey": "${api_key}", "timeout": false },
          "models": { "${model}": {
            "limit": { "context": ${context_tokens}, "output": ${max_output_tokens} },
            "modalities": { "input": ["text", "image"], "output": ["text"] } } } } },
        "permission": { "*": "deny", "external_directory": "allow", "doom_loop": "allow", "reeve_*": "allow",
          "bash": "${allow:bash}", "read": "${allow:read}", "edit": "${allow:edit}" } }
  acp:
    install: npm install -g opencode-ai
    providers: [openai_compat, ollama]
    # Its `glob` and `grep` download ripgrep, so reeve serves `fs.search` instead. One permission covers the last three.
    tools:
      bash: [proc.spawn]
      read: [fs.read]
      edit: [fs.edit, fs.write]
      write: [fs.edit, fs.write]
      apply_patch: [fs.edit, fs.write, fs.delete]
    served_prefix: reeve_
    # It runs the plugins in these whatever its settings say.
    hide: [.opencode, opencode.json, opencode.jsonc]
    keep: [data/opencode/opencode.db, data/opencode/opencode.db-wal]
    attachments: [image]
