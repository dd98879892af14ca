//! The rewrite that keeps arrival order: gathers row groups into row groups of the output, sized by what the file still has room for.

use std::sync::Arc;

use dredger_base::Result;

use super::batch::{Handling, write_batch};
use crate::chunk::ROW_GROUP_ROWS;
use crate::fault::Fault;
use crate::merge::is_worth_copying;
use crate::pace::Pace;
use crate::read::{FetchedRowGroup, Fetcher, Input, Item};
use crate::write::{Care, ResultWriter};

/// Each copied row group is soon done, so a few at a time keep the uploads busy.
const COPIES_PER_THREAD: usize = 2;

/// Fewer rows than this are not worth a row group, so they are merged even with one that could be copied.
const FEW_ROWS: u64 = 10_000;

#[derive(Default)]
struct Gathered {
    row_groups: Vec<Arc<FetchedRowGroup>>,
    handling: Option<Handling>,
    rows: u64,
    stored_bytes: u64,
    memory_bytes: u64,
    unpacked_bytes: u64,
}

struct OrderedPass<'w, 'a> {
    writer: &'w mut ResultWriter<'a>,
    fetcher: Fetcher,
    /// Bytes written for each byte read, as last measured.
    ratio: f64,
    is_between_inputs: bool,
}

pub async fn rewrite_in_arrival_order(
    inputs: &[Arc<Input>],
    writer: &mut ResultWriter<'_>,
    pace: &mut Pace,
) -> Result<(), Fault> {
    let fetcher = Fetcher::new(inputs, &writer.rewrite.schema, writer.rewrite.memory)
        .vetting(writer.progress.suspects_inputs);
    let mut pass = OrderedPass {
        writer,
        fetcher,
        ratio: 1.0,
        is_between_inputs: true,
    };
    loop {
        let gathered = pass.gather(pace).await?;
        let is_empty = gathered.row_groups.is_empty();
        let bytes = gathered.stored_bytes;
        pass.write(gathered).await?;
        pace.record(bytes);
        if is_empty && !pass.is_at_input_limit() {
            return pass.writer.finish().await;
        } else if pass.writer.is_file_full() || pass.is_at_input_limit() {
            pass.end_file().await?;
        }
    }
}

impl OrderedPass<'_, '_> {
    fn is_at_input_limit(&self) -> bool {
        self.is_between_inputs && self.writer.input_count() >= self.writer.rewrite.max_inputs
    }

    async fn end_file(&mut self) -> Result<(), Fault> {
        if self.is_between_inputs {
            self.writer.finish().await
        } else {
            Ok(self.writer.close_file().await?)
        }
    }

    fn expected_bytes(&self, stored_bytes: u64) -> u64 {
        (stored_bytes as f64 * self.ratio) as u64
    }

    fn handling(&self, row_group: &FetchedRowGroup) -> Handling {
        let rewrite = self.writer.rewrite;
        let most_bytes = rewrite
            .target_size
            .min(rewrite.schema.options.most_row_group_bytes());
        let is_oversized = self.expected_bytes(row_group.stored_bytes())
            > most_bytes + most_bytes / 4
            || row_group.rows() > 8 * ROW_GROUP_ROWS
            || !row_group.source.is_in_memory();
        if is_oversized {
            Handling::Stream
        } else if self.writer.progress.care == Care::Usual
            && is_worth_copying(row_group, &rewrite.schema)
        {
            Handling::Copy
        } else if unpacked_bytes(row_group) > rewrite.memory.decoded() {
            Handling::Stream
        } else {
            Handling::Merge
        }
    }

    fn fits(&self, gathered: &Gathered, row_group: &FetchedRowGroup, pace: &Pace) -> bool {
        let memory = self.writer.rewrite.memory;
        let options = &self.writer.rewrite.schema.options;
        let stored_bytes = gathered.stored_bytes + row_group.stored_bytes();
        let rows = gathered.rows + row_group.rows();
        let suits_handling = match (gathered.handling, self.handling(row_group)) {
            (Some(Handling::Copy), Handling::Copy) => {
                gathered.row_groups.len() < COPIES_PER_THREAD * rayon::current_num_threads()
            }
            (Some(Handling::Merge), Handling::Merge | Handling::Copy)
                if gathered.rows < FEW_ROWS =>
            {
                true
            }
            (Some(Handling::Merge), Handling::Merge) => rows <= ROW_GROUP_ROWS,
            _ => false,
        };
        suits_handling
            && gathered.memory_bytes + row_group.memory_bytes() <= memory.inputs()
            && gathered.unpacked_bytes + unpacked_bytes(row_group) <= memory.decoded()
            && self.expected_bytes(stored_bytes) <= self.writer.room().min(memory.decoded())
            && self.expected_bytes(stored_bytes) <= options.most_row_group_bytes()
            && (stored_bytes <= pace.allowance() || !self.writer.has_progress())
    }

    /// Empty when the inputs or the time have run out, or the result has all the inputs that it may.
    async fn gather(&mut self, pace: &Pace) -> Result<Gathered, Fault> {
        let mut gathered = Gathered::default();
        while !self.is_at_input_limit() && (!self.is_between_inputs || self.writer.may_go_on(pace))
        {
            let row_group = match self.fetcher.next().await? {
                None => break,
                Some(Item::RowGroup(row_group)) if !self.writer.admits(row_group.input()) => {
                    continue;
                }
                Some(Item::RowGroup(row_group)) => row_group,
                Some(Item::Empty(file)) => {
                    self.writer.include(&file);
                    continue;
                }
                Some(Item::Unusable(input, error)) => {
                    self.writer.skip(input, error);
                    continue;
                }
            };
            let starts_long_input = row_group.is_first() && pace.is_long(row_group.work_of_file());
            if gathered.row_groups.is_empty() {
                row_group.file().check_clock(row_group.part.rows.start)?;
                if starts_long_input {
                    self.begin_long_input(&row_group, pace).await?;
                }
                self.make_room_for(&row_group).await?;
            } else if starts_long_input || !self.fits(&gathered, &row_group, pace) {
                self.fetcher.put_back(Item::RowGroup(row_group));
                break;
            }
            self.is_between_inputs = row_group.is_last();
            if row_group.is_last() {
                self.writer.include(row_group.file());
            }
            gathered.handling.get_or_insert(self.handling(&row_group));
            gathered.rows += row_group.rows();
            gathered.stored_bytes += row_group.stored_bytes();
            gathered.memory_bytes += row_group.memory_bytes();
            gathered.unpacked_bytes += unpacked_bytes(&row_group);
            gathered.row_groups.push(row_group);
        }
        Ok(gathered)
    }

    /// Secures what has been merged so far, which would otherwise be lost if this input had to be given up.
    async fn begin_long_input(
        &mut self,
        row_group: &FetchedRowGroup,
        pace: &Pace,
    ) -> Result<(), Fault> {
        if self.writer.has_useful_result() {
            self.writer.finish().await?;
        }
        row_group.file().clock.get_or_init(|| pace.start_clock(1.0));
        Ok(())
    }

    /// Ends a file that is no longer small rather than take it far past the target.
    async fn make_room_for(&mut self, row_group: &FetchedRowGroup) -> Result<(), Fault> {
        let rewrite = self.writer.rewrite;
        let overflows = self.expected_bytes(row_group.stored_bytes())
            > self.writer.room() + rewrite.target_size / 10;
        if overflows
            && self.writer.file_size() >= rewrite.small_size.max(1)
            && self.handling(row_group) != Handling::Stream
        {
            self.end_file().await?;
        }
        Ok(())
    }

    async fn write(&mut self, gathered: Gathered) -> Result<(), Fault> {
        let Some(handling) = gathered.handling else {
            return Ok(());
        };
        let written = write_batch(gathered.row_groups, handling, self.ratio, self.writer).await?;
        if let Some(bytes) = written {
            self.ratio = (bytes as f64 / gathered.stored_bytes.max(1) as f64).max(0.02);
        }
        Ok(())
    }
}

/// A generous guess at the row group's size in the output: as it is stored, but without compression.
fn unpacked_bytes(row_group: &FetchedRowGroup) -> u64 {
    let stated = row_group.metadata().total_byte_size().unsigned_abs();
    let unpacked = stated.min(row_group.decoded_bytes());
    unpacked.max(row_group.stored_bytes())
}
