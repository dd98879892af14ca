//! The tables under a folder, and what the rules say of each.

use std::sync::{Mutex, PoisonError};

use futures::StreamExt;

use crate::error::{Error, Result};
use crate::formats::{TableCatalog, catalog};
use crate::settings::{Overrides, Place, Rule, Rules};
use crate::storage::Folder;
use crate::table::{Catalog, Found, Reach, Search, Table};

/// A table under a folder, or a part of the folder that was not searched.
pub enum Member {
    /// With the settings that the rules give it.
    Included(Table, Overrides),
    /// With the path of the rule that says so. It may be a folder of several tables.
    Excluded {
        url: String,
        rule: String,
    },
    Paused {
        url: String,
    },
    Unreadable {
        url: String,
        error: Error,
    },
}

/// How the rules see `table`, which is `root` or lies under it.
pub fn place_of<'a>(table: &'a Folder, root: &Folder) -> Place<'a> {
    let mut place = Place::of(table, root);
    if place.path.is_empty() {
        // A local table that was named directly is matched by its folder's name.
        place.path = place.full_path.rsplit('/').next().unwrap_or_default();
    }
    place
}

/// The same where nobody has said at which folder the rules' paths start. They may start at `root` or
/// at any folder above it, and a table is left alone if that could be what an exclusion means.
pub fn cautious_place_of<'a>(table: &'a Folder, root: &Folder, rules: &Rules) -> Place<'a> {
    let place = place_of(table, root);
    let is_decided = |rule: &Rule| rule.exclude.is_some() && rule.applies_to(&place);
    if rules.iter().any(is_decided) {
        return place;
    }
    let starts = root.prefix.match_indices('/').map(|(slash, _)| slash + 1);
    let paths = starts.filter_map(|start| place.full_path.get(start..));
    let mut others = paths.map(|path| Place { path, ..place });
    others
        .find(|other| rules.excluded_by(other).is_some())
        .unwrap_or(place)
}

impl Member {
    /// A table that was named directly.
    pub fn alone(table: Table, rules: &Rules) -> Self {
        let root = table.root.clone();
        Self::new(table, &root, rules)
    }

    fn new(table: Table, root: &Folder, rules: &Rules) -> Self {
        let url = table.url();
        let place = cautious_place_of(&table.root, root, rules);
        if let Some(rule) = rules.excluded_by(&place) {
            let rule = rule.into();
            return Self::Excluded { url, rule };
        }
        if rules.paused {
            return Self::Paused { url };
        }
        let settings = rules.settings_for(&place);
        Self::Included(table, settings)
    }

    pub fn url(&self) -> String {
        match self {
            Self::Included(table, _) => table.url(),
            Self::Excluded { url, .. } | Self::Paused { url } | Self::Unreadable { url, .. } => {
                url.clone()
            }
        }
    }
}

/// Every table in or under `place`, by name. A folder that is excluded whole is not searched.
pub async fn members(place: &Table, rules: &Rules) -> Result<Vec<Member>> {
    let tables_under = catalog(place.root.clone(), place.scope.clone(), place.host.clone());
    in_order(
        search_members(&place.root, &*tables_under, rules).await,
        &place.url(),
    )
}

fn in_order(mut members: Vec<Member>, place: &str) -> Result<Vec<Member>> {
    members.sort_by_key(Member::url);
    if members.is_empty() {
        return Err(Error::not_a_table("there is no table in or under it")
            .with_remedy("check the path; if a catalog has its tables, add --catalog")
            .about(place));
    }
    Ok(members)
}

async fn search_members(root: &Folder, tables_under: &dyn Catalog, rules: &Rules) -> Vec<Member> {
    let unsearched = Mutex::new(Vec::new());
    let reach = |prefix: &str| {
        let folder = root.at(prefix);
        let Some(rule) = rules.all_under_excluded_by(&Place::of(&folder, root)) else {
            return Reach::Whole;
        };
        let mut unsearched = unsearched.lock().unwrap_or_else(PoisonError::into_inner);
        unsearched.push(Member::Excluded {
            url: folder.url(),
            rule: rule.into(),
        });
        Reach::None
    };
    let search = Search {
        reach: &reach,
        ..Search::everything()
    };
    let mut members = Vec::new();
    let mut visits = tables_under.search(search);
    while let Some(visit) = visits.next().await {
        match visit.found {
            Found::Nothing | Found::Barren(_) => {}
            Found::Table(prefix) => {
                members.push(Member::new(tables_under.open(&prefix), root, rules))
            }
            Found::Problem(prefix, error) => members.push(Member::Unreadable {
                url: root.at(prefix).url(),
                error,
            }),
        }
    }
    drop(visits);
    members.extend(
        unsearched
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner),
    );
    members
}

/// Every table in or under a namespace of `catalog`, or in or under a folder.
pub async fn members_in(catalog: &TableCatalog, place: &str, rules: &Rules) -> Result<Vec<Member>> {
    if catalog.takes_as_a_place(place)? {
        let root = Folder::open(place).await?;
        let (tables_under, problems) = catalog.tables_under(&root).await?;
        let mut members = search_members(&root, &*tables_under, rules).await;
        members.extend(problems.into_iter().map(|error| Member::Unreadable {
            url: root.url(),
            error,
        }));
        return in_order(members, place);
    }
    let member = |opened| match opened {
        Ok(table) => Member::alone(table, rules),
        Err((url, error)) => Member::Unreadable { url, error },
    };
    in_order(
        catalog
            .open_all(place)
            .await?
            .into_iter()
            .map(member)
            .collect(),
        place,
    )
}

/// One rule, with the tables that it applies to.
#[derive(Debug, serde::Serialize)]
pub struct RuleMatches {
    pub path: String,
    pub exclude: Option<bool>,
    pub settings: Overrides,
    pub tables: Vec<String>,
}

/// Searches all of `places`, excluded folders too.
pub async fn match_rules(places: &[Table], rules: &Rules) -> Result<Vec<RuleMatches>> {
    let mut tables = Vec::new();
    for place in places {
        let root = &place.root;
        let tables_under = catalog(root.clone(), place.scope.clone(), place.host.clone());
        let mut visits = tables_under.search(Search::everything());
        while let Some(visit) = visits.next().await {
            match visit.found {
                Found::Nothing | Found::Barren(_) => {}
                Found::Table(prefix) => tables.push((root.at(prefix), root)),
                Found::Problem(_, error) => return Err(error),
            }
        }
    }
    let matches = rules.iter().map(|rule| {
        let matched = tables
            .iter()
            .filter(|(table, root)| rule.applies_to(&place_of(table, root)));
        RuleMatches {
            path: rule.path().into(),
            exclude: rule.exclude,
            settings: rule.settings.clone(),
            tables: matched.map(|(table, _)| table.url()).collect(),
        }
    });
    Ok(matches.collect())
}
