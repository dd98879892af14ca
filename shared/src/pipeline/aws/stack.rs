//! A deployed stack: the pipeline as its functions see it, and as the command line does.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_config::SdkConfig;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::metrics::EmbeddedMetrics;
use super::sqs::SqsQueues;
use crate::api::Options;
use crate::budget::Memory;
use crate::error::{Error, ErrorKind, Result};
use crate::host::SystemHost;
use crate::limits::MIB;
use crate::pipeline::context::{Mode, Pipeline};
use crate::pipeline::job::{Job, Reason, Task};
use crate::pipeline::queue::Function;
use crate::pipeline::state::Record;
use crate::settings::Overrides;
use crate::storage::{Folder, S3Store, aws_config};
use crate::table::TableId;

fn on_aws(
    config: &SdkConfig,
    [bucket, prefix, state]: [&str; 3],
    urls: BTreeMap<Function, String>,
    mode: Mode,
) -> Result<Pipeline> {
    let store = S3Store::new(config, bucket)?;
    let state = Folder::new(Arc::new(store.with_bucket(state)), "");
    let queues = Arc::new(SqsQueues::new(config, urls));
    Ok(Pipeline::new(
        Folder::new(Arc::new(store), prefix),
        state,
        queues,
        Arc::new(SystemHost),
        mode,
    ))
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
        let mut pipeline = on_aws(
            &aws_config().await,
            [&bucket, &prefix.unwrap_or_default(), &state],
            urls,
            mode,
        )?;
        pipeline.layers.defaults = Overrides::from_env()?;
        let stack = optional("DREDGER_STACK").unwrap_or_else(|| "dredger".into());
        pipeline.metrics = Some(Box::new(EmbeddedMetrics { stack }));
        let memory_mib =
            optional("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").and_then(|mib| mib.parse::<u32>().ok());
        pipeline.memory = memory_mib.map(|mib| Memory(u64::from(mib) * MIB));
        Ok(pipeline)
    }
}

/// What `dredger status` shows of one table.
#[derive(Debug, Serialize)]
pub struct TableStatus {
    pub table: String,
    /// The last commit counted.
    pub version: Option<u64>,
    pub small_files: u64,
    pub small_bytes: u64,
    pub partitions_due: usize,
    pub last_success: Option<Record>,
    pub last_refusal: Option<Record>,
}

/// A deployed stack, as the command line reaches it.
pub struct Stack(Pipeline);

impl Stack {
    /// From the stack's CloudFormation outputs.
    pub fn from_outputs(config: &SdkConfig, outputs: &BTreeMap<String, String>) -> Result<Self> {
        let output = |name: &str| {
            outputs.get(name).ok_or_else(|| {
                Error::refused(format!("it has no output {name}"))
                    .with_remedy("name a Dredger stack")
            })
        };
        let urls = [
            (Function::Compact, output("CompactQueueUrl")?.clone()),
            (Function::Vacuum, output("VacuumQueueUrl")?.clone()),
        ];
        let prefix = outputs.get("DataPrefix").map_or("", String::as_str);
        Ok(Self(on_aws(
            config,
            [output("DataBucket")?, prefix, output("StateBucket")?],
            urls.into(),
            Mode::Observe,
        )?))
    }

    pub async fn status(&self) -> Result<Vec<TableStatus>> {
        let tables = self.0.state.tables().await?;
        stream::iter(tables)
            .map(|table| self.status_of(table))
            .buffered(16)
            .try_collect()
            .await
    }

    async fn status_of(&self, table: TableId) -> Result<TableStatus> {
        let state = &self.0.state;
        let ledger = state.load_ledger(&table).await?.value;
        let records = || ledger.iter().flat_map(|ledger| ledger.partitions.values());
        let forgotten = ledger
            .as_ref()
            .map(|ledger| ledger.forgotten)
            .unwrap_or_default();
        Ok(TableStatus {
            table: table.store.url(table.prefix.trim_end_matches('/')),
            version: ledger.as_ref().map(|ledger| ledger.commit),
            small_files: records()
                .map(|record| record.tally.files())
                .fold(forgotten.files, u64::saturating_add),
            small_bytes: records()
                .map(|record| record.tally.bytes())
                .fold(forgotten.bytes, u64::saturating_add),
            partitions_due: records()
                .filter(|record| record.due_since.is_some())
                .count(),
            last_success: state.last_record(&table, "success").await?,
            last_refusal: state.last_record(&table, "refusal").await?,
        })
    }

    /// Hands manual work to the `compact` or the `vacuum` function. Returns the table's URL.
    pub async fn enqueue(
        &self,
        function: Function,
        table: &str,
        options: &Options,
    ) -> Result<String> {
        let table = self
            .0
            .table_named(table)
            .map_err(|error| error.with_kind(ErrorKind::Refused))?;
        let host = &self.0.host;
        let task = if function == Function::Vacuum {
            Task::Vacuum
        } else {
            Task::Compact
        };
        let job = Job {
            dry_run: options.dry_run,
            auto: options.auto,
            all: options.all,
            lite: options.lite,
            conditions: options.partitions.clone(),
            cursor: options.resume_from.clone(),
            settings: options.settings.clone(),
            ..Job::new(table.url(), task, Reason::Manual, host.now())
        };
        self.0
            .queues
            .send(job.to_message(&host.new_id().to_string())?)
            .await
            .map(|()| job.table)
    }
}
