//! What ARCHITECTURE.md says of modules, which the compiler would let import each other.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The path of a module or an item, from its crate's root.
type ItemPath = Vec<String>;

struct Import {
    path: ItemPath,
    is_reexport: bool,
}

#[test]
fn each_folder_of_ops_uses_only_those_before_it() {
    let folders = ["cluster", "review", "inspect", "kops", "view", "change"];
    let rank = |module: &str| folders.iter().position(|folder| module.starts_with(folder));
    for (module, used) in uses("ops") {
        let later: Vec<_> = used.iter().filter(|used| rank(used) > rank(&module)).collect();
        assert!(later.is_empty(), "{module} uses {later:?}");
    }
}

#[test]
fn no_modules_of_ops_or_manifest_import_each_other() {
    for name in ["ops", "manifest"] {
        let mut left = uses(name);
        assert!(left.values().any(|used| !used.is_empty()), "no import of {name} was read");
        while let Some(leaf) = left.iter().find(|(_, used)| used.is_empty()).map(|it| it.0.clone())
        {
            left.remove(&leaf);
            for used in left.values_mut() {
                used.remove(&leaf);
            }
        }
        assert!(left.is_empty(), "these modules of {name} are in a cycle, or use one: {left:#?}");
    }
}

/// For each module of a crate, those that define what it imports. Tests are left out.
fn uses(name: &str) -> BTreeMap<String, BTreeSet<String>> {
    let mut imports = BTreeMap::new();
    read(&Path::new("..").join(name).join("src"), &[], &mut imports);
    let used_by = |module: &ItemPath| {
        let own = imports[module].iter().filter(|import| !import.is_reexport);
        let used = own.filter_map(|import| definer(&imports, &import.path));
        used.filter(|used| used != module).map(|used| used.join("::")).collect()
    };
    imports.keys().map(|module| (module.join("::"), used_by(module))).collect()
}

/// The module that defines an item, past any re-exports. Another crate's item has none.
fn definer(imports: &BTreeMap<ItemPath, Vec<Import>>, item: &[String]) -> Option<ItemPath> {
    let depth = (0..=item.len()).rev().find(|&depth| imports.contains_key(&item[..depth]))?;
    let (module, name) = (&item[..depth], item.get(depth));
    match imports[module].iter().find(|import| import.path.last() == name) {
        Some(import) => definer(imports, &import.path),
        None => Some(module.to_vec()),
    }
}

fn read(folder: &Path, parent: &[String], imports: &mut BTreeMap<ItemPath, Vec<Import>>) {
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let module = match file.file_stem().unwrap().to_str().unwrap() {
            "tests" => continue,
            "lib" | "mod" => parent.to_vec(),
            name => [parent, &[name.to_owned()]].concat(),
        };
        if file.is_dir() {
            read(&file, &module, imports);
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            let found = imports_of(&module, &fs::read_to_string(file).unwrap());
            imports.insert(module, found);
        }
    }
}

/// The imports from the same crate. They are the `use` declarations that are not indented.
fn imports_of(module: &[String], source: &str) -> Vec<Import> {
    let mut imports = Vec::new();
    for (start, _) in source.match_indices('\n') {
        let statement = source[start + 1..].split(';').next().unwrap();
        let Some((visibility, tree)) = statement.split_once("use ") else { continue };
        if !["", "pub ", "pub(crate) ", "pub(super) "].contains(&visibility) {
            continue;
        }
        let first = tree.split("::").next().unwrap();
        if ["crate", "super", "self"].contains(&first) || source.contains(&format!("mod {first};"))
        {
            let is_reexport = !visibility.is_empty();
            imports
                .extend(expand(module, tree).into_iter().map(|path| Import { path, is_reexport }));
        }
    }
    imports
}

/// The paths of a tree such as `super::{a, b::{self, C}}`.
fn expand(module: &[String], tree: &str) -> Vec<ItemPath> {
    let (mut paths, mut prefixes) = (Vec::new(), vec![module.to_vec()]);
    for piece in tree.split_inclusive(['{', ',', '}']) {
        let mut path = prefixes.last().unwrap().clone();
        let names = piece.trim_end_matches(['{', ',', '}']).split_whitespace().next();
        for name in names.iter().flat_map(|names| names.split("::")) {
            match name {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" | "" => {}
                name => path.push(name.to_owned()),
            }
        }
        if piece.ends_with('{') {
            prefixes.push(path);
        } else if names.is_some() {
            paths.push(path);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}
