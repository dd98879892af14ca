//! Writes Avro files, with the field ids that Iceberg needs in their schemas.

use std::collections::HashMap;

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{AvroResult, Codec, DeflateSettings, Schema, Writer};
use dredger_base::Result;
use miniz_oxide::deflate::CompressionLevel;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::read::{configure, unreadable};

const MAGIC: &[u8] = b"Obj\x01";
const BLOCK_BYTES: usize = 256 * 1_024;
const RECORDS_PER_BLOCK: usize = 200;

pub fn required(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"field-id": id, "name": name, "type": kind.into()})
}

pub fn optional(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"field-id": id, "name": name, "type": ["null", kind.into()], "default": null})
}

pub fn record_type(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

pub fn list_type(element_id: i32, element: impl Into<Json>) -> Json {
    json!({"type": "array", "element-id": element_id, "items": element.into()})
}

fn without_logical_types(schema: &mut Json) {
    match schema {
        Json::Object(fields) => {
            fields.remove("logicalType");
            fields.values_mut().for_each(without_logical_types);
        }
        Json::Array(items) => items.iter_mut().for_each(without_logical_types),
        _ => {}
    }
}

/// A file that is being written. Its header comes last, and is our own, because the library's would drop attributes of
/// the schema that Iceberg needs.
pub struct AvroWriter<T> {
    schema_text: String,
    /// For values as they are stored, such as a date as a number.
    plain_schema: Schema,
    marker: [u8; 16],
    waiting: Vec<T>,
    blocks: Vec<u8>,
}

impl<T: Serialize + Sync> AvroWriter<T> {
    pub fn new(mut schema: Json, marker: [u8; 16]) -> Result<Self> {
        configure();
        let schema_text = schema.to_string();
        without_logical_types(&mut schema);
        Ok(Self {
            schema_text,
            plain_schema: Schema::parse_str(&schema.to_string()).map_err(unreadable)?,
            marker,
            waiting: Vec::new(),
            blocks: Vec::new(),
        })
    }

    /// An optional field that the record does not give is null.
    pub fn append(&mut self, record: T) {
        self.waiting.push(record);
    }

    /// Encodes the records that are waiting, in blocks side by side. It blocks its thread, as `finish` does.
    pub fn flush(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let blocks = waiting
            .par_chunks(RECORDS_PER_BLOCK)
            .map(|records| self.encode(records));
        let blocks: Vec<Vec<u8>> = blocks.collect::<AvroResult<_>>().map_err(unreadable)?;
        self.blocks.extend(blocks.concat());
        Ok(())
    }

    fn encode(&self, records: &[T]) -> AvroResult<Vec<u8>> {
        let deflate = DeflateSettings::new(CompressionLevel::BestSpeed);
        let mut writer = Writer::builder()
            .schema(&self.plain_schema)
            .writer(Vec::new())
            .codec(Codec::Deflate(deflate))
            .block_size(BLOCK_BYTES)
            .marker(self.marker)
            .has_header(true)
            .build()?;
        for record in records {
            writer.append_ser(record)?;
        }
        writer.into_inner()
    }

    /// Of the records that have been compressed so far.
    pub fn bytes(&self) -> u64 {
        self.blocks.len() as u64
    }

    pub fn finish(mut self, header: Vec<(&str, String)>) -> Result<Vec<u8>> {
        self.flush()?;
        let own = [
            ("avro.schema", self.schema_text),
            ("avro.codec", "deflate".into()),
        ];
        let entry = |(key, text): (&str, String)| (key.to_owned(), Value::Bytes(text.into()));
        let header: HashMap<String, Value> = header.into_iter().chain(own).map(entry).collect();
        let header = encode_header(header).map_err(unreadable)?;
        Ok([MAGIC, &header, &self.marker, &self.blocks].concat())
    }
}

fn encode_header(header: HashMap<String, Value>) -> AvroResult<Vec<u8>> {
    let schema = Schema::parse_str(r#"{"type": "map", "values": "bytes"}"#)?;
    let writer = GenericDatumWriter::builder(&schema).build()?;
    writer.write_value_to_vec(Value::Map(header))
}
