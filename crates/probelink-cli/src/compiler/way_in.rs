//! How a compiler is made to start our shim in its linker's place.
//!
//! `COMPILER_PATH` does that for clang, clang-cl and gcc, and leaves the linker's arguments as they are. Only a `-B`, or
//! a linker that is named by its path, comes before it, be that from the user or from a script around the compiler. Then
//! a flag is needed, and the compiler is asked which one works.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::compiler::find::Compiler;
use crate::compiler::linker::Linker;
use crate::compiler::plan::{Plan, with_flags};
use crate::shims::Shims;

const SEARCH_PATH: &str = "COMPILER_PATH";
/// clang edits its arguments as this variable says.
const EDITS: &str = "CCC_OVERRIDE_OPTIONS";

/// The flags to add.
#[derive(Default)]
pub struct WayIn {
    leading: Vec<OsString>,
    trailing: Vec<OsString>,
    /// A flag that comes even after those that a script adds.
    last: Option<OsString>,
}

fn joined(flag: &str, path: &Path) -> OsString {
    OsString::from_iter([flag.as_ref(), path.as_os_str()])
}

fn may_name_a_path(word: &OsString, linker: &Linker) -> bool {
    let word = word.to_string_lossy();
    let word = word.trim_start_matches("/clang:").trim_start_matches("-clang:");
    let is_by_path = word.starts_with("-fuse-ld=") && (word.contains(std::path::is_separator) || linker.is_replaced);
    is_by_path || ["-B", "--prefix", "--ld-path", "-specs", "--specs", "@"].iter().any(|start| word.starts_with(start))
}

impl WayIn {
    /// Adds the shims for `linker`, and finds the flags with which the compiler starts one. None if there are none.
    pub fn find(compiler: &Compiler, plan: &Plan, linker: &Linker, shims: &mut Shims) -> Result<Option<Self>> {
        for name in linker.names() {
            shims.add(&name, linker.program.as_os_str(), linker.role())?;
        }
        let for_lld = Vec::from_iter(linker.needs_lld_flags().then(|| OsString::from("-fuse-ld=lld")));
        let is_overridden = [EDITS, "CL", "_CL_"].iter().any(|name| std::env::var_os(name).is_some());
        let has_hidden_flags = plan.is_configured || is_overridden || compiler.is_opaque();
        if !has_hidden_flags && !compiler.arguments.iter().any(|word| may_name_a_path(word, linker)) {
            return Ok(Some(Self { leading: for_lld, ..Self::default() }));
        }

        let shim = shims.directory().join(&linker.name);
        let with = |flag: OsString| [&for_lld[..], &[flag]].concat();
        let ways = [
            Self { leading: for_lld.clone(), ..Self::default() },
            Self { leading: with(joined("-B", shims.directory())), ..Self::default() },
            Self { trailing: with(joined("--ld-path=", &shim)), ..Self::default() },
            Self { trailing: vec![joined("-fuse-ld=", &shim)], ..Self::default() },
            Self { trailing: for_lld.clone(), last: Some(joined("--ld-path=", &shim)), ..Self::default() },
        ];
        for way in ways {
            let mut command = compiler.command_for_question();
            way.set_variables(shims, &mut command)?;
            let plan = Plan::ask(command, &way.arguments(compiler))?;
            if plan.is_some_and(|plan| {
                plan.link.first().is_some_and(|program| Path::new(program).starts_with(shims.directory()))
            }) {
                return Ok(Some(way));
            }
        }
        Ok(None)
    }

    pub fn set_variables(&self, shims: &Shims, command: &mut Command) -> Result<()> {
        if let Some(flag) = &self.last {
            // `#` keeps clang quiet about the edits, and `+` appends.
            let mut edits = std::env::var_os(EDITS).unwrap_or("#".into());
            edits.extend([" +".as_ref(), flag.as_os_str()]);
            command.env(EDITS, edits);
        }
        shims.put_first(SEARCH_PATH, command)
    }

    pub fn arguments(&self, compiler: &Compiler) -> Vec<OsString> {
        with_flags(&compiler.arguments, &self.leading, &self.trailing)
    }
}
