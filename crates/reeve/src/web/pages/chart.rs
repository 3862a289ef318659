//! Spend by day, against the daily cap that each day had.

use maud::{Markup, html};
use reeve_core::money::{Cost, Usd};
use reeve_engine::spend::budget::Day;

/// Lengths are percentages of the chart, so that it fits any width while its text keeps its size.
pub fn by_day(days: &[Day]) -> Markup {
    let highest = days
        .iter()
        .map(|day| day.cost.total)
        .max()
        .unwrap_or_default();
    let top = days
        .iter()
        .filter_map(|day| day.cap)
        .fold(highest.max(Usd::from_micros(1)), Usd::max);
    let share = |amount: Usd| 100.0 * amount.dollars() / top.dollars();
    let percent = |share: f64| format!("{share:.2}%");
    let level = |amount: Usd| percent(100.0 - share(amount));
    let step = 100.0 / days.len().max(1) as f64;
    let across = |index: usize, part: f64| percent(step * (index as f64 + part));
    let total: Cost = days.iter().map(|day| day.cost).sum();
    let date = |day: &Day| day.date.strftime("%b %-d").to_string();
    let bar_height = |spent: Usd| {
        if spent > Usd::ZERO {
            share(spent).max(1.5)
        } else {
            0.0
        }
    };
    html! {
        figure.chart {
            svg role="img" aria-label={ "Spend by day: " (total) " in " (days.len()) " days, and " (highest) " on the highest" } {
                line x1="0" x2="100%" y1="0" y2="0" {}
                text y="0" dy="-6" { (top) }
                @for (index, day) in days.iter().enumerate() {
                    @let height = bar_height(day.cost.total);
                    rect.over[day.cap.is_some_and(|cap| day.cost.total > cap)] rx="2"
                        x=(across(index, 0.15)) width=(percent(step * 0.7)) y=(percent(100.0 - height)) height=(percent(height)) {
                        title { (date(day)) ": " (day.cost) @if let Some(cap) = day.cap { " of " (cap) } }
                    }
                    @if let Some(cap) = day.cap {
                        line.cap x1=(across(index, 0.0)) x2=(across(index, 1.0)) y1=(level(cap)) y2=(level(cap)) {}
                    }
                }
                @if let Some(cap) = days.last().and_then(|today| today.cap) {
                    text x="100%" y=(level(cap)) dy="-6" text-anchor="end" { "Daily cap, " (cap) }
                }
            }
            figcaption {
                span { (days.first().map(date).unwrap_or_default()) }
                span { (total) " in " (days.len()) " days" }
                span { "Today" }
            }
        }
    }
}
