//! A deployed stack: the pipeline as its functions see it, and as the command line does.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use aws_config::SdkConfig;
use dredger_base::{Error, MIB, Memory, Result, SystemHost};
use dredger_pipeline::{Console, Function, Mode, Pipeline};
use dredger_store::Folder;
use dredger_store_aws::{S3Store, aws_config, check_bucket_name};
use dredger_table::Overrides;

use crate::handlers::Functions;
use crate::metrics::EmbeddedMetrics;
use crate::sqs::SqsQueues;

/// What ends the names of each bucket's parameters and variables, after the first bucket's.
const MORE_BUCKETS: RangeInclusive<u8> = 2..=5;

/// A bucket of tables, as the template's parameters give it.
struct DataBucket {
    name: String,
    prefix: String,
    kms_key: Option<String>,
}

fn on_aws(
    config: &SdkConfig,
    buckets: Vec<DataBucket>,
    state_bucket: &str,
    urls: BTreeMap<Function, String>,
    mode: Mode,
) -> Result<Pipeline> {
    let state = S3Store::new(config, state_bucket)?.with_policy_key(None);
    let mut roots = Vec::new();
    for bucket in buckets {
        check_bucket_name(&bucket.name)?;
        let store = state
            .with_bucket(&bucket.name)
            .with_policy_key(bucket.kms_key);
        roots.push(Folder::new(Arc::new(store), &bucket.prefix));
    }
    let queues = Arc::new(SqsQueues::new(config, urls));
    let state = Folder::new(Arc::new(state), "");
    let mut pipeline = Pipeline::new(roots, state, queues, Arc::new(SystemHost), mode);
    pipeline.confirmation.is_needed = true;
    Ok(pipeline)
}

impl Functions {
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
            let variable = format!("DREDGER_{function:?}_QUEUE_URL").to_uppercase();
            Ok((function, required(&variable)?))
        };
        let mut buckets = vec![DataBucket {
            name: required("DREDGER_BUCKET")?,
            prefix: optional("DREDGER_PREFIX").unwrap_or_default(),
            kms_key: optional("DREDGER_KMS_KEY").filter(|key| !key.trim().is_empty()),
        }];
        let state = required("DREDGER_STATE_BUCKET")?;
        use Function::{Compact, Count, Sweep, Vacuum};
        let urls = [Count, Sweep, Compact, Vacuum].map(queue);
        let urls = urls.into_iter().collect::<Result<_>>()?;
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
        buckets.extend(MORE_BUCKETS.filter_map(numbered));
        let mut pipeline = on_aws(&aws_config().await, buckets, &state, urls, mode)?;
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
        Ok(Self { pipeline })
    }
}

/// What CloudFormation says of a deployed stack, by name.
pub struct StackDescription {
    pub outputs: BTreeMap<String, String>,
    pub parameters: BTreeMap<String, String>,
}

impl StackDescription {
    pub fn console(&self, config: &SdkConfig) -> Result<Console> {
        let output = |name: &str| {
            self.outputs.get(name).ok_or_else(|| {
                Error::refused(format!("it has no output {name}"))
                    .with_remedy("name a Dredger stack")
            })
        };
        let urls = [
            (Function::Compact, output("CompactQueueUrl")?.clone()),
            (Function::Vacuum, output("VacuumQueueUrl")?.clone()),
        ];
        let mut buckets = vec![DataBucket {
            name: output("DataBucket")?.clone(),
            prefix: self.outputs.get("DataPrefix").cloned().unwrap_or_default(),
            kms_key: None,
        }];
        let parameter = |name: String| {
            let value = self.parameters.get(&name);
            value.filter(|it| !it.is_empty()).cloned()
        };
        let numbered = |number: u8| {
            Some(DataBucket {
                name: parameter(format!("DataBucket{number}"))?,
                prefix: parameter(format!("DataPrefix{number}")).unwrap_or_default(),
                kms_key: None,
            })
        };
        buckets.extend(MORE_BUCKETS.filter_map(numbered));
        let mode = parameter("Mode".into()).unwrap_or_default().parse();
        let mode = mode.map_err(|error: Error| error.about("its parameter Mode"))?;
        let mut pipeline = on_aws(config, buckets, output("StateBucket")?, urls.into(), mode)?;
        if let Some(address) = parameter("Catalog".into()) {
            pipeline.use_catalog(&address)?;
        }
        for (name, value) in self
            .parameters
            .iter()
            .filter(|(_, value)| !value.is_empty())
        {
            if let Some(setting) = name.strip_prefix("Default") {
                // A later release has more settings, and the functions report a value that is wrong.
                let _ = pipeline.estate.layers.defaults.set(setting, value);
            }
        }
        Ok(Console {
            pipeline,
            why_stopped: None,
        })
    }
}
