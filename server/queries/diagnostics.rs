//! Tries what the gateway and a caller need, and writes the RBAC for what is missing.
//!
//! Each refusal becomes a rule, and `rbac` prints those as roles and bindings.

mod rbac;

use std::time::Duration;

use futures::future::join_all;
use karmada_gateway_proto::v1::{Check, CheckState, DiagnoseRequest, Diagnosis, Role};
use model::CONTROL_PLANE;
use model::cluster::Cluster;
use model::kinds::{PODS, PROPAGATION_POLICIES};
use model::object::Object;
use model::release::KarmadaRelease;
use model::resource_type::ResourceType;
use model::text::some_of;
use serde_json::Value;

use self::rbac::Missing;
use super::roles::{Place, ScopedRole};
use crate::auth::{Authenticator, Caller};
use crate::base::error::{Error, Reason, Result};
use crate::cache;

use crate::fleet::{self, Api, ApiPath, Fleet, Right, media};

/// What has been found so far.
#[derive(Default)]
pub struct Findings {
    checks: Vec<Check>,
    missing: Missing,
}

impl Findings {
    pub fn add(
        &mut self,
        name: &str,
        cluster: &str,
        state: CheckState,
        message: impl Into<String>,
    ) {
        self.checks.push(Check {
            name: name.to_owned(),
            cluster: cluster.to_owned(),
            state: state.into(),
            message: message.into(),
        });
    }

    /// Something that must hold: what was found, or why it does not.
    pub fn require(&mut self, name: &str, cluster: &str, outcome: Result<String, String>) {
        match outcome {
            Ok(found) => self.add(name, cluster, CheckState::Ok, found),
            Err(fault) => self.add(name, cluster, CheckState::Failed, fault),
        }
    }

    pub async fn add_issuers(&mut self, authenticator: &Authenticator) {
        for (issuer, fault) in authenticator.issuer_faults().await {
            let fault = fault.map(|fault| format!("the keys of {issuer} cannot be read: {fault}"));
            self.require(
                "issuer",
                "",
                fault.map_or(Ok(format!("the keys of {issuer} are read")), Err),
            );
        }
    }

    /// It tests the way of `caller` to the members that the `viewer` of the answer may know.
    pub async fn add_fleet(
        &mut self,
        fleet: &Fleet,
        cache: &cache::Options,
        (caller, viewer): (&Caller, &Caller),
        request: &DiagnoseRequest,
    ) -> Result<()> {
        let has_role = request.role() != Role::Unspecified
            || !request.namespace.is_empty()
            || !request.resources.is_empty();
        let role = has_role
            .then(|| ScopedRole::new(request.role(), &request.namespace, &request.resources));
        let probe = Probe {
            role: role.transpose()?,
            fleet,
            cache,
            caller,
            deadline: fleet::deadline(request.timeout)?,
        };
        if let Err(error) = probe.control_plane(self).await {
            self.require("control plane", CONTROL_PLANE, Err(error.detail));
            return Ok(());
        }
        let (members, mut hidden) = match fleet
            .visible_members(viewer, probe.deadline, &request.clusters)
            .await
        {
            Err(error) if !error.reason.is_transient() => return Err(error),
            // The check of the right to list them has said why.
            listed => listed.unwrap_or_default(),
        };
        if members.is_empty()
            && hidden.is_empty()
            && fleet
                .sight(viewer)
                .await
                .is_ok_and(|sight| sight.is_empty())
        {
            hidden.push(String::new());
        }
        for name in hidden {
            let refusal =
                fleet::out_of_reach(caller, if name.is_empty() { "any member" } else { &name });
            self.require("member", &name, Err(refusal.detail));
            self.missing.grant_proxy(caller);
        }
        for found in join_all(members.iter().map(|member| probe.member(member))).await {
            self.checks.extend(found.checks);
            self.missing.absorb(found.missing);
        }
        Ok(())
    }

    pub fn into_diagnosis(self) -> Result<Diagnosis> {
        Ok(Diagnosis {
            ok: self
                .checks
                .iter()
                .all(|check| check.state() != CheckState::Failed),
            checks: self.checks,
            fixes: self.missing.into_fixes()?,
        })
    }
}

struct Probe<'a> {
    fleet: &'a Fleet,
    cache: &'a cache::Options,
    caller: &'a Caller,
    deadline: Duration,
    /// The work that the caller must be able to do.
    role: Option<ScopedRole>,
}

async fn version(api: &Api) -> Result<String> {
    let version: Value = api
        .fetch(&ApiPath::fixed("/version"), media::JSON)
        .await?
        .parse()?;
    Ok(format!(
        "it answers, as Kubernetes {}",
        version.text("/gitVersion")
    ))
}

impl Probe<'_> {
    fn paced(&self, api: Api) -> Api {
        api.with_timeout(self.deadline).charged_to(self.caller)
    }
    async fn control_plane(&self, found: &mut Findings) -> Result<()> {
        let own = self.fleet.own_identity();
        let on_plane = |caller| self.paced(self.fleet.control_plane(caller));
        let plane = on_plane(own);
        found.require("control plane", CONTROL_PLANE, Ok(version(&plane).await?));

        let kind = &PROPAGATION_POLICIES;
        let served = plane
            .catalog()
            .await?
            .find_kind(&kind.api_version, &kind.kind)
            .map(|_| format!("it serves {}", kind.kind));
        found.require(
            "propagation",
            CONTROL_PLANE,
            served.ok_or_else(|| {
                format!(
                    "it does not serve {}, so nothing can be migrated or paused",
                    kind.kind
                )
            }),
        );
        let oldest = KarmadaRelease::OLDEST_SUPPORTED;
        let release = match self.fleet.release().await? {
            Some(release) if release < oldest => Err(format!(
                "it runs Karmada {release}, where most jobs are refused; upgrade it to {oldest} or later"
            )),
            Some(release) => Ok(format!("it runs Karmada {release}")),
            None => Ok(format!(
                "it does not tell its release, and is taken for Karmada {oldest} or later"
            )),
        };
        found.require("release", CONTROL_PLANE, release);

        // The right may be limited to some names, which only a trial as the caller can show.
        let can_be_caller =
            self.caller.impersonated && version(&on_plane(self.caller)).await.is_ok();
        let mut rights = ScopedRole::GATEWAY.rights(Place::Karmada)?;
        rights.retain(|right| !can_be_caller || right.rule().2 != "impersonate");
        let denied = plane.denied(&rights).await?;
        denied
            .iter()
            .for_each(|right| found.missing.grant(CONTROL_PLANE, own, right));
        let denied: Vec<_> = denied.into_iter().map(Right::to_string).collect();
        found.require(
            "own rights",
            CONTROL_PLANE,
            if denied.is_empty() {
                Ok(format!(
                    "{} may list clusters, read Karmada's \
                 policies, bindings and Works, free a Work, and impersonate",
                    own.user
                ))
            } else {
                Err(format!(
                    "{} may not {}; if it may impersonate some names only, check with --user",
                    own.user,
                    denied.join("; ")
                ))
            },
        );
        if let Some(role) = &self.role {
            let outcome = self
                .has_role(
                    role,
                    &on_plane(self.caller),
                    role.rights(Place::Karmada),
                    "karmada",
                )
                .await;
            found.require("role", CONTROL_PLANE, outcome);
        }
        Ok(())
    }

    async fn has_role(
        &self,
        role: &ScopedRole,
        api: &Api,
        rights: Result<Vec<Right>>,
        place: &str,
    ) -> Result<String, String> {
        let user = &self.caller.user;
        let rights = rights.map_err(|error| error.detail)?;
        match api
            .denied(&rights)
            .await
            .map_err(|error| error.detail)?
            .as_slice()
        {
            [] => Ok(format!("{user} has all the rights of {role}")),
            denied => Err(format!(
                "{user} may not {}; apply what `karmada-gateway rbac --for {place}` prints for {role}{}",
                some_of(denied),
                api.remark_on_groups().await
            )),
        }
    }

    async fn has_role_in(&self, role: &ScopedRole, member: &Api) -> Result<String, String> {
        let plane = self.paced(self.fleet.control_plane(self.caller));
        self.has_role(
            role,
            &plane,
            role.rights_to_reach(member.cluster()),
            "karmada",
        )
        .await?;
        self.has_role(role, member, role.rights(Place::Member), "member")
            .await
    }

    async fn member(&self, member: &Cluster) -> Findings {
        let name = member.name();
        let mut found = Findings::default();
        if let Some(why) = member.unreadiness() {
            found.require(
                "ready",
                name,
                Err(format!("Karmada reports it as not ready: {why}")),
            );
            return found;
        }
        let api = |caller| self.paced(self.fleet.member(caller, name));
        let as_caller = api(self.caller);
        let as_gateway = api(self.fleet.own_identity());
        match version(&as_caller).await {
            Ok(answer) => {
                found.require("member", name, Ok(answer));
                self.caller_in(&as_caller, &mut found).await;
            }
            // The gateway's own identity needs the members only for its cache.
            Err(error) if error.reason == Reason::Forbidden && !self.caller.impersonated => {}
            Err(error) => {
                if error.reason == Reason::Forbidden {
                    found.missing.grant_proxy(self.caller);
                }
                found.require("member", name, Err(error.detail));
                if error.reason != Reason::Forbidden {
                    return found;
                }
            }
        }
        if self.cache.memory > 0 {
            let (state, message) = match self.uncacheable(&as_gateway, &mut found.missing).await {
                Ok(types) if types.is_empty() => (
                    CheckState::Ok,
                    "the gateway may list and watch each cached type".into(),
                ),
                Ok(types) => (
                    CheckState::Warning,
                    format!(
                        "the gateway may not list and watch {}, so they are read live",
                        some_of(types)
                    ),
                ),
                Err(error) => (
                    CheckState::Warning,
                    format!(
                        "the gateway cannot reach it as itself, so all is read live: {}",
                        error.detail
                    ),
                ),
            };
            found.add("cache", name, state, message);
        }
        found
    }

    async fn caller_in(&self, api: &Api, found: &mut Findings) {
        let name = api.cluster();
        let user = &self.caller.user;
        if let Some(role) = &self.role {
            found.require("role", name, self.has_role_in(role, api).await);
        } else {
            // Many callers rightly have only some namespaces, so no fix is offered.
            match try_reading(api, &PODS, false).await {
                Ok(()) => found.require("reading", name, Ok(format!("{user} may list all pods"))),
                Err(error) => found.add("reading", name, CheckState::Warning, error.detail),
            }
        }
        match api.resolve("pods.metrics.k8s.io").await {
            Ok(_) => found.require("metrics", name, Ok("it serves metrics.k8s.io".into())),
            Err(error) => found.add(
                "metrics",
                name,
                CheckState::Warning,
                format!("top will lack it: {}", error.detail),
            ),
        }
    }

    /// The cached types that the gateway may not follow in a member.
    async fn uncacheable(&self, api: &Api, missing: &mut Missing) -> Result<Vec<String>> {
        let own = self.fleet.own_identity();
        let refused = |error: &Error| error.reason == Reason::Forbidden;
        let catalog = api.catalog().await.inspect_err(|error| {
            if refused(error) {
                missing.grant_proxy(own);
            }
        })?;
        let kinds = self
            .cache
            .types
            .iter()
            .filter_map(|name| Some(&catalog.find(name)?.resource_type));
        let trials = kinds.map(|kind| async move { (kind, try_reading(api, kind, true).await) });
        let mut types = Vec::new();
        for (kind, trial) in join_all(trials).await {
            match trial {
                Err(error) if refused(&error) => {
                    for verb in ["list", "watch"] {
                        missing.grant(api.cluster(), own, &Right::new(verb, kind, ""));
                    }
                    types.push(kind.plural.to_string());
                }
                other => other?,
            }
        }
        Ok(types)
    }
}

async fn try_reading(api: &Api, kind: &ResourceType, watches: bool) -> Result<()> {
    api.try_reading(kind, ApiPath::collection(kind, "")?, watches)
        .await
}
