//! Renders `docs/rights.md` from the list of rules.

#[path = "../../../tests/generated_page.rs"]
mod generated_page;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Entry, Place, Scope, ScopedRole, entries};

const HEAD: &str = "\
<!-- Generated from deploy/chart/roles.yaml by `UPDATE_DOCS=1 cargo test --workspace generated`. -->

# Rights

These are the Kubernetes RBAC rules of the gateway's [own identity](configuration.md#rights), and of the three roles that you can
[grant to people](teams.md). A role has the rules under every heading that names it.

- **Where** is the [control plane](concepts.md), the members, or both.
- A role granted with `--namespace` has its rules in that namespace alone. A rule marked *namespace only* needs such a grant, and
  one marked *fleet only* needs a grant without a namespace. An admin never has a namespace.
- The rule on `clusters/proxy` lets a caller reach the members, whose own RBAC then decides. It is cluster-wide even with a
  namespace, and `--clusters` limits it to some members.
- API groups are in brackets, except for the core group. *Added types* are those that you name with `--resource`.
";

/// Groups the items by a key, in the order in which the keys first appear.
fn grouped<T, K: PartialEq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let key = key(&item);
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

fn heading(roles: &[String]) -> String {
    match roles {
        [] => panic!("a rule names no role"),
        [role] if role == ScopedRole::GATEWAY.name => "The gateway itself".to_owned(),
        [role] => format!("Only {role}"),
        [others @ .., last] => format!("For {} and {last}", others.join(", ")),
    }
}

fn place(entry: &Entry) -> String {
    let place = match entry.places.as_slice() {
        [Place::Karmada] => "Control plane",
        [Place::Member] => "Members",
        _ => "Both",
    };
    match entry.only {
        None => place.to_owned(),
        Some(Scope::Namespace) => format!("{place}, namespace only"),
        Some(Scope::Fleet) => format!("{place}, fleet only"),
    }
}

fn resources(entries: &[Entry]) -> String {
    let mut by_groups = BTreeMap::<String, Vec<&str>>::new();
    for Entry { rule, .. } in entries {
        let names = rule.resources.iter().map(|name| match name.as_str() {
            "*" => "every resource",
            name => name,
        });
        by_groups
            .entry(rule.api_groups.join(", "))
            .or_default()
            .extend(names);
    }
    let mut parts = Vec::new();
    for (groups, names) in by_groups {
        let names = names.join(", ");
        parts.push(match groups.as_str() {
            "" => names,
            "*" => format!("{names} (every group)"),
            groups => format!("{names} ({groups})"),
        });
    }
    if entries.iter().any(|entry| entry.custom) {
        parts.push("added types".to_owned());
    }
    parts.join("; ")
}

fn render() -> String {
    let mut sections = grouped(entries().unwrap(), |entry| entry.roles.clone());
    sections.sort_by_key(|(roles, _)| (*roles != [ScopedRole::GATEWAY.name], Reverse(roles.len())));
    let mut page = HEAD.to_owned();
    for (roles, entries) in sections {
        page += &format!(
            "\n## {}\n\n| Where | Verbs | Resources |\n|---|---|---|\n",
            heading(&roles)
        );
        let mut rows = grouped(entries, |entry| (place(entry), entry.rule.verbs.join(", ")));
        rows.sort_by_key(|((place, _), _)| place.clone());
        for ((place, verbs), entries) in rows {
            page += &format!("| {place} | {verbs} | {} |\n", resources(&entries));
        }
    }
    page
}

#[test]
fn the_generated_page_of_rights_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rights.md");
    generated_page::compare_or_update(path, &render());
}
