//! The tables that Dredger can see: its roots, its catalog and its rules. This is the one way to find and open a table,
//! and to ask who else needs a file.
//!
//! `fleet` finds the tables under a place. `survey` and `catalog_view` find those that borrow files.

mod catalog_view;
mod fleet;
mod survey;
mod survey_record;

use std::sync::Arc;

use self::catalog_view::CatalogView;
pub use self::fleet::{Fleet, Member, RuleMatches};
pub use self::survey::Survey;
use crate::error::{Error, Result};
use crate::formats::{Directory, TableCatalog, catalog};
use crate::host::{Host, SystemHost};
use crate::settings::{Layers, Origin, Readings, Rules};
use crate::storage::Folder;
use crate::table::{Catalog, OtherTables, Table};

/// Where tables are. A vacuum keeps every file that another table of the estate needs, such as a shallow clone.
///
/// ```no_run
/// # async fn example() -> dredger_core::Result<()> {
/// use dredger_core::{Estate, Options};
///
/// let estate = Estate::new().with_catalog("glue")?.with_root("s3://my-lake/tables").await?;
/// let orders = estate.open("sales.orders").await?;
/// orders.maintain(&Options::default()).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Estate {
    pub(crate) roots: Vec<Folder>,
    /// Whether no path in a table's metadata is followed out of its root.
    is_confined: bool,
    /// The catalog, if there is one.
    pub(crate) directory: Option<Arc<Directory>>,
    pub(crate) rules: Arc<Rules>,
    /// The settings from outside the tables, other than the rules.
    pub(crate) layers: Layers,
    pub(crate) host: Arc<dyn Host>,
}

impl Default for Estate {
    fn default() -> Self {
        Self::new()
    }
}

impl Estate {
    /// An estate that knows only the tables that it is asked to open.
    pub fn new() -> Self {
        Self {
            roots: Vec::new(),
            is_confined: false,
            directory: None,
            rules: Arc::default(),
            layers: Layers::default(),
            host: Arc::new(SystemHost),
        }
    }

    /// For automatic work, which touches nothing outside its roots.
    pub(crate) fn confined_to(root: Folder, host: Arc<dyn Host>) -> Self {
        Self {
            roots: vec![root],
            is_confined: true,
            host,
            ..Self::new()
        }
    }

    /// Adds the tables of a catalog: `glue`, the URL of a REST catalog, or `hadoop` for Iceberg tables that have none.
    pub fn with_catalog(mut self, address: &str) -> Result<Self> {
        self.directory = Some(Arc::new(Directory::new(TableCatalog::at(address)?)));
        Ok(self)
    }

    /// Adds the tables in and under a folder or a URL.
    pub async fn with_root(mut self, location: &str) -> Result<Self> {
        let root = Folder::open(location).await?;
        // A mistyped root would hide the very tables that it was given for.
        if !root.store.has_objects_under(&root.prefix).await? && root.store.capabilities().is_remote
        {
            return Err(Error::not_a_table("there is nothing under this root")
                .with_remedy("check the path")
                .about(root.url()));
        }
        self.roots.push(root);
        Ok(self)
    }

    #[doc(hidden)]
    pub fn with_rules(mut self, rules: Rules) -> Self {
        self.rules = Arc::new(rules);
        self
    }

    /// The settings under which the other tables keep their history.
    #[doc(hidden)]
    pub fn with_layers(mut self, layers: Layers) -> Self {
        self.layers = layers;
        self
    }

    #[doc(hidden)]
    pub fn layers(&self) -> &Layers {
        &self.layers
    }

    /// Points at a table: a name in the catalog, a folder, or a `file://`, `s3://`, `az://`, `abfss://` or `gs://` URL.
    /// Each cloud is configured by its usual variables: `AWS_*` and profiles, `AZURE_*` or `GOOGLE_*`.
    pub async fn open(&self, table: &str) -> Result<Table> {
        let opened = match self.catalog() {
            Some(catalog) => catalog.open(table).await?,
            None => {
                let folder = Folder::open(table).await?;
                self.tables_under(&folder).open(&folder.prefix)
            }
        };
        Ok(Table {
            others: Some(self.others(None, &[&opened])),
            ..opened
        })
    }

    fn catalog(&self) -> Option<&TableCatalog> {
        self.directory.as_ref().map(|directory| &directory.catalog)
    }

    /// The tables of both formats in and under `folder`, as far as the catalog has been listed.
    pub(crate) fn tables_under(&self, folder: &Folder) -> Arc<dyn Catalog> {
        let root = self.root_of(folder).filter(|_| self.is_confined);
        let scope = root.map(|root| root.prefix.clone()).unwrap_or_default();
        match &self.directory {
            Some(directory) => directory.tables_under(folder.clone(), scope, self.host.clone()),
            None => catalog(folder.clone(), scope, self.host.clone()),
        }
    }

    /// The first root that holds `folder`.
    fn root_of(&self, folder: &Folder) -> Option<&Folder> {
        self.roots.iter().find(|root| root.holds(folder))
    }

    /// How the rules see `folder`. Outside the roots it goes by the folder that the user `named`.
    pub(crate) fn readings<'a>(&self, folder: &'a Folder, named: &Folder) -> Readings<'a> {
        let origin = match self.root_of(folder) {
            Some(root) if self.is_confined => Origin::Root(root),
            Some(root) => Origin::LikelyRoot(root),
            None => Origin::Named(named),
        };
        Readings::of(folder, origin)
    }

    /// What a command knows of the tables around those that it works on: under the roots and the `searched` folder, and
    /// in the catalog. `members` are tables of the catalog that it has opened.
    fn others(&self, searched: Option<&Folder>, members: &[&Table]) -> Arc<dyn OtherTables> {
        let mut folders = self.roots.clone();
        folders.extend(searched.filter(|it| self.root_of(it).is_none()).cloned());
        Arc::new(CatalogView::new(self.clone(), folders, members))
    }
}
