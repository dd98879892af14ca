//! Joins the pages that it is given into those of one chunk of the output.

use std::borrow::Cow;
use std::mem::discriminant;

use parquet::basic::PageType;

use super::compress::Body;
use super::index::PageFacts;
use super::leaf_reader::{PageSink, Stop};
use super::pages::{Levels, Original, Outline, Page, ShapeCheck, ValueLayout, depth_of};
use super::plan::{DictionaryUse, LeafPlan};
use super::values::{Entries, ValueMerger, merger_for};
use super::write::ChunkWriter;
use crate::allowance::{Allowance, Claim};
use crate::chunk::{CARRIED_PAGE_BYTES, Chunk, MAX_DICTIONARY_BYTES};
use crate::fault::Fault;

/// Unless the table says otherwise, an output page ends with the first input page that takes it past either of these.
const PAGE_ROWS: u64 = 20_000;
const PAGE_BYTES: u64 = 1 << 20;
/// Whatever the table says, since readers hold a page of every column.
const MOST_PAGE_BYTES: u64 = 16 << 20;
/// A row that goes on from page to page can be of any size, so it is left to Arrow.
const MAX_CONTINUED_BYTES: usize = 32 << 20;
/// Where the table limits a size, it is checked at least this often.
const ROWS_BETWEEN_CHECKS: usize = 1_024;

/// A leaf's chunk, and what it says of the fields that it shares with its neighbours.
pub struct WrittenLeaf {
    pub chunk: Chunk,
    pub outline: Outline,
}

/// Makes a chunk for each of `plans`, from the `rows` that `feed` hands to their writers. `None` if it was declined.
pub fn write_leaves(
    mut plans: Vec<LeafPlan>,
    rows: u64,
    allowance: &Allowance,
    feed: impl Fn(&mut [LeafWriter]) -> Result<(), Stop>,
) -> Result<Option<Vec<WrittenLeaf>>, Fault> {
    // A leaf that missed its dictionary has it from the start the next time, so this ends.
    loop {
        let start = |plan| LeafWriter::new(plan, rows, allowance);
        let mut writers: Vec<LeafWriter> = plans.iter().map(start).collect();
        let fed = feed(&mut writers);
        match fed.and_then(|()| writers.iter_mut().try_for_each(LeafWriter::end_page)) {
            Ok(()) => {
                let written = writers.into_iter().map(LeafWriter::finish);
                return written.collect::<Result<_, _>>().map(Some);
            }
            Err(Stop::Declined) => return Ok(None),
            Err(Stop::Failed(fault)) => return Err(fault),
            Err(Stop::MissedDictionary) => {}
        }
        let missed: Vec<Option<usize>> = writers.into_iter().map(LeafWriter::give_up).collect();
        for (plan, entries) in plans.iter_mut().zip(missed) {
            if let Some(entries) = entries {
                plan.dictionary = DictionaryUse::Trusted(2 * entries);
            }
        }
    }
}

/// Writes one leaf of one row group.
pub struct LeafWriter<'a> {
    plan: &'a LeafPlan,
    /// Of the output page that is being built.
    levels: Levels,
    page_rows: usize,
    page_present: usize,
    /// That page as an input stored it, for as long as it holds nothing else.
    carried: Option<Body>,
    values: Box<dyn ValueMerger>,
    shape: ShapeCheck<'a>,
    writer: ChunkWriter,
    claim: Claim<'a>,
    rows_seen: usize,
    rows: u64,
}

impl<'a> LeafWriter<'a> {
    fn new(plan: &'a LeafPlan, rows: u64, allowance: &'a Allowance) -> Self {
        Self {
            plan,
            levels: Levels::default(),
            page_rows: 0,
            page_present: 0,
            carried: None,
            values: merger_for(plan),
            shape: ShapeCheck::new(&plan.nesting, depth_of(&plan.descriptor)),
            writer: ChunkWriter::new(plan),
            claim: allowance.claim(),
            rows_seen: 0,
            rows,
        }
    }

    fn share(&self) -> f64 {
        self.rows_seen as f64 / self.rows as f64
    }

    fn pending_bytes(&self) -> usize {
        self.values.pending_bytes() + self.levels.len() / 4
    }

    fn page_bytes(&self) -> usize {
        let asked = self.plan.page_bytes.unwrap_or(PAGE_BYTES);
        asked.clamp(1, MOST_PAGE_BYTES) as usize
    }

    fn has_room_for(&self, rows: usize) -> bool {
        let has_room_in_rows = match self.plan.page_rows {
            Some(most) => (self.page_rows + rows) as u64 <= most,
            None => (self.page_rows as u64) < PAGE_ROWS,
        };
        has_room_in_rows && self.pending_bytes() < self.page_bytes() && self.carried.is_none()
    }

    /// How many rows of `page` to take at a time, if the table limits a size.
    fn rows_per_slice(&self, page: &Page) -> Option<usize> {
        let plan = self.plan;
        plan.page_rows
            .or(plan.page_bytes)
            .or(plan.dictionary_bytes)?;
        let page_rows = plan.page_rows.unwrap_or(PAGE_ROWS).max(1) as usize;
        let by_rows = page_rows.div_ceil(page_rows.div_ceil(ROWS_BETWEEN_CHECKS));
        let by_bytes = self.page_bytes() / 4 * page.levels.rows() / page.values.bytes().max(1);
        Some(by_rows.min(by_bytes).max(1))
    }

    fn can_carry(&self, original: &Original) -> bool {
        self.plan.may_carry_pages
            && original.body.len() >= CARRIED_PAGE_BYTES
            && discriminant(&original.codec) == discriminant(&self.plan.codec)
            && original.encoding == self.plan.encoding
            && original.v2_levels.is_some() == self.plan.has_v2_pages
            && self.values.is_plain()
    }

    fn add(&mut self, page: Page) -> Result<(), Stop> {
        let rows = page.levels.rows();
        let original = page.original.filter(|original| self.can_carry(original));
        // The page indexes need every page to start a row.
        if !page.levels.starts_a_row() {
            if self.pending_bytes() > MAX_CONTINUED_BYTES {
                return Err(Stop::Declined);
            }
        } else if original.is_some() || !self.has_room_for(rows) {
            self.end_page()?;
        }
        self.carried = original
            .filter(|_| self.levels.is_empty())
            .map(Body::carried);
        self.rows_seen += rows;
        self.page_rows += rows;
        self.page_present += page.present;
        self.levels.append(&page.levels);
        if page.present > 0 {
            let share = self.share();
            self.values
                .read_page(page.values, page.present, share)
                .ok_or(Stop::Declined)?;
        }
        if self.values.is_dictionary_full() && self.levels.repetitions.is_empty() {
            self.end_page()?;
        }
        self.check_size()
    }

    fn check_size(&mut self) -> Result<(), Stop> {
        let dictionary_bytes = self.values.dictionary_bytes() as u64;
        self.claim
            .set(dictionary_bytes + self.writer.packed_bytes());
        if dictionary_bytes > MAX_DICTIONARY_BYTES {
            // In a shorter row group it is smaller, and may be kept.
            self.claim.allowance.spend_all();
        }
        if self.claim.allowance.is_spent() {
            return Err(Stop::Declined);
        }
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), Stop> {
        if self.levels.is_empty() {
            return Ok(());
        }
        self.shape.take_in(&self.levels).ok_or(Stop::Declined)?;
        let share = self.share();
        let (body, (encoding, bounds)) = match self.carried.take() {
            Some(body) => (body, self.values.write_page(None, share)),
            None => {
                let mut bytes = Vec::with_capacity(self.pending_bytes() + 64);
                let depth = depth_of(&self.plan.descriptor);
                let v2_levels = self.levels.write(depth, self.plan.has_v2_pages, &mut bytes);
                let written = self.values.write_page(Some(&mut bytes), share);
                (Body::unpacked(bytes, v2_levels), written)
            }
        };
        if self.values.missed_dictionary().is_some() {
            return Err(Stop::MissedDictionary);
        }
        let facts = PageFacts {
            page_type: match body.v2_levels {
                Some(_) => PageType::DATA_PAGE_V2,
                None => PageType::DATA_PAGE,
            },
            rows: std::mem::take(&mut self.page_rows),
            entries: self.levels.len(),
            present: std::mem::take(&mut self.page_present),
            encoding,
            bounds,
        };
        self.writer.add_page(body, facts, &self.levels)?;
        self.levels.clear();
        Ok(())
    }

    /// Returns the number of entries of the dictionary that it missed, if it missed one.
    fn give_up(mut self) -> Option<usize> {
        self.claim.set(0);
        self.values.missed_dictionary()
    }

    fn finish(mut self) -> Result<WrittenLeaf, Fault> {
        let chunk = self.writer.finish(self.values.finish())?;
        self.claim.set(chunk.stored_bytes());
        Ok(WrittenLeaf {
            chunk,
            outline: self.shape.finish(),
        })
    }
}

impl PageSink for LeafWriter<'_> {
    fn take_dictionary(
        &mut self,
        data: Cow<[u8]>,
        count: usize,
        entries: Entries,
    ) -> Result<(), Stop> {
        // A whole dictionary at once could go far past the table's limit.
        let entries = self
            .plan
            .dictionary_bytes
            .map_or(entries, |_| Entries::OnlyUsed);
        let taken = self.values.read_dictionary(&data, count, entries);
        taken.ok_or(Stop::Declined)
    }

    fn take_page(&mut self, page: Page) -> Result<(), Stop> {
        let Some(rows) = self.rows_per_slice(&page) else {
            return self.add(page);
        };
        let slices = page.slices(rows, ValueLayout::of(&self.plan.descriptor));
        let slices = slices.ok_or(Stop::Declined)?;
        slices.into_iter().try_for_each(|slice| self.add(slice))
    }
}
