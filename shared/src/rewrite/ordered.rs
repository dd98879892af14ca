//! The rewrite that keeps arrival order: gathers segments into windows, sized by what the file still has room for.

use std::sync::Arc;

use super::encode::{Chunk, Tuning};
use super::fetch::{Fetcher, Item};
use super::input::{Input, Segment, bloom_filters};
use super::pace::Pace;
use super::rows::SegmentRows;
use super::unit::{RowStream, UnitWriter};
use super::{Fault, ROW_GROUP_ROWS, copy, window};
use crate::host::blocking;

/// Each copied row group is soon done, so a few at a time keep the uploads busy.
const COPIES_PER_THREAD: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Handling {
    /// Joins its neighbours in one row group.
    Merge,
    /// Stays a row group of its own.
    Copy,
    /// Too large for the memory or for one file, so it is decoded and cut.
    Stream,
}

#[derive(Default)]
struct Window {
    segments: Vec<Arc<Segment>>,
    handling: Option<Handling>,
    rows: u64,
    stored_bytes: u64,
    memory_bytes: u64,
    unpacked_bytes: u64,
}

struct Run<'w, 'a> {
    writer: &'w mut UnitWriter<'a>,
    fetcher: Fetcher,
    /// Bytes written for each byte read, as last measured.
    ratio: f64,
    is_between_inputs: bool,
}

pub async fn rewrite(inputs: &[Arc<Input>], writer: &mut UnitWriter<'_>, pace: &mut Pace) -> Result<(), Fault> {
    let fetcher =
        Fetcher::new(inputs, &writer.rewrite.shape, writer.rewrite.memory).vetting(writer.progress.suspects_inputs);
    let mut run = Run { writer, fetcher, ratio: 1.0, is_between_inputs: true };
    loop {
        let window = run.gather(pace).await?;
        let (is_empty, bytes) = (window.segments.is_empty(), window.stored_bytes);
        run.write(window).await?;
        pace.record(bytes);
        if is_empty && !run.is_at_input_limit() {
            return run.writer.finish().await;
        } else if run.writer.is_file_full() || run.is_at_input_limit() {
            run.end_file().await?;
        }
    }
}

impl Run<'_, '_> {
    fn is_at_input_limit(&self) -> bool {
        self.is_between_inputs && self.writer.input_count() >= self.writer.rewrite.max_inputs
    }

    async fn end_file(&mut self) -> Result<(), Fault> {
        if self.is_between_inputs { self.writer.finish().await } else { Ok(self.writer.close_file().await?) }
    }

    fn expected_bytes(&self, stored_bytes: u64) -> u64 {
        (stored_bytes as f64 * self.ratio) as u64
    }

    fn handling(&self, segment: &Segment) -> Handling {
        let rewrite = self.writer.rewrite;
        let is_oversized = self.expected_bytes(segment.stored_bytes()) > rewrite.target_size + rewrite.target_size / 4
            || segment.rows() > 8 * ROW_GROUP_ROWS
            || !segment.source.is_in_memory();
        match () {
            () if is_oversized => Handling::Stream,
            () if copy::is_worth_copying(segment, &rewrite.shape) => Handling::Copy,
            () if unpacked_bytes(segment) > rewrite.memory.decoded() => Handling::Stream,
            () => Handling::Merge,
        }
    }

    fn fits(&self, window: &Window, segment: &Segment, pace: &Pace) -> bool {
        let (memory, stored_bytes) = (self.writer.rewrite.memory, window.stored_bytes + segment.stored_bytes());
        let suits_handling = match self.handling(segment) {
            handling if window.handling != Some(handling) => false,
            Handling::Stream => false,
            Handling::Copy => window.segments.len() < COPIES_PER_THREAD * rayon::current_num_threads(),
            Handling::Merge => window.rows + segment.rows() <= ROW_GROUP_ROWS,
        };
        suits_handling
            && window.memory_bytes + segment.memory_bytes() <= memory.window()
            && window.unpacked_bytes + unpacked_bytes(segment) <= memory.decoded()
            && self.expected_bytes(stored_bytes) <= self.writer.room()
            && (stored_bytes <= pace.allowance() || !self.writer.has_progress())
    }

    /// Empty when the inputs or the time have run out, or the unit has all the inputs that it may.
    async fn gather(&mut self, pace: &Pace) -> Result<Window, Fault> {
        let mut window = Window::default();
        while !self.is_at_input_limit() && (!self.is_between_inputs || self.writer.may_go_on(pace)) {
            let segment = match self.fetcher.next().await? {
                None => break,
                Some(Item::Segment(segment)) if !self.writer.admits(segment.input()) => continue,
                Some(Item::Segment(segment)) => segment,
                Some(Item::Empty(file)) => {
                    self.writer.include(&file);
                    continue;
                }
                Some(Item::Unusable(input, error)) => {
                    self.writer.skip(input, error);
                    continue;
                }
            };
            let starts_long_input = segment.is_first() && pace.is_long(segment.work_of_file());
            if window.segments.is_empty() {
                segment.file().check_clock(segment.part.rows.start)?;
                if starts_long_input {
                    self.begin_long_input(&segment, pace).await?;
                }
                self.make_room_for(&segment).await?;
            } else if starts_long_input || !self.fits(&window, &segment, pace) {
                self.fetcher.put_back(Item::Segment(segment));
                break;
            }
            self.is_between_inputs = segment.is_last();
            if segment.is_last() {
                self.writer.include(segment.file());
            }
            window.handling = Some(self.handling(&segment));
            window.rows += segment.rows();
            window.stored_bytes += segment.stored_bytes();
            window.memory_bytes += segment.memory_bytes();
            window.unpacked_bytes += unpacked_bytes(&segment);
            window.segments.push(segment);
        }
        Ok(window)
    }

    /// Secures what has been merged so far, which would otherwise be lost if this input had to be given up.
    async fn begin_long_input(&mut self, segment: &Segment, pace: &Pace) -> Result<(), Fault> {
        if self.writer.has_useful_unit() {
            self.writer.finish().await?;
        }
        segment.file().clock.get_or_init(|| pace.start_clock(1.0));
        Ok(())
    }

    /// Ends a file that is no longer small rather than take it far past the target.
    async fn make_room_for(&mut self, segment: &Segment) -> Result<(), Fault> {
        let rewrite = self.writer.rewrite;
        let overflows = self.expected_bytes(segment.stored_bytes()) > self.writer.room() + rewrite.target_size / 10;
        if overflows
            && self.writer.file_size() >= rewrite.small_size.max(1)
            && self.handling(segment) != Handling::Stream
        {
            self.end_file().await?;
        }
        Ok(())
    }

    async fn write(&mut self, window: Window) -> Result<(), Fault> {
        let shape = self.writer.rewrite.shape.clone();
        let groups = match (window.handling, window.segments) {
            (None, _) => return Ok(()),
            (Some(Handling::Merge), segments) => vec![blocking(move || window::merge(&segments, &shape)).await??],
            (Some(Handling::Copy), segments) => blocking(move || window::copy_each(&segments, &shape)).await??,
            (Some(Handling::Stream), segments) => {
                let (segment, columns) = (&segments[0], shape.all_columns());
                let stream = RowStream {
                    batches: Box::new(SegmentRows::new(segment.clone(), &shape, &columns)),
                    rows: segment.live_rows(),
                    stored_bytes: self.expected_bytes(segment.stored_bytes()),
                    tuning: Tuning { bloom_filters: bloom_filters(&segments, &columns), ..Tuning::default() },
                    avoid_small_last_file: false,
                };
                return self.writer.append_rows(stream).await;
            }
        };
        let written: u64 = groups.iter().flat_map(|group| &group.chunks).map(Chunk::stored_bytes).sum();
        self.ratio = (written as f64 / window.stored_bytes.max(1) as f64).max(0.02);
        for group in groups {
            self.writer.append(group).await?;
        }
        Ok(())
    }
}

/// A generous guess at the segment's size in the output: as it is stored, but without compression.
fn unpacked_bytes(segment: &Segment) -> u64 {
    segment.metadata().total_byte_size().unsigned_abs().min(segment.decoded_bytes()).max(segment.stored_bytes())
}
