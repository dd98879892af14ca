//! Where a table lies, as rules see it.

use dredger_store::{Folder, StoreId};

/// One reading of where a table or a folder lies.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub store: &'a StoreId,
    /// From the folder at which this reading starts. No slash at either end.
    pub path: &'a str,
    /// The whole key, or the absolute path. No slash at either end.
    pub full_path: &'a str,
}

/// What is known of the folder at which rules' paths start.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// A pipeline has this root.
    Root(&'a Folder),
    /// The user gave this root, but perhaps only to show where other tables lie. They may start at any folder.
    LikelyRoot(&'a Folder),
    /// Only that the user named this folder, so they may start there or anywhere above it. In a local folder, which has no
    /// top as a bucket has, they may start below it too.
    Named(&'a Folder),
}

/// The ways in which a rule's path can mean one folder.
pub struct Readings<'a> {
    /// The key in a bucket, or the path under the local root.
    pub usual: Place<'a>,
    /// A rule that matches only one of these is obeyed as far as it is the safer.
    pub others: Vec<Place<'a>>,
}

impl<'a> Readings<'a> {
    pub fn of(folder: &'a Folder, origin: Origin) -> Self {
        let store = folder.store.id();
        let full_path = folder.prefix.trim_end_matches('/');
        let starting_at = |start: usize| Place {
            store,
            path: full_path.get(start..).unwrap_or_default(),
            full_path,
        };
        let (Origin::Root(top) | Origin::LikelyRoot(top) | Origin::Named(top)) = origin;
        let below_top = if top.holds(folder) {
            top.prefix.len()
        } else {
            0
        };
        let name = full_path.rfind('/').map_or(0, |slash| slash + 1);
        let mut starts = vec![below_top.min(name)];
        if !matches!(origin, Origin::Root(_)) {
            let stops_at_top = matches!(origin, Origin::Named(_)) && *store != StoreId::Local;
            let reach = if stops_at_top { below_top } else { name };
            let above = folder.prefix[..reach].match_indices('/');
            starts = [0]
                .into_iter()
                .chain(above.map(|(slash, _)| slash + 1))
                .collect();
            starts.retain(|start| *start <= name);
        }
        let usual = match (store, origin) {
            // A local table that was named directly goes by its folder's name.
            (StoreId::Local, Origin::Named(_)) => below_top.min(name),
            (StoreId::Local, _) => below_top,
            _ => 0,
        };
        starts.retain(|start| *start != usual);
        Self {
            usual: starting_at(usual),
            others: starts.into_iter().map(starting_at).collect(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Place<'a>> {
        std::iter::once(&self.usual).chain(&self.others)
    }
}
