//! A table of text, for a terminal, a spreadsheet or a browser.

use std::fmt;
use std::path::Path;

use padcod_data::write_atomically;

use crate::Result;

const STYLE: &str = "\
body { font: 15px/1.5 system-ui, sans-serif; margin: 1.5rem }
:root { color-scheme: light dark }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #8886; text-align: left }
td { white-space: nowrap }";

/// Rows of cells under a header. It displays as Markdown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// The columns' names.
    pub header: Vec<String>,
    /// A cell for each column.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Writes it as CSV, in which no cell is a formula.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(write_atomically(path, |writer| {
            let mut table = csv::Writer::from_writer(writer);
            self.lines()
                .try_for_each(|cells| table.write_record(cells.iter().map(|cell| as_text(cell))))?;
            table.flush()
        })?)
    }

    /// Writes it as an HTML page that needs no other file.
    pub fn write_page(&self, path: impl AsRef<Path>, title: &str, caption: &str) -> Result<()> {
        let [title, caption] = [title, caption].map(html_escape::encode_text);
        Ok(write_atomically(path, |page| {
            writeln!(page, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
            writeln!(page, "<meta name=\"viewport\" content=\"width=device-width\">")?;
            writeln!(page, "<title>{title}</title>\n<style>\n{STYLE}\n</style>")?;
            writeln!(page, "<h1>{title}</h1>\n<p>{caption}</p>\n<div><table>")?;
            for (index, cells) in self.lines().enumerate() {
                let tag = if index == 0 { "th" } else { "td" };
                let cell =
                    |text: &String| format!("<{tag}>{}</{tag}>", html_escape::encode_text(text));
                writeln!(page, "<tr>{}</tr>", cells.iter().map(cell).collect::<String>())?;
            }
            writeln!(page, "</table></div>\n</html>")
        })?)
    }

    fn lines(&self) -> impl Iterator<Item = &Vec<String>> {
        std::iter::once(&self.header).chain(&self.rows)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped =
            |cells: &Vec<String>| cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
        let mut lines: Vec<Vec<String>> = self.lines().map(escaped).collect();
        let width = |column: usize| {
            lines.iter().filter_map(|cells| Some(cells.get(column)?.chars().count())).max()
        };
        let widths: Vec<usize> = (0..self.header.len()).filter_map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        let line = |cells: &Vec<String>| {
            let padded = cells.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} "));
            padded.collect::<String>() + "|"
        };
        f.write_str(&lines.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// Puts an apostrophe before what a spreadsheet would run as a formula.
pub(crate) fn as_text(cell: &str) -> String {
    let is_formula = cell.starts_with(['=', '+', '-', '@', '\t', '\r']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}
