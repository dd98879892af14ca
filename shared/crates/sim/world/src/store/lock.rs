//! The lock table, and a writer that uses it as Spark does.

use std::time::Duration;

use async_trait::async_trait;
use dredger_base::{DAY, Error, Result};
use dredger_store::{Claim, LockTable, Put};
use serde_json::Value;
use tokio::time::sleep;

use super::memory::MemoryStore;
use crate::delta::{LOG, commit_key};
use crate::world::Inner;

pub const URL: &str = "s3://my-lake/tables/events";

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
