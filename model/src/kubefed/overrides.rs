//! KubeFed's overrides as Karmada's: what each cluster gets, and the template and rules that give it that.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::Json;
use serde_json::Value;

use super::meter::Meter;
use super::semantics;
use super::spec::Operation;
use super::versions::{self, with_dependent_defaults};
use crate::budget::Budget;
use crate::dependencies::pod_spec;
use crate::derive::Derivation;
use crate::markers::RETAIN_REPLICAS;
use crate::object::Object;
use crate::own_values::rules::{Rules, SCALED_TO_ZERO, stop_except, stop_mark};
use crate::own_values::{as_scheduled, shape};
use crate::{adoption, services, workload};

/// What KubeFed makes in one cluster, in today's API version.
pub fn wanted(
    template: &Value,
    operations: &[Operation],
    takes_dots: bool,
) -> Result<Value, String> {
    let made = semantics::render(template, operations, takes_dots)?;
    if made["apiVersion"] != template["apiVersion"] || made.reference() != template.reference() {
        return Err("an override cannot change an object's apiVersion, kind or name".to_owned());
    }
    versions::modernize(made)
}

/// What KubeFed makes: `plain` where it has no overrides, and otherwise the cluster's entry, as text, which is smaller.
pub struct Copies<'a> {
    pub plain: &'a Value,
    pub overridden: &'a BTreeMap<String, Json>,
    /// The members keep their replicas, except in these clusters, where KubeFed's override of them wins.
    pub retains_except: Option<BTreeSet<&'a str>>,
    pub is_divided: bool,
}

pub struct Overridden {
    pub template: Value,
    /// The template as the overrides get it.
    pub input: Value,
    pub rules: Vec<Value>,
}

impl Copies<'_> {
    /// The template and rules that a migration of the same copies would make.
    pub fn convert(&self, meter: &mut Meter) -> Result<Overridden, String> {
        let mut shared = self.labelled("", self.plain.clone());
        let has_lists = pod_spec(&shared).is_some() || services::is_service(&shared);
        let mut held = Budget::default();
        let mut distinct = Vec::new();
        for text in self
            .overridden
            .values()
            .filter(|_| has_lists)
            .map(Json::as_str)
            .collect::<BTreeSet<_>>()
        {
            let copy: Value = serde_json::from_str(text).unwrap_or_default();
            held.add(Budget::of(&copy));
            meter.hold(held)?;
            distinct.push(copy);
        }
        let mut template = adoption::template_of(&shared);
        shape(&mut template, &shared, &Vec::from_iter(&distinct));
        drop(distinct);
        if !self.is_divided {
            adoption::make_placeable(&mut template);
        }
        let is_stopped =
            workload::count(&template) != workload::count(&shared) && self.retains_except.is_none();
        let mut started = BTreeSet::new();
        if is_stopped {
            workload::set_replicas(&mut shared, 1);
        }

        let input = with_dependent_defaults(&template);
        let input = if self.is_divided {
            input
        } else {
            as_scheduled(&input)
        };
        let derive =
            |copy: &Value| Derivation::between(&input, &with_dependent_defaults(copy)).overriders();
        let mut rules = Rules::new(derive(&shared));
        for (cluster, text) in self.overridden {
            let mut copy = self.labelled(cluster, text.parse().unwrap_or_default());
            if is_stopped && workload::count(&copy) == Some(0) {
                workload::set_replicas(&mut copy, 1);
            } else if is_stopped {
                started.insert(cluster.clone());
            }
            let overriders = derive(&copy);
            overriders
                .iter()
                .try_for_each(|overriders| meter.keep(Budget::of(overriders)))?;
            rules.add(cluster, overriders);
        }
        let mut rules = rules.into_json();
        if is_stopped {
            rules.push(stop_except(&input, &started));
            template.set_metadata("annotations", SCALED_TO_ZERO, stop_mark(&started));
        }
        Ok(Overridden {
            template,
            input,
            rules,
        })
    }

    fn labelled(&self, cluster: &str, mut copy: Value) -> Value {
        if self
            .retains_except
            .as_ref()
            .is_some_and(|counted| !counted.contains(cluster))
        {
            copy.set_metadata("labels", RETAIN_REPLICAS, "true");
        }
        copy
    }
}
