//! Which object leads to which, across all the members.

use std::collections::{BTreeMap, BTreeSet};

use model::dependencies::{self, pod_spec};
use model::key::Key;
use model::related::Belongings;

use crate::operations::migration::source::Source;

#[derive(Default)]
pub struct Graph<'a> {
    /// What an object refers to, and then what belongs to it.
    edges: BTreeMap<&'a Key, Vec<&'a Key>>,
    parents: BTreeMap<&'a Key, &'a Key>,
    /// The workloads, and then whatever else nothing leads to, in the request's order.
    heads: Vec<&'a Key>,
    /// How many heads lead to an object.
    owners: BTreeMap<&'a Key, usize>,
    selected: BTreeSet<&'a Key>,
}

impl<'a> Graph<'a> {
    pub fn of(sources: &'a [Source]) -> Self {
        let mut graph = Self::default();
        let mut roots = Vec::new();
        let mut workloads = BTreeSet::new();
        for source in sources {
            roots.extend(
                source
                    .roots
                    .iter()
                    .filter(|key| source.objects.contains_key(key) && graph.selected.insert(key)),
            );
            let reached = || {
                source
                    .objects
                    .iter()
                    .filter(|(key, _)| source.leads_on(key))
            };
            let belongings = Belongings::among(reached());
            for (key, live) in reached() {
                workloads.extend(pod_spec(live).map(|_| key));
                let referred = dependencies::of(live).into_keys().chain([key.definition()]);
                let referred =
                    referred.filter_map(|key| Some(source.objects.get_key_value(&key)?.0));
                for child in referred.chain(belongings.of(live)) {
                    graph.edges.entry(key).or_default().push(child);
                    graph.parents.entry(child).or_insert(key);
                }
            }
        }
        graph.heads = roots
            .into_iter()
            .filter(|key| !graph.parents.contains_key(key))
            .collect();
        graph.heads.sort_by_key(|key| !workloads.contains(key));
        for key in graph
            .heads
            .iter()
            .flat_map(|head| graph.followers(head))
            .collect::<Vec<_>>()
        {
            *graph.owners.entry(key).or_default() += 1;
        }
        graph
    }

    /// Every object, each head before all that it leads to.
    pub fn keys(&self) -> Vec<&'a Key> {
        let followers = self.heads.iter().flat_map(|head| self.followers(head));
        self.heads
            .iter()
            .copied()
            .chain(followers)
            .chain(self.parents.keys().copied())
            .collect()
    }

    /// What `leader` leads to and no other head does.
    pub fn own_followers(&self, leader: &Key) -> Vec<&'a Key> {
        let mut followers = self.followers(leader);
        followers.retain(|key| self.owners.get(key) == Some(&1));
        followers
    }

    /// The object that brings `key` along, unless the request selects it itself.
    pub fn brought_by(&self, key: &Key) -> Option<&'a Key> {
        self.parents
            .get(key)
            .copied()
            .filter(|_| !self.selected.contains(key))
    }

    /// All that `leader` leads to, nearest first.
    pub fn followers(&self, leader: &Key) -> Vec<&'a Key> {
        let mut found = Vec::new();
        let mut seen = BTreeSet::from([leader]);
        let mut parent = Some(leader);
        let mut next = 0;
        while let Some(key) = parent {
            found.extend(
                self.edges
                    .get(key)
                    .into_iter()
                    .flatten()
                    .filter(|child| seen.insert(child)),
            );
            parent = found.get(next).copied();
            next += 1;
        }
        found
    }
}
