//! Finds the value of an entry, in a leaf where only some entries have one.

const WORD_ENTRIES: usize = u32::BITS as usize;

#[derive(Clone, Copy)]
struct Word {
    /// A bit for each entry that has a value.
    bits: u32,
    values_before: u32,
}

/// It takes two bits for each entry, so it stays in the processor's cache.
pub struct Presence(Vec<Word>);

impl Presence {
    /// An entry has a value if its definition level is `level`.
    pub fn new(definitions: &[u8], level: u8) -> Self {
        let mut values = 0;
        let word = |levels: &[u8]| {
            let flags = levels.iter().enumerate();
            let bits = flags.fold(0, |bits, (at, it)| bits | u32::from(*it == level) << at);
            let values_before = values;
            values += bits.count_ones();
            Word {
                bits,
                values_before,
            }
        };
        Self(definitions.chunks(WORD_ENTRIES).map(word).collect())
    }

    /// How many values come before `entry`, and whether it has one itself.
    #[inline(always)]
    pub fn locate(&self, entry: usize) -> (u32, bool) {
        let word = self.0[entry / WORD_ENTRIES];
        let own_bit = 1 << (entry % WORD_ENTRIES);
        let before = word.values_before + (word.bits & (own_bit - 1)).count_ones();
        (before, word.bits & own_bit != 0)
    }
}
