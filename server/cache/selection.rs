//! Label and field selectors, evaluated on cached objects.
//!
//! Only what every API server reads alike is understood. Anything else, valid or not, is left to
//! the API server, so its answer or its complaint reaches the caller unchanged.

use model::labels::{check_key, check_value};
use model::resource_type::ResourceType;

use super::Entry;
use crate::base::error::Result;
use crate::fleet::ApiPath;

/// Which objects of a type a caller wants, in the caller's words.
#[derive(Clone, Debug, Default)]
pub struct Selectors {
    pub namespace: String,
    pub labels: String,
    pub fields: String,
    /// In lower case.
    pub search: String,
}

impl Selectors {
    /// The one name that the field selector keeps to, if it does. RBAC counts that as the name of the request.
    pub fn required_name(&self) -> &str {
        let mut required = terms(&self.fields).filter_map(comparison);
        required
            .find_map(|(field, name, is_negated)| {
                (field == "metadata.name" && !is_negated).then_some(name)
            })
            .unwrap_or_default()
    }

    /// All but the search, which no API server can do.
    pub fn path(&self, kind: &ResourceType) -> Result<ApiPath> {
        Ok(ApiPath::collection(kind, &self.namespace)?
            .query("labelSelector", &self.labels)
            .query("fieldSelector", &self.fields))
    }
}

pub fn name_contains(name: &str, lower_case: &str) -> bool {
    lower_case.is_empty() || name.contains(lower_case) || name.to_lowercase().contains(lower_case)
}

/// Beside the name and namespace: each field, and its value where an object leaves it out.
pub fn selectable_fields(kind: &ResourceType) -> &'static [(&'static str, &'static str)] {
    match (&*kind.api_version, &*kind.kind) {
        ("v1", "Pod") => &[
            ("spec.nodeName", ""),
            ("spec.restartPolicy", ""),
            ("spec.schedulerName", ""),
            ("spec.serviceAccountName", ""),
            ("status.phase", ""),
            ("status.nominatedNodeName", ""),
        ],
        ("v1", "Node") => &[("spec.unschedulable", "false")],
        ("v1", "Namespace") => &[("status.phase", "")],
        _ => &[],
    }
}

#[derive(Clone, Debug)]
pub struct Selection {
    /// What the key of each selected object begins with.
    pub prefix: String,
    requirements: Vec<Requirement>,
    search: String,
}

#[derive(Clone, Debug)]
struct Requirement {
    subject: Subject,
    test: Test,
    is_negated: bool,
}

#[derive(Clone, Debug)]
enum Subject {
    Label(String),
    Name,
    Namespace,
    Field(usize),
}

#[derive(Clone, Debug)]
enum Test {
    Exists,
    OneOf(Vec<String>),
}

impl Selection {
    pub fn parse(kind: &ResourceType, selectors: &Selectors) -> Option<Self> {
        let labels = terms(&selectors.labels).map(label_requirement);
        let fields = terms(&selectors.fields).map(|term| field_requirement(kind, term));
        Some(Self {
            prefix: match kind.scoped(&selectors.namespace) {
                "" => String::new(),
                namespace => format!("{namespace}/"),
            },
            requirements: labels.chain(fields).collect::<Option<_>>()?,
            search: selectors.search.clone(),
        })
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        entry.key.starts_with(&self.prefix)
            && self
                .requirements
                .iter()
                .all(|requirement| requirement.holds_for(entry))
            && (self.search.is_empty() || name_contains(entry.namespace_and_name().1, &self.search))
    }

    /// A label that every selected object has, with its value.
    pub fn required_label(&self) -> Option<(&str, &str)> {
        self.requirements.iter().find_map(|requirement| {
            match (
                &requirement.subject,
                &requirement.test,
                requirement.is_negated,
            ) {
                (Subject::Label(key), Test::OneOf(values), false) if values.len() == 1 => {
                    Some((key.as_str(), values[0].as_str()))
                }
                _ => None,
            }
        })
    }
}

impl Requirement {
    fn holds_for(&self, entry: &Entry) -> bool {
        let value = match &self.subject {
            Subject::Label(key) => entry.label(key),
            Subject::Name => Some(entry.namespace_and_name().1),
            Subject::Namespace => Some(entry.namespace_and_name().0),
            Subject::Field(index) => Some(entry.field(*index)),
        };
        let passes = value.is_some_and(|value| match &self.test {
            Test::Exists => true,
            Test::OneOf(values) => values.iter().any(|allowed| allowed == value),
        });
        passes != self.is_negated
    }
}

/// The parts between the commas that are not in brackets.
pub fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut is_in_brackets = false;
    let is_separator = move |character| {
        is_in_brackets = character == '(' || (is_in_brackets && character != ')');
        character == ',' && !is_in_brackets
    };
    selector
        .split(is_separator)
        .filter(|_| !selector.is_empty())
}

/// The two sides of `=`, `==` or `!=`, and whether it is the last.
pub fn comparison(term: &str) -> Option<(&str, &str, bool)> {
    let (left, right) = term.split_once('=')?;
    Some(match left.strip_suffix('!') {
        Some(left) => (left, right, true),
        None => (left, right.strip_prefix('=').unwrap_or(right), false),
    })
}

fn label_requirement(term: &str) -> Option<Requirement> {
    let word = |text: &str, check: fn(&str) -> Result<(), String>| {
        let text = text.trim_matches(' ');
        (check(text).is_ok() && !["in", "notin"].contains(&text)).then(|| text.to_owned())
    };
    let term = term.trim_matches(' ');
    let (key, test, is_negated) = if let Some((key, value, is_negated)) = comparison(term) {
        (
            key,
            Test::OneOf(vec![word(value, check_value)?]),
            is_negated,
        )
    } else if let Some((start, values)) = term
        .strip_suffix(')')
        .and_then(|inside| inside.split_once('('))
    {
        let (key, operator) = start.trim_end_matches(' ').rsplit_once(' ')?;
        let values = values
            .split(',')
            .map(|text| word(text, check_value).filter(|value| !value.is_empty()));
        let is_negated = ["in", "notin"]
            .iter()
            .position(|known| *known == operator)?
            == 1;
        (key, Test::OneOf(values.collect::<Option<_>>()?), is_negated)
    } else {
        (
            term.strip_prefix('!').unwrap_or(term),
            Test::Exists,
            term.starts_with('!'),
        )
    };
    Some(Requirement {
        subject: Subject::Label(word(key, check_key)?),
        test,
        is_negated,
    })
}

/// A term of a label selector: its key, some values, and whether it selects all values but those.
pub fn label_term(term: &str) -> Option<(String, Vec<String>, bool)> {
    let Requirement {
        subject: Subject::Label(key),
        test,
        is_negated,
    } = label_requirement(term)?
    else {
        return None;
    };
    Some(match test {
        Test::Exists => (key, Vec::new(), !is_negated),
        Test::OneOf(values) => (key, values, is_negated),
    })
}

fn field_requirement(kind: &ResourceType, term: &str) -> Option<Requirement> {
    let (field, value, is_negated) =
        comparison(term).filter(|parts| !parts.1.contains(['\\', '=', ',']))?;
    let subject = match field {
        "metadata.name" => Subject::Name,
        "metadata.namespace" if kind.namespaced => Subject::Namespace,
        _ => Subject::Field(
            selectable_fields(kind)
                .iter()
                .position(|(name, _)| *name == field)?,
        ),
    };
    Some(Requirement {
        subject,
        test: Test::OneOf(vec![value.to_owned()]),
        is_negated,
    })
}
