//! How the writers spell the table's URL in the lock. Claims under different spellings do not exclude each other.

use futures::future::try_join_all;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::error::{Error, Result};
use crate::formats::delta::listing::commit_version;
use crate::formats::delta::snapshot::DeltaSnapshot;
use crate::settings::Settings;
use crate::storage::{Claim, LOCK_SCHEMES, LockTable};
use crate::table::Table;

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
    let in_use = claims_in_use(table, snapshot, claims).await?;
    let in_use: Vec<String> = in_use.into_iter().map(|claim| claim.table_url).collect();
    let allowed = spellings(table, settings.lock_scheme);
    let lock_table = &settings.lock.name;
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
