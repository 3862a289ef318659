use console::style;
use reeve_core::page::Page;
use reeve_engine::{Finding, Health};

use super::view::clean;
use super::{Exit, Result, Ui};

pub async fn execute(ui: Ui) -> Result<Exit> {
    let findings = Page { items: reeve_engine::doctor().await?, next: None };
    ui.show(&findings, |findings| findings.items.iter().map(line).collect())?;
    let failed = findings.items.iter().any(|finding| finding.status == Health::Failed);
    Ok(if failed { Exit::FAILED } else { Exit::DONE })
}

fn line(finding: &Finding) -> String {
    let mark = match finding.status {
        Health::Ok => style("ok  ").green(),
        Health::Warning => style("warn").yellow(),
        Health::Failed => style("FAIL").red().bold(),
    };
    let fix = finding.fix.as_ref().map(|fix| format!("{:17}{} {}\n", "", style("fix:").cyan(), clean(fix)));
    format!("{mark}  {:9}  {}\n{}", finding.name, clean(&finding.detail), fix.unwrap_or_default())
}
