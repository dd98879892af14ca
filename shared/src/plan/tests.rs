use super::*;

const MIB: u64 = 1 << 20;
const POLICY: Policy = Policy {
    target_size: 256 * MIB,
    small_size: 128 * MIB,
    min_files: 30,
    max_deleted: Some(2_000),
};

fn file(size: u64) -> Candidate {
    Candidate {
        size,
        rows: Some(100),
        deleted_rows: 0,
        placement: Placement::Unordered,
        was_full: false,
    }
}

fn random_files(random: &mut fastrand::Rng) -> Vec<Candidate> {
    let placements = [
        Placement::Unordered,
        Placement::Clustered,
        Placement::Unclustered,
        Placement::Foreign,
    ];
    let (count, kinds) = (random.usize(..80) >> random.u8(..5), random.usize(1..=4));
    let one = |_| Candidate {
        deleted_rows: if random.u8(..30) == 0 {
            random.u64(..40)
        } else {
            0
        },
        placement: placements[random.usize(..kinds)],
        ..file(random.u64(1..400 * MIB) >> random.u8(..12))
    };
    (0..count).map(one).collect()
}

#[test]
fn the_tally_and_the_planner_agree_and_no_file_is_taken_twice() {
    for seed in 0..2_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (files, policy) = (
            random_files(&mut random),
            Policy {
                min_files: random.usize(1..12),
                ..POLICY
            },
        );
        let mut tally = Tally::default();
        files.iter().for_each(|file| tally.add(file, &policy));
        assert_eq!(
            tally.is_due(&policy),
            !plan(&files, &policy, Pass::Threshold).is_empty(),
            "seed {seed}"
        );
        assert_eq!(
            tally.needs_last_pass(),
            !plan(&files, &policy, Pass::Cold).is_empty(),
            "seed {seed}"
        );
        for pass in [Pass::Threshold, Pass::Cold, Pass::Manual, Pass::All] {
            let bins = plan(&files, &policy, pass);
            let taken: std::collections::BTreeSet<_> = bins.iter().flatten().collect();
            assert!(
                taken.len() == bins.concat().len() && bins.iter().all(|bin| bin.is_sorted()),
                "seed {seed}"
            );
            assert!(taken.iter().all(|&&at| pass.may_take(&files[at], &policy)
                && files[at].placement != Placement::Foreign));
        }
        assert!(files.iter().all(|file| tally.remove(file, &policy)) && tally.is_empty());
    }
}

#[test]
fn nearly_equal_files_share_a_tier_wherever_its_boundaries_are() {
    for power in 10..22 {
        let mut files: Vec<_> = (0..30).map(|n| file((1 << power) - 15 + n)).collect();
        files.extend([file(1 << (power - 3)), file(1 << (power - 6))]);
        assert_eq!(
            plan(&files, &POLICY, Pass::Threshold),
            [Vec::from_iter(0..30)]
        );
    }
}

#[test]
fn the_last_pass_leaves_out_a_file_over_twice_the_rest() {
    let sizes = |sizes: &[u64]| {
        plan(
            &sizes.iter().map(|size| file(*size)).collect::<Vec<_>>(),
            &POLICY,
            Pass::Cold,
        )
    };
    assert_eq!(sizes(&[61, 10, 20]), [[1, 2]]);
    assert_eq!(sizes(&[60, 10, 20]), [[0, 1, 2]]);
    assert!(sizes(&[100, 10]).is_empty());
}

#[test]
fn automatic_runs_purge_at_max_deleted_and_the_last_pass_above_five_percent() {
    let bins = |deleted_rows, pass| {
        plan(
            &[Candidate {
                deleted_rows,
                ..file(200 * MIB)
            }],
            &POLICY,
            pass,
        )
        .len()
    };
    assert_eq!(
        [
            bins(5, Pass::Cold),
            bins(6, Pass::Cold),
            bins(19, Pass::Threshold),
            bins(20, Pass::Threshold),
            bins(1, Pass::Manual)
        ],
        [0, 1, 0, 1, 1]
    );
}

#[test]
fn twenty_thousand_commits_rewrite_each_byte_about_three_times() {
    let (mut random, mut files, mut ingested, mut rewritten) =
        (fastrand::Rng::with_seed(1), Vec::new(), 0, 0);
    for _ in 0..20_000 {
        files.push(file(random.u64(15_000..25_000)));
        ingested += files[files.len() - 1].size;
        if let Some(bin) = plan(&files, &POLICY, Pass::Threshold).pop() {
            let bytes: u64 = bin.iter().rev().map(|at| files.remove(*at).size).sum();
            rewritten += bytes;
            files.push(file(bytes));
        }
    }
    assert!(
        rewritten < 3 * ingested && files.len() < 90,
        "{rewritten} of {ingested}, {} files",
        files.len()
    );
}
