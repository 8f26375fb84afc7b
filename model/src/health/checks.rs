//! How a rollout tells that each of its objects is healthy. It learns that from how they look before their release.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::Finding;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Health, has_signal, is_dated, of, with_verdict};
use crate::CONTROL_PLANE;
use crate::finding::Code;
use crate::key::{Instance, Key};
use crate::names::is_built_in;
use crate::object::Object;
use crate::snapshot::Snapshot;
use crate::work::Work;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Checks {
    /// The custom resources whose controllers report on them, so that no status means no controller yet.
    reporting: BTreeSet<Key>,
    /// The objects for whose kind Karmada has been given a health check.
    interpreted: BTreeSet<Key>,
    /// What Karmada found unhealthy before the release, such as an Ingress that never gets an address.
    excused: BTreeSet<Instance>,
    /// What had failed before the release. Its status may go on saying so for a while after the cure.
    failed: BTreeSet<Instance>,
}

impl Checks {
    /// `instances` are sorted. `interpreters` are Karmada's customizations and webhooks.
    pub fn learn(
        &mut self,
        snapshot: &Snapshot,
        instances: &[Instance],
        interpreters: &[Value],
    ) -> Vec<Finding> {
        let has_failed = |(key, cluster): &&Instance| {
            snapshot
                .live
                .get(key, cluster)
                .is_some_and(|live| matches!(of(live), Health::Failed(_)))
        };
        self.failed = instances.iter().filter(has_failed).cloned().collect();
        let mut findings = Vec::new();
        for copies in instances.chunk_by(|a, b| a.0 == b.0) {
            let key = &copies[0].0;
            if interpreters
                .iter()
                .any(|interpreter| checks_health(interpreter, key))
            {
                self.interpreted.insert(key.clone());
            } else if is_built_in(key.kind.group()) {
                findings.extend(copies.iter().filter_map(|copy| self.excuse(snapshot, copy)));
            }
            if is_built_in(key.kind.group()) {
                continue;
            }
            let live = || {
                copies
                    .iter()
                    .filter_map(|(_, cluster)| snapshot.live.get(key, cluster))
            };
            self.reporting
                .extend(live().any(has_signal).then(|| key.clone()));
            let (code, message) =
                match (self.interpreted.contains(key), self.reporting.contains(key)) {
                    (false, false) => (
                        Code::HealthUnknown,
                        format!(
                            "{key} has no Ready or Available condition, so a wave would pass \
                         however it fares; set requireApproval, and look yourself"
                        ),
                    ),
                    (false, true) if !live().any(is_dated) => (
                        Code::HealthUndated,
                        format!(
                            "the status of {key} has no observedGeneration, so the old \
                         version's health may pass for the new one's; set a soak"
                        ),
                    ),
                    _ => continue,
                };
            findings.push(code.about(key, CONTROL_PLANE, message));
        }
        findings
    }

    /// A workload is never excused: its release may be the very cure.
    fn excuse(
        &mut self,
        snapshot: &Snapshot,
        instance @ (key, cluster): &Instance,
    ) -> Option<Finding> {
        let work = snapshot.work(key, cluster)?;
        let is_passive = [
            "Ingress",
            "Service",
            "PersistentVolumeClaim",
            "PodDisruptionBudget",
        ]
        .contains(&&*key.kind.kind);
        (is_passive && work.is_suspended() && work.health() == "Unhealthy").then(|| {
            self.excused.insert(instance.clone());
            let message = format!("Karmada finds {key} unhealthy in {cluster} already, so no wave waits for that to change");
            Code::AlreadyUnhealthy.about(key, cluster, message)
        })
    }

    /// `None` if nothing tells.
    pub fn judge(
        &self,
        instance @ (key, _): &Instance,
        work: &Work,
        live: &Value,
    ) -> Option<Health> {
        let health = if self.excused.contains(instance) {
            of(live)
        } else {
            with_verdict(live, work)
        };
        let awaits = |what: &str| Some(Health::Progressing(what.to_owned()));
        let is_interpreted = self.interpreted.contains(key);
        match health {
            Health::Failed(why) if self.failed.contains(instance) => awaits(&why),
            Health::Healthy if is_interpreted && work.health().is_empty() => {
                awaits("Karmada has not judged its health yet")
            }
            Health::Healthy if !has_signal(live) && self.reporting.contains(key) => {
                awaits("its controller has not reported on it")
            }
            Health::Healthy if !has_signal(live) && !is_interpreted => None,
            health => Some(health),
        }
    }

    /// Whether Karmada's verdict may know more than the status does. It names no revision, and lags a write.
    pub fn rests_on_verdict(&self, key: &Key) -> bool {
        self.interpreted.contains(key) || !is_built_in(key.kind.group())
    }
}

fn checks_health(interpreter: &Value, key: &Key) -> bool {
    let kind = &key.kind;
    let covers = |rule: &Value| {
        let wanted = [
            ("/operations", "InterpretHealth"),
            ("/apiGroups", kind.group()),
            ("/apiVersions", kind.version()),
            ("/kinds", &kind.kind),
        ];
        let lists = |(field, name): (&str, &str)| {
            rule.items(field)
                .iter()
                .any(|listed| listed == name || listed == "*")
        };
        wanted.into_iter().all(lists)
    };
    let is_script = interpreter.text("/spec/target/apiVersion") == kind.api_version
        && interpreter.text("/spec/target/kind") == kind.kind
        && !interpreter
            .text("/spec/customizations/healthInterpretation/luaScript")
            .is_empty();
    let mut webhooks = interpreter.items("/webhooks").iter();
    is_script || webhooks.any(|webhook| webhook.items("/rules").iter().any(covers))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::{DEPLOYMENTS, INGRESSES, STATEFUL_SETS};
    use crate::resource_type::ResourceType;

    static GIZMOS: ResourceType = ResourceType::namespaced("example.com/v1", "Gizmo", "gizmos");

    fn work(verdict: &str) -> Work {
        Work::parse(json!({"spec": {"suspendDispatching": true}, "status": {"manifestStatuses": [{"health": verdict}]}})).unwrap()
    }

    /// The plan's codes for an object with the status and verdict `before`, and its health with those `after`.
    fn gate(
        kind: &ResourceType,
        interpreters: &[Value],
        before: (Value, &str),
        after: (Value, &str),
    ) -> (String, Option<Health>) {
        let instance = (Key::new(kind, "shop", "web"), "a".to_owned());
        let key = &instance.0;
        let live = |status: Value| {
            let mut live = key.stub();
            live["spec"] = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
            live["status"] = status;
            live
        };
        let mut snapshot = Snapshot::default();
        snapshot
            .chains
            .entry(key.clone())
            .or_default()
            .works
            .insert("a".into(), work(before.1));
        snapshot
            .live
            .add("a", BTreeSet::new(), [(key.clone(), live(before.0))].into());
        let mut checks = Checks::default();
        let findings = checks.learn(&snapshot, std::slice::from_ref(&instance), interpreters);
        (
            findings.into_iter().map(|found| found.code).collect(),
            checks.judge(&instance, &work(after.1), &live(after.0)),
        )
    }

    fn waits(why: &str) -> Option<Health> {
        Some(Health::Progressing(why.to_owned()))
    }

    #[test]
    fn a_kind_with_no_signal_is_a_risk_and_is_never_called_healthy() {
        let silent = || (Value::Null, "Healthy");
        assert_eq!(
            gate(&GIZMOS, &[], silent(), silent()),
            ("HEALTH_UNKNOWN".into(), None)
        );
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        assert_eq!(
            gate(&GIZMOS, &[], (ready, "Healthy"), silent()),
            (
                "HEALTH_UNDATED".into(),
                waits("its controller has not reported on it")
            )
        );
    }

    #[test]
    fn karmadas_health_check_is_a_signal_and_must_have_spoken() {
        let rule = json!({"operations": ["InterpretHealth"], "apiGroups": ["example.com"], "apiVersions": ["*"], "kinds": ["Gizmo"]});
        let webhook = [json!({"webhooks": [{"rules": [rule]}]})];
        for (verdict, health) in [
            ("Healthy", Some(Health::Healthy)),
            (
                "Unhealthy",
                waits("Karmada's health check finds it unhealthy"),
            ),
            ("", waits("Karmada has not judged its health yet")),
        ] {
            assert_eq!(
                gate(
                    &GIZMOS,
                    &webhook,
                    (Value::Null, "Healthy"),
                    (Value::Null, verdict)
                ),
                (String::new(), health)
            );
        }
    }

    #[test]
    fn karmadas_verdict_is_set_aside_only_where_the_release_cannot_change_it() {
        let unhealthy = waits("Karmada's health check finds it unhealthy");
        let sound = json!({"updatedReplicas": 1, "availableReplicas": 1, "replicas": 1});
        let after = |kind, verdict| {
            gate(
                kind,
                &[],
                (sound.clone(), verdict),
                (sound.clone(), "Unhealthy"),
            )
        };
        assert_eq!(
            after(&INGRESSES, "Unhealthy"),
            ("ALREADY_UNHEALTHY".into(), Some(Health::Healthy))
        );
        assert_eq!(after(&INGRESSES, "Healthy").1, unhealthy);
        assert_eq!(after(&DEPLOYMENTS, "Unhealthy").1, unhealthy);
        assert_eq!(after(&STATEFUL_SETS, "Unhealthy").1, Some(Health::Healthy));
    }
}
