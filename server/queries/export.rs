//! A namespace's templates, policies and overrides, as manifests for Git.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Export, ExportResourcesRequest};
use model::export::{is_authored, manifest, rank};
use model::key::Key;
use model::kinds::{NAMESPACES, OVERRIDE_POLICIES, PROPAGATION_POLICIES, SECRETS};
use model::labels::check_namespace;
use model::markers::claimant;
use model::object::Object;
use model::policy::{OverridePolicy, Policy};
use model::resource_type::ResourceType;
use model::secrets::hide_secret_values;
use model::text::some_of;
use serde_json::Value;

use super::Resources;
use crate::auth::Caller;
use crate::base::error::{Error, Expected, Reason, Result};
use crate::fleet::media::JSON;
use crate::fleet::{Api, Right};

impl Resources {
    pub async fn export(&self, caller: &Caller, request: ExportResourcesRequest) -> Result<Export> {
        let ExportResourcesRequest {
            namespace,
            label_selector,
            show_secrets,
        } = request;
        check_namespace(&namespace)?;
        if namespace.is_empty() {
            return Err(Error::invalid(
                "an export is of one namespace, so namespace must be given",
            ));
        }
        let plane = self.fleet.control_plane(caller);
        let mut objects = Vec::from_iter(own_namespace(&plane, &namespace).await?);
        let is_policy =
            |kind: &ResourceType| [&PROPAGATION_POLICIES, &OVERRIDE_POLICIES].contains(&kind);
        let is_wanted = |kind: &ResourceType| {
            !is_policy(kind) && kind.group() != "work.karmada.io" && kind.kind != "Event"
        };
        let inventory = plane
            .inventory(&namespace, &label_selector, JSON, is_wanted)
            .await?;
        let mut templates: Vec<_> = inventory
            .objects
            .into_iter()
            .map(|(_, object)| object)
            .filter(is_authored)
            .collect();

        let policies: Vec<Policy> = plane
            .list_typed(&PROPAGATION_POLICIES, &namespace, "")
            .await?;
        let overrides: Vec<OverridePolicy> =
            plane.list_typed(&OVERRIDE_POLICIES, &namespace, "").await?;
        let is_whole = label_selector.is_empty();
        let policies = policies
            .iter()
            .filter(|policy| is_whole || templates.iter().any(|template| policy.selects(template)));
        let overrides = overrides
            .iter()
            .filter(|policy| is_whole || templates.iter().any(|template| policy.selects(template)));
        objects.extend(
            overrides
                .map(|policy| Value::clone(policy))
                .chain(policies.map(|policy| Value::clone(policy)))
                .filter(is_authored),
        );

        let mut export = Export {
            partial: !inventory.gaps.is_empty(),
            ..Export::default()
        };
        if let Some(gap) = inventory.gaps.first() {
            export.warnings.push(format!(
                "{} types could not be listed, so objects may be missing; the first: {}",
                inventory.gaps.len(),
                gap.detail
            ));
        }
        let cluster_wide = templates
            .iter()
            .filter_map(claimant)
            .filter(|policy| policy.namespace.is_empty());
        let cluster_wide: std::collections::BTreeSet<_> = cluster_wide.collect();
        if !cluster_wide.is_empty() {
            export.warnings.push(format!(
                "what is in no namespace is left out, though it places some of these: {}",
                some_of(cluster_wide)
            ));
        }
        objects.append(&mut templates);
        // With its values blanked or hidden, applying it would destroy them.
        let has_values = |object: &mut Value| {
            let mut hidden = manifest(object);
            hide_secret_values(&mut hidden);
            !show_secrets && (object.kind() == SECRETS.kind || hidden != manifest(object))
        };
        export.omitted = objects
            .extract_if(.., has_values)
            .map(|object| object.reference())
            .collect();
        objects.sort_by_cached_key(|object| (rank(object), object.reference().to_string()));
        export.manifests = objects
            .iter()
            .map(|object| Json::from(&manifest(object)))
            .collect();
        Ok(export)
    }
}

/// The Namespace itself, for a caller who could apply it again.
async fn own_namespace(plane: &Api, name: &str) -> Result<Option<Value>> {
    let stored = plane
        .read(&Key::new(&NAMESPACES, "", name))
        .await
        .none_if(Reason::Forbidden)?;
    let may_apply = plane
        .allows(&Right::new("patch", &NAMESPACES, "").on_subresource(name, ""))
        .await?;
    Ok(stored.filter(|_| may_apply))
}
