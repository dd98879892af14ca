//! How the writers spell the table's URL in the lock. Claims under different spellings do not exclude each other.

use dredger_base::{Error, Result};
use dredger_store::{Claim, LOCK_SCHEMES, LockTable};
use dredger_table::{Settings, Strength, Table};
use futures::future::try_join_all;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::temp_files::{first_temp_files, is_our_temp_file};
use crate::log::commit_version;
use crate::snapshot::DeltaSnapshot;

/// What delta-rs encodes in a URL's path, beside all that is not ASCII. Spark encodes nothing.
const ENCODED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'`')
    .add(b'{')
    .add(b'}');

/// One spelling, or two if the path has characters that delta-rs encodes.
fn spellings(table: &Table, scheme: &str) -> Vec<String> {
    let url = table.url();
    let (_, path) = url
        .trim_end_matches('/')
        .split_once("://")
        .unwrap_or_default();
    let mut spellings = vec![
        format!("{scheme}://{path}"),
        format!("{scheme}://{}", utf8_percent_encode(path, ENCODED)),
    ];
    spellings.dedup();
    spellings
}

/// The newest claim under each spelling that a writer still uses.
pub async fn claims_in_use(
    table: &Table,
    snapshot: &DeltaSnapshot,
    claims: &dyn LockTable,
) -> Result<Vec<Claim>> {
    let urls: Vec<String> = LOCK_SCHEMES
        .iter()
        .flat_map(|scheme| spellings(table, scheme))
        .collect();
    let newest = try_join_all(urls.iter().map(|url| claims.newest(url))).await?;
    let now = table.host.now().timestamp();
    let last_foreign = snapshot.last_foreign.as_ref().map(|it| it.version);
    // An expired claim stays where the lock table has no time to live. It counts until a writer commits past it.
    let is_in_use = |claim: &Claim| {
        claim.expires.is_none_or(|expires| expires > now)
            || commit_version(&claim.file_name) >= last_foreign
    };
    Ok(newest.into_iter().flatten().filter(is_in_use).collect())
}

/// The spelling under which to claim commits. Fails if a writer uses another.
pub async fn spelling_in_use(
    table: &Table,
    snapshot: &DeltaSnapshot,
    settings: &Settings,
    claims: &dyn LockTable,
) -> Result<String> {
    let allowed = spellings(table, settings.lock_scheme);
    let mut in_use = claims_in_use(table, snapshot, claims).await?;
    // A finished claim of ours shows only what an earlier setting was.
    in_use.retain(|claim| {
        allowed.contains(&claim.table_url)
            || !claim.is_complete
            || !is_our_temp_file(&claim.temp_path)
    });
    let in_use: Vec<String> = in_use.into_iter().map(|claim| claim.table_url).collect();
    if in_use.is_empty() && settings.strength("lock-scheme") == Strength::BuiltIn {
        refuse_to_guess_sparks_scheme(table).await?;
    }
    let lock_table = &settings.lock_table;
    match (&in_use[..], &allowed[..]) {
        ([], [only]) => Ok(only.clone()),
        ([], _) => Err(Error::refused(format!(
            "the lock table {lock_table} does not show whether the writers spell it {}",
            allowed.join(" or ")
        ))
        .with_remedy("run Dredger again after a writer's next commit")),
        ([used], _) if allowed.contains(used) => Ok(used.clone()),
        ([used], _) => {
            let scheme = used.split(':').next().unwrap_or_default();
            let cause = format!("its writers call it {used} in the lock table {lock_table}");
            Err(Error::refused(cause).with_remedy(format!("set lock-scheme={scheme}")))
        }
        _ => Err(Error::refused(format!(
            "its writers call it {} in the lock table {lock_table}, and so do not exclude each other",
            in_use.join(" and ")
        ))
        .with_remedy("give all writers one URL, and delete the other's items")),
    }
}

/// The default is delta-rs's, and Spark usually has another.
async fn refuse_to_guess_sparks_scheme(table: &Table) -> Result<()> {
    let files = first_temp_files(table).await?;
    if files.iter().all(|file| is_our_temp_file(&file.key)) {
        return Ok(());
    }
    Err(Error::refused(
        "Spark writes it through a lock, but the lock table has no item to show under which URL",
    )
    .with_remedy(
        "set lock-table to Spark's, and lock-scheme to the scheme of Spark's URL for the table",
    ))
}
