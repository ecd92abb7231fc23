//! What an installation needs beside the binary: its other names, completions and the manual page.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap_mangen::Man;
use probelink_files::os::link_program;
use probelink_files::{At, directory_of, is_self, program_file, put_in_place};

use crate::names::NAMES;
use crate::output::Out;
use crate::symbolize::LLVM_NAME;
use crate::tool::own_path;

#[derive(clap::Args)]
pub struct Names {
    /// The directory for the links [default: that of this program]
    directory: Option<PathBuf>,
    /// Also create `llvm-symbolizer`, the name that the sanitizers and pprof look for
    #[arg(long)]
    llvm_symbolizer: bool,
}

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

pub fn names(Names { directory, llvm_symbolizer }: &Names, out: &mut Out) -> Result<()> {
    let program = own_path()?;
    // A link by name alone survives a move of the whole directory.
    let target = program.file_name().filter(|_| directory.is_none()).map_or(program.clone(), PathBuf::from);
    let directory = directory.as_deref().unwrap_or(directory_of(&program));
    let names = NAMES.map(|(name, _)| name).into_iter().chain(llvm_symbolizer.then_some(LLVM_NAME));
    let links: Vec<_> = names.map(|name| directory.join(program_file(name))).collect();
    let is_ours = |link: &PathBuf| is_self(link);
    if let Some(other) = links.iter().find(|link| link.symlink_metadata().is_ok() && !is_ours(link)) {
        bail!("{} exists and is not this program; remove it or name another directory", other.display());
    }
    std::fs::create_dir_all(directory).at(directory)?;
    for link in &links {
        if !is_ours(link) {
            link_program(&target, link).at(link)?;
        }
        writeln!(out, "{}", link.display())?;
    }
    Ok(())
}

/// Makes `link` a name of this program, in place of whatever was there. Builds may do so at the same time.
pub fn link_to_self(link: &Path) -> Result<()> {
    if is_self(link) {
        return Ok(());
    }
    let directory = directory_of(link);
    std::fs::create_dir_all(directory).at(directory)?;
    let program = own_path()?;
    let new = tempfile::Builder::new().make_in(directory, |path| link_program(&program, path)).at(directory)?;
    Ok(put_in_place(new.path(), link).at(link)?)
}

pub fn completions(Completions { shell }: &Completions, cli: clap::Command, out: &mut Out) -> Result<()> {
    // The generator offers hidden commands too, and none can be removed from a command line.
    let mut public = clap::Command::new("probelink").version(env!("CARGO_PKG_VERSION")).args(cli.get_arguments());
    public = public.subcommands(cli.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut public, "probelink", &mut script);
    Ok(out.write_all(&script)?)
}

/// One page, with the flags of every command.
pub fn manual(cli: clap::Command, out: &mut Out) -> Result<()> {
    let mut whole = cli.disable_help_subcommand(true);
    whole.build();
    let page = Man::new(whole.clone());
    for render in [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_extra_section]
    {
        render(&page, out)?;
    }
    let commands = whole.get_subcommands().flat_map(|command| [command].into_iter().chain(command.get_subcommands()));
    for command in commands.filter(|command| !command.is_hide_set()) {
        let mut text = Vec::new();
        let page = Man::new(command.clone());
        for render in [Man::render_synopsis_section, Man::render_description_section, Man::render_options_section] {
            render(&page, &mut text)?;
        }
        writeln!(out, ".SH \"{}\"", command.get_bin_name().unwrap_or_default().to_uppercase())?;
        out.write_all(String::from_utf8(text)?.replace("\n.SH ", "\n.SS ").as_bytes())?;
    }
    Ok(())
}
