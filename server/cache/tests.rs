use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Column, ResourceItem, View};
use model::kinds::PODS;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::index::Index;
use super::packing::Packer;
use super::store::Store;
use super::*;
use crate::base::sort_key::SortKey;
use crate::fleet::{Form, Row};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn before(seconds: i64) -> Timestamp {
    NOW - SignedDuration::from_secs(seconds)
}

fn columns(names: &[&str]) -> Vec<Column> {
    let column = |name: &&str| Column {
        name: (*name).into(),
        ..Default::default()
    };
    names.iter().map(column).collect()
}

fn entry(
    kind: &ResourceType,
    key: &str,
    mut object: Value,
    cells: &[(&str, &str)],
    packer: &mut Packer,
) -> Entry {
    let (namespace, name) = key.split_once('/').unwrap();
    object["kind"] = kind.kind.as_ref().into();
    object["metadata"]["name"] = name.into();
    let item = ResourceItem {
        namespace: namespace.into(),
        name: name.into(),
        cells: cells
            .iter()
            .map(|(_, cell)| {
                Json::from_text(
                    json!(cell)
                        .to_string()
                        .replace('<', r"\u003c")
                        .replace('>', r"\u003e"),
                )
            })
            .collect(),
        object: Some(Json::from(&object)),
        ..Default::default()
    };
    let row = Row {
        item,
        created: Some(before(3600)),
        ..Default::default()
    };
    let names: Vec<_> = cells.iter().map(|(name, _)| *name).collect();
    Entry::new(kind, &columns(&names), &row, packer, NOW).unwrap()
}

/// The cell ten minutes after it was printed, unless the cache gives up on it.
fn later(kind: &ResourceType, status: Value, cell: (&str, &str)) -> Option<String> {
    let entry = entry(
        kind,
        "a/b",
        json!({"status": status}),
        &[cell],
        &mut Packer::default(),
    );
    let row = entry.row("", Form::of(View::Table), before(-600)).unwrap();
    entry
        .has_current_cells()
        .then(|| row.item.cells[0].parse().unwrap())
}

#[test]
fn a_time_moves_on_only_from_a_moment_that_explains_it() {
    const JOBS: ResourceType = ResourceType::namespaced("batch/v1", "Job", "jobs");
    let restarted = |seconds, state| json!([{"state": state, "lastState": {"terminated": {"finishedAt": before(seconds).to_string()}}}]);
    let pod = |initialized, init_state| {
        json!({
            "conditions": [{"type": "Initialized", "status": initialized}],
            "initContainerStatuses": restarted(1200, init_state), "containerStatuses": restarted(1260, json!({})),
        })
    };
    let (done, running) = (
        json!({"terminated": {"exitCode": 0}}),
        json!({"running": {}}),
    );
    let started = json!({"startTime": before(1200).to_string()});
    let finished =
        json!({"startTime": before(1200).to_string(), "completionTime": before(0).to_string()});
    for (kind, status, cell, expected) in [
        (&PODS, json!({}), ("Age", "60m"), Some("70m")),
        (&PODS, json!({}), ("Age", "5d"), None),
        (&PODS, json!({}), ("Name", "60m"), Some("60m")),
        (&PODS, json!({}), ("Last Seen", "60m"), None),
        (&PODS, json!({}), ("Restarts", "3"), Some("3")),
        (
            &PODS,
            pod("True", done.clone()),
            ("Restarts", "3 (21m ago)"),
            Some("3 (31m ago)"),
        ),
        (
            &PODS,
            pod("True", running),
            ("Restarts", "3 (20m ago)"),
            Some("3 (30m ago)"),
        ),
        (
            &PODS,
            pod("False", done),
            ("Restarts", "3 (20m ago)"),
            Some("3 (30m ago)"),
        ),
        (
            &JOBS,
            json!({"startTime": before(-5).to_string()}),
            ("Duration", "<invalid>"),
            Some("9m55s"),
        ),
        (&JOBS, started, ("Duration", "20m"), Some("30m")),
        (&JOBS, finished, ("Duration", "20m"), Some("20m")),
    ] {
        assert_eq!(later(kind, status, cell).as_deref(), expected, "{cell:?}");
    }
}

#[test]
fn objects_come_back_as_they_went_in_before_and_after_the_dictionary() {
    let mut packer = Packer::default();
    let text = |number: usize| {
        format!(
            "{number} é {}",
            Vec::from_iter(0..1000)
                .iter()
                .map(|number| (number * 7919 % 1009).to_string())
                .collect::<String>()
        )
    };
    let packed: Vec<_> = (0..400)
        .map(|number| packer.pack(&text(number)).unwrap())
        .collect();
    for (number, packed) in packed.iter().enumerate() {
        assert_eq!(packed.unpack().unwrap(), text(number));
    }
    assert!(packed[399].weight() * 10 < packed[0].weight());

    let (mut packer, texts) = (Packer::default(), (0..40).map(text).collect::<Vec<_>>());
    packer.preview(&texts.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(packer.pack(&texts[0]).unwrap().weight() * 10 < packed[0].weight());
}

struct ByTier;

impl Sorter for ByTier {
    fn key(&self, entry: &Entry, _: &Heading) -> SortKey {
        entry.label("tier").map_or(SortKey::Missing, SortKey::text)
    }

    fn index_name(&self, _: &[Column]) -> Option<String> {
        Some("tier".into())
    }
}

fn pod(key: &str, tier: Option<&str>) -> Arc<Entry> {
    let labels = tier.map(|tier| json!({"tier": tier, "tiers": "other"}));
    entry(
        &PODS,
        key,
        json!({"metadata": {"labels": labels}}),
        &[],
        &mut Packer::default(),
    )
    .into()
}

fn selection(namespace: &str, labels: &str) -> Selection {
    let selectors = Selectors {
        namespace: namespace.into(),
        labels: labels.into(),
        ..Default::default()
    };
    Selection::parse(&PODS, &selectors).unwrap()
}

/// The keys of every page.
fn page_through(
    store: &mut Store,
    selection: &Selection,
    is_sorted: bool,
    limit: usize,
) -> Vec<String> {
    let order = is_sorted.then(|| Arc::new(ByTier) as Arc<dyn Sorter>);
    let (mut window, mut keys) = (
        Window {
            order,
            after: None,
            limit,
            view: View::Full,
        },
        Vec::new(),
    );
    loop {
        if store.wants_index(selection, &window) {
            store.add_index(selection, &window);
        }
        let sort = || {
            Index::of(
                &store.selected(selection),
                Arc::new(ByTier),
                store.heading.clone(),
            )
        };
        let mut picked = store
            .pick(selection, &window)
            .unwrap_or_else(|| sort().pick(selection, &window));
        keys.extend(picked.entries.iter().map(|entry| entry.key.to_string()));
        let Some(last) = picked.entries.last() else {
            return keys;
        };
        window.after = Some((
            picked.values.pop().unwrap_or(SortKey::Missing),
            last.key.clone(),
        ));
    }
}

#[test]
fn indexes_never_push_objects_out_and_all_memory_returns_to_the_budget() {
    let keys: Vec<_> = (10..40).map(|number| format!("a/{number}")).collect();
    let size = keys.len() * pod(&keys[0], Some("web")).weight();
    let budgets = Budgets::of(size / 3 * 4);
    let mut store = Store::new(Heading::default(), &budgets);
    for key in &keys {
        store.put(pod(key, Some("web")));
        for is_sorted in [false, true] {
            assert_eq!(
                page_through(&mut store, &selection("", "tier=web"), is_sorted, 9).last(),
                Some(key)
            );
        }
        assert!(store.settle_up(0));
    }
    store.put(pod("a/40", Some("web")));
    assert!(!store.settle_up(0));
    drop(store);
    for (budget, whole) in [(budgets.objects, size), (budgets.indexes, size / 3)] {
        assert!(budget.empty_share().resize(whole) && !budget.empty_share().resize(whole + 1));
    }
}

type TestOfTier = fn(Option<&str>) -> bool;

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, cases: 64, ..Config::default() })]

    #[test]
    fn an_index_that_lives_through_changes_picks_what_a_plain_filter_would(
        changes in prop::collection::vec((
            select(vec!["a/x", "a/x-1", "a/y", "a-b/x", "a-b/z", "ab/x", "b/x"]),
            prop::option::weighted(0.75, select(vec![Some("web"), Some("db"), Some(""), None])),
        ), 1..25),
        namespace in select(vec!["", "a", "a-b", "c"]),
        limit in 1..4_usize,
        memory in select(vec![0, 6000, 1 << 20]),
    ) {
        let selectors: [(&str, TestOfTier); 5] = [
            ("", |_| true),
            ("tier=web", |tier| tier == Some("web")),
            ("tier=", |tier| tier == Some("")),
            ("tier notin (web,db)", |tier| !matches!(tier, Some("web" | "db"))),
            ("!tier", |tier| tier.is_none()),
        ];
        let (mut store, mut model) = (Store::new(Heading::default(), &Budgets::of(memory)), BTreeMap::new());
        for (key, change) in changes {
            match change {
                Some(tier) => _ = (store.put(pod(key, tier)), model.insert(key, tier)),
                None => _ = (store.delete(key), model.remove(key)),
            }
            for (labels, holds) in selectors {
                let is_in = |key: &str| namespace.is_empty() || key.split('/').next() == Some(namespace);
                let mut expected: Vec<_> = model.keys().copied().filter(|key| is_in(key) && holds(model[key])).collect();
                prop_assert_eq!(page_through(&mut store, &selection(namespace, labels), false, limit), expected.clone());
                expected.sort_by_key(|key| (model[key].is_none(), model[key]));
                prop_assert_eq!(page_through(&mut store, &selection(namespace, labels), true, limit), expected);
            }
        }
    }
}
