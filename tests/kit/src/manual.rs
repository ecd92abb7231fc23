//! The fenced blocks of the manual's pages.

use crate::paths::repository;

/// One fenced block.
pub struct Block {
    /// The title of its section.
    pub heading: String,
    /// What follows the opening fence, such as `sh`.
    pub language: String,
    /// Its lines, each with its end.
    pub text: String,
}

/// Those of the page with this path in the repository.
pub fn blocks_of(page: &str) -> Vec<Block> {
    let text = std::fs::read_to_string(repository(page)).unwrap();
    let mut blocks = Vec::new();
    let mut heading = "";
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        if let Some(language) = line.strip_prefix("```") {
            let inside = lines.by_ref().take_while(|line| *line != "```");
            let text = inside.flat_map(|line| [line, "\n"]).collect();
            blocks.push(Block { heading: heading.to_owned(), language: language.to_owned(), text });
        } else if line.starts_with('#') {
            heading = line.trim_start_matches(['#', ' ']);
        }
    }
    blocks
}
