//! Puts the tables under a folder in order, worst first.

use std::cmp::Reverse;

use dredger_table::{Finding, GRAVE_CODES};

use super::automatic::PAUSED;
use super::diagnosis::{Checkup, Visited};

/// What is true of the bucket or of the rules, and so of many tables alike.
const SHARED_CODES: [&str; 2] = [PAUSED, "versioned-bucket"];

pub fn rank(root: String, mut tables: Vec<Visited>) -> Checkup {
    let mut findings: Vec<Finding> = Vec::new();
    for visited in &mut tables {
        let Visited::Examined(diagnosis) = visited else {
            continue;
        };
        let is_shared = |finding: &mut Finding| SHARED_CODES.contains(&finding.code);
        for finding in diagnosis.findings.extract_if(.., is_shared) {
            if !findings.iter().any(|known| known.code == finding.code) {
                findings.push(finding);
            }
        }
    }
    tables.sort_by_key(place_in_ranking);
    Checkup::Fleet {
        root,
        findings,
        tables,
    }
}

/// Lower is worse, and each field counts only where those before it are equal.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_readable: bool,
    gravest_finding: usize,
    has_no_finding: bool,
    small_files: Reverse<u64>,
    findings: Reverse<usize>,
}

fn place_in_ranking(visited: &Visited) -> Rank {
    let Visited::Examined(diagnosis) = visited else {
        return Rank::default();
    };
    let is_found = |code: &&str| diagnosis.findings.iter().any(|it| it.code == *code);
    Rank {
        is_readable: true,
        gravest_finding: GRAVE_CODES.iter().position(is_found).unwrap_or(usize::MAX),
        has_no_finding: diagnosis.findings.is_empty(),
        small_files: Reverse(diagnosis.small_files),
        findings: Reverse(diagnosis.findings.len()),
    }
}
