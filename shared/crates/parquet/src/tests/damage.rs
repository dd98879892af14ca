//! Mutation fuzzing of footers, page headers, levels and values. `DREDGER_FUZZ_CASES` runs more of it.

use bytes::Bytes;
use fastrand::Rng;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{files, rewrite, shape};
use crate::raw::{Footer, SchemaCache, Source, chunk_range, delta, full_metadata, rle};

pub fn cases(default: u64) -> u64 {
    std::env::var("DREDGER_FUZZ_CASES").map_or(default, |cases| cases.parse().unwrap())
}

pub fn mutate(random: &mut Rng, file: &[u8]) -> Bytes {
    let mut bytes = file.to_vec();
    for _ in 0..random.usize(1..4) {
        // Headers crowd the start of a file, and the footer its end.
        let (anywhere, near) = (
            random.usize(..bytes.len()),
            random.usize(..bytes.len().min(120)),
        );
        let at = random
            .choice([anywhere, anywhere, near, bytes.len() - 1 - near])
            .unwrap();
        match random.u8(..4) {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes[at] = random.u8(..),
            2 => bytes[at] = random.choice([0, 0x7f, 0x80, 0xff]).unwrap(),
            _ => bytes[at..]
                .iter_mut()
                .zip([0xfe, 0xff, 0xff, 0xff, 0x07])
                .for_each(|(byte, huge)| *byte = huge),
        }
    }
    bytes.into()
}

#[test]
fn a_damaged_file_is_named_and_its_neighbours_are_still_merged() {
    let mut named = 0;
    for seed in 0..cases(1_500) {
        let mut random = Rng::with_seed(seed);
        let schema = files::schema(&mut random);
        let batch = files::batch(&mut random, &schema, 60);
        let properties = files::properties(&mut random, &schema);
        // Without compression, damage reaches the decoders instead of stopping at the codec.
        let good = files::write(
            &batch,
            if random.u8(..4) > 0 {
                properties.set_compression(Compression::UNCOMPRESSED)
            } else {
                properties
            },
        );
        let outcome = rewrite(
            &[good.clone(), mutate(&mut random, &good), good],
            shape(&schema),
            |_, _| {},
        );
        let outcome = outcome.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(
            outcome
                .skipped
                .iter()
                .all(|(id, error)| *id == 1 && error.is_permanent()),
            "seed {seed}"
        );
        if !outcome.skipped.is_empty() {
            named += 1;
            let rows = files::read(&outcome.outputs[0].0, &schema);
            assert!(
                rows.num_rows() == 120 && rows.slice(0, 60) == batch && rows.slice(60, 60) == batch,
                "seed {seed}"
            );
        }
    }
    assert!(named > cases(1_500) / 4);
}

#[test]
fn run_lengths_round_trip_and_noise_is_refused_or_complete() {
    for seed in 0..cases(3_000) {
        let mut random = Rng::with_seed(seed);
        let (width, length, run) = (
            random.usize(1..=32),
            random.usize(..300),
            random.usize(1..40),
        );
        let values: Vec<u32> =
            std::iter::repeat_with(|| vec![random.u32(..) >> (32 - width); random.usize(1..=run)])
                .flatten()
                .take(length)
                .collect();
        let (mut encoded, mut decoded) = (Vec::new(), Vec::new());
        rle::encode_indices(&values, width, &mut encoded);
        assert_eq!(
            (
                rle::decode_indices(&encoded, length, &mut decoded),
                &decoded
            ),
            (Some(()), &values)
        );

        let noise = mutate(&mut random, &encoded);
        assert!(
            rle::decode_indices(&noise, length, &mut decoded).is_none()
                || decoded.len() == 2 * length
        );

        let highest = random.u8(1..100);
        let levels: Vec<u8> = values
            .iter()
            .map(|value| *value as u8 % (highest + 1))
            .collect();
        let levels: Vec<u8> = levels
            .repeat(2)
            .iter()
            .flat_map(|it| vec![*it; run])
            .take(length)
            .collect();
        encoded.clear();
        rle::encode_levels(&levels, highest, &mut encoded);
        assert_eq!(rle::decode_levels(&encoded, highest, length), Some(levels));
        assert!(
            rle::decode_levels(&noise, highest, length).is_none_or(|levels| {
                levels.len() == length && levels.iter().all(|level| *level <= highest)
            })
        );
    }
}

#[test]
fn a_footer_that_nests_too_deeply_or_lies_about_its_size_is_refused() {
    let framed = |footer: &[u8], length: u32| [footer, &length.to_le_bytes(), b"PAR1"].concat();
    // A schema of 50,000 groups, each the only child of the one before.
    let deep = [
        &[0x29, 0xfc, 0xd1, 0x86, 0x03][..],
        &[0x55, 0x02, 0x00].repeat(50_000),
        &[0x00, 0x16, 0x00, 0x00],
    ]
    .concat();
    let endless_list = [0x49, 0xfc, 0xff, 0xff, 0xff, 0xff, 0x07];
    for tail in [
        framed(&deep, deep.len() as u32),
        framed(&endless_list, 7),
        framed(&[], u32::MAX),
    ] {
        assert!(
            Footer::parse(&tail, &SchemaCache::default())
                .err()
                .unwrap()
                .to_string()
                .contains("over the limit")
        );
    }
}

#[test]
fn a_dictionary_offset_of_zero_means_no_dictionary() {
    let mut random = Rng::with_seed(3);
    let schema = files::schema(&mut random);
    let batch = files::batch(&mut random, &schema, 60);
    let file = files::write(
        &batch,
        parquet::file::properties::WriterProperties::builder().set_dictionary_enabled(false),
    );
    let mut footer = (*Footer::parse(&file, &SchemaCache::default())
        .unwrap()
        .metadata)
        .clone()
        .into_builder();
    let mut groups = footer.take_row_groups();
    for chunk in groups[0].columns_mut() {
        *chunk = chunk
            .clone()
            .into_builder()
            .set_dictionary_page_offset(Some(0))
            .build()
            .unwrap();
    }
    let mut quirky = file.to_vec();
    parquet::file::metadata::ParquetMetaDataWriter::new(
        &mut quirky,
        &footer.set_row_groups(groups).build(),
    )
    .finish()
    .unwrap();
    let outcome = rewrite(&[quirky.into()], shape(&schema), |rewrite, _| {
        rewrite.verify = true
    })
    .unwrap();
    assert!(files::read(&outcome.outputs[0].0, &schema) == batch);
}

#[test]
fn damaged_page_indexes_are_refused_or_read() {
    let mut refused = 0;
    for seed in 0..cases(2_000) {
        let mut random = Rng::with_seed(seed);
        let schema = files::schema(&mut random);
        let batch = files::batch(&mut random, &schema, 20);
        let good = files::write(&batch, WriterProperties::builder());
        let footer = Footer::parse(&good, &SchemaCache::default()).unwrap();
        let chunks = footer.metadata.row_group(0).columns();
        let indexes_start = chunk_range(chunks.last().unwrap()).unwrap().end;
        let ending = good.slice(indexes_start as usize..);
        let read = |ending| full_metadata(&footer, &Source::in_memory(ending, indexes_start));
        assert!(read(ending.clone()).is_ok(), "seed {seed}");

        if let Err(error) = read(mutate(&mut random, &ending)) {
            assert!(error.is_permanent(), "seed {seed}: {error}");
            refused += 1;
        }
    }
    assert!(refused > cases(2_000) / 10);
}

#[test]
fn differences_round_trip_and_noise_is_refused_or_complete() {
    for seed in 0..cases(3_000) {
        let mut random = Rng::with_seed(seed);
        let bits = random.choice([32, 64]).unwrap();
        let shift = random.u32(64 - bits..64);
        let numbers: Vec<i64> = (0..random.usize(..300))
            .map(|_| random.i64(..) >> shift)
            .collect();
        let mut encoded = Vec::new();
        delta::encode(&numbers, bits, &mut encoded);
        let mut rest = &encoded[..];

        let decoded = delta::decode(&mut rest, numbers.len()).unwrap();

        let low_bits = |number: i64| number << (64 - bits) >> (64 - bits);
        assert_eq!(Vec::from_iter(decoded.into_iter().map(low_bits)), numbers);
        assert!(rest.is_empty());
        let noise = mutate(&mut random, &encoded);
        assert!(delta::decode(&mut &noise[..], 300).is_none_or(|numbers| numbers.len() <= 300));
    }
}
