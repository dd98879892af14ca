//! CloudWatch metrics, embedded in log lines.
//! <https://docs.aws.amazon.com/AmazonCloudWatch/latest/monitoring/CloudWatch_Embedded_Metric_Format_Specification.html>

use dredger_base::Time;
use dredger_pipeline::Metrics;
use dredger_table::Table;
use serde_json::{Value, json};

/// Prints each measurement as a line that CloudWatch reads.
pub struct EmbeddedMetrics {
    /// The stack's name, which is the metrics' only dimension.
    pub stack: String,
}

fn unit_of(name: &str) -> &'static str {
    ["Bytes", "Seconds"]
        .into_iter()
        .find(|unit| name.contains(unit))
        .unwrap_or("Count")
}

impl Metrics for EmbeddedMetrics {
    fn emit(&self, now: Time, table: Option<&Table>, values: &[(&str, u64)]) {
        let definitions: Vec<Value> = values
            .iter()
            .map(|(name, _)| json!({"Name": name, "Unit": unit_of(name)}))
            .collect();
        let directive =
            json!({"Namespace": "Dredger", "Dimensions": [["Stack"]], "Metrics": definitions});
        let mut line = json!({
            "_aws": {"Timestamp": now.timestamp_millis(), "CloudWatchMetrics": [directive]},
            "Stack": self.stack,
            "table": table.map(Table::url),
        });
        for (name, value) in values {
            line[name] = json!(value);
        }
        println!("{line}");
    }
}
