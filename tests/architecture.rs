//! The direction of the server's imports, as docs/architecture.md gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each may import only those after it.
const LAYERS: [&str; 12] = [
    "app",
    "api",
    "operations",
    "queries",
    "engine",
    "cache",
    "jobs",
    "fleet",
    "store",
    "auth",
    "telemetry",
    "base",
];

type ModulePath = Vec<String>;

/// Each module's source, without its tests and comments.
fn modules() -> BTreeMap<ModulePath, String> {
    fn walk(folder: &Path, parent: &[String], found: &mut BTreeMap<ModulePath, String>) {
        for entry in fs::read_dir(folder).unwrap() {
            let file = entry.unwrap().path();
            let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
            let path = [parent, std::slice::from_ref(&name)].concat();
            if file.is_dir() {
                walk(&file, &path, found);
            } else if file.extension().is_some_and(|extension| extension == "rs")
                && !["tests", "fuzzing", "lib", "main"].contains(&name.as_str())
            {
                let text = fs::read_to_string(file).unwrap();
                let code = text
                    .split("#[cfg(test)]\nmod tests {")
                    .next()
                    .unwrap()
                    .lines();
                found.insert(
                    path,
                    code.filter(|line| !line.trim_start().starts_with("//"))
                        .collect::<Vec<_>>()
                        .join("\n"),
                );
            }
        }
    }
    let mut found = BTreeMap::new();
    walk(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../server"),
        &[],
        &mut found,
    );
    found
}

/// The paths in a module that begin with `crate` or `super`, made absolute.
fn imports(module: &[String], source: &str) -> Vec<ModulePath> {
    let is_in_word = |character: char| character.is_alphanumeric() || "_:".contains(character);
    let mut found = Vec::new();
    for (start, _) in source
        .match_indices("crate::")
        .chain(source.match_indices("super::"))
    {
        if source[..start].ends_with(is_in_word) {
            continue;
        }
        let (path, rest) = source[start..].split_at(
            source[start..]
                .find(|character| !is_in_word(character))
                .unwrap(),
        );
        let leaves = match rest.strip_prefix('{') {
            Some(group) => group
                .split('}')
                .next()
                .unwrap()
                .split(',')
                .map(str::trim)
                .collect(),
            None => vec![""],
        };
        for leaf in leaves {
            let mut absolute = module.to_vec();
            for part in format!("{path}{leaf}").split("::") {
                match part {
                    "crate" => absolute.clear(),
                    "super" => drop(absolute.pop()),
                    "self" | "" => {}
                    part => absolute.push(part.to_owned()),
                }
            }
            found.push(absolute);
        }
    }
    found
}

/// For each module, the siblings that it or its children import.
fn sibling_imports() -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let modules = modules();
    let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, source) in &modules {
        for target in imports(module, source) {
            let shared = module
                .iter()
                .zip(&target)
                .take_while(|(ours, theirs)| ours == theirs)
                .count();
            if let (Some(from), Some(to)) = (module.get(..=shared), target.get(..=shared))
                && modules.contains_key(to)
            {
                edges.entry(from.to_vec()).or_default().insert(to.to_vec());
            }
        }
    }
    edges
}

#[test]
fn imports_point_down_the_layers_and_no_operation_imports_another() {
    let rank = |layer: &str| {
        LAYERS
            .iter()
            .position(|known| *known == layer)
            .unwrap_or_else(|| panic!("{layer} is no layer"))
    };
    let edges = sibling_imports();
    assert!(edges[&vec!["operations".to_owned()]].contains(&vec!["engine".to_owned()]));
    for (from, targets) in &edges {
        for to in targets {
            match from.as_slice() {
                [layer] => assert!(rank(layer) < rank(&to[0]), "{layer} imports {to:?}"),
                [layer, _] => assert_ne!(layer, "operations", "{from:?} imports {to:?}"),
                _ => {}
            }
        }
    }
}

#[test]
fn no_sibling_modules_import_each_other_in_a_cycle() {
    let mut edges = sibling_imports();
    // Whatever imports nothing that is left, or is imported by nothing, is on no cycle.
    loop {
        let before = edges.clone();
        edges.retain(|module, targets| {
            targets.iter().any(|target| before.contains_key(target))
                && before.values().any(|others| others.contains(module))
        });
        if edges.len() == before.len() {
            break;
        }
    }
    assert_eq!(
        edges
            .keys()
            .map(|module| module.join("::"))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn only_the_engine_makes_a_writer_that_stores() {
    let makers = modules()
        .into_iter()
        .filter(|(_, source)| source.contains("Writer::for_real"));
    let layers: BTreeSet<_> = makers.map(|(module, _)| module[0].clone()).collect();
    assert_eq!(layers, ["engine".to_owned()].into());
}
