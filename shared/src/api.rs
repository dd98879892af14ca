//! Tables, and the estate that they are opened through.

use dredger_base::Result;
use dredger_ops::{CompactReport, Maintain, MaintainReport, Options, VacuumReport};
use dredger_table::OpenTable;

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
#[derive(Clone, Default)]
pub struct Estate(dredger_estate::Estate);

impl Estate {
    /// An estate that knows only the tables that it is asked to open.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the tables of a catalog: `glue`, the URL of a REST catalog, or `hadoop` for Iceberg tables that have none.
    pub fn with_catalog(self, address: &str) -> Result<Self> {
        self.0.with_catalog(address).map(Self)
    }

    /// Adds the tables in and under a folder or a URL.
    pub async fn with_root(self, location: &str) -> Result<Self> {
        self.0.with_root(location).await.map(Self)
    }

    /// Points at a table: a name in the catalog, or a place as [`Table::open`] takes it.
    pub async fn open(&self, table: &str) -> Result<Table> {
        self.0.open(table).await.map(Table)
    }
}

/// A table in a local folder or in a bucket.
#[derive(Clone)]
pub struct Table(OpenTable);

impl Table {
    /// Points at a folder, or at a `file://`, `s3://`, `az://`, `abfss://` or `gs://` URL. Each cloud is configured by
    /// its usual variables: `AWS_*` and profiles, `AZURE_*` or `GOOGLE_*`.
    /// The log is not read until an operation needs it.
    ///
    /// Its vacuum sees no table outside its folder. Open it through an [`Estate`] for that, or if it is in a catalog.
    pub async fn open(location: &str) -> Result<Self> {
        Estate::new().open(location).await
    }

    /// The table's absolute path or URL.
    pub fn url(&self) -> String {
        self.0.url()
    }

    /// Merges small files and purges deletion vectors, without changing a row.
    pub async fn compact(&self, options: &Options) -> Result<CompactReport> {
        self.0.compact(options).await
    }

    /// Deletes the files that no version within the retention needs.
    pub async fn vacuum(&self, options: &Options) -> Result<VacuumReport> {
        self.0.vacuum(options).await
    }

    /// Compacts, vacuums, and then keeps up the log.
    pub async fn maintain(&self, options: &Options) -> Result<MaintainReport> {
        self.0.maintain(options).await
    }
}
