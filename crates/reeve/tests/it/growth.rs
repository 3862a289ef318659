//! What a command does, and prints, stays in proportion however many tasks there are.
