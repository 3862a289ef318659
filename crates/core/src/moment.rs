//! Timestamps: in a JSON Schema, and from clocks that differ.

use jiff::{SignedDuration, Timestamp};

/// How far apart two clocks, or one clock before and after it is set, may be with neither counting as wrong.
pub const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(2);

/// Whether `then`, which is on record as past, must have been read from a clock that was ahead.
pub fn is_in_the_future(then: Timestamp, now: Timestamp) -> bool {
    then.duration_since(now) > CLOCK_TOLERANCE
}

/// An instant, as RFC 3339 writes it.
#[derive(schemars::JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct Moment(pub String);
