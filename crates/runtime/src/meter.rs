//! The gateway's view of the ledger.

use futures_util::future::BoxFuture;
use reeve_core::id::RequestId;
use reeve_core::money::Charge;
use reeve_core::problem::Problem;

/// Books every request to a model. An error from either call ends the run.
pub trait Meter: Send + Sync {
    /// Called before a request is sent, with what to book if its usage never arrives.
    fn open(&self, fallback: Charge) -> BoxFuture<'_, Result<RequestId, Problem>>;

    /// Replaces the booking with what the request cost.
    fn settle(&self, request: RequestId, charge: Charge) -> BoxFuture<'_, Result<(), Problem>>;
}
