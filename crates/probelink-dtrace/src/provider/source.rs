//! Places in a provider file, through the line markers that a preprocessor leaves.

use crate::lexer::SyntaxError;

/// The part of a faulty line that a message shows, on either side of the fault.
const CONTEXT: usize = 80;

/// A fault in a provider file. It displays with the line and a mark under the place.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}:{column}: {message}\n{excerpt}")]
#[non_exhaustive]
pub struct SourceError {
    /// The file, or the one included from it, that holds the fault.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
    excerpt: String,
}

struct Marker<'a> {
    /// The end of the marker's own line.
    at: usize,
    file: &'a str,
    /// The number of the line after it.
    line: usize,
    included: bool,
}

pub(super) struct Source<'a> {
    name: &'a str,
    text: &'a str,
    markers: Vec<Marker<'a>>,
    include_depth: usize,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, text, markers: Vec::new(), include_depth: 0 }
    }

    /// Records `# LINE "FILE" FLAG`, where flag 1 enters an included file and 2 returns from one.
    pub fn add_marker(&mut self, at: usize, line: usize, file: Option<&'a str>, flag: &str) {
        match flag {
            "1" => self.include_depth += 1,
            "2" => self.include_depth = self.include_depth.saturating_sub(1),
            _ => {}
        }
        let file = file.or(self.markers.last().map(|marker| marker.file)).unwrap_or(self.name);
        self.markers.push(Marker { at, file, line, included: self.include_depth > 0 });
    }

    fn marker(&self, at: usize) -> Option<&Marker<'a>> {
        self.markers[..self.markers.partition_point(|marker| marker.at < at)].last()
    }

    pub fn is_included(&self, at: usize) -> bool {
        self.marker(at).is_some_and(|marker| marker.included)
    }

    pub fn locate(&self, SyntaxError { at, message }: SyntaxError) -> SourceError {
        let lines_from = |start: usize| self.text[start..at].replace("\r\n", "\n").matches(['\n', '\r']).count();
        let (file, line) = match self.marker(at) {
            Some(marker) => (marker.file, marker.line.saturating_add(lines_from(marker.at).saturating_sub(1))),
            None => (self.name, 1 + lines_from(0)),
        };
        let before = self.text[..at].rsplit(['\n', '\r']).next().unwrap_or_default();
        let after = self.text[at..].split(['\n', '\r']).next().unwrap_or_default();
        let column = before.chars().count();
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let shown = before.chars().skip(column.saturating_sub(CONTEXT)).chain(after.chars().take(CONTEXT));
        let excerpt = format!("  {}\n  {}^", shown.map(printable).collect::<String>(), " ".repeat(column.min(CONTEXT)));
        SourceError { file: file.to_owned(), line, column: column + 1, message, excerpt }
    }
}
