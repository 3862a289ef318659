//! The end of a run, whether it has finished or its process has died.

pub(crate) mod close;
pub(crate) mod dead;
pub(crate) mod gate;
pub(crate) mod outcome;
pub(crate) mod product;
