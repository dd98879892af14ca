//! Just enough of Thrift's compact protocol to check sizes before the `parquet` crate allocates for them.
//! That crate keeps its own page headers private.

use dredger_base::limits;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;
const MAX_NESTING: usize = 16;

#[inline(always)]
pub fn read_varint(data: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *data.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Starts a list of `count` structs.
pub fn write_struct_list_header(count: u64, out: &mut Vec<u8>) {
    out.push(0xf0 | STRUCT);
    write_varint(count, out);
}

/// The kinds of value that Parquet's footer is made of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Integer,
    Binary,
    List,
    Struct,
    Other,
}

/// One field's value, not yet read. Every method answers `None` for malformed data.
pub struct Value<'a, 'c> {
    data: &'c mut &'a [u8],
    kind: u8,
    depth: usize,
}

/// Reads a struct. `visit` gets each field's id and must consume its value.
pub fn read_struct<'a>(
    data: &mut &'a [u8],
    visit: impl FnMut(i64, Value<'a, '_>) -> Option<()>,
) -> Option<()> {
    Value {
        data,
        kind: STRUCT,
        depth: 0,
    }
    .fields(visit)
}

/// In a list or a map, a boolean takes a byte of its own.
fn item_kind(declared: u8) -> u8 {
    if matches!(declared, TRUE | FALSE) {
        BYTE
    } else {
        declared
    }
}

pub fn read_zigzag(data: &mut &[u8]) -> Option<i64> {
    read_varint(data).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

impl<'a> Value<'a, '_> {
    pub fn rest(&self) -> &'a [u8] {
        self.data
    }

    pub fn kind(&self) -> Kind {
        match self.kind {
            TRUE | FALSE => Kind::Boolean,
            I16..=I64 => Kind::Integer,
            BINARY => Kind::Binary,
            LIST => Kind::List,
            STRUCT => Kind::Struct,
            _ => Kind::Other,
        }
    }

    /// Writes the header of a field that has this value's type and the id `id`.
    pub fn write_header(&self, id: u8, out: &mut Vec<u8>) {
        out.push(self.kind);
        write_varint(u64::from(id) << 1, out);
    }

    /// The value as it is encoded.
    pub fn raw(self) -> Option<&'a [u8]> {
        let start = self.rest();
        Value {
            data: &mut *self.data,
            kind: self.kind,
            depth: self.depth,
        }
        .skip()?;
        Some(&start[..start.len() - self.data.len()])
    }

    pub fn integer(self) -> Option<i64> {
        (I16..=I64)
            .contains(&self.kind)
            .then(|| read_zigzag(self.data))?
    }

    pub fn size(self) -> Option<usize> {
        i32::try_from(self.integer()?).ok()?.try_into().ok()
    }

    pub fn boolean(self) -> Option<bool> {
        matches!(self.kind, TRUE | FALSE).then_some(self.kind == TRUE)
    }

    pub fn binary(self) -> Option<&'a [u8]> {
        let length = (self.kind == BINARY).then(|| read_varint(self.data))??;
        self.data.split_off(..usize::try_from(length).ok()?)
    }

    pub fn fields(self, mut visit: impl FnMut(i64, Value<'a, '_>) -> Option<()>) -> Option<()> {
        if self.kind != STRUCT || self.depth > MAX_NESTING {
            return None;
        }
        let mut id = 0i64;
        loop {
            let header = *self.data.split_off_first()?;
            id = match header >> 4 {
                _ if header == 0 => return Some(()),
                0 => read_zigzag(self.data)?,
                delta => id.checked_add(delta.into())?,
            };
            visit(
                id,
                Value {
                    data: self.data,
                    kind: header & 0xf,
                    depth: self.depth + 1,
                },
            )?;
        }
    }

    pub fn items(self, mut visit: impl FnMut(Value<'a, '_>) -> Option<()>) -> Option<()> {
        if !matches!(self.kind, LIST | SET) || self.depth > MAX_NESTING {
            return None;
        }
        let header = *self.data.split_off_first()?;
        let count = if header >> 4 == 15 {
            read_varint(self.data)?
        } else {
            (header >> 4).into()
        };
        let kind = item_kind(header & 0xf);
        (count <= limits::FOOTER_LIST_ITEMS).then_some(())?;
        (0..count).try_for_each(|_| {
            visit(Value {
                data: self.data,
                kind,
                depth: self.depth + 1,
            })
        })
    }

    #[inline(always)]
    pub fn skip(self) -> Option<()> {
        match self.kind {
            TRUE | FALSE => Some(()),
            BYTE => self.data.split_off(..1).map(drop),
            I16..=I64 => read_varint(self.data).map(drop),
            DOUBLE => self.data.split_off(..8).map(drop),
            BINARY => self.binary().map(drop),
            UUID => self.data.split_off(..16).map(drop),
            _ => self.skip_nested(),
        }
    }

    #[inline(never)]
    fn skip_nested(self) -> Option<()> {
        match self.kind {
            STRUCT => self.fields(|_, value| value.skip()),
            MAP => self.skip_map(),
            _ => self.items(|item| item.skip()),
        }
    }

    fn skip_map(self) -> Option<()> {
        let entries = read_varint(self.data)?;
        if entries > limits::FOOTER_LIST_ITEMS || self.depth > MAX_NESTING {
            return None;
        }
        let kinds = if entries == 0 {
            0
        } else {
            *self.data.split_off_first()?
        };
        for _ in 0..entries {
            for kind in [kinds >> 4, kinds & 0xf] {
                Value {
                    data: self.data,
                    kind: item_kind(kind),
                    depth: self.depth + 1,
                }
                .skip()?;
            }
        }
        Some(())
    }
}
