//! Positions along a Hilbert curve, which unlike the Z curve never jumps, so a file covers one compact region.
//! The method is J. Skilling's, "Programming the Hilbert curve" (2004).

pub const MAX_DIMENSIONS: usize = 16;

/// How many bits of each coordinate a position has room for. More than 12 would not change which file a row is in.
pub fn bits_per_dimension(dimensions: usize) -> u32 {
    (64 / dimensions as u32).min(12)
}

/// The position of each point, given one list of coordinates per dimension. Each step runs down whole lists, which
/// lets it be vectorised.
pub fn positions(mut axes: Vec<Vec<u16>>) -> Vec<u64> {
    let bits = bits_per_dimension(axes.len());
    let Some((first, others)) = axes.split_first_mut() else {
        return Vec::new();
    };
    for bit in (1..bits).rev() {
        let below = (1 << bit) - 1;
        let is_set = |value: u16| (value >> bit & 1).wrapping_neg();
        first
            .iter_mut()
            .for_each(|lead| *lead ^= is_set(*lead) & below);
        for axis in others.iter_mut() {
            for (lead, value) in first.iter_mut().zip(axis) {
                // Reflect where the bit is set, and exchange the two axes where it is not.
                let exchange = (*lead ^ *value) & below & !is_set(*value);
                *lead ^= exchange | (is_set(*value) & below);
                *value ^= exchange;
            }
        }
    }
    let mut positions = vec![0u64; first.len()];
    for bit in (0..bits).rev() {
        for axis in &axes {
            positions
                .iter_mut()
                .zip(axis)
                .for_each(|(code, value)| *code = *code << 1 | u64::from(value >> bit & 1));
        }
    }
    let shifts = [1, 2, 4, 8, 16, 32];
    let from_gray_code = |code: u64| shifts.iter().fold(code, |code, shift| code ^ code >> shift);
    positions.into_iter().map(from_gray_code).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_positions_are_neighbours() {
        for (dimensions, side) in [(2, 32usize), (3, 8)] {
            let coordinate = |point: usize, axis: u32| (point / side.pow(axis) % side) as u16;
            let points = 0..side.pow(dimensions);
            let axes = (0..dimensions).map(|axis| {
                points
                    .clone()
                    .map(|point| coordinate(point, axis))
                    .collect()
            });
            let mut path: Vec<_> = positions(axes.collect()).into_iter().zip(points).collect();
            path.sort_unstable();
            for pair in path.windows(2) {
                let distance =
                    |axis| coordinate(pair[0].1, axis).abs_diff(coordinate(pair[1].1, axis));
                assert_eq!(
                    (
                        pair[1].0 - pair[0].0,
                        (0..dimensions).map(distance).sum::<u16>()
                    ),
                    (1, 1)
                );
            }
        }
    }
}
