//! Reads a group into the sorter. Writing can begin only when reading ends, so reading stops while there is time.

use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use tokio::time::Instant;

use super::keys::Keys;
use super::sorter::Sorter;
use crate::host::{Deadline, blocking};
use crate::rewrite::encode::{Encoder, Tuning};
use crate::rewrite::fetch::{Fetcher, Item};
use crate::rewrite::input::{Input, Segment, bloom_filters};
use crate::rewrite::pace::Pace;
use crate::rewrite::rows::SegmentRows;
use crate::rewrite::unit::{RowStream, UnitWriter};
use crate::rewrite::{Fault, Shape};

/// Of the remaining time. The rest is for merging runs, for uploads, and for being wrong.
const READING_SHARE: f64 = 0.2;
/// An input that takes longer than this to read could not be written in the rest.
const LONG_INPUT_SHARE: f64 = 0.5;
const ENCODING_SHARE: f64 = 0.35;

struct Group {
    fetcher: Fetcher,
    tuning: Tuning,
    reading_ends: Deadline,
    encoding_time: Option<Duration>,
    /// As many as can be encoded in that time, once that has been measured.
    max_rows: Option<u64>,
    rows_timed: u64,
    rows: u64,
    stored_bytes: u64,
    is_between_inputs: bool,
}

/// The rows of as many of `inputs` as fit, in the order of `keys`.
pub async fn read_sorted(
    inputs: &[Arc<Input>],
    keys: Keys,
    tuning: Tuning,
    writer: &mut UnitWriter<'_>,
    pace: &Pace,
) -> Result<RowStream, Fault> {
    let rewrite = writer.rewrite;
    let mut sorter = Sorter::new(
        keys,
        rewrite.memory.decoded(),
        inputs.iter().map(|input| input.file.size).fold(0, u64::saturating_add),
    );
    let mut group = Group {
        fetcher: Fetcher::new(inputs, &rewrite.shape, rewrite.memory).vetting(writer.progress.suspects_inputs),
        tuning,
        reading_ends: pace.share(READING_SHARE),
        encoding_time: pace.share(ENCODING_SHARE).remaining(),
        max_rows: None,
        rows_timed: 0,
        rows: 0,
        stored_bytes: 0,
        is_between_inputs: true,
    };
    loop {
        let (segments, shape) = (group.gather(writer, &sorter, pace).await?, rewrite.shape.clone());
        if segments.is_empty() {
            break;
        }
        group.tuning.bloom_filters.extend(bloom_filters(&segments, &shape.all_columns()));
        sorter = blocking(move || feed(&mut sorter, segments, &shape).map(|()| sorter)).await??;
    }
    drop(group.fetcher);
    let batches = blocking(|| sorter.finish()).await??;
    Ok(RowStream {
        batches,
        rows: group.rows,
        stored_bytes: group.stored_bytes,
        tuning: group.tuning,
        avoid_small_last_file: true,
    })
}

impl Group {
    fn is_complete(&self, writer: &UnitWriter, sorter: &Sorter) -> bool {
        let is_full =
            self.reading_ends.has_passed() || sorter.is_full() || self.max_rows.is_some_and(|most| self.rows >= most);
        is_full && self.is_between_inputs && writer.has_progress()
    }

    /// The next few segments to decode together. Empty when the group is complete.
    async fn gather(
        &mut self,
        writer: &mut UnitWriter<'_>,
        sorter: &Sorter,
        pace: &Pace,
    ) -> Result<Vec<Arc<Segment>>, Fault> {
        let (mut segments, mut bytes) = (Vec::new(), 0u64);
        while !self.is_complete(writer, sorter) {
            match self.fetcher.next().await? {
                None => break,
                Some(Item::Empty(file)) => writer.include(&file),
                Some(Item::Unusable(input, error)) => writer.skip(input, error),
                Some(Item::Segment(segment)) if !writer.admits(segment.input()) => {}
                Some(Item::Segment(segment)) => {
                    bytes = bytes.saturating_add(segment.decoded_bytes());
                    if bytes > sorter.feed_bytes() && !segments.is_empty() {
                        self.fetcher.put_back(Item::Segment(segment));
                        break;
                    }
                    if segment.is_first() && pace.is_long(segment.work_of_file()) {
                        segment.file().clock.get_or_init(|| pace.start_clock(LONG_INPUT_SHARE));
                    }
                    self.admit(&segment, writer).await?;
                    segments.push(segment);
                }
            }
        }
        Ok(segments)
    }

    async fn admit(&mut self, segment: &Arc<Segment>, writer: &mut UnitWriter<'_>) -> Result<(), Fault> {
        // Fixed costs swamp the timing of a tiny file, so a much larger one is timed again.
        if let Some(time) = self.encoding_time.filter(|_| segment.live_rows() / 4 >= self.rows_timed) {
            self.rows_timed = segment.live_rows().max(1);
            let (segment, shape, tuning) = (segment.clone(), writer.rewrite.shape.clone(), self.tuning.clone());
            let speed = blocking(move || rows_encoded_per_second(segment, &shape, &tuning)).await??;
            self.max_rows = speed.map(|speed| (speed * time.as_secs_f64()) as u64).or(self.max_rows);
        }
        self.rows += segment.live_rows();
        self.stored_bytes += segment.stored_bytes();
        self.is_between_inputs = segment.is_last();
        if segment.is_last() {
            writer.include(segment.file());
        }
        Ok(())
    }
}

/// Timed on one batch, because codecs and schemas differ in speed a hundredfold.
fn rows_encoded_per_second(segment: Arc<Segment>, shape: &Shape, tuning: &Tuning) -> Result<Option<f64>, Fault> {
    let columns = shape.all_columns();
    let batch = SegmentRows::new(segment, shape, &columns).next().transpose()?;
    let Some(batch) = batch.filter(|batch| batch.num_rows() > 0) else { return Ok(None) };
    let (mut encoder, clock) = (Encoder::new(shape, &columns, tuning, 1)?, Instant::now());
    encoder.write(&batch)?;
    encoder.finish()?;
    Ok(Some(batch.num_rows() as f64 / clock.elapsed().as_secs_f64()))
}

fn feed(sorter: &mut Sorter, segments: Vec<Arc<Segment>>, shape: &Shape) -> Result<(), Fault> {
    let (keys, columns) = (sorter.keys.clone(), shape.all_columns());
    let keyed = |segment| SegmentRows::new(segment, shape, &columns).map(|batch| Ok(keys.attach(batch?)?));
    let at_worst = segments.par_iter().map(|it| it.widest_row().saturating_mul(it.rows()).max(it.decoded_bytes()));
    if at_worst.reduce(|| 0, u64::saturating_add) > 3 * sorter.feed_bytes() {
        return segments.into_iter().flat_map(keyed).try_for_each(|batch: Result<_, Fault>| Ok(sorter.push(batch?)?));
    }
    let batches: Vec<_> = segments.into_par_iter().flat_map_iter(keyed).collect();
    batches.into_iter().try_for_each(|batch| Ok(sorter.push(batch?)?))
}
