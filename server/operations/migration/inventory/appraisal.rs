//! Makes apps of one namespace's objects, and asks a migration's own planner what adopting each would find.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Adoption, App, AppOwner, CreateMigrationRequest, Finding};
use model::adoption;
use model::cluster::Cluster;
use model::finding::Code;
use model::key::Key;
use model::kinds::{AUTOSCALERS, WORKLOADS};
use model::markers::{KUBEFED_MANAGED, is_managed};
use model::object::Object;
use model::resource_type::ResourceType;
use model::snapshot::Snapshot;
use model::{dependencies, services};
use serde_json::{Value, json};

use super::variants::variants;
use crate::base::error::Result;
use crate::cache::Listed;
use crate::operations::migration::planner::{self, Graph};
use crate::operations::migration::skips::{self, Skip};
use crate::operations::migration::source::Source;
use crate::operations::migration::survey::Survey;
use crate::operations::migration::templating::Templating;

/// The kinds that a request's `related` brings along, under its words for them.
const RELATED: [(&str, &str); 4] = [
    ("Service", "services"),
    ("Ingress", "ingresses"),
    ("HorizontalPodAutoscaler", "autoscalers"),
    ("PodDisruptionBudget", "budgets"),
];

/// What a member has in one namespace, of each type that could be listed.
pub struct Holdings {
    pub cluster: Arc<Cluster>,
    pub objects: Vec<(ResourceType, Vec<Listed>)>,
}

/// Whether a workload is an app of its own, which a CronJob's Job is not.
pub fn is_head(workload: &Listed) -> bool {
    workload.controller().and_then(|it| it.split(' ').nth(1)) != Some("CronJob")
}

pub fn appraise(holdings: &[Holdings]) -> Result<BTreeMap<Key, App>> {
    let sources = holdings.iter().map(source).collect::<Result<Vec<_>>>()?;
    let graphs = Vec::from_iter(sources.chunks(1).map(Graph::of));
    let mut snapshot = Snapshot::default();
    // The planner reads no more of a Cluster than this, and each app would copy the rest.
    for holding in holdings {
        let mut cluster = Value::clone(&holding.cluster);
        cluster.discard("/status/apiEnablements");
        cluster.discard("/metadata/managedFields");
        snapshot
            .clusters
            .insert(holding.cluster.name().to_owned(), Cluster::parse(cluster)?);
    }
    let heads: BTreeSet<_> = sources.iter().flat_map(|source| &source.roots).collect();
    let app = |head: &Key| {
        let running =
            || (0..sources.len()).filter(|place| sources[*place].objects.contains_key(head));
        let led_to = Vec::from_iter(running().map(|place| graphs[place].followers(head)));
        let mut keys = BTreeSet::new();
        for (place, followers) in running().zip(&led_to) {
            keys.extend(followers.iter().copied().cloned());
            for key in followers.iter().copied().chain([head]) {
                keys.extend(dependencies::of(&sources[place].objects[key]).into_keys());
            }
        }
        let part = |(place, followers): (usize, &Vec<&Key>)| {
            let cluster = snapshot.clusters[holdings[place].cluster.name()].clone();
            part_of(
                &sources[place],
                &holdings[place],
                cluster,
                head,
                (followers, &keys),
            )
        };
        let survey = Survey {
            sources: running().zip(&led_to).map(part).collect(),
            ..Survey::default()
        };
        (head.clone(), app(head, keys, &survey, &snapshot))
    };
    Ok(heads.into_iter().map(app).collect())
}

/// Nothing is skipped yet, so that whatever a workload leads to is found.
fn source(holdings: &Holdings) -> Result<Source> {
    let mut source = Source::default();
    for (kind, found) in &holdings.objects {
        let is_workload = WORKLOADS
            .iter()
            .any(|workload| workload.is_version_of(kind));
        for listed in found
            .iter()
            .filter(|listed| !is_workload || is_head(listed))
        {
            let object = listed.parse()?;
            source
                .roots
                .extend(is_workload.then(|| Key::of(kind, &object)));
            source.objects.insert(Key::of(kind, &object), object);
        }
    }
    Ok(source)
}

/// What a migration of one app would read in a member. `wanted` is what the workload leads to in any member.
fn part_of(
    whole: &Source,
    holdings: &Holdings,
    cluster: Cluster,
    head: &Key,
    (followers, wanted): (&[&Key], &BTreeSet<Key>),
) -> Source {
    let mut part = Source {
        cluster,
        roots: vec![head.clone()],
        ..Source::default()
    };
    for key in followers.iter().copied().chain([head]) {
        let live = &whole.objects[key];
        let makers = skips::maker_type(live)
            .map(|kind| whole.objects.iter().filter(|(key, _)| key.is(kind)));
        let makers = Vec::from_iter(makers.into_iter().flatten().map(|(_, maker)| maker.clone()));
        part.skips
            .extend(Skip::of(live, &makers, key == head).map(|skip| (key.clone(), skip)));
        part.autoscalers
            .extend(key.is(&AUTOSCALERS).then(|| live.clone()));
        part.objects.insert(key.clone(), live.clone());
    }
    let was_listed = |key: &&Key| holdings.objects.iter().any(|(kind, _)| key.is(kind));
    for key in wanted.iter().filter(was_listed) {
        match whole.objects.get(key) {
            None => drop(part.absent.insert(key.clone())),
            // Only another member's workload leads to it, so here it is compared and not adopted.
            Some(live) if !part.objects.contains_key(key) => {
                part.skips.insert(key.clone(), Skip::Excluded);
                part.objects.insert(key.clone(), live.clone());
            }
            Some(_) => {}
        }
    }
    part
}

fn app(head: &Key, mut companions: BTreeSet<Key>, survey: &Survey, snapshot: &Snapshot) -> App {
    let sources = &survey.sources;
    let is_nowhere = |key: &Key| sources.iter().all(|source| source.absent.contains(key));
    let is_generated = |key: &Key| {
        sources
            .iter()
            .any(|source| matches!(source.skips.get(key), Some(Skip::Generated(_))))
    };
    companions.retain(|key| !is_nowhere(key) && !is_generated(key));
    let is_unread = |key: &&Key| {
        sources
            .iter()
            .any(|it| !it.objects.contains_key(*key) && !it.absent.contains(*key))
    };
    let names = |wanted: &dyn Fn(&Source) -> bool| {
        Vec::from_iter(
            sources
                .iter()
                .filter(|it| wanted(it))
                .map(|it| it.name().to_owned()),
        )
    };
    let unmanaged_in = names(&|source| !is_managed(&source.objects[head]));
    let adoptable = names(&|source| !source.skips.contains_key(head));
    let variants = Vec::from_iter(
        [head]
            .into_iter()
            .chain(&companions)
            .flat_map(|key| variants(key, sources)),
    );
    let owners = owners(head, sources);
    let is_federated = owners.iter().any(|owner| owner.tool == KUBEFED);
    App {
        object: Some(head.reference()),
        clusters: names(&|_| true),
        managed: unmanaged_in.is_empty(),
        unmanaged_in,
        alike: variants.is_empty(),
        variants,
        not_compared: companions
            .iter()
            .filter(is_unread)
            .filter(|_| sources.len() > 1)
            .map(Key::reference)
            .collect(),
        owners,
        findings: if adoptable.is_empty() {
            Vec::new()
        } else {
            findings(head, survey, snapshot, is_federated)
        },
        adoption: (!adoptable.is_empty())
            .then(|| adoption(head, &companions, &adoptable, is_federated)),
        companions: companions.iter().map(Key::reference).collect(),
    }
}

const KUBEFED: &str = "KubeFed";

fn owners(head: &Key, sources: &[Source]) -> Vec<AppOwner> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for source in sources {
        let live = &source.objects[head];
        let tool = adoption::tool(live).map(|tool| (tool.name(), tool.release_of(live).to_owned()));
        let kubefed = (live.label(KUBEFED_MANAGED) == "true").then(|| (KUBEFED, String::new()));
        let operator = live.items("/metadata/ownerReferences").first();
        let operator = operator.map(|owner| {
            (
                "operator",
                format!("{} {}", owner.kind(), owner.text("/name")),
            )
        });
        for owner in [tool, kubefed, operator].into_iter().flatten() {
            found
                .entry(owner)
                .or_default()
                .push(source.name().to_owned());
        }
    }
    let show = |((tool, name), clusters): ((&str, String), _)| AppOwner {
        tool: tool.to_owned(),
        name,
        clusters,
    };
    found.into_iter().map(show).collect()
}

/// Those of a dry run on an empty control plane. A hand-over is what mends KubeFed's hold.
fn findings(head: &Key, survey: &Survey, snapshot: &Snapshot, is_federated: bool) -> Vec<Finding> {
    let request = CreateMigrationRequest {
        namespace: head.namespace.clone(),
        ..CreateMigrationRequest::default()
    };
    let outline = planner::outline(survey, snapshot, &request);
    let mut findings = outline.findings;
    for item in outline.groups.iter().flat_map(|group| &group.items) {
        let copies = survey
            .sources
            .iter()
            .filter(|source| !source.skips.contains_key(&item.key));
        let mut templating = Templating::new(
            item,
            copies
                .filter_map(|source| source.objects.get(&item.key))
                .collect(),
            snapshot,
        );
        let stored = templating.as_stored(&templating.template(), None);
        templating.overrides(&services::with_unknown_ports(&stored));
        findings.extend(templating.findings);
    }
    findings.retain(|finding| !is_federated || finding.code != Code::KubefedManaged.name());
    findings
}

fn adoption(
    head: &Key,
    companions: &BTreeSet<Key>,
    clusters: &[String],
    is_federated: bool,
) -> Adoption {
    let name = |key: &Key| json!({"type": key.kind.group_name(), "name": key.name});
    let mut request = json!({"namespace": head.namespace, "resources": [name(head)]});
    if !is_federated {
        let related = RELATED
            .iter()
            .filter(|(kind, _)| companions.iter().any(|key| key.kind.kind == *kind));
        request["related"] = related.map(|(_, word)| *word).collect();
        request["clusters"] = clusters.into();
    }
    Adoption {
        path: if is_federated {
            "/v1/kubefed/migrations"
        } else {
            "/v1/migrations"
        }
        .to_owned(),
        request: Some(Json::from(&request)),
    }
}
