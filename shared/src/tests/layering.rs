//! The shape of the source: a module uses only those below it, and formats and clouds are named only where they belong.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const LAYERS: [&[&str]; 15] = [
    &["pipeline"],
    &["api", "doctor"],
    &["compact", "vacuum", "estate"],
    &["formats"],
    &["table"],
    &["rewrite"],
    &["columnar", "plan"],
    &["schema"],
    &["settings"],
    &["storage"],
    &["host"],
    &["budget"],
    &["limits"],
    &["error"],
    &["text"],
];

/// A path such as `rewrite::read::fetch`, from the crate's root.
type ModulePath = Vec<String>;

fn source_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The text of every file under `path`, without its tests.
fn sources(path: &Path, found: &mut BTreeMap<ModulePath, String>) {
    if path.file_stem().unwrap() == "tests" || path.ends_with("lib.rs") {
        return;
    }
    if path.is_dir() {
        return std::fs::read_dir(path)
            .unwrap()
            .for_each(|entry| sources(&entry.unwrap().path(), found));
    }
    let relative = path.strip_prefix(source_root()).unwrap().with_extension("");
    let module = relative
        .iter()
        .map(|name| name.to_str().unwrap().to_owned())
        .filter(|name| name != "mod");
    let text = std::fs::read_to_string(path).unwrap();
    found.insert(
        module.collect(),
        text.split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .into(),
    );
}

fn all_sources() -> BTreeMap<ModulePath, String> {
    let mut found = BTreeMap::new();
    sources(&source_root(), &mut found);
    assert!(found.len() > 100);
    found
}

/// Expands the path at the start of `text`, groups and all, and returns the rest.
fn expand<'a>(mut text: &'a str, mut path: ModulePath, found: &mut Vec<ModulePath>) -> &'a str {
    loop {
        text = text.trim_start();
        if let Some(mut rest) = text.strip_prefix('{') {
            while !rest.trim_start().starts_with('}') {
                rest = expand(rest, path.clone(), found);
                rest = &rest[rest.find([',', '}']).unwrap()..];
                rest = rest.strip_prefix(',').unwrap_or(rest);
            }
            return &rest.trim_start()[1..];
        }
        let end = text
            .find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(text.len());
        match &text[..end] {
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            name => path.push(name.into()),
        }
        match text[end..].strip_prefix("::") {
            Some(rest) => text = rest,
            None => {
                found.push(path);
                return &text[end..];
            }
        }
    }
}

/// Every item of this crate that the code of `module` names, by its full path.
fn paths_named(module: &ModulePath, text: &str) -> Vec<ModulePath> {
    let code: Vec<&str> = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect();
    let code = code.join("\n");
    let mut found = Vec::new();
    for start in ["crate::", "super::", "self::"] {
        for (at, _) in code
            .match_indices(start)
            .filter(|(at, _)| !code[..*at].ends_with("::"))
        {
            expand(&code[at..], module.clone(), &mut found);
        }
    }
    found
}

#[test]
fn grouped_and_relative_imports_are_seen() {
    let module = ["plan", "tally"].map(String::from).to_vec();
    let text = "use crate::{\n compact::{self, Bin as B},\n table::Table,\n};\nuse super::super::vacuum::Vacuum;";
    let paths: Vec<String> = paths_named(&module, text)
        .iter()
        .map(|path| path.join("::"))
        .collect();
    assert_eq!(
        paths,
        ["compact", "compact::Bin", "table::Table", "vacuum::Vacuum"]
    );
}

#[test]
fn no_import_runs_against_the_layering() {
    let depth = |module: &str| {
        LAYERS
            .iter()
            .position(|layer| layer.contains(&module))
            .expect(module)
    };
    for (module, text) in all_sources() {
        for path in paths_named(&module, &text)
            .iter()
            .filter(|path| path[0] != module[0])
        {
            assert!(
                depth(&path[0]) > depth(&module[0]),
                "{module:?} uses {path:?}"
            );
        }
    }
}

#[test]
fn the_rewrite_has_no_import_circle() {
    let mut files = all_sources();
    files.retain(|module, _| module[0] == "rewrite");
    let file_of = |path: &ModulePath| {
        (1..=path.len())
            .rev()
            .map(|end| path[..end].to_vec())
            .find(|it| files.contains_key(it))
    };
    let imports_of = |(module, text): (&ModulePath, &String)| {
        let imported = paths_named(module, text)
            .into_iter()
            .filter_map(|path| file_of(&path));
        (
            module.clone(),
            imported.filter(|file| file != module).collect(),
        )
    };
    let mut imports: BTreeMap<ModulePath, BTreeSet<ModulePath>> =
        files.iter().map(imports_of).collect();
    // Files that import none of the others can be peeled off. Whatever cannot is in a circle, or above one.
    while let Some(leaf) = imports
        .iter()
        .find(|(_, imported)| imported.is_empty())
        .map(|(file, _)| file.clone())
    {
        imports.remove(&leaf);
        imports
            .values_mut()
            .for_each(|imported| _ = imported.remove(&leaf));
    }
    assert!(imports.is_empty(), "{imports:#?}");
}

fn assert_never_named(words: &[&str], is_allowed_in: impl Fn(&str) -> bool) {
    for (module, text) in all_sources() {
        let module = module.join("/");
        // Parquet has encodings called DELTA, and chrono a TimeDelta.
        let text = text.replace("Encoding::DELTA", "").replace("TimeDelta", "");
        // A setting of Trino's and a Spark log store, which refusals name.
        let text = text.replace("delta.s3.transaction-log", "");
        let text = text.replace("S3DynamoDBLogStore", "").to_lowercase();
        let named = text
            .split(|c: char| !c.is_alphanumeric())
            .find(|word| words.iter().any(|it| word.starts_with(it)));
        assert!(
            named.is_none() || is_allowed_in(&module),
            "{module} names {named:?}"
        );
    }
}

#[test]
fn the_operations_and_the_rewrite_name_no_table_format() {
    let neutral = [
        "compact", "vacuum", "estate", "doctor", "pipeline", "table", "rewrite", "plan",
    ];
    assert_never_named(&["delta", "iceberg"], |module| {
        // The documentation of `Estate` tells users which tables it opens.
        module == "estate" || !neutral.iter().any(|it| module.starts_with(it))
    });
}

#[test]
fn only_storage_and_one_part_of_the_pipeline_name_aws() {
    // The API's documentation tells users which URLs it takes, and the pipeline declares its part.
    let is_allowed = |module: &str| {
        module.starts_with("storage")
            || module.starts_with("pipeline/aws")
            || ["api", "estate", "pipeline"].contains(&module)
    };
    assert_never_named(&["aws", "s3", "sqs", "lambda", "cloudwatch"], is_allowed);
}

#[test]
fn every_public_type_says_what_it_is() {
    let mut undocumented = Vec::new();
    for (module, text) in all_sources() {
        let lines: Vec<&str> = text.lines().collect();
        let declares_a_type = |line: &str| {
            ["struct", "enum", "trait", "type"]
                .iter()
                .any(|it| line.starts_with(&format!("pub {it} ")))
        };
        for at in (0..lines.len()).filter(|at| declares_a_type(lines[*at])) {
            let mut above = lines[..at].iter().rev().take_while(|line| !line.is_empty());
            if !above.any(|line| line.starts_with("///")) {
                undocumented.push(format!("{}: {}", module.join("/"), lines[at]));
            }
        }
    }
    assert_eq!(undocumented, Vec::<String>::new());
}
