//! Random templates, policies and overrides. Names and values come from small sets, so that they collide.

use fastrand::Rng;

use super::state::OWNER_LABEL;
use crate::support::*;

/// The label of Clusters that placements and overrides select by.
pub const TIER_LABEL: &str = "predictions.example.com/tier";
pub const TIERS: [&str; 2] = ["gold", "silver"];
pub const TEAMS: [&str; 2] = ["red", "blue"];
pub const DEPLOYMENTS: [&str; 3] = ["a", "b", "c"];
const CONFIG_MAPS: [&str; 2] = ["x", "y"];

pub struct Generator {
    pub rng: Rng,
    pub namespace: String,
    /// Karmada has `overflowAffinities` from 1.18.
    pub knows_overflow: bool,
}

impl Generator {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    pub fn name_for(&mut self, kind: &str) -> String {
        match kind {
            "Deployment" => self.pick(&DEPLOYMENTS).to_owned(),
            "ConfigMap" => self.pick(&CONFIG_MAPS).to_owned(),
            "ClusterPropagationPolicy" => self.namespace.clone(),
            _ => self.pick(&["p", "q"]).to_owned(),
        }
    }

    pub fn create(&mut self, kind: &str, name: &str) -> Value {
        let mut object = match kind {
            "Deployment" => self.deployment(name),
            "ConfigMap" => json!({"apiVersion": "v1", "data": {"mode": "0"}}),
            "OverridePolicy" => {
                json!({"apiVersion": "policy.karmada.io/v1alpha1", "spec": self.override_spec()})
            }
            _ => json!({"apiVersion": "policy.karmada.io/v1alpha1", "spec": self.policy_spec()}),
        };
        object["kind"] = kind.into();
        object["metadata"] = if kind == "ClusterPropagationPolicy" {
            json!({"name": name, "labels": {OWNER_LABEL: self.namespace}})
        } else {
            json!({"name": name, "namespace": self.namespace, "labels": {"app": name, "team": self.pick(&TEAMS)}})
        };
        object
    }

    /// Changes one aspect of an object, and names it.
    pub fn mutate(&mut self, object: &mut Value) -> &'static str {
        match object["kind"].as_str().unwrap() {
            "Deployment" => self.mutate_deployment(object),
            "ConfigMap" => {
                object["data"][self.pick(&["mode", "level"])] = self.rng.u8(1..).to_string().into();
                "data"
            }
            "OverridePolicy" => {
                object["spec"] = self.override_spec();
                "rules"
            }
            _ if self.one_in(2) => self.mutate_placement(&mut object["spec"]["placement"]),
            _ => self.mutate_settings(&mut object["spec"]),
        }
    }

    fn deployment(&mut self, name: &str) -> Value {
        let mut deployment = Propagated::deployment(name);
        deployment["spec"]["replicas"] = self.rng.u8(1..=4).into();
        // A paused Deployment makes no pods, whose statuses would take most of the test's CPU time.
        deployment["spec"]["paused"] = true.into();
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        container["resources"] = self.resources();
        container["envFrom"] = self.references();
        deployment
    }

    fn resources(&mut self) -> Value {
        self.pick(&[json!({}), json!({"requests": {"cpu": "1m"}})])
    }

    fn references(&mut self) -> Value {
        let names = CONFIG_MAPS.into_iter().filter(|_| self.rng.bool());
        names
            .map(|name| json!({"configMapRef": {"name": name}}))
            .collect()
    }

    fn mutate_deployment(&mut self, deployment: &mut Value) -> &'static str {
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        let (aspect, value) = match self.rng.u8(..10) {
            0 | 1 => (
                "image",
                format!("images.example.com/app:{}", self.rng.u8(2..)).into(),
            ),
            2 => (
                "env",
                json!([{"name": "LEVEL", "value": self.rng.u8(..).to_string()}]),
            ),
            3 => ("resources", self.resources()),
            4 | 5 => ("envFrom", self.references()),
            6 => {
                deployment["spec"]["replicas"] = 0.into();
                return "zero";
            }
            _ => {
                deployment["spec"]["replicas"] = self.rng.u8(1..=6).into();
                return "replicas";
            }
        };
        container[aspect] = value;
        aspect
    }

    fn selector(&mut self, kind: &str) -> Value {
        let api_version = if kind == "Deployment" {
            "apps/v1"
        } else {
            "v1"
        };
        let mut selector =
            json!({"apiVersion": api_version, "kind": kind, "namespace": self.namespace});
        match self.rng.u8(..3) {
            0 => selector["name"] = self.name_for(kind).into(),
            // All ConfigMaps would include the one with the cluster's certificate.
            1 if kind == "Deployment" => {}
            _ => selector["labelSelector"] = json!({"matchLabels": {"team": self.pick(&TEAMS)}}),
        }
        selector
    }

    fn selectors(&mut self) -> Value {
        let mut selectors = vec![self.selector("Deployment")];
        for kind in ["Deployment", "ConfigMap"] {
            if self.rng.bool() {
                selectors.push(self.selector(kind));
            }
        }
        selectors.into()
    }

    fn policy_spec(&mut self) -> Value {
        let mut spec = json!({"resourceSelectors": self.selectors(), "placement": self.placement(), "propagateDeps": self.rng.bool()});
        for _ in 0..self.rng.u8(..3) {
            self.mutate_settings(&mut spec);
        }
        spec
    }

    pub fn mutate_settings(&mut self, spec: &mut Value) -> &'static str {
        // A standing suspension would keep most later edits from the members.
        if spec["suspension"].is_object() && self.rng.bool() {
            spec.as_object_mut().unwrap().remove("suspension");
            return "resume";
        }
        let (field, value) = match self.rng.u8(..10) {
            0 | 1 => ("resourceSelectors", self.selectors()),
            2 => ("priority", self.rng.u8(..3).into()),
            3 => ("propagateDeps", true.into()),
            4 => ("preserveResourcesOnDeletion", true.into()),
            5 | 6 => ("conflictResolution", "Overwrite".into()),
            7 => ("activationPreference", "Lazy".into()),
            _ if spec["suspension"].is_object() => ("suspension", spec["suspension"].clone()),
            8 => ("suspension", json!({"dispatching": true})),
            _ => (
                "suspension",
                json!({"dispatchingOnClusters": {"clusterNames": self.cluster_names()}}),
            ),
        };
        if spec[field] == value && field != "resourceSelectors" {
            spec.as_object_mut().unwrap().remove(field);
        } else {
            spec[field] = value;
        }
        field
    }

    fn cluster_names(&mut self) -> Vec<&'static str> {
        let mut names = MEMBERS.to_vec();
        self.rng.shuffle(&mut names);
        names.truncate(self.rng.usize(1..=MEMBERS.len()));
        if self.one_in(7) {
            names[0] = "membr1";
        }
        names
    }

    fn affinity(&mut self) -> Value {
        match self.rng.u8(..6) {
            0 | 1 => json!({"labelSelector": {"matchLabels": {TIER_LABEL: self.pick(&TIERS)}}}),
            2 => json!({"exclude": [self.pick(&MEMBERS)]}),
            _ => json!({"clusterNames": self.cluster_names()}),
        }
    }

    fn group(&mut self, name: &str) -> Value {
        with(&self.affinity(), json!({"affinityName": name}))
    }

    fn scheduling(&mut self) -> Value {
        let divided = |preference: &str| json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": preference});
        let weighted =
            |weights: Value| with(&divided("Weighted"), json!({"weightPreference": weights}));
        match self.rng.u8(..8) {
            0 => divided("Aggregated"),
            1 => weighted(json!({"dynamicWeight": "AvailableReplicas"})),
            2..=4 => {
                let weights: Vec<_> = self
                    .cluster_names()
                    .into_iter()
                    .map(|name| json!({"targetCluster": {"clusterNames": [name]}, "weight": self.rng.u8(1..=3)}))
                    .collect();
                weighted(json!({"staticWeightList": weights}))
            }
            _ => json!({"replicaSchedulingType": "Duplicated"}),
        }
    }

    fn placement(&mut self) -> Value {
        let scheduling = self.scheduling();
        self.placement_with(scheduling)
    }

    fn placement_with(&mut self, scheduling: Value) -> Value {
        let may_overflow = scheduling["replicaDivisionPreference"] == "Aggregated"
            || scheduling["weightPreference"]["dynamicWeight"].is_string();
        let mut placement = json!({"replicaScheduling": scheduling});
        if may_overflow && self.rng.bool() && self.knows_overflow {
            let overflow = json!({"affinityName": "main", "clusterNames": self.cluster_names(), "overflowAffinities": [self.group("spill")]});
            placement["clusterAffinities"] = json!([overflow]);
        } else if self.one_in(5) {
            placement["clusterAffinities"] = json!([self.group("main"), self.group("backup")]);
        } else {
            placement["clusterAffinity"] = self.affinity();
        }
        if self.one_in(7) {
            let least = self.rng.u8(1..=2);
            placement["spreadConstraints"] = json!([{"spreadByField": "cluster", "minGroups": least, "maxGroups": self.rng.u8(least..=3)}]);
        }
        placement
    }

    fn mutate_placement(&mut self, placement: &mut Value) -> &'static str {
        if self.rng.bool() {
            *placement = self.placement_with(placement["replicaScheduling"].take());
            "clusters"
        } else if placement["clusterAffinity"].is_object() {
            placement["replicaScheduling"] = self.scheduling();
            "scheduling"
        } else {
            *placement = self.placement();
            "placement"
        }
    }

    fn override_spec(&mut self) -> Value {
        let kind = self.pick(&["Deployment", "Deployment", "Deployment", "ConfigMap"]);
        let rules: Vec<_> = (0..self.rng.u8(1..=2))
            .map(|_| json!({"targetCluster": self.affinity(), "overriders": self.overriders(kind)}))
            .collect();
        json!({"resourceSelectors": [self.selector(kind)], "overrideRules": rules})
    }

    fn overriders(&mut self, kind: &str) -> Value {
        let value = self.pick(&["east", "west"]);
        let plaintext = |operator: &str, path: &str, value: Value| json!({"plaintext": [{"operator": operator, "path": path, "value": value}]});
        let image = |component: &str, value: &str| json!({"imageOverrider": [{"component": component, "operator": "replace", "value": value}]});
        match self.rng.u8(..10) {
            0 => plaintext("replace", "/spec/missing/field", value.into()),
            1 | 2 => json!({"labelsOverrider": [{"operator": "add", "value": {"site": value}}]}),
            _ if kind == "ConfigMap" => plaintext("add", "/data/mode", value.into()),
            3 | 4 => image("Tag", value),
            5 | 6 => image("Registry", &format!("{value}.example.com")),
            7 => plaintext("replace", "/spec/replicas", 1.into()),
            // This fails until the template has a variable.
            8 => plaintext(
                "replace",
                "/spec/template/spec/containers/0/env/0/value",
                value.into(),
            ),
            _ => plaintext("add", "/spec/minReadySeconds", 5.into()),
        }
    }
}
