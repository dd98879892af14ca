//! How many bytes each decoded row takes, so that batches can be cut by size where rows are uneven.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;

const OFFSET_BYTES: usize = 4;

pub fn row_sizes(batch: &RecordBatch) -> Vec<usize> {
    sizes_of(batch.columns(), batch.num_rows())
}

/// How many of the first rows of `batch` fit in `bytes`.
pub fn rows_within(batch: &RecordBatch, bytes: usize) -> usize {
    if batch.get_array_memory_size() <= bytes {
        return batch.num_rows();
    }
    let mut total = 0;
    let fitting = row_sizes(batch).into_iter().take_while(|size| {
        total += size;
        total <= bytes
    });
    fitting.count()
}

fn sizes_of(columns: &[ArrayRef], rows: usize) -> Vec<usize> {
    let fixed_width = |column: &ArrayRef| match column.data_type() {
        DataType::Boolean => 1,
        DataType::FixedSizeBinary(width) => *width as usize,
        other => other.primitive_width().unwrap_or(OFFSET_BYTES),
    };
    let mut sizes = vec![columns.iter().map(fixed_width).sum(); rows];
    for column in columns {
        match column.data_type() {
            DataType::Utf8 => add_lengths(column.as_string::<i32>().offsets(), &mut sizes),
            DataType::Binary => add_lengths(column.as_binary::<i32>().offsets(), &mut sizes),
            DataType::List(_) => {
                let list = column.as_list::<i32>();
                let items = std::slice::from_ref(list.values());
                add_items(list.offsets(), items, &mut sizes);
            }
            DataType::Map(..) => {
                let map = column.as_map();
                add_items(map.offsets(), map.entries().columns(), &mut sizes);
            }
            DataType::Struct(_) => {
                let fields = sizes_of(column.as_struct().columns(), rows);
                for (size, of_fields) in sizes.iter_mut().zip(fields) {
                    *size += of_fields;
                }
            }
            _ => {}
        }
    }
    sizes
}

fn add_lengths(offsets: &[i32], sizes: &mut [usize]) {
    for (size, span) in sizes.iter_mut().zip(offsets.windows(2)) {
        *size += (span[1] - span[0]) as usize;
    }
}

fn add_items(offsets: &[i32], item_columns: &[ArrayRef], sizes: &mut [usize]) {
    let items = sizes_of(item_columns, item_columns.first().map_or(0, Array::len));
    for (size, span) in sizes.iter_mut().zip(offsets.windows(2)) {
        *size += items[span[0] as usize..span[1] as usize]
            .iter()
            .sum::<usize>();
    }
}
