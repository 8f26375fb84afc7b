//! What must hold of each of our parsers, whatever the input. No release contains this module.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use model::budget::Budget;
use model::kinds::{NAMESPACES, PODS, SECRETS};
use model::quantity::Quantity;
use model::{kubefed, labels, manifests, yaml};
use serde_json::{Value, json};

use crate::base::page::Page;
use crate::cache::{Selection, Selectors};
use crate::fleet::{ApiPath, Catalog, Entry};
use crate::queries::Position;

/// The check for a folder of `fuzz/seeds`.
pub fn target(name: &str) -> Option<fn(&str)> {
    Some(match name {
        "selectors" => selectors,
        "quantities" => quantities,
        "page-tokens" => page_tokens,
        "type-names" => type_names,
        "kubefed-paths" => kubefed_paths,
        "manifests" => manifests,
        _ => return None,
    })
}

/// A label selector, and on the next line a field selector.
fn selectors(input: &str) {
    let (labels, fields) = input.split_once('\n').unwrap_or((input, ""));
    let selectors = Selectors {
        labels: labels.into(),
        fields: fields.into(),
        ..Default::default()
    };
    let path = selectors.path(&PODS).unwrap();
    let uri: http::Uri = path.as_str().parse().unwrap();
    let sent = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    assert!(
        sent.map(|(_, value)| value).eq([labels, fields]
            .into_iter()
            .filter(|selector| !selector.is_empty()))
    );
    if let Some((key, value)) = Selection::parse(&PODS, &selectors)
        .as_ref()
        .and_then(Selection::required_label)
    {
        labels::check_key(key)
            .and(labels::check_value(value))
            .unwrap();
    }
}

fn quantities(input: &str) {
    let Some(quantity) = Quantity::parse(input) else {
        return;
    };
    assert_eq!(
        Quantity::parse(&format!("{}n", quantity.nanos())),
        Some(quantity)
    );
    assert!(quantity.units().unsigned_abs() <= (quantity + quantity).millis().unsigned_abs());
    if let Ok(number) = input.parse::<f64>() {
        let error = (number * 1e9 - quantity.nanos() as f64).abs();
        assert!(
            error <= 1.0 + number.abs() * 1e-3,
            "{input} is not {quantity:?}"
        );
    }
}

/// The input is tried as a token, and as the position inside a token of the right list.
fn page_tokens(input: &str) {
    let read = |token: &str| Page::<Position>::new(1, token, &"pods");
    let genuine = read("").unwrap().token(Some(Position::default())).unwrap();
    let genuine: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(genuine).unwrap()).unwrap();
    let forged = BASE64_URL_SAFE_NO_PAD.encode(format!("[{},{input}]", genuine[0]));
    for page in [read(input), read(&forged)].into_iter().flatten() {
        let again = read(&page.token(page.after.clone()).unwrap()).unwrap();
        assert_eq!(json!(again.after), json!(page.after));
    }
}

fn type_names(input: &str) {
    let deployments =
        model::resource_type::ResourceType::namespaced("apps/v1", "Deployment", "deployments");
    let entries = [
        (PODS.clone(), "po"),
        (NAMESPACES.clone(), "ns"),
        (deployments, "deploy"),
    ]
    .map(|(kind, short)| Entry {
        singular: kind.kind.to_lowercase(),
        resource_type: kind,
        short_names: vec![short.to_owned()],
        verbs: Vec::new(),
        categories: Vec::new(),
    });
    let catalog = Catalog {
        entries: entries.into(),
        ..Default::default()
    };
    if let Some(found) = catalog.find(input) {
        let again = catalog.find(&found.resource_type.full_name()).unwrap();
        assert_eq!(again.resource_type, found.resource_type);
    }
    // As an object's name, it stays one segment of the path.
    if let Ok(path) = ApiPath::object(&SECRETS, "shop", input) {
        let uri: http::Uri = path.as_str().parse().unwrap();
        let name = uri
            .path()
            .strip_prefix("/api/v1/namespaces/shop/secrets/")
            .unwrap();
        assert!(!name.contains('/'));
        assert_eq!(
            percent_encoding::percent_decode_str(name).decode_utf8_lossy(),
            input
        );
    }
}

/// Each line is an override: its op, its path and its value, with spaces between.
fn kubefed_paths(input: &str) {
    let overrides = input.lines().map(|line| {
        let mut parts = line.splitn(3, ' ');
        let op = parts.next();
        let path = parts.next();
        let value = parts
            .next()
            .map(|text| serde_json::from_str(text).unwrap_or(json!(text)));
        json!({"op": op, "path": path, "value": value})
    });
    let pod = json!({
        "metadata": {"labels": {"a": "b"}},
        "spec": {"containers": [{"name": "main", "image": "web:1", "args": ["x"]}]},
    });
    let federated = json!({
        "apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedDeployment", "metadata": {"name": "web"},
        "spec": {
            "placement": {"clusters": [{"name": "east"}]},
            "template": {"spec": {"replicas": 1, "selector": {"matchLabels": {"a": "b"}}, "template": pod}},
            "overrides": [{"clusterName": "east", "clusterOverrides": overrides.collect::<Vec<_>>()}],
        },
    });
    match kubefed::convert(
        &[(String::new(), federated.to_string())],
        &Default::default(),
    ) {
        Ok(conversion) => assert!(
            conversion.manifests.len() >= 2,
            "the template or its policy is lost"
        ),
        Err(error) => assert!(!error.detail.is_empty()),
    }
}

/// What is read comes back the same from the YAML that we write.
fn manifests(input: &str) {
    let objects = |text: &str| {
        Ok::<_, crate::base::error::Error>(
            manifests::read_any(text, Budget::REQUEST)?
                .into_iter()
                .map(|manifest| manifest.object)
                .collect::<Vec<_>>(),
        )
    };
    if let Ok(read) = objects(input) {
        let written = yaml::stream(&[], &read).unwrap();
        assert_eq!(objects(&written).unwrap(), read, "{written}");
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    /// A quick stand-in for the fuzzer: each seed, and the same seed with a few edits.
    #[test]
    fn the_seeds_and_their_mutations_pass() {
        let mut random = fastrand::Rng::with_seed(9);
        let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds")).unwrap();
        let mut folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
        folders.sort();
        for folder in folders {
            let check = super::target(folder.file_name().unwrap().to_str().unwrap()).unwrap();
            let mut seeds: Vec<_> = fs::read_dir(&folder)
                .unwrap()
                .map(|entry| fs::read(entry.unwrap().path()).unwrap())
                .collect();
            seeds.sort();
            for (seed, edits) in seeds
                .iter()
                .flat_map(|seed| (0..200).map(move |run| (seed, run % 4)))
            {
                let mut input = seed.clone();
                for _ in 0..edits {
                    let at = random.usize(..input.len());
                    let end = (at + random.usize(..2)).min(input.len());
                    input.splice(at..end, [seed[random.usize(..seed.len())]]);
                }
                check(&String::from_utf8_lossy(&input));
            }
        }
    }
}
