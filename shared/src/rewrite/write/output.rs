//! One output file, uploaded in parts while it is still being written.

use std::sync::Arc;

use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::stats::file_statistics;
use crate::error::Result;
use crate::host::Time;
use crate::rewrite::chunk::{Chunk, RowGroup};
use crate::rewrite::job::{Output, Rewrite};
use crate::rewrite::output_schema::OutputSchema;
use crate::rewrite::read::SPARK_VERSION_KEY;
use crate::settings::Codec;
use crate::storage::{Encryption, ObjectWriter, Parts, PutMode};

/// A file that is being written.
pub struct OutputFile {
    name: String,
    started: Time,
    writer: SerializedFileWriter<Parts>,
    object: ObjectWriter,
}

impl OutputFile {
    pub fn new(rewrite: &Rewrite, encryption: Encryption) -> Result<Self> {
        let codec = match rewrite.schema.codec {
            Codec::Uncompressed => String::new(),
            codec => format!(".{codec:?}").to_lowercase(),
        };
        let name = format!("dredger-{}{codec}.parquet", rewrite.host.new_id());
        // Without this key Spark 3 cannot tell which calendar a file uses, and fails on dates before 1582.
        let calendar = KeyValue::new(SPARK_VERSION_KEY.into(), "3.5.0".to_owned());
        let properties = Arc::new(
            WriterProperties::builder()
                .set_key_value_metadata(Some(vec![calendar]))
                .build(),
        );
        let writer = SerializedFileWriter::new(
            Parts::default(),
            rewrite.schema.parquet.root_schema_ptr(),
            properties,
        )?;
        let store = rewrite.folder.store.clone();
        let key = rewrite.folder.key(&name);
        let object = ObjectWriter::new(
            store,
            key,
            PutMode::Overwrite,
            encryption,
            rewrite.memory.uploads(),
        );
        Ok(Self {
            name,
            started: rewrite.host.now(),
            writer,
            object,
        })
    }

    pub fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub async fn append(&mut self, group: RowGroup) -> Result<()> {
        let mut columns = self.writer.next_row_group()?;
        for chunk in group.chunks {
            match chunk {
                Chunk::Pages(bytes, close) => columns.append_column(&bytes, *close)?,
                Chunk::Arrow(chunk) => chunk.append_to_row_group(&mut columns)?,
            }
        }
        columns.close()?;
        self.object.send(self.writer.inner_mut().take_full()).await
    }

    pub async fn finish(&mut self, schema: &OutputSchema) -> Result<Output> {
        let footer = self.writer.finish()?;
        self.object
            .finish(std::mem::take(self.writer.inner_mut()))
            .await?;
        Ok(Output {
            name: self.name.clone(),
            size: self.size(),
            rows: footer.file_metadata().num_rows() as u64,
            statistics: file_statistics(schema, &footer),
            started: self.started,
        })
    }

    pub async fn abandon(self) {
        self.object.abandon().await;
    }
}
