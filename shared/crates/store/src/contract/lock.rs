//! A table of claims on commits, through which writers agree where a store once had no conditional write.

use async_trait::async_trait;
use dredger_base::Result;

use super::object::Put;

/// The schemes with which writers spell a table's URL. The first is delta-rs's, and the default.
pub const LOCK_SCHEMES: [&str; 3] = ["s3", "s3a", "s3n"];
pub const LOCK_SCHEMES_IN_WORDS: &str = "s3, s3a or s3n";

/// Which lock table to use.
#[derive(Clone, Debug, Default)]
pub struct LockPlace {
    pub name: String,
    /// `None` for the region of the environment.
    pub region: Option<String>,
    /// Whether nobody has said that it exists. Requests to it are then not repeated.
    pub is_a_guess: bool,
}

/// One writer's right to one commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The table's URL, as that writer spells it.
    pub table_url: String,
    /// The name of the commit's file.
    pub file_name: String,
    /// Where the commit waits until it has that name, relative to the folder of commits.
    pub temp_path: String,
    pub is_complete: bool,
    /// When a complete claim may be dropped, in seconds since 1970.
    pub expires: Option<i64>,
}

/// Claims by table and file name. Every read sees every write before it.
#[async_trait]
pub trait LockTable: Send + Sync {
    /// The table's claim with the greatest file name.
    async fn newest(&self, table_url: &str) -> Result<Option<Claim>>;

    async fn get(&self, table_url: &str, file_name: &str) -> Result<Option<Claim>>;

    /// Stores a claim unless there is one on that file. A retried request can lose to its own first attempt.
    async fn create(&self, claim: &Claim) -> Result<Put>;

    async fn overwrite(&self, claim: &Claim) -> Result<()>;
}
