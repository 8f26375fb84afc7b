//! The fields of a Service that a cluster assigns, or that only some types of Service may have.

use serde_json::Value;

use crate::lists::align;
use crate::managed_fields;
use crate::object::Object;

const HEALTH_PORT: &str = "/spec/healthCheckNodePort";

pub fn is_service(object: &Value) -> bool {
    object.group_kind() == ("", "Service")
}

pub fn takes_node_ports(service: &Value) -> bool {
    is_service(service) && ["NodePort", "LoadBalancer"].contains(&service.text("/spec/type"))
}

/// The JSON Pointers to the node ports that a Service has.
pub fn node_ports(object: &Value) -> Vec<String> {
    let ports =
        (0..object.items("/spec/ports").len()).map(|index| format!("/spec/ports/{index}/nodePort"));
    ports
        .filter(|port| is_service(object) && object.pointer(port).is_some())
        .collect()
}

/// Those that its cluster has allocated, and that nobody has asked for by number.
pub fn allocated_ports(stored: &Value) -> Vec<String> {
    let mut ports = node_ports(stored);
    ports.retain(|port| {
        stored.pointer(port) == Some(&0.into())
            || managed_fields::owners(stored, port).next().is_none()
    });
    ports
}

/// A Service as the control plane stores it, with 0 for each port that it allocates.
pub fn with_unknown_ports(template: &Value) -> Value {
    let mut stored = template.clone();
    if !takes_node_ports(template) {
        return stored;
    }
    if template["spec"]["allocateLoadBalancerNodePorts"] != false {
        let ports = stored
            .pointer_mut("/spec/ports")
            .and_then(Value::as_array_mut);
        for port in ports.into_iter().flatten().filter_map(Value::as_object_mut) {
            port.entry("nodePort").or_insert(0.into());
        }
    }
    if takes_health_port(template) {
        stored["spec"]["healthCheckNodePort"] = 0.into();
    }
    stored
}

fn takes_health_port(service: &Value) -> bool {
    service["spec"]["type"] == "LoadBalancer" && service["spec"]["externalTrafficPolicy"] == "Local"
}

/// The JSON Pointers to the fields that a Service of its type may not have.
pub fn misfits(object: &Value) -> Vec<String> {
    let kind = object.text("/spec/type");
    let mut fields = Vec::new();
    if kind != "LoadBalancer" {
        fields.extend([
            "allocateLoadBalancerNodePorts",
            "loadBalancerClass",
            "loadBalancerSourceRanges",
        ]);
    }
    if !takes_node_ports(object) && object.items("/spec/externalIPs").is_empty() {
        fields.push("externalTrafficPolicy");
    }
    if kind == "ExternalName" {
        fields.extend(["ipFamilies", "ipFamilyPolicy"]);
    }
    fields.extend((!takes_health_port(object)).then_some("healthCheckNodePort"));
    let mut found: Vec<_> = fields
        .into_iter()
        .map(|field| format!("/spec/{field}"))
        .collect();
    found.retain(|field| is_service(object) && object.pointer(field).is_some());
    found.extend(
        node_ports(object)
            .into_iter()
            .filter(|_| !takes_node_ports(object)),
    );
    found
}

/// Drops the misfits, and the ports that are for the member to allocate. Karmada retains its health check port.
pub fn conform(object: &mut Value) {
    if !is_service(object) {
        return;
    }
    let mut dropped = node_ports(object);
    dropped.retain(|port| object.pointer(port) == Some(&0.into()));
    for field in dropped.into_iter().chain(misfits(object)) {
        object.discard(&field);
    }
    object.discard(HEALTH_PORT);
}

/// Drops what the control plane cannot hold for all members at once: it has one range of node ports, and one IP family.
pub fn make_shareable(template: &mut Value) {
    node_ports(template)
        .iter()
        .for_each(|port| template.discard(port));
    // Kubernetes gives both families to a headless Service without a selector, whatever the cluster has.
    let has_no_addresses =
        template["spec"]["clusterIP"] == "None" && template["spec"]["selector"].is_null();
    if !is_service(template) || has_no_addresses {
        return;
    }
    template.discard(HEALTH_PORT);
    if template["spec"]["clusterIP"] != "None" {
        template.discard("/spec/clusterIP");
        template.discard("/spec/clusterIPs");
    }
    if template["spec"]["ipFamilies"].is_array() {
        template["spec"]["ipFamilies"] = ["IPv4"].as_slice().into();
    }
    if template["spec"]["ipFamilyPolicy"] == "RequireDualStack" {
        template["spec"]["ipFamilyPolicy"] = "PreferDualStack".into();
    }
}

/// An update that leaves a node port out keeps it, but only under the same name. This writes the member's number into
/// each port that `new` renames. False if that number is needed and `live` is not known.
pub fn keep_renamed_ports(old: &Value, new: &mut Value, live: Option<&Value>) -> bool {
    if !takes_node_ports(old) || !takes_node_ports(new) {
        return true;
    }
    let old_ports = old.items("/spec/ports");
    let origins = align("ports", old_ports, new.items("/spec/ports"));
    let ports = new.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    for (port, origin) in ports.into_iter().flatten().zip(origins) {
        let name = origin.map(|place| &old_ports[place]["name"]);
        let Some(name) = name.filter(|name| **name != port["name"] && port["nodePort"].is_null())
        else {
            continue;
        };
        let Some(live) = live else {
            return false;
        };
        let running = live
            .items("/spec/ports")
            .iter()
            .find(|running| running["name"] == *name);
        if let Some(number) = running.and_then(|running| running.get("nodePort")) {
            port["nodePort"] = number.clone();
        }
    }
    true
}

/// Takes out of a member's Service the node ports that it keeps, or allocates, if it is written `manifest`.
pub fn without_kept_ports(live: &mut Value, manifest: &Value) {
    let is_left_out = |port: &Value| {
        let mut written = manifest.items("/spec/ports").iter();
        written.any(|written| written["name"] == port["name"] && written["nodePort"].is_null())
    };
    let ports = live
        .pointer_mut("/spec/ports")
        .and_then(Value::as_array_mut);
    for port in ports
        .into_iter()
        .flatten()
        .filter(|port| takes_node_ports(manifest) && is_left_out(port))
    {
        port.discard("/nodePort");
    }
}
