//! Stands for a timestamp in a JSON Schema.

/// An instant, as RFC 3339 writes it.
#[derive(schemars::JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct Moment(pub String);
