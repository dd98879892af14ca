//! The lock table, a writer that uses it as Spark does, and what Dredger must do beside that writer.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::delta_model::{LOG, commit_key};
use super::store::MemoryStore;
use super::world::Inner;
use super::{World, run};
use crate::error::{Error, Result};
use crate::host::{DAY, HOUR};
use crate::storage::{Claim, LockTable, Put};
use crate::{ErrorKind, Options};

const URL: &str = "s3://my-lake/tables/events";

fn key_of(claim: &Claim) -> (String, String) {
    (claim.table_url.clone(), claim.file_name.clone())
}

#[async_trait]
impl LockTable for MemoryStore {
    async fn newest(&self, table_url: &str) -> Result<Option<Claim>> {
        let effect = |inner: &mut Inner| {
            Ok(inner
                .claims
                .values()
                .rfind(|it| it.table_url == table_url)
                .cloned())
        };
        self.request(format!("QUERY {table_url}"), effect).await
    }

    async fn get(&self, table_url: &str, file_name: &str) -> Result<Option<Claim>> {
        let effect = |inner: &mut Inner| {
            Ok(inner
                .claims
                .get(&(table_url.into(), file_name.into()))
                .cloned())
        };
        self.request(format!("GET ITEM {file_name}"), effect).await
    }

    async fn create(&self, claim: &Claim) -> Result<Put> {
        let effect = |inner: &mut Inner| {
            self.refuse_blind_change(inner, LOG)?;
            match inner.goes_wrong(6.0).then(|| inner.random.u8(..3)) {
                None => Ok(inner.store_claim(claim)),
                // A retry that loses to its own first attempt, a lost reply, and a request that lands late.
                Some(0) => Ok((inner.store_claim(claim), Put::Lost).1),
                Some(1) => Err((
                    inner.store_claim(claim),
                    Error::transient("connection reset"),
                )
                    .1),
                Some(_) => {
                    let (world, claim, generation) =
                        (self.world.clone(), claim.clone(), inner.model.generation);
                    tokio::spawn(async move {
                        sleep(Duration::from_millis(world.pick(0..3_000))).await;
                        let mut inner = world.lock();
                        (inner.model.generation == generation).then(|| inner.store_claim(&claim))
                    });
                    Err(Error::transient("timed out"))
                }
            }
        };
        self.request(format!("CLAIM {}", claim.file_name), effect)
            .await
    }

    async fn overwrite(&self, claim: &Claim) -> Result<()> {
        let effect = |inner: &mut Inner| {
            // As with any change to the log, nobody can help it if the table has just been replaced.
            let stored = inner.claims.get_mut(&key_of(claim));
            if let Some(stored) = stored.filter(|it| it.temp_path == claim.temp_path) {
                *stored = claim.clone();
            }
            Ok(())
        };
        self.request(format!("COMPLETE {}", claim.file_name), effect)
            .await
    }
}

impl Inner {
    fn store_claim(&mut self, claim: &Claim) -> Put {
        if self.claims.contains_key(&key_of(claim)) {
            return Put::Lost;
        }
        self.claims.insert(key_of(claim), claim.clone());
        Put::Written
    }

    /// Spark's first two steps, after which it reports success. `None` if the version is taken.
    pub fn claim(&mut self, version: usize, actions: &[Value]) -> Option<Claim> {
        let file_name = commit_key(version).replace(LOG, "");
        let claim = Claim {
            table_url: URL.into(),
            temp_path: format!(".tmp/{file_name}.{}", self.random.u64(..)),
            file_name,
            is_complete: false,
            expires: None,
        };
        let text: String = actions.iter().map(|action| format!("{action}\n")).collect();
        self.plant(&format!("{LOG}{}", claim.temp_path), text);
        (self.store_claim(&claim) == Put::Written).then_some(claim)
    }

    /// Its last two. The copy has no condition.
    pub fn finish(&mut self, claim: &Claim) {
        let bytes_at = |name: &str| Some(self.objects.get(&format!("{LOG}{name}"))?.0.clone());
        let (waiting, logged) = (bytes_at(&claim.temp_path), bytes_at(&claim.file_name));
        match waiting {
            Some(bytes) if Some(&bytes) != logged.as_ref() => {
                self.write(&format!("{LOG}{}", claim.file_name), bytes)
            }
            None if logged.is_none() => self
                .model
                .violations
                .push(format!("{claim:?} has lost its commit")),
            _ => {}
        }
        let expires = Some((self.now() + DAY).timestamp());
        self.claims.insert(
            key_of(claim),
            Claim {
                is_complete: true,
                expires,
                ..claim.clone()
            },
        );
    }

    /// What the writer does before it reads the table, and what DynamoDB does in its own time.
    pub fn tidy_lock(&mut self) {
        let now = self.now().timestamp();
        self.claims
            .retain(|_, claim| claim.expires.is_none_or(|expires| expires > now));
        if let Some(pending) = self
            .claims
            .values()
            .next_back()
            .filter(|it| !it.is_complete)
            .cloned()
        {
            self.finish(&pending);
        }
    }
}

/// With three small files, and a fourth whose writer died after its claim.
fn world_with_a_pending_commit() -> World {
    let world = World::new(0);
    let mut inner = world.lock();
    inner.create(json!({"dredger.writers": "dynamodb"}));
    (0..3).for_each(|_| _ = inner.append("2026-01-01"));
    let actions = inner.appending("2026-01-01");
    inner.claim(4, &actions).unwrap();
    drop(inner);
    world
}

#[test]
fn a_vacuum_recovers_a_pending_commit_before_it_takes_the_files_for_orphans() {
    run(async {
        let world = world_with_a_pending_commit();
        sleep(10 * DAY).await;

        let report = world.table().vacuum(&Options::default()).await.unwrap();

        let inner = world.lock();
        assert_eq!(
            (report.files_deleted, inner.model.latest().files.len()),
            (0, 4)
        );
        assert!(
            inner
                .claims
                .values()
                .all(|claim| claim.is_complete && claim.expires.is_some())
        );
        assert_eq!(inner.model.violations, [""; 0]);
    });
}

#[test]
fn a_young_claim_is_left_to_its_writer_for_a_minute() {
    run(async {
        let world = world_with_a_pending_commit();
        let started = Instant::now();

        let report = world.table().compact(&Options::default()).await.unwrap();

        assert!(
            report
                .warnings
                .iter()
                .any(|it| it.contains("was recovered"))
        );
        assert!(started.elapsed() > Duration::from_secs(59));
        assert_eq!((report.version, report.files_removed), (Some(5), 4));
        let inner = world.lock();
        assert_eq!(
            inner
                .claims
                .values()
                .filter(|claim| claim.is_complete)
                .count(),
            2
        );
        assert!(!inner.objects.keys().any(|key| key.contains(".tmp/")));
    });
}

#[test]
fn a_dry_run_only_reports_a_pending_commit() {
    run(async {
        let world = world_with_a_pending_commit();
        sleep(HOUR).await;
        let options = Options {
            dry_run: true,
            ..Options::default()
        };

        let report = world.table().maintain(&options).await.unwrap();

        for warnings in [report.compact.warnings, report.vacuum.warnings] {
            assert!(
                warnings.iter().any(|it| it.contains("commit 4 is pending")),
                "{warnings:?}"
            );
        }
        assert_eq!(world.lock().model.versions.len(), 4);
    });
}

#[test]
fn a_claim_that_cannot_be_honoured_stops_all_changes() {
    type Damage = fn(&mut Claim);
    let damages: [(Damage, &str); 5] = [
        (
            |claim| claim.temp_path.push('0'),
            "both of its files are gone",
        ),
        (
            |claim| claim.temp_path = commit_key(0).replace(LOG, ""),
            "names no temporary file",
        ),
        (
            |claim| claim.temp_path = "../_commit_1.json.tmp".into(),
            "names no temporary file",
        ),
        (|claim| claim.is_complete = true, "which the log lacks"),
        (
            |claim| claim.table_url = URL.replace("s3:", "s3a:"),
            "set lock-scheme=s3a",
        ),
    ];
    for (damage, expected) in damages {
        run(async {
            let world = world_with_a_pending_commit();
            world.lock().claims.values_mut().for_each(damage);
            sleep(10 * DAY).await;
            let before = world.lock().objects.clone();

            let compacted = world
                .table()
                .compact(&Options::default())
                .await
                .unwrap_err();
            let vacuumed = world.table().vacuum(&Options::default()).await.unwrap_err();

            for error in [compacted, vacuumed] {
                assert_eq!(error.kind(), ErrorKind::Refused);
                assert!(error.to_string().contains(expected), "{error}");
            }
            assert!(world.lock().objects == before);
        });
    }
}

#[test]
fn a_commit_that_spark_made_through_another_lock_table_stops_all_changes() {
    run(async {
        let world = world_with_a_pending_commit();
        world.lock().tidy_lock();
        world.lock().claims.clear();

        let error = world
            .table()
            .compact(&Options::default())
            .await
            .unwrap_err();

        assert!(error.to_string().contains("set lock-table"), "{error}");
    });
}

#[test]
fn a_pending_commit_that_has_lost_its_version_is_kept_and_reported() {
    run(async {
        let world = world_with_a_pending_commit();
        world.lock().append("2026-01-02");
        sleep(10 * DAY).await;
        let before = world.lock().objects.clone();

        let error = world.table().vacuum(&Options::default()).await.unwrap_err();

        assert!(
            error.to_string().contains("a writer beside the lock"),
            "{error}"
        );
        assert!(world.lock().objects == before);
    });
}

#[test]
fn sparks_scheme_is_never_guessed_and_a_wrong_one_can_be_corrected() {
    run(async {
        let world = world_with_a_pending_commit();
        world.lock().tidy_lock();
        sleep(2 * DAY).await;
        world.lock().tidy_lock();
        let mut options = Options {
            all: true,
            ..Options::default()
        };

        let error = world.table().compact(&options).await.unwrap_err();
        assert!(error.to_string().contains("lock-scheme"), "{error}");

        for scheme in ["s3", "s3a"] {
            options.settings.set("lock-scheme", scheme).unwrap();
            options
                .settings
                .set("sort", if scheme == "s3" { "none" } else { "id" })
                .unwrap();
            assert_eq!(world.table().compact(&options).await.unwrap().commits, 1);
        }
    });
}

#[test]
fn a_temporary_file_that_we_left_is_not_taken_for_sparks() {
    run(async {
        let world = World::new(0);
        world.lock().create(json!({"dredger.writers": "dynamodb"}));
        (0..3).for_each(|_| _ = world.lock().append("2026-01-01"));
        world
            .lock()
            .plant(&format!("{LOG}.tmp/{:020}.json.dredger-1", 3), "{}");

        assert_eq!(
            world
                .table()
                .compact(&Options::default())
                .await
                .unwrap()
                .commits,
            1
        );
    });
}

#[test]
fn log_upkeep_deletes_sparks_old_temporary_files_but_the_newest() {
    run(async {
        let world = world_with_a_pending_commit();
        for version in 5..8 {
            let mut inner = world.lock();
            inner.tidy_lock();
            let actions = inner.appending("2026-01-01");
            inner.claim(version, &actions).unwrap();
        }
        world.lock().tidy_lock();
        let temp_files = || {
            Vec::from_iter(
                world
                    .lock()
                    .objects
                    .keys()
                    .filter(|key| key.contains(".tmp/"))
                    .cloned(),
            )
        };
        let all = temp_files();

        world.table().maintain(&Options::default()).await.unwrap();
        assert_eq!(temp_files(), all);

        sleep(2 * DAY).await;
        world.table().maintain(&Options::default()).await.unwrap();
        assert_eq!(temp_files(), all[3..]);
    });
}
