//! Credential files stay hidden from agents, and ordinary projects still work.
