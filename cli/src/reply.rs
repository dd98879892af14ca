//! What a command gives back.

use dredger_base::Warning;
use serde_json::{Value, json};

pub type Outcome<T = Reply> = Result<T, Box<dyn std::error::Error>>;

/// What a command has to say, in both forms.
pub struct Reply {
    pub(crate) json: String,
    pub(crate) lines: Vec<String>,
    pub(crate) has_failed: bool,
}

impl Reply {
    pub(crate) fn new(
        value: &impl serde::Serialize,
        lines: Vec<String>,
        has_failed: bool,
    ) -> Outcome {
        Ok(Self {
            json: serde_json::to_string(value)?,
            lines,
            has_failed,
        })
    }
    /// Adds `warnings` to a JSON object and to its lines.
    pub fn with_warnings(
        mut report: Value,
        mut lines: Vec<String>,
        warnings: &[Warning],
        has_failed: bool,
    ) -> Outcome {
        report["warnings"] = warnings.iter().map(|it| json!(it.message)).collect();
        report["warning_codes"] = warnings.iter().map(|it| json!(it.code)).collect();
        lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
        Self::new(&report, lines, has_failed)
    }
}
