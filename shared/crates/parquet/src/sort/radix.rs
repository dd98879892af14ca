//! A stable sort of row numbers by whole numbers, in time that follows the bits in which those differ.

/// More buckets than this would not stay in the processor's cache.
const MOST_DIGIT_BITS: u32 = 11;
/// An entry has this many bits of a code above its row's number.
const SLICE_BITS: u32 = u32::BITS;

/// Sorts `order`, which holds each row once, by the rows' `codes`. Rows with equal codes keep their order.
pub fn sort_by_codes(order: &mut Vec<u32>, codes: Vec<i64>) {
    let least = codes.iter().copied().fold(i64::MAX, i64::min);
    let varying = codes.iter().fold(0, |all, code| all | code.abs_diff(least));
    let end = u64::BITS - varying.leading_zeros();
    let mut spare = Vec::new();
    for start in (varying.trailing_zeros()..end).step_by(SLICE_BITS as usize) {
        let entry = |row: &u32| {
            codes[*row as usize].abs_diff(least) >> start << SLICE_BITS | u64::from(*row)
        };
        let mut entries: Vec<u64> = order.iter().map(entry).collect();
        let bits = SLICE_BITS.min(end - start);
        let digit_bits = bits.div_ceil(bits.div_ceil(MOST_DIGIT_BITS));
        for shift in (SLICE_BITS..SLICE_BITS + bits).step_by(digit_bits as usize) {
            spare.resize(entries.len(), 0);
            sort_by_digit(&entries, &mut spare, shift, digit_bits);
            std::mem::swap(&mut entries, &mut spare);
        }
        order.clear();
        order.extend(entries.into_iter().map(|entry| entry as u32));
    }
}

fn sort_by_digit(entries: &[u64], sorted: &mut [u64], shift: u32, bits: u32) {
    let digit = |entry: &u64| (entry >> shift) as usize & ((1 << bits) - 1);
    let mut next_places = vec![0u32; 1 << bits];
    for entry in entries {
        next_places[digit(entry)] += 1;
    }
    let mut before = 0;
    for place in &mut next_places {
        before += std::mem::replace(place, before);
    }
    for entry in entries {
        let place = &mut next_places[digit(entry)];
        sorted[*place as usize] = *entry;
        *place += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_equals_a_stable_sort_for_codes_of_any_width() {
        let mut random = fastrand::Rng::with_seed(1);
        for shift in 0..64 {
            let mut code = || random.i64(..) >> shift << random.u32(..=shift / 2);
            let few: Vec<i64> = (0..200).map(|_| code()).collect();
            let codes: Vec<i64> = (0..shift * 20).map(|_| few[random.usize(..200)]).collect();
            let mut order: Vec<u32> = (0..codes.len() as u32).collect();
            random.shuffle(&mut order);
            let mut expected = order.clone();
            expected.sort_by_key(|row| codes[*row as usize]);

            sort_by_codes(&mut order, codes);

            assert_eq!(order, expected);
        }
    }
}
