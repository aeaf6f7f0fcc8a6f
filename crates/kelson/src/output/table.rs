use std::fmt;

use console::{Alignment, measure_text_width, pad_str};

/// Rows under a heading. Cells are set apart by spaces, so that `awk` can read them.
pub(crate) struct Table<const COLUMNS: usize> {
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(
        heading: [&str; COLUMNS],
        rows: impl IntoIterator<Item = [String; COLUMNS]>,
    ) -> Self {
        let rows = rows.into_iter().map(|row| row.map(|cell| super::harmless(&cell)));
        Self { rows: std::iter::once(heading.map(str::to_owned)).chain(rows).collect() }
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
        });
        let lines = self.rows.iter().map(|row| {
            let cells = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
