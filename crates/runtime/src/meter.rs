//! The gateway's view of the ledger.

use futures_util::future::BoxFuture;
use reeve_core::budget::Bound;
use reeve_core::id::RequestId;
use reeve_core::money::Charge;
use reeve_core::problem::Problem;

/// Leave to send one request. Its cost is durably reserved.
#[derive(Debug, Clone)]
pub struct Ticket {
    pub id: RequestId,
    /// What is booked if its usage never arrives.
    pub reserved: Charge,
    /// The output limit that it must carry, and why the run ends if that stops the answer.
    pub limit: Option<(u64, Problem)>,
}

/// Books every request to a model. An error from any call ends the run.
pub trait Meter: Send + Sync {
    /// Locks the ledger, and reads how the caps stand.
    fn desk(&self) -> BoxFuture<'_, Result<Box<dyn Desk>, Problem>>;

    /// Replaces the reservation with what the request cost.
    fn settle(&self, request: RequestId, charge: Charge) -> BoxFuture<'_, Result<(), Problem>>;

    /// Notes that the provider has hit a rate limit, which resets after `wait`.
    fn pause(&self, wait: std::time::Duration) -> BoxFuture<'_, Result<(), Problem>>;
}

/// The ledger, locked until this is used or dropped.
pub trait Desk: Send {
    /// Called before a request is sent. `None` means not yet: others hold what it needs.
    fn open(self: Box<Self>, bound: Bound) -> BoxFuture<'static, Result<Option<Ticket>, Problem>>;
}
