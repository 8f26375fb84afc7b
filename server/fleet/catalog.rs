//! The types that a cluster serves, and kubectl's rules for finding one by name.

use model::resource_type::ResourceType;

#[derive(Clone, Debug)]
pub struct Entry {
    pub resource_type: ResourceType,
    pub singular: String,
    pub short_names: Vec<String>,
    pub verbs: Vec<String>,
    pub categories: Vec<String>,
}

impl Entry {
    pub fn takes(&self, verb: &str) -> bool {
        self.verbs.iter().any(|taken| taken == verb)
    }
}

/// Entries in the server's order of preference: the core group first, preferred versions first.
#[derive(Default)]
pub struct Catalog {
    pub entries: Vec<Entry>,
    /// API versions whose own server did not answer, so that their types are unknown.
    pub unavailable: Vec<String>,
}

impl Catalog {
    /// Each type once, at the most preferred version that has it.
    pub fn preferred(&self) -> impl Iterator<Item = &Entry> {
        let mut seen = std::collections::HashSet::new();
        self.entries.iter().filter(move |entry| {
            seen.insert((entry.resource_type.group(), &entry.resource_type.plural))
        })
    }

    /// Finds exactly the type that a manifest names.
    pub fn find_kind(&self, api_version: &str, kind: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| {
            entry.resource_type.api_version == api_version && entry.resource_type.kind == kind
        })
    }

    /// Finds `name`, `name.group` or `name.version.group`, in any letter case.
    pub fn find(&self, text: &str) -> Option<&Entry> {
        let text = text.to_lowercase();
        let Some((name, suffix)) = text.split_once('.') else {
            return self.find_among(&text, |_| true);
        };
        let (version, group) = suffix.split_once('.').unwrap_or((suffix, ""));
        self.find_among(name, |kind| {
            kind.version() == version && kind.group() == group
        })
        .or_else(|| self.find_among(name, |kind| kind.group() == suffix))
        .or_else(|| self.find_among(name, |kind| kind.group().starts_with(suffix)))
    }

    fn find_among(&self, name: &str, is_wanted: impl Fn(&ResourceType) -> bool) -> Option<&Entry> {
        let mut candidates = self
            .entries
            .iter()
            .filter(|entry| is_wanted(&entry.resource_type));
        let by_full_name = candidates.clone().find(|entry| {
            let kind = &entry.resource_type;
            kind.plural == name || entry.singular == name || kind.kind.eq_ignore_ascii_case(name)
        });
        by_full_name.or_else(|| {
            candidates.find(|entry| entry.short_names.iter().any(|short| short == name))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Option<String> {
        let entries = [
            ("v1", "Pod", "pods", "po"),
            ("apps/v1", "Deployment", "deployments", "deploy"),
            (
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                "horizontalpodautoscalers",
                "hpa",
            ),
            (
                "autoscaling/v1",
                "HorizontalPodAutoscaler",
                "horizontalpodautoscalers",
                "hpa",
            ),
            ("a.example.com/v1", "Gadget", "gadgets", "widget"),
            ("metrics.k8s.io/v1beta1", "PodMetrics", "pods", ""),
            ("b.example.com/v1", "Widget", "widgets", ""),
        ];
        let entries = entries.map(|(api_version, kind, plural, short)| Entry {
            resource_type: ResourceType::namespaced(api_version, kind, plural),
            singular: kind.to_lowercase(),
            verbs: Vec::new(),
            categories: Vec::new(),
            short_names: short.split_terminator(',').map(str::to_owned).collect(),
        });
        let catalog = Catalog {
            entries: entries.into(),
            ..Default::default()
        };
        catalog
            .find(text)
            .map(|entry| entry.resource_type.full_name())
    }

    #[test]
    fn every_spelling_that_kubectl_takes_is_found() {
        for text in [
            "deploy",
            "Deployment",
            "DEPLOYMENTS",
            "deployments.apps",
            "deploy.apps",
            "deployment.v1.apps",
        ] {
            assert_eq!(
                found(text).as_deref(),
                Some("deployments.v1.apps"),
                "{text}"
            );
        }
        assert_eq!(found("pods.v1.").as_deref(), Some("pods.v1."));
        assert_eq!(
            found("pods.metrics").as_deref(),
            Some("pods.v1beta1.metrics.k8s.io")
        );
    }

    #[test]
    fn ambiguous_names_go_to_the_preferred_type() {
        assert_eq!(found("pods").as_deref(), Some("pods.v1."));
        assert_eq!(
            found("hpa").as_deref(),
            Some("horizontalpodautoscalers.v2.autoscaling")
        );
        assert_eq!(
            found("hpa.v1.autoscaling").as_deref(),
            Some("horizontalpodautoscalers.v1.autoscaling")
        );
        assert_eq!(found("widget").as_deref(), Some("widgets.v1.b.example.com"));
    }

    #[test]
    fn near_misses_are_not_found() {
        for text in [
            "",
            "deploi",
            "deployments.v2.apps",
            "deployments.batch",
            "pods/log",
        ] {
            assert_eq!(found(text), None, "{text}");
        }
    }
}
