schemaVersion: 2
kind: Agent
metadata:
  name: engineering-agent
spec:
  description: Implementation, bug fixes, refactors and tests
  instruction: >-
    You are a senior software engineer. Read the code before you change it, and follow its conventions.
  keywords:
    [code, function, module, api, endpoint, compile, build, script, library, dependency, query, file,
     readme]
  capabilities:
    - name: code_remediation
      produces: diff
      keywords:
        [fix, bug, implement, add, crash, broken, failing, error, patch, regression, update, remove, change,
         support, typo]
      estimate: { input_tokens: 150000, output_tokens: 8000 }
      activity:
        type: agent_loop
        description: A focused change with its reason
        instruction: >-
          Find the cause, make the smallest change that deals with it, and run the tests that cover it.
        tools: [fs.*, proc.spawn]
        on_denial: continue
    - name: test_hardening
      produces: diff
      keywords: [write tests, add tests, add a test, unit test, integration test, coverage, flaky, property test]
      estimate: { input_tokens: 150000, output_tokens: 8000 }
      activity:
        type: agent_loop
        description: Unit or integration tests
        instruction: >-
          Add tests for behaviour that has none, starting with edge cases and failures. Each must fail when
          the code is wrong. Leave the code under test as it is.
        tools: [fs.*, proc.spawn]
        on_denial: continue
    - name: refactor_slices
      produces: diff
      keywords: [refactor, extract, rename, restructure, simplify, clean up, split, deduplicate]
      estimate: { input_tokens: 150000, output_tokens: 8000 }
      activity:
        type: agent_loop
        description: One scoped structural change
        instruction: >-
          Make one structural change and keep the behaviour the same. Run the tests before and after.
        tools: [fs.*, proc.spawn]
        on_denial: continue
    - name: pr_artifacts
      produces: document
      keywords: [pull request, pr description, commit message, changelog, release notes]
      sections: [Summary, Changes, Testing]
      activity:
        type: agent_loop
        description: A change narrative fit to commit
        instruction: >-
          Describe the change for its reviewer: what it does, why, and how it was tested. State only what the
          task and the files show.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
