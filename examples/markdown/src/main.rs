//! `markdown TURNS FILE...` renders the files so many times, and prints the size of all that HTML.

use std::error::Error;

use pulldown_cmark::{Options, Parser, html};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let turns: usize = arguments.next().ok_or("usage: markdown TURNS FILE...")?.parse()?;
    let pages = arguments.map(std::fs::read_to_string).collect::<Result<Vec<_>, _>>()?;
    let mut size = 0;
    for page in pages.iter().cycle().take(turns * pages.len()) {
        let mut rendered = String::new();
        html::push_html(&mut rendered, Parser::new_ext(page, Options::ENABLE_TABLES));
        size += rendered.len();
    }
    println!("{size}");
    Ok(())
}
