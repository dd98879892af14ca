//! Fetching inputs ahead of the merge, in order and within a budget of memory.

use std::collections::VecDeque;
use std::sync::Arc;

use dredger_base::{Error, MIB, Memory, Result, Task, blocking, on_one_thread};
use futures::future::try_join;
use tokio::sync::Semaphore;

use super::calendar::check_calendar;
use super::input::{FetchedRowGroup, Input, OpenFile, RowGroupRef, metadata_bytes};
use super::rows::DecodedRows;
use crate::fault::{Culprit, Fault};
use crate::raw::Source;
use crate::shape::OutputSchema;

/// Local files are read in runs, because a task for each would cost more than the reading.
const LOCAL_FILES_PER_TASK: usize = 32;
const LOCAL_BYTES_PER_TASK: u64 = MIB;
/// A disk has little latency to hide, and touching fresh memory costs more than reading into it does.
const LOCAL_BYTES_AHEAD: u64 = 16 * MIB;

/// What the fetcher hands on next.
pub enum Item {
    RowGroup(Arc<FetchedRowGroup>),
    /// A file without rows.
    Empty(Arc<OpenFile>),
    /// A file that failed before any of its rows were handed on.
    Unusable(usize, Error),
}

enum Request {
    /// Files small enough to take whole, with one GET each.
    Whole(Vec<Arc<Input>>),
    /// A large file, whose footer says which ranges to read.
    Footer(Arc<Input>),
    Range(RowGroupRef),
}

enum Fetched {
    Items(Vec<Item>),
    Parts(Vec<RowGroupRef>),
    Failed(Fault),
}

struct Slot {
    bytes: u64,
    request: Option<Request>,
    task: Option<Task<Fetched>>,
}

/// Hands on the row groups of some inputs, in order.
pub struct Fetcher {
    schema: Arc<OutputSchema>,
    budget: u64,
    max_ahead: u64,
    vets: bool,
    requests: Arc<Semaphore>,
    slots: VecDeque<Slot>,
    /// Every slot before this one has been started.
    started: usize,
    bytes_ahead: u64,
    ready: VecDeque<Item>,
}

impl Fetcher {
    pub fn new(inputs: &[Arc<Input>], schema: &Arc<OutputSchema>, memory: Memory) -> Self {
        let budget = memory.inputs();
        let overhead = metadata_bytes(schema.parquet.num_columns());
        let mut slots: VecDeque<Slot> = VecDeque::new();
        for input in inputs {
            let deleted_rows = input.deleted_rows_bytes();
            let bytes = input.file.size.saturating_add(overhead + deleted_rows);
            match slots.back_mut() {
                _ if bytes > budget / 2 && !input.file.has_checksum() => slots.push_back(
                    Slot::new(Request::Footer(input.clone()), 8 * overhead + deleted_rows),
                ),
                Some(Slot {
                    bytes: total,
                    request: Some(Request::Whole(run)),
                    ..
                }) if !input.file.store.capabilities().is_remote
                    && run.len() < LOCAL_FILES_PER_TASK
                    && *total + bytes <= LOCAL_BYTES_PER_TASK =>
                {
                    run.push(input.clone());
                    *total += bytes;
                }
                _ => slots.push_back(Slot::new(Request::Whole(vec![input.clone()]), bytes)),
            }
        }
        let store = inputs.first().map(|input| &input.file.store);
        let requests = Arc::new(Semaphore::new(
            store.map_or(1, |store| store.capabilities().concurrency),
        ));
        let is_remote = store.is_some_and(|store| store.capabilities().is_remote);
        let max_ahead = if is_remote {
            budget
        } else {
            budget.min(LOCAL_BYTES_AHEAD)
        };
        Self {
            schema: schema.clone(),
            budget,
            max_ahead,
            vets: false,
            requests,
            slots,
            started: 0,
            bytes_ahead: 0,
            ready: VecDeque::new(),
        }
    }

    /// Decodes each small file on arrival. That is slow, but finding many bad files one restart at a time is slower.
    pub fn vetting(self, vets: bool) -> Self {
        Self { vets, ..self }
    }

    /// Hands back an item that was not wanted yet.
    pub fn put_back(&mut self, item: Item) {
        self.ready.push_front(item);
    }

    pub async fn next(&mut self) -> Result<Option<Item>, Fault> {
        while self.ready.is_empty() {
            self.start_requests();
            let Some(Slot {
                bytes,
                task: Some(mut task),
                ..
            }) = self.slots.pop_front()
            else {
                return Ok(None);
            };
            self.started -= 1;
            let fetched = task.join().await?;
            self.bytes_ahead -= bytes;
            match fetched {
                Fetched::Items(items) => self.ready.extend(items),
                Fetched::Failed(fault) => return Err(fault),
                Fetched::Parts(parts) => {
                    for part in parts.into_iter().rev() {
                        let bytes = (part.bytes.end - part.bytes.start).min(self.budget);
                        self.slots
                            .push_front(Slot::new(Request::Range(part), bytes));
                    }
                    self.started = 0;
                }
            }
        }
        self.start_requests();
        let item = self.ready.pop_front();
        if let Some(Item::RowGroup(row_group)) = &item
            && let Some(fields) = &row_group.file().mapping.other_shredding
        {
            return Err(Fault {
                culprit: Culprit::Shredding(fields.clone()),
                error: Error::damaged("its variants are shredded in different ways"),
            });
        }
        Ok(item)
    }

    fn start_requests(&mut self) {
        while let Some(slot) = self.slots.get_mut(self.started) {
            // The first always starts, or a full budget would wait on itself.
            if slot.request.is_some()
                && self.started > 0
                && self.bytes_ahead + slot.bytes > self.max_ahead
            {
                return;
            }
            if let Some(request) = slot.request.take() {
                let schema = self.schema.clone();
                let requests = self.requests.clone();
                let budget = self.budget;
                let vets = self.vets;
                slot.task = Some(Task::spawn(async move {
                    let _turn = requests.acquire().await;
                    fetch(request, schema, budget, vets).await
                }));
                self.bytes_ahead += slot.bytes;
            }
            self.started += 1;
        }
    }
}

impl Slot {
    fn new(request: Request, bytes: u64) -> Self {
        Self {
            bytes,
            request: Some(request),
            task: None,
        }
    }
}

async fn fetch(
    request: Request,
    schema: Arc<OutputSchema>,
    budget: u64,
    vets: bool,
) -> Result<Fetched> {
    match request {
        Request::Whole(inputs) => {
            let is_local = inputs
                .iter()
                .all(|input| !input.file.store.capabilities().is_remote);
            let open_all = async move {
                let mut items = Vec::new();
                for input in &inputs {
                    let open = |input| open_whole(input, &schema);
                    let opened = at_real_size(input, open).await;
                    let schema = schema.clone();
                    let opened = if vets {
                        blocking(move || vet(opened?, &schema)).await?
                    } else {
                        opened
                    };
                    items.extend(or_unusable(input, opened)?);
                }
                Ok(Fetched::Items(items))
            };
            if is_local {
                on_one_thread(open_all).await?
            } else {
                open_all.await
            }
        }
        Request::Footer(input) => {
            let file = at_real_size(&input, |input| open_footer(input, &schema)).await;
            match file.and_then(|file| Ok((file.parts()?, file))) {
                Ok((parts, file)) if parts.is_empty() => {
                    Ok(Fetched::Items(vec![Item::Empty(file)]))
                }
                Ok((parts, _)) => Ok(Fetched::Parts(parts)),
                Err(error) => or_unusable(&input, Err(error)).map(Fetched::Items),
            }
        }
        Request::Range(part) => {
            let input = part.file.input.clone();
            let source = input.file.source(part.bytes.clone(), budget).await;
            Ok(
                match blocking(move || checked_row_group(part, source?, &schema)).await? {
                    Ok(row_group) => Fetched::Items(vec![Item::RowGroup(row_group)]),
                    Err(error) => Fetched::Failed(input.blame(error)),
                },
            )
        }
    }
}

/// Opens an input, and tries again at its real size if it is smaller than the table says.
async fn at_real_size<T, F>(input: &Arc<Input>, open: impl Fn(Arc<Input>) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let error = match open(input.clone()).await {
        Err(error) if error.is_permanent() => error,
        result => return result,
    };
    let Some(file) = input.file.if_smaller().await? else {
        return Err(error);
    };
    let second_try = open(Arc::new(Input {
        file,
        ..Input::clone(input)
    }))
    .await;
    // If it is still unreadable, the wrong size is the better clue: it has probably been cut short.
    second_try.map_err(|second| if second.is_permanent() { error } else { second })
}

async fn open_footer(input: Arc<Input>, schema: &OutputSchema) -> Result<Arc<OpenFile>> {
    let (tail, deleted_rows) = try_join(input.file.tail(), input.load_deleted_rows()).await?;
    OpenFile::new(input, &tail, deleted_rows, schema)
}

async fn open_whole(input: Arc<Input>, schema: &OutputSchema) -> Result<Vec<Item>> {
    let whole = input.file.load_whole();
    let (bytes, deleted_rows) = try_join(whole, input.load_deleted_rows()).await?;
    let file = OpenFile::new(input, &bytes, deleted_rows, schema)?;
    let parts = file.parts()?;
    let source = Source::in_memory(bytes, 0);
    if parts.is_empty() {
        return Ok(vec![Item::Empty(file)]);
    }
    parts
        .into_iter()
        .map(|part| checked_row_group(part, source.clone(), schema).map(Item::RowGroup))
        .collect()
}

fn checked_row_group(
    part: RowGroupRef,
    source: Source,
    schema: &OutputSchema,
) -> Result<Arc<FetchedRowGroup>> {
    let row_group = FetchedRowGroup::new(part, source)?;
    if row_group.can_be_decoded() {
        check_calendar(&row_group, schema)?;
    }
    Ok(row_group)
}

fn vet(items: Vec<Item>, schema: &OutputSchema) -> Result<Vec<Item>> {
    for item in &items {
        if let Item::RowGroup(row_group) = item
            && row_group.can_be_decoded()
        {
            let mut batches = DecodedRows::new(row_group.clone(), schema, &schema.all_columns());
            batches
                .try_for_each(|batch| batch.map(drop))
                .map_err(|fault| fault.error)?;
        }
    }
    Ok(items)
}

fn or_unusable(input: &Input, items: Result<Vec<Item>>) -> Result<Vec<Item>> {
    match items {
        Err(error) if error.is_permanent() => Ok(vec![Item::Unusable(input.id, error)]),
        other => other,
    }
}
