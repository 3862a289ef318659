//! A workspace is its repository, wherever that is checked out or moved to.
