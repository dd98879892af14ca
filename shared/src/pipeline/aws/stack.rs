//! A deployed stack: the pipeline as its functions see it, and as the command line does.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use aws_config::SdkConfig;

use super::metrics::EmbeddedMetrics;
use super::sqs::SqsQueues;
use crate::budget::Memory;
use crate::error::{Error, Result};
use crate::host::SystemHost;
use crate::limits::MIB;
use crate::pipeline::console::Console;
use crate::pipeline::context::{Mode, Pipeline};
use crate::pipeline::queue::Function;
use crate::settings::Overrides;
use crate::storage::{Folder, S3Store, aws_config};

/// The numbers that end the parameters and variables of the buckets after the first.
const MORE_BUCKETS: RangeInclusive<u8> = 2..=5;

/// A bucket of tables, as the template's parameters give it.
struct DataBucket {
    name: String,
    prefix: String,
    kms_key: Option<String>,
}

fn on_aws(
    config: &SdkConfig,
    [bucket, prefix, state]: [&str; 3],
    more_buckets: Vec<DataBucket>,
    urls: BTreeMap<Function, String>,
    mode: Mode,
) -> Result<Pipeline> {
    let store = S3Store::new(config, bucket)?;
    let mut pipeline = Pipeline::new(
        Folder::new(Arc::new(store.clone()), prefix),
        Folder::new(Arc::new(store.with_bucket(state)), ""),
        Arc::new(SqsQueues::new(config, urls)),
        Arc::new(SystemHost),
        mode,
    );
    pipeline.confirmation.is_needed = true;
    for bucket in more_buckets {
        let store = store
            .with_bucket(&bucket.name)
            .with_policy_key(bucket.kms_key);
        pipeline
            .estate
            .roots
            .push(Folder::new(Arc::new(store), &bucket.prefix));
    }
    Ok(pipeline)
}

impl Pipeline {
    /// As `template.yaml` configures its functions.
    pub async fn from_env() -> Result<Self> {
        let optional = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let required = |name: &str| {
            optional(name).ok_or_else(|| {
                Error::usage(format!("{name} is not set"))
                    .with_remedy("template.yaml shows what it needs")
            })
        };
        let queue = |function: Function| {
            Ok((
                function,
                required(&format!("DREDGER_{function:?}_QUEUE_URL").to_uppercase())?,
            ))
        };
        let bucket = required("DREDGER_BUCKET")?;
        let prefix = optional("DREDGER_PREFIX");
        let state = required("DREDGER_STATE_BUCKET")?;
        let urls = [
            Function::Count,
            Function::Sweep,
            Function::Compact,
            Function::Vacuum,
        ]
        .into_iter()
        .map(queue)
        .collect::<Result<_>>()?;
        let mode = required("DREDGER_MODE")?
            .parse()
            .map_err(|error: Error| error.about("DREDGER_MODE"))?;
        let numbered = |number: u8| {
            Some(DataBucket {
                name: optional(&format!("DREDGER_BUCKET_{number}"))?,
                prefix: optional(&format!("DREDGER_PREFIX_{number}")).unwrap_or_default(),
                kms_key: optional(&format!("DREDGER_KMS_KEY_{number}")),
            })
        };
        let mut pipeline = on_aws(
            &aws_config().await,
            [&bucket, &prefix.unwrap_or_default(), &state],
            MORE_BUCKETS.filter_map(numbered).collect(),
            urls,
            mode,
        )?;
        if let Some(address) = optional("DREDGER_CATALOG") {
            pipeline
                .use_catalog(&address)
                .map_err(|error| error.about("DREDGER_CATALOG"))?;
        }
        pipeline.estate.layers.defaults = Overrides::from_env()?;
        let stack = optional("DREDGER_STACK").unwrap_or_else(|| "dredger".into());
        pipeline.metrics = Some(Box::new(EmbeddedMetrics { stack }));
        let memory_mib =
            optional("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").and_then(|mib| mib.parse::<u32>().ok());
        pipeline.memory = memory_mib.map(|mib| Memory(u64::from(mib) * MIB));
        Ok(pipeline)
    }
}

/// What CloudFormation says of a deployed stack, by name.
pub struct StackDescription {
    pub outputs: BTreeMap<String, String>,
    pub parameters: BTreeMap<String, String>,
}

impl Console {
    pub fn of_stack(config: &SdkConfig, stack: &StackDescription) -> Result<Self> {
        let output = |name: &str| {
            stack.outputs.get(name).ok_or_else(|| {
                Error::refused(format!("it has no output {name}"))
                    .with_remedy("name a Dredger stack")
            })
        };
        let urls = [
            (Function::Compact, output("CompactQueueUrl")?.clone()),
            (Function::Vacuum, output("VacuumQueueUrl")?.clone()),
        ];
        let prefix = stack.outputs.get("DataPrefix").map_or("", String::as_str);
        let buckets = [output("DataBucket")?, prefix, output("StateBucket")?];
        let mode = stack
            .parameters
            .get("Mode")
            .and_then(|mode| mode.parse().ok());
        let parameter = |name: String| {
            stack
                .parameters
                .get(&name)
                .filter(|it| !it.is_empty())
                .cloned()
        };
        let numbered = |number: u8| {
            Some(DataBucket {
                name: parameter(format!("DataBucket{number}"))?,
                prefix: parameter(format!("DataPrefix{number}")).unwrap_or_default(),
                kms_key: None,
            })
        };
        let more_buckets = MORE_BUCKETS.filter_map(numbered).collect();
        let mut pipeline = on_aws(
            config,
            buckets,
            more_buckets,
            urls.into(),
            mode.unwrap_or(Mode::Observe),
        )?;
        if let Some(address) = parameter("Catalog".into()) {
            pipeline.use_catalog(&address)?;
        }
        for (name, value) in stack
            .parameters
            .iter()
            .filter(|(_, value)| !value.is_empty())
        {
            if let Some(setting) = name.strip_prefix("Default") {
                // A later release has more settings, and the functions report a value that is wrong.
                let _ = pipeline.estate.layers.defaults.set(setting, value);
            }
        }
        Ok(Self {
            pipeline,
            mode,
            keeps_history: stack.outputs.contains_key("History"),
            why_stopped: None,
        })
    }
}
