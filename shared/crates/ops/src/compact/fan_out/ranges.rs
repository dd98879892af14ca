//! From the pieces that a sort's splitters wrote to the shares that sort them. Pure.

use std::collections::BTreeMap;
use std::ops::Range;

use super::basis::Pinned;
use super::divide::TARGETS_PER_RANGE;
use super::share::{Piece, Receipt, Share, Work};

/// A piece, with the position of its object's key.
type Located = (usize, Piece);

/// The pieces of one sort. A large one has a million.
#[derive(Default)]
pub struct Ranges {
    keys: Vec<String>,
    pieces: BTreeMap<usize, Vec<Located>>,
}

impl Ranges {
    /// Takes in the next splitter's. Their order is that in which rows that tie end up.
    pub fn add(&mut self, receipt: &Receipt) {
        for object in receipt.outputs() {
            for piece in &object.pieces {
                let own = self.pieces.entry(piece.range).or_default();
                own.push((self.keys.len(), *piece));
            }
            self.keys.push(object.key.clone());
        }
    }

    /// Neighbours that have turned out small go together, so that they leave no small files.
    fn groups(&self, least_bytes: u64) -> Vec<Vec<Located>> {
        let mut groups: Vec<Vec<Located>> = Vec::new();
        let mut open: Vec<Located> = Vec::new();
        for pieces in self.pieces.values() {
            open.extend(pieces);
            if open.iter().map(|(_, piece)| piece.size).sum::<u64>() >= least_bytes {
                groups.push(std::mem::take(&mut open));
            }
        }
        match groups.last_mut() {
            Some(last) => last.append(&mut open),
            None if !open.is_empty() => groups.push(open),
            None => {}
        }
        groups
    }

    /// `like` is the share of one of the splitters.
    pub fn into_shares(
        self,
        mut like: Share,
        samplers: Range<usize>,
        table: &Pinned,
    ) -> impl ExactSizeIterator<Item = Share> + use<> {
        let target_size = table.prepared.settings.target_size;
        let groups = self.groups(target_size.saturating_mul(TARGETS_PER_RANGE - 1));
        like.files.truncate(1);
        groups.into_iter().map(move |group| {
            let with_key = |(key, piece): Located| (self.keys[key].clone(), piece);
            let work = Work::SortRange {
                samplers: samplers.clone(),
                pieces: group.into_iter().map(with_key).collect(),
            };
            Share {
                work,
                ..like.clone()
            }
        })
    }
}
