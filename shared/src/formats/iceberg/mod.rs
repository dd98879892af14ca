//! Apache Iceberg tables, of format versions 1 to 3.
//!
//! A *catalog* says which *metadata* file is a table's current one. That lists the *snapshots*. Each snapshot has a
//! *manifest list*, whose *manifests* name the data files and the *delete files*.

mod catalogs;
mod changes;
mod commit;
mod data_file;
mod deletes;
mod format;
mod health;
mod manifests;
mod metadata;
mod metrics;
mod needs;
mod neighbours;
mod output_schema;
mod parquet_properties;
mod paths;
mod properties;
mod refusals;
mod scan;
mod snapshot;
mod sort_order;
mod transform;
mod types;
mod vacuum;
mod values;
mod version;
mod whole_list;
mod writers;

pub use self::catalogs::{Hadoop, Listed, Metastore, TableName, metastore_at};
pub use self::format::{iceberg_format, is_metadata_file, table_of_metadata};
pub use self::needs::{
    name_files_in_folder, name_files_of_loose_metadata, name_files_of_strangers,
};
