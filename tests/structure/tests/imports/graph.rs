//! Which file imports which, and the circles among them.
//!
//! A file *imports* another if it names an item that the other defines. A name is followed through
//! every re-export to its definition. To declare a child module, or to re-export its items, is no
//! import.

use crate::source::{Modules, Segments};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// For each file, the other files of its crate that it imports.
pub type Graph<'a> = BTreeMap<&'a Path, BTreeSet<&'a Path>>;

/// How many `use` declarations are followed in a row. Globs can lead round in a circle.
const MAX_DEPTH: usize = 8;

/// What a path leads to.
enum Target {
    Module(Segments),
    /// An item of this module.
    ItemOf(Segments),
}

pub fn imports(modules: &Modules) -> Graph<'_> {
    let mut graph = Graph::new();
    for (here, module) in modules {
        let uses = module.uses.iter().map(|leaf| (&leaf.path, leaf.is_reexport));
        let mentions = module.mentions.iter().map(|path| (path, false));
        let imported = graph.entry(&module.file).or_default();
        for (path, is_reexport) in uses.chain(mentions) {
            // A module's name alone is no import. Each item that is reached through it is one.
            let Some(Target::ItemOf(owner)) = resolve(modules, here, path, 0) else { continue };
            let file = &modules[&owner].file;
            if *file != module.file && !(is_reexport && owner.starts_with(here)) {
                imported.insert(file);
            }
        }
    }
    graph
}

/// Follows a path that is written in the module `here`. Gives `None` for what is no item or module
/// of this crate, such as a local variable or an item of another crate.
fn resolve(modules: &Modules, here: &[String], path: &[String], depth: usize) -> Option<Target> {
    let mut at = here.to_vec();
    for (index, name) in path.iter().enumerate() {
        match name.as_str() {
            "crate" => at.clear(),
            "self" => {}
            "super" => drop(at.pop()?),
            _ => match look_up(modules, &at, name, depth) {
                Some(Target::Module(module)) => at = module,
                Some(item @ Target::ItemOf(_)) => return Some(item),
                // A module that is asked for a name by path has it, so a macro must declare it.
                None if index > 0 && !brings_in(modules, &at, name) => {
                    return Some(Target::ItemOf(at))
                }
                None => return None,
            },
        }
    }
    Some(Target::Module(at))
}

fn brings_in(modules: &Modules, here: &[String], name: &str) -> bool {
    modules[here].uses.iter().any(|leaf| leaf.name.as_deref() == Some(name))
}

/// What `name` means in the module `here`.
fn look_up(modules: &Modules, here: &[String], name: &str, depth: usize) -> Option<Target> {
    let (module, child) = (&modules[here], [here, &[name.to_owned()]].concat());
    if modules.contains_key(&child) {
        return Some(Target::Module(child));
    }
    if module.items.contains(name) {
        return Some(Target::ItemOf(here.into()));
    }
    if depth == MAX_DEPTH {
        return None;
    }
    if let Some(leaf) = module.uses.iter().find(|leaf| leaf.name.as_deref() == Some(name)) {
        // `use name;` re-exports a macro of this module.
        if leaf.path == [name] {
            return Some(Target::ItemOf(here.into()));
        }
        return resolve(modules, here, &leaf.path, depth + 1);
    }
    // The start of a glob's own path is not looked up through that glob.
    let mut globs = module.uses.iter().filter(|leaf| leaf.name.is_none() && leaf.path[0] != name);
    globs.find_map(|glob| match resolve(modules, here, &glob.path, depth + 1)? {
        Target::Module(other) => look_up(modules, &other, name, depth + 1),
        // This glob brings in the variants of an enum, and has been counted as an import of that.
        Target::ItemOf(_) => None,
    })
}

/// Each largest set of files in which every file imports every other, directly or not.
pub fn circles<'a>(graph: &Graph<'a>) -> BTreeSet<Vec<&'a Path>> {
    let reach: Graph<'a> = graph.keys().map(|&file| (file, reachable(graph, file))).collect();
    let circle_of = |(file, others): (&&Path, &BTreeSet<&'a Path>)| -> Vec<_> {
        others.iter().copied().filter(|other| reach[other].contains(file)).collect()
    };
    reach.iter().map(circle_of).filter(|circle| !circle.is_empty()).collect()
}

fn reachable<'a>(graph: &Graph<'a>, start: &'a Path) -> BTreeSet<&'a Path> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(file) = pending.pop() {
        pending.extend(graph[file].iter().filter(|&&next| reached.insert(next)));
    }
    reached
}
