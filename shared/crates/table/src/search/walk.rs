//! Finds the tables under a folder, without listing their data files. A search can stop after any request and resume.

use std::collections::{BTreeSet, VecDeque};

use dredger_base::{Error, Result};
use dredger_store::{Folder, Listing, Page};
use futures::future::join_all;
use futures::stream::{self, BoxStream, StreamExt};

use crate::markers::TableMarker;

const PROBES_IN_FLIGHT: usize = 16;
/// A folder is large if searching it takes this many listings.
const LARGE_FOLDER_LISTINGS: u64 = 20;
/// The root must be larger, because new tables are expected there.
const LARGE_ROOT_LISTINGS: u64 = 1_000;

/// One step of a search.
pub struct Visit {
    /// The key or folder after which another search may resume. It only grows, in byte order.
    pub cursor: String,
    pub found: Found,
}

/// What a step found, with the prefix that it concerns.
pub enum Found {
    Nothing,
    Table(String),
    /// A table that only a catalog can open, and that is in none that was given.
    Uncatalogued(String),
    /// Signs of tables that no search maintains, and that may yet need files.
    Traces {
        /// A folder that has files like an uncatalogued table's metadata, without being a table's.
        metadata_in: Option<String>,
        /// Where its links to folders lead.
        links: Vec<String>,
    },
    /// A large folder that has been searched to its end, and holds no table.
    Barren(String),
    Problem(String, Error),
}

/// How far a search goes into a folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Whole,
    /// It asks only whether the folder itself is a table.
    Surface,
    None,
}

/// Which part of a store to search.
pub struct Search<'a> {
    /// The cursor at which an earlier search stopped.
    pub after: Option<String>,
    /// The last table, or folder with a problem, that the earlier searches found.
    pub last_found: Option<String>,
    pub reach: &'a (dyn Fn(&str) -> Reach + Sync),
}

impl Search<'_> {
    /// Everything, from the start.
    pub fn everything() -> Self {
        Self {
            after: None,
            last_found: None,
            reach: &|_| Reach::Whole,
        }
    }
}

/// Searches `root` for folders that hold a `marker`, or are `known` to be tables. It goes depth first, and does
/// not look inside tables. It also reports the folders that hold the marker of an `uncatalogued` table.
pub fn search_folders<'a>(
    root: &'a Folder,
    marker: TableMarker,
    uncatalogued: Option<TableMarker>,
    known: BTreeSet<String>,
    search: Search<'a>,
) -> BoxStream<'a, Visit> {
    let mut above_root = OpenFolder::default();
    above_root.add_child(root.prefix.clone(), search.reach);
    let walk = Walk {
        root,
        marker,
        uncatalogued,
        known,
        search,
        open: vec![above_root],
        listings: 0,
    };
    let step = |mut walk: Walk<'a>| async move { Some((walk.next().await?, walk)) };
    stream::unfold(walk, step).boxed()
}

struct Child {
    prefix: String,
    reach: Reach,
    /// The answer of its probe, once it has one.
    probe: Option<Result<Probe>>,
}

/// What a folder has turned out to be.
enum Probe {
    Plain,
    Table,
    /// The metadata of an uncatalogued table, with that table's prefix.
    MetadataOf(String),
}

/// A folder on the way from the root to the cursor.
#[derive(Default)]
struct OpenFolder<'a> {
    prefix: String,
    /// `None` for the level above the root, which has the root as its only child.
    pages: Option<BoxStream<'a, Result<Page>>>,
    /// Those of the current page that have yet to be visited.
    children: VecDeque<Child>,
    /// The last key or folder of the current page.
    page_end: Option<String>,
    /// The count of listings from which it is large. Zero if an earlier search ran out of time inside it.
    large_from: u64,
}

impl OpenFolder<'_> {
    fn add_child(&mut self, prefix: String, reach: &dyn Fn(&str) -> Reach) {
        let reach = reach(&prefix);
        if reach != Reach::None {
            self.children.push_back(Child {
                prefix,
                reach,
                probe: None,
            });
        }
    }
}

struct Walk<'a> {
    root: &'a Folder,
    marker: TableMarker,
    uncatalogued: Option<TableMarker>,
    known: BTreeSet<String>,
    /// Its cursor and last find are kept up to date.
    search: Search<'a>,
    open: Vec<OpenFolder<'a>>,
    listings: u64,
}

impl Walk<'_> {
    async fn next(&mut self) -> Option<Visit> {
        loop {
            self.probe_ahead().await;
            let folder = self.open.last_mut()?;
            let found = if let Some(child) = folder.children.pop_front() {
                self.visit_child(child)
            } else if let Some(page_end) = folder.page_end.take() {
                self.move_cursor(&page_end).then_some(Found::Nothing)
            } else {
                let page = folder.pages.as_mut()?.next().await;
                self.take_page(page)
            };
            if let Some(found) = found {
                return Some(Visit {
                    cursor: self.search.after.clone().unwrap_or_default(),
                    found,
                });
            }
        }
    }

    /// Returns whether `key` lies beyond all that has been visited.
    fn move_cursor(&mut self, key: &str) -> bool {
        let is_new = Some(key) > self.search.after.as_deref();
        if is_new {
            self.search.after = Some(key.into());
        }
        is_new
    }

    async fn probe_ahead(&mut self) {
        let Some(folder) = self.open.last_mut() else {
            return;
        };
        let unprobed = folder
            .children
            .iter_mut()
            .take_while(|child| child.probe.is_none());
        let mut probes = Vec::new();
        for child in unprobed.take(PROBES_IN_FLIGHT) {
            if self.known.contains(&child.prefix) {
                child.probe = Some(Ok(Probe::Table));
                continue;
            }
            let (root, marker, parent) = (self.root, self.marker, folder.prefix.clone());
            let of_parent = self
                .uncatalogued
                .filter(|it| child.prefix.strip_prefix(&parent) == Some(it.folder));
            let prefix = child.prefix.clone();
            let probe = async move {
                if marker.is_in(root.at(prefix)).await? {
                    return Ok(Probe::Table);
                }
                Ok(match of_parent {
                    Some(other) if other.is_in(root.at(&parent)).await? => {
                        Probe::MetadataOf(parent)
                    }
                    _ => Probe::Plain,
                })
            };
            probes.push(async move { child.probe = Some(probe.await) });
        }
        join_all(probes).await;
    }

    fn visit_child(&mut self, child: Child) -> Option<Found> {
        self.listings += 1;
        let is_new = self.move_cursor(&child.prefix);
        match child.probe? {
            Err(error) => Some(self.problem(child.prefix, error)),
            Ok(Probe::MetadataOf(table)) => {
                self.search.last_found = Some(table.clone());
                is_new.then_some(Found::Uncatalogued(table))
            }
            Ok(Probe::Table) => {
                self.search.last_found = Some(child.prefix.clone());
                is_new.then_some(Found::Table(child.prefix))
            }
            Ok(Probe::Plain) => {
                if child.reach == Reach::Whole {
                    self.enter(child.prefix);
                }
                is_new.then_some(Found::Nothing)
            }
        }
    }

    /// A folder that could not be searched may hold tables, so those above it are not barren.
    fn problem(&mut self, prefix: String, error: Error) -> Found {
        self.search.last_found = Some(prefix.clone());
        Found::Problem(prefix, error)
    }

    fn enter(&mut self, prefix: String) {
        let root = self.root;
        let after = self.search.after.clone();
        let resume_after = after.filter(|after| after.len() > prefix.len());
        let large = if prefix == root.prefix {
            LARGE_ROOT_LISTINGS
        } else {
            LARGE_FOLDER_LISTINGS
        };
        let mut folder = OpenFolder {
            pages: Some(
                root.store
                    .list(Listing::children(&prefix).after(resume_after.clone())),
            ),
            large_from: if resume_after.is_some() {
                0
            } else {
                self.listings + large
            },
            prefix,
            ..OpenFolder::default()
        };
        if let Some(after) = resume_after
            && let Some(slash) = after[folder.prefix.len()..].find('/')
        {
            // The listing need not show the child that the cursor is in.
            folder.add_child(
                after[..=folder.prefix.len() + slash].into(),
                self.search.reach,
            );
        }
        self.open.push(folder);
    }

    fn take_page(&mut self, page: Option<Result<Page>>) -> Option<Found> {
        let mut folder = self.open.pop()?;
        let mut page = match page {
            Some(Ok(page)) => page,
            Some(Err(error)) => return Some(self.problem(folder.prefix, error)),
            None => {
                // The search is depth first, so if the folder holds any find, it holds the last.
                let last_found = self.search.last_found.as_ref();
                let holds_a_find =
                    last_found.is_some_and(|found| found.starts_with(&folder.prefix));
                return (!holds_a_find && self.listings >= folder.large_from)
                    .then_some(Found::Barren(folder.prefix));
            }
        };
        self.listings += 1;
        let endings = self.uncatalogued.map(|it| it.endings).unwrap_or_default();
        let has_metadata = page
            .objects
            .iter()
            .any(|file| endings.iter().any(|it| file.key.ends_with(it)));
        let traces = (has_metadata || !page.linked_folders.is_empty()).then(|| Found::Traces {
            metadata_in: has_metadata.then(|| folder.prefix.clone()),
            links: page.linked_folders,
        });
        page.folders.sort_unstable();
        let last_key = page.objects.pop().map(|object| object.key);
        folder.page_end = last_key.max(page.folders.last().cloned());
        for child in page.folders {
            if Some(&child) > self.search.after.as_ref() {
                folder.add_child(child, self.search.reach);
            }
        }
        self.open.push(folder);
        traces
    }
}
