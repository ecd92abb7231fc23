//! Rules for the shape of the source, in every crate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::Visit;
use testkit::{files_in, name_of, repository};

/// A module's path from the root of its crate.
type Module = Vec<String>;

/// The source files of a crate.
fn modules_in(directory: &Path, parent: &Module, all: &mut BTreeMap<Module, String>) {
    for path in files_in(directory, "") {
        let name = name_of(&path);
        let child = |name: &str| [&parent[..], &[name.to_owned()]].concat();
        match name.strip_suffix(".rs") {
            Some("lib" | "main" | "mod") => _ = all.insert(parent.clone(), std::fs::read_to_string(path).unwrap()),
            Some(stem) => _ = all.insert(child(stem), std::fs::read_to_string(path).unwrap()),
            None if path.is_dir() => modules_in(&path, &child(&name), all),
            None => {}
        }
    }
}

fn modules_of(source_directory: &Path) -> BTreeMap<Module, String> {
    let mut all = BTreeMap::new();
    modules_in(source_directory, &Vec::new(), &mut all);
    all
}

fn product_crates() -> Vec<PathBuf> {
    files_in(&repository("crates"), "").iter().map(|directory| directory.join("src")).collect()
}

/// Every path that a file names, apart from those in its tests.
#[derive(Default)]
struct Paths(Vec<Module>);

impl Paths {
    fn add_tree(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree),
            syn::UseTree::Name(name) => self.0.push(with(&name.ident)),
            syn::UseTree::Rename(rename) => self.0.push(with(&rename.ident)),
            syn::UseTree::Glob(_) => self.0.push(prefix.to_vec()),
            syn::UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_tree(prefix, tree);
                }
            }
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.ident != "tests" {
            syn::visit::visit_item_mod(self, item);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// The other files of its crate that each file names.
fn imports(modules: &BTreeMap<Module, String>) -> BTreeMap<&Module, BTreeSet<Module>> {
    let mut graph = BTreeMap::new();
    for (module, text) in modules {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(text).unwrap());
        let targets: &mut BTreeSet<Module> = graph.entry(module).or_default();
        for path in paths.0 {
            let mut target = module.clone();
            for segment in path {
                match segment.as_str() {
                    "crate" => target.clear(),
                    "super" => _ = target.pop(),
                    "self" => {}
                    _ if modules.contains_key(&[&target[..], std::slice::from_ref(&segment)].concat()) => {
                        target.push(segment)
                    }
                    _ => break,
                }
            }
            targets.extend(Some(target).filter(|target| target != module));
        }
    }
    graph
}

/// Each import of a parent, and each file that leads back to itself.
fn faults(modules: &BTreeMap<Module, String>) -> Vec<String> {
    let graph = imports(modules);
    let mut faults = Vec::new();
    for (&module, targets) in &graph {
        let name = module.join("::");
        let parents = targets.iter().filter(|target| module.starts_with(target));
        faults.extend(parents.map(|parent| format!("`{name}` imports its parent `{}`", parent.join("::"))));
        let mut reached = BTreeSet::new();
        let mut pending = Vec::from_iter(targets);
        while let Some(next) = pending.pop() {
            if reached.insert(next) {
                pending.extend(&graph[next]);
            }
        }
        if reached.contains(module) {
            faults.push(format!("`{name}` is in a circle"));
        }
    }
    faults
}

#[test]
fn no_module_imports_its_parent_and_no_files_import_each_other() {
    let others = ["xtask/src", "tests/kit/src", "examples/mini-linker", "examples/custom-host"].map(repository);
    for directory in product_crates().iter().chain(&others) {
        assert_eq!(faults(&modules_of(directory)), [""; 0], "{}", directory.display());
    }
}

#[test]
fn a_parent_and_a_circle_are_found() {
    let files =
        [("", "use a::A;"), ("a", "fn f(_: crate::b::B) {}"), ("b", "use super::{a::A as C};"), ("c", "use crate::X;")];
    let modules = files.map(|(name, text)| (Vec::from_iter(name.split_terminator(':').map(String::from)), text.into()));
    assert_eq!(faults(&modules.into()), ["`a` is in a circle", "`b` is in a circle", "`c` imports its parent ``"]);
}

#[test]
fn what_is_particular_to_a_system_stays_in_the_os_module() {
    const MARKS: [&str; 14] = [
        "os::windows",
        "cfg(windows",
        "winapi_util",
        "win32job",
        "os::unix",
        "os::fd",
        "libc::",
        "rustix",
        "signal_hook",
        "cfg(unix",
        "target_os",
        "\"/dev/",
        "\"/proc",
        "memmap2::Advice",
    ];
    // ld64 frees what its plug-in returns, so that takes C's allocator, which every system has.
    let has_mark = |line: &&str| MARKS.iter().any(|mark| line.contains(mark)) && !line.contains("libc::malloc");
    let mut places = BTreeSet::new();
    for directory in product_crates() {
        for (module, text) in modules_of(&directory) {
            if text.lines().any(|line| has_mark(&line)) {
                places.insert(format!("{}: {:?}", name_of(directory.parent().unwrap()), module.first()));
            }
        }
    }
    assert_eq!(Vec::from_iter(places), ["probelink-files: Some(\"os\")"]);
}
