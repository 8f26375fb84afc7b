//! What a resume and a rollout share: finding the pauses that a request means, and lifting them.

use karmada_gateway_proto::v1::{Finding, PolicyName, WorkloadName};
use model::CONTROL_PLANE;
use model::finding::FindingCode;
use model::key::{Key, policy_types};
use model::text::some_of;

use super::codes::Code;
use super::holding::{TURN, Writer};
use super::layout::{Instance, Layout};
use super::reach::Reach;
use super::record::Record;
use super::{Backend, request};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::engine::gate::refuse_unaccepted;
use crate::fleet::Right;
use crate::jobs::Context;

/// The fields by which a request names pauses.
pub struct Naming<'a> {
    pub pause_id: &'a str,
    pub target: (&'a Option<PolicyName>, &'a Option<WorkloadName>, bool),
    pub accept: &'a [String],
}

/// Pauses of one target, and where their objects stand.
pub struct Lifting {
    pub records: Vec<Record>,
    pub layout: Layout,
    pub findings: Vec<Finding>,
}

impl Lifting {
    /// Only pauses that hold one of `clusters` count, unless one is named by its id.
    pub async fn find(
        backend: &Backend,
        caller: &Caller,
        naming: Naming<'_>,
        clusters: &Reach,
    ) -> Result<Self> {
        const CHOICES: &str = "pauseId, policy, workload and all";
        Code::check_accept(naming.accept)?;
        let plane = backend.fleet.control_plane(caller);
        let (target, named) = match (naming.pause_id, naming.target) {
            ("", fields) => (request::target(&plane, fields, CHOICES).await?, None),
            (id, (None, None, false)) => {
                let record = backend.record(id).await?;
                (record.terms.target.clone(), Some(record))
            }
            _ => return Err(Error::invalid(format!("give exactly one of {CHOICES}"))),
        };
        // First, so that no answer tells of pauses to a caller who may not lift them.
        let [policies, _] = policy_types(!target.namespace().is_empty());
        plane
            .require(&[Right::new("patch", policies, target.namespace())])
            .await?;
        let layout = Layout::read(&plane, target.namespace()).await?;
        if let Some(record) = named {
            return Ok(Self {
                records: vec![record],
                layout,
                findings: Vec::new(),
            });
        }

        let mut standing: Vec<Record> = backend.store.standing_pauses().await?;
        standing.retain(|it| !it.terms.reach.and(clusters).is_empty());
        let (mut records, others): (Vec<_>, Vec<_>) = standing
            .into_iter()
            .partition(|it| it.terms.target == target);
        if records.is_empty() {
            let covers_it = |record: &&Record| {
                let coverage = &record.terms.coverage;
                target.key().is_some_and(|key| {
                    coverage.policies.contains(key)
                        || coverage.objects.iter().any(|it| it.key == *key)
                })
            };
            let hint = match others.iter().find(covers_it) {
                Some(wider) => format!("it is held by {wider}, which is resumed by that id"),
                None => {
                    "a suspension that was set outside the gateway is lifted by editing its policy"
                        .to_owned()
                }
            };
            return Err(Reason::NotFound.because(format!(
                "there is no pause of {target} in {clusters}; {hint}"
            )));
        }
        let is_own = |record: &Record| record.terms.owner.user == caller.user;
        if records.iter().any(is_own)
            && naming
                .accept
                .iter()
                .all(|code| code != Code::AnothersPause.name())
        {
            records.retain(is_own);
        }
        let findings = Vec::from_iter(records.iter().filter(|it| !is_own(it)).map(|record| {
            Code::AnothersPause.finding(
                CONTROL_PLANE,
                target.key().map(Key::reference),
                format!("this would lift {record}"),
            )
        }));
        refuse_unaccepted(&findings, naming.accept)?;
        Ok(Self {
            records,
            layout,
            findings,
        })
    }

    pub fn ids(&self) -> Vec<String> {
        self.records.iter().map(|it| it.id.clone()).collect()
    }

    pub fn namespace(&self) -> &str {
        self.records
            .first()
            .map_or("", |it| it.terms.target.namespace())
    }

    /// Where any of the pauses holds.
    pub fn reach(&self) -> Reach {
        self.records
            .iter()
            .fold(Reach::NONE, |all, it| all.or(&it.terms.reach))
    }

    pub fn instances(&self, clusters: &Reach) -> Vec<Instance> {
        self.layout.instances(clusters, |key, holding| {
            self.records
                .iter()
                .any(|it| it.terms.coverage.has(key, holding))
        })
    }

    /// What would hold an object even without these pauses.
    pub fn other_holders(&self, (key, cluster): &Instance) -> Option<String> {
        let ledger = self.layout.ledger_of(self.layout.holdings.get(key)?);
        let pauses = ledger
            .pauses_in(cluster)
            .filter(|id| self.records.iter().all(|it| it.id != **id));
        let mut holders = Vec::from_iter(pauses.map(|id| format!("the pause {id}")));
        holders.extend(
            ledger
                .is_external_in(cluster)
                .then(|| "a suspension that was set outside the gateway".to_owned()),
        );
        (!holders.is_empty())
            .then(|| format!("{key} stays held in {cluster}, by {}", some_of(holders)))
    }

    /// Tries the writes, and returns each pause as it would then stand.
    pub async fn rehearse(
        &self,
        backend: &Backend,
        caller: &Caller,
        clusters: &Reach,
    ) -> Result<Vec<Record>> {
        let (plane, members) = (
            backend.fleet.control_plane(caller).rehearsing(true),
            backend.member_names().await?,
        );
        let writer = Writer {
            plane,
            job: None,
            layout: &self.layout,
            members: &members,
        };
        let mut records = self.records.clone();
        for record in &mut records {
            narrow(&writer, record, clusters).await?;
        }
        Ok(records)
    }
}

impl Backend {
    /// Lifts a pause in `clusters`. Its record changes last, so that it stays listed if a write fails.
    pub async fn lift(&self, context: &Context, id: &str, clusters: &Reach) -> Result<()> {
        let lift = async {
            let mut record = self.record(id).await?;
            let (plane, members) = (
                self.fleet.control_plane(&context.caller),
                self.member_names().await?,
            );
            let layout = Layout::read(&plane, record.terms.target.namespace()).await?;
            narrow(
                &Writer {
                    plane,
                    job: Some(context),
                    layout: &layout,
                    members: &members,
                },
                &mut record,
                clusters,
            )
            .await?;
            match record.terms.reach.is_empty() {
                true => self.store.end_pause(id, &record.terms).await,
                false => self.store.put_pause(id, &record.terms, None).await,
            }
        };
        context.exclusively(TURN, lift).await
    }
}

async fn narrow(writer: &Writer<'_>, record: &mut Record, clusters: &Reach) -> Result<()> {
    let (is_freeze, terms) = (record.is_freeze(), &mut record.terms);
    let policies = terms
        .coverage
        .objects
        .iter()
        .filter_map(|it| it.policy.as_ref());
    writer.layout.require_sight_of(policies)?;
    let left = terms.reach.less(clusters);
    // A pause of all clusters is over once it is resumed wherever its objects are.
    let is_over = match left {
        Reach::Only(_) => false,
        Reach::AllBut(_) if is_freeze => left.among(writer.members).is_empty(),
        Reach::AllBut(_) => {
            let placed = writer
                .layout
                .instances(&Reach::ALL, |key, holding| terms.coverage.has(key, holding));
            !placed.is_empty() && placed.iter().all(|(_, cluster)| !left.has(cluster))
        }
    };
    terms.reach = if is_over { Reach::NONE } else { left };
    writer.lift(&record.id, &terms.reach).await
}
