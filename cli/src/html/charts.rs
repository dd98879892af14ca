//! Bar charts, as inline SVG.

use dredger_base::printable;
use maud::{Markup, html};

const ROW_HEIGHT: usize = 22;
const NAME_WIDTH: f64 = 130.0;
const NAME_CHARACTERS: usize = 18;
const ROW_BAR_WIDTH: f64 = 230.0;
const COLUMNS_WIDTH: f64 = 480.0;
const COLUMNS_TOP: f64 = 20.0;
const COLUMNS_HEIGHT: f64 = 110.0;

/// One bar.
pub struct Bar {
    pub name: String,
    pub value: f64,
    /// The value, in words.
    pub text: String,
}

pub fn highest(bars: &[Bar]) -> f64 {
    bars.iter().map(|bar| bar.value).fold(0.0, f64::max)
}

/// A value above zero always shows.
pub fn length(value: f64, full: f64, longest: f64) -> f64 {
    if value <= 0.0 {
        return 0.0;
    }
    (value / full * longest).round().clamp(1.0, longest)
}

fn shortened(name: &str) -> String {
    let name = printable(name);
    match name.char_indices().nth(NAME_CHARACTERS) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}

/// One bar to a row. A value of `full` fills the row.
pub fn rows(title: &str, bars: &[Bar], full: f64) -> Markup {
    html! {
        h4 { (title) }
        svg.rows role="img" aria-label=(title) viewBox=(format!("0 0 460 {}", bars.len() * ROW_HEIGHT)) {
            @for (number, bar) in bars.iter().enumerate() {
                @let top = number * ROW_HEIGHT;
                @let width = length(bar.value, full, ROW_BAR_WIDTH);
                g {
                    title { (printable(&bar.name)) ": " (bar.text) }
                    text x=(NAME_WIDTH - 8.0) y=(top + 15) text-anchor="end" { (shortened(&bar.name)) }
                    rect x=(NAME_WIDTH) y=(top + 3) width=(width) height="16" rx="2" {}
                    text x=(NAME_WIDTH + width + 6.0) y=(top + 15) { (bar.text) }
                }
            }
        }
    }
}

/// Bars side by side, oldest first.
pub fn over_time(title: &str, bars: &[Bar]) -> Markup {
    let full = highest(bars);
    let step = COLUMNS_WIDTH / bars.len().max(1) as f64;
    let base = COLUMNS_TOP + COLUMNS_HEIGHT;
    let top_text = bars
        .iter()
        .find(|bar| bar.value == full)
        .map(|bar| &bar.text);
    html! {
        h4 { (title) }
        svg role="img" aria-label=(title) viewBox=(format!("0 0 {COLUMNS_WIDTH} {}", base + 22.0)) {
            @if let Some(text) = top_text.filter(|_| full > 0.0) {
                text x="0" y=(COLUMNS_TOP - 6.0) { (text) }
                line x1="0" x2=(COLUMNS_WIDTH) y1=(COLUMNS_TOP) y2=(COLUMNS_TOP) {}
            } @else {
                text x=(COLUMNS_WIDTH / 2.0) y=(base - 45.0) text-anchor="middle" { "none" }
            }
            line x1="0" x2=(COLUMNS_WIDTH) y1=(base) y2=(base) {}
            @for (number, bar) in bars.iter().enumerate().filter(|(_, bar)| bar.value > 0.0) {
                @let height = length(bar.value, full, COLUMNS_HEIGHT);
                @let left = format!("{:.1}", (number as f64 + 0.1) * step);
                rect x=(left) y=(base - height) width=(format!("{:.1}", 0.8 * step)) height=(height) {
                    title { (bar.name) ": " (bar.text) }
                }
            }
            @if let (Some(first), Some(last)) = (bars.first(), bars.last()) {
                text x="0" y=(base + 16.0) { (first.name) }
                text x=(COLUMNS_WIDTH) y=(base + 16.0) text-anchor="end" { (last.name) }
            }
        }
    }
}
