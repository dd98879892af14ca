//! Some rows that have been unpacked and checked, on their way into a block.

use std::borrow::Cow;
use std::sync::Arc;

use crate::allowance::Claim;
use crate::merge::pages::{Levels, Page, PageValues};
use crate::merge::values::Entries;
use crate::merge::{PageSink, Stop};
use crate::read::Input;

/// Every leaf of some rows.
pub struct Parcel {
    pub rows: usize,
    /// Those that were not asked for are empty.
    pub leaves: Vec<LeafPages>,
    /// To blame if the values are malformed.
    pub input: Option<Arc<Input>>,
}

impl Parcel {
    pub fn bytes(&self) -> u64 {
        self.leaves.iter().map(LeafPages::bytes).sum()
    }
}

/// The contents of one chunk.
#[derive(Default)]
pub struct LeafPages {
    pub levels: Levels,
    pub dictionary: Vec<u8>,
    pub entries: usize,
    /// Each with its number of values.
    pub values: Vec<(PageValues<'static>, usize)>,
    value_bytes: usize,
}

impl LeafPages {
    pub fn bytes(&self) -> u64 {
        let level_bytes = self.levels.definitions.len() + self.levels.repetitions.len();
        (level_bytes + self.dictionary.len() + self.value_bytes) as u64
    }

    pub fn add(&mut self, page: Page) {
        if self.levels.is_empty() {
            self.levels = page.levels;
        } else {
            self.levels.append(&page.levels);
        }
        if page.present > 0 {
            self.value_bytes += page.values.bytes();
            self.values.push((page.values.into_owned(), page.present));
        }
    }
}

impl PageSink for LeafPages {
    /// The writer takes only the entries that rows use, so deleted values leave no trace.
    fn take_dictionary(&mut self, data: Cow<[u8]>, count: usize, _: Entries) -> Result<(), Stop> {
        self.dictionary = data.into_owned();
        self.entries = count;
        Ok(())
    }

    fn take_page(&mut self, page: Page) -> Result<(), Stop> {
        self.add(page);
        Ok(())
    }
}

/// Takes pages until an allowance is spent.
pub struct Counted<'a> {
    pub pages: LeafPages,
    pub claim: Claim<'a>,
}

impl PageSink for Counted<'_> {
    fn take_dictionary(
        &mut self,
        data: Cow<[u8]>,
        count: usize,
        entries: Entries,
    ) -> Result<(), Stop> {
        self.pages.take_dictionary(data, count, entries)
    }

    fn take_page(&mut self, page: Page) -> Result<(), Stop> {
        self.pages.add(page);
        self.claim.set(self.pages.bytes());
        if self.claim.allowance.is_spent() {
            return Err(Stop::Declined);
        }
        Ok(())
    }
}
