schemaVersion: 2
kind: Policy
metadata:
  name: built-in
spec:
  description: The denies and profiles that every workspace starts with
  denyRead:
    - "**/.env"
    - "**/.env.*"
    - "**/*.env"
    - "!**/.env.example"
    - "!**/.env.sample"
    - "!**/.env.template"
  denyModify:
    - .reeve/**
  fsProfiles:
    unrestricted:
      read: [./**]
      modify: [./**]
    read_only:
      read: [./**]
