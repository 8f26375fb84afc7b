//! Joins a cluster in Push mode. It is no job, because a job would have to store the kubeconfig.

use karmada_gateway_proto::v1::{Finding, JoinClusterRequest, JoinClusterResponse};
use model::finding::Code;
use model::kinds::{CLUSTERS, NAMESPACES, SECRETS};
use model::object::Object;
use model::text::some_of;
use model::{CONTROL_PLANE, labels};
use serde_json::{Value, json};

use super::Clusters;
use super::enrolment::{self, Created, NAMESPACE};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::wait::wait;
use crate::fleet::{self, Api, Edit, JoiningCluster, Right, Writer};
use crate::queries::clusters::summarize;

const MAX_NAME: usize = 48;

impl Clusters {
    pub async fn join(
        &self,
        caller: &Caller,
        request: JoinClusterRequest,
    ) -> Result<JoinClusterResponse> {
        if request.dry_run {
            return self.join_to_the_end(caller, &request).await;
        }
        // A task of its own, so that a caller who hangs up cannot leave a join half done.
        let clusters = self.clone();
        let caller = caller.clone();
        tokio::spawn(async move { clusters.join_to_the_end(&caller, &request).await })
            .await
            .map_err(Error::internal)?
    }

    async fn join_to_the_end(
        &self,
        caller: &Caller,
        request: &JoinClusterRequest,
    ) -> Result<JoinClusterResponse> {
        let name = &request.name;
        let mut plan = self.engine.plan(caller, request).await?;
        let plane = plan.reader.plane.clone();
        let secrets =
            ["get", "create", "patch", "delete"].map(|verb| Right::new(verb, &SECRETS, NAMESPACE));
        plane
            .require(
                &[
                    &["create", "get"].map(|verb| Right::new(verb, &CLUSTERS, ""))[..],
                    &secrets,
                ]
                .concat(),
            )
            .await?;
        let timeout = fleet::wait_timeout(request.timeout)?;
        if name.len() > MAX_NAME || !labels::is_dns_label(name) || name == "impersonator" {
            return Err(Error::invalid(format!(
                "name must be at most {MAX_NAME} lower-case letters and \
                 digits, with hyphens between them, and not \"impersonator\""
            )));
        }
        let joining = JoiningCluster::read(&request.kubeconfig, &request.context)?;
        self.require_new(name, None).await?;
        let member = joining.connect(name, &self.endpoints).await?;
        let id = member
            .get(&NAMESPACES, "", "kube-system")
            .await?
            .uid()
            .to_owned();
        self.require_new(name, Some(&id)).await?;

        let manifest = cluster(request, &joining, &id);
        let tried = plan.writer.create(&CLUSTERS, &manifest).await?;
        check_enrolment(&member, name).await?;
        plan.reader.joining = Some(member.clone());
        if let Err(error) = plan.reader.require_sight_of("").await {
            let message = format!(
                "you cannot be shown all that Karmada would send there, or overwrite: {error}"
            );
            plan.findings
                .push(Code::ArrivalsUnknown.finding(CONTROL_PLANE, None, message));
        }
        if joining.skips_verification() {
            let message = "the kubeconfig skips TLS verification, and so \
                 would Karmada, with a token of full rights"
                .to_owned();
            plan.findings
                .push(Code::InsecureEndpoint.finding(name, None, message));
        }
        let stale = self.stale_secrets(&plane, name, &mut plan.findings).await?;
        let review = plan.review().await?;
        let mut response = JoinClusterResponse {
            cluster: Some(summarize(&tried)),
            ..review.answer()
        };
        let Some(plane) = review.approve(&response)? else {
            return Ok(response);
        };
        let stored = self
            .enrol(&plane, &plane.on(member), &manifest, &stale)
            .await?;
        tracing::info!(cluster = name, user = caller.user, "joined");
        response.findings.extend(own_secrets(&plane, &stored).await);
        let is_ready = |cluster: &Value| cluster.has_condition("Ready", "True");
        let waited = wait(timeout, || plane.get(&CLUSTERS, "", name), is_ready).await;
        let cluster = summarize(&waited.map_or(stored, |waited| waited.seen));
        if !cluster.ready {
            let message = format!(
                "{name} is joined, but Karmada does not report it as ready ({}); it must be able to reach {}",
                cluster.message, cluster.endpoint
            );
            response
                .findings
                .push(Code::NotReadyYet.finding(name, None, message));
        }
        Ok(JoinClusterResponse {
            cluster: Some(cluster),
            ..response
        })
    }

    async fn require_new(&self, name: &str, id: Option<&str>) -> Result<()> {
        let members = self.engine.backend.fleet.members().await?;
        let detail = match members
            .iter()
            .find(|member| member.name() == name || Some(member.text("/spec/id")) == id)
        {
            None => return Ok(()),
            Some(member) if member.name() == name => {
                format!("Karmada has a member called {name} already")
            }
            Some(member) => format!("that cluster is a member already, as {}", member.name()),
        };
        Err(Reason::AlreadyExists.because(detail))
    }

    /// Karmada would go on using the token in one of these.
    async fn stale_secrets(
        &self,
        plane: &Api,
        name: &str,
        findings: &mut Vec<Finding>,
    ) -> Result<Vec<Value>> {
        let members = self.engine.backend.fleet.members().await?;
        let mut stale = Vec::new();
        for key in enrolment::secrets(name) {
            let Some(secret) = plane.lookup(&key).await? else {
                continue;
            };
            let (code, message) = match members
                .iter()
                .find(|member| member.secrets().contains(&key))
            {
                Some(user) => (
                    Code::SharedCredentials,
                    format!(
                        "{key} belongs to the member {}; choose another name",
                        user.name()
                    ),
                ),
                None => (
                    Code::StaleSecret,
                    format!(
                        "{key} is left from an earlier join, or another is under way; if accepted, it is replaced"
                    ),
                ),
            };
            findings.push(code.finding(CONTROL_PLANE, Some(key.reference()), message));
            stale.push(secret);
        }
        Ok(stale)
    }

    /// The Cluster comes last. Once it exists Karmada may deliver, and deleting it could delete workloads.
    async fn enrol(
        &self,
        plane: &Writer,
        member: &Writer,
        cluster: &Value,
        stale: &[Value],
    ) -> Result<Value> {
        let name = cluster.name();
        let id = cluster.text("/spec/id");
        let _turn = self.joining.lock().await;
        self.require_new(name, Some(id)).await?;
        let mut created = Created::default();
        let attempt = async {
            for manifest in enrolment::in_member(name) {
                created.ensure(member, &manifest).await?;
            }
            let credentials = enrolment::credentials(member, name).await?;
            // Other members' Secrets will be in it, so it is never taken back.
            match Created::default()
                .ensure(plane, &enrolment::namespace())
                .await
            {
                Err(error)
                    if !matches!(error.reason, Reason::Forbidden | Reason::AlreadyExists) =>
                {
                    return Err(error);
                }
                _ => {}
            }
            for secret in stale {
                plane.delete_same(&SECRETS, secret).await?;
            }
            for secret in &credentials {
                created.create(plane, secret).await?;
            }
            self.require_new(name, Some(id)).await?;
            plane.create(&CLUSTERS, cluster).await
        };
        let mut error = match attempt.await {
            Ok(stored) => return Ok(stored),
            Err(error) => error,
        };
        let members = self.engine.backend.fleet.members().await;
        error.detail += &match members.map(|members| {
            members
                .into_iter()
                .find(|member| member["spec"]["id"] == id)
        }) {
            // Only the answer was lost.
            Ok(Some(stored)) if stored.name() == name && error.reason.is_transient() => {
                return Ok(Value::clone(&stored));
            }
            Ok(None) => match created.take_back().await {
                left if left.is_empty() => "; all that the join had made is removed".to_owned(),
                left => format!("; remove by hand what the join had made: {}", some_of(left)),
            },
            _ => format!(
                "; the cluster may be a member, so the accounts in its namespace {NAMESPACE} are left"
            ),
        };
        Err(error)
    }
}

fn cluster(request: &JoinClusterRequest, joining: &JoiningCluster, id: &str) -> Value {
    let [own, impersonator] = enrolment::secrets(&request.name)
        .map(|key| json!({"namespace": key.namespace, "name": key.name}));
    let mut cluster = CLUSTERS.stub("", &request.name);
    cluster["metadata"]["labels"] = json!(request.labels);
    cluster["spec"] = json!({
        "id": id, "syncMode": "Push", "apiEndpoint": joining.server(), "secretRef": own, "impersonatorSecretRef": impersonator,
        "insecureSkipTLSVerification": joining.skips_verification(), "proxyURL": joining.proxy_url(),
        "provider": request.provider, "region": request.region, "zones": request.zones,
    });
    cluster
}

/// What lies in a namespace that does not exist yet cannot be tried, so the right to create it is asked.
async fn check_enrolment(member: &Api, name: &str) -> Result<()> {
    let mut rights = vec![Right::new("get", &SECRETS, NAMESPACE)];
    for (key, object) in enrolment::in_member(name) {
        rights.push(Right::new("create", &key.kind, &key.namespace));
        if object["rules"].is_array() && member.lookup(&key).await?.is_none() {
            member.dry_run().create(&key.kind, &object).await?;
        }
    }
    rights.sort();
    rights.dedup();
    member.require(&rights).await
}

/// Makes the Cluster own its Secrets, so that they are deleted with it.
async fn own_secrets(plane: &Writer, cluster: &Value) -> Option<Finding> {
    let patch = json!({"metadata": {"ownerReferences": [cluster.as_owner()]}});
    for key in enrolment::secrets(cluster.name()) {
        if let Err(error) = plane
            .write(&key.kind, key.place(), Edit::MERGE, &patch)
            .await
        {
            let message =
                format!("{key} will outlast the Cluster, unless the gateway unjoins it: {error}");
            return Some(Code::SecretsUnowned.finding(
                CONTROL_PLANE,
                Some(key.reference()),
                message,
            ));
        }
    }
    None
}
