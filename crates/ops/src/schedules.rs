//! Add, list and remove schedules.

use reeve_core::page::Page;
use reeve_core::schedule::Schedule;
use reeve_core::task::{Priority, RunOptions};
use reeve_engine::schedule::cron;
use reeve_engine::work::tasks::NewTask;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Call, Operation, Result, options};

#[derive(Deserialize, JsonSchema)]
pub struct AddSchedule {
    pub name: String,
    /// When, as in "0 9 * * mon" or "@daily".
    pub cron: String,
    /// Whose clock that is; the budget's unless set.
    pub time_zone: Option<String>,
    /// The task to make.
    pub text: String,
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub priority: Option<Priority>,
    /// The branch to start from and to land on; the one that is checked out unless set.
    pub base: Option<String>,
    #[serde(default)]
    pub options: RunOptions,
}

impl Operation for AddSchedule {
    type Response = Schedule;

    async fn run(self, call: &Call) -> Result<Schedule> {
        let Self {
            name,
            cron,
            time_zone,
            text,
            agent,
            capability,
            priority,
            base,
            options,
        } = self;
        options::check(call, &options).await?;
        options::check_base(call, base.as_ref())?;
        let task = NewTask {
            text,
            agent,
            capability,
            priority,
            base,
            options,
            ..NewTask::default()
        };
        cron::add(&call.cx, name, &cron, time_zone, task).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListSchedules {}

impl Operation for ListSchedules {
    type Response = Page<Schedule>;

    async fn run(self, call: &Call) -> Result<Page<Schedule>> {
        Ok(Page::slice(cron::list(&call.cx).await?, call.page))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RemoveSchedule {
    /// The schedule's name.
    pub id: String,
}

impl Operation for RemoveSchedule {
    type Response = Schedule;

    async fn run(self, call: &Call) -> Result<Schedule> {
        cron::remove(&call.cx, &self.id).await
    }
}
