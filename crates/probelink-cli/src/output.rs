//! Messages, tables and JSON.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};

use serde::Serialize;

pub type Out = io::BufWriter<io::StdoutLock<'static>>;

/// The variable that names a file for warnings, where the program that has started us would hide them.
pub const WARNINGS_FILE: &str = "PROBELINK_WARNINGS_FILE";

/// One long name must not push every other row off the screen.
const MAX_PADDED_WIDTH: usize = 48;

pub fn report_error(message: impl Display) {
    _ = writeln!(io::stderr(), "probelink: error: {message}");
}

pub fn warn(message: impl Display) {
    let line = format!("probelink: warning: {message}\n");
    let append = |path| File::options().append(true).open(path)?.write_all(line.as_bytes());
    if std::env::var_os(WARNINGS_FILE).is_none_or(|path| append(path).is_err()) {
        _ = io::stderr().write_all(line.as_bytes());
    }
}

/// `1 site`, `2 sites`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// Prints aligned columns, and leaves out those in which every cell is empty.
pub fn table<const N: usize>(
    out: &mut Out,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<[String; N]> = rows.into_iter().collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().filter(|&width| width > 0);
    let columns: Vec<(usize, usize)> = (0..N)
        .filter_map(|column| Some((column, widest(column)?.clamp(headings[column].len(), MAX_PADDED_WIDTH))))
        .collect();
    for row in [&headings.map(str::to_owned)].into_iter().filter(|_| !rows.is_empty()).chain(&rows) {
        let cells: Vec<String> = columns.iter().map(|&(column, width)| format!("{:width$}", row[column])).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}
