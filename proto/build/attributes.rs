//! Chooses the serde and utoipa attributes that give each message its REST form.

use std::collections::BTreeSet;

use prost_build::Config;
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto};

const PACKAGE: &str = "karmada.gateway.v1";

/// Lists that only some answers have. All others are sent even when empty.
const OMITTED_WHEN_EMPTY: &[&str] = &[
    "AuditedObject.paths",
    "Cluster.placed",
    "Selector.match_expressions",
    "Job.objects",
    "Job.findings",
    "ResourceItem.cells",
    "ResourceItem.stale_clusters",
    "Job.impact",
    "Job.plan_id",
    "RollbackPlan.moves",
    "Problem.impact",
    "Problem.results",
    "Problem.findings",
    "Problem.clusters",
    "Finding.differences",
    "WatchEvent.columns",
    "WatchEvent.warnings",
];

const DERIVES: &str = "#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]";

// Field numbers in descriptor.proto, of which source locations are made.
const MESSAGE_IN_FILE: i32 = 4;
const FIELD_IN_MESSAGE: i32 = 2;

pub fn add(config: &mut Config, files: &mut [FileDescriptorProto]) {
    let inputs = input_messages(files);
    for file in files.iter_mut().filter(|file| file.package() == PACKAGE) {
        for enumeration in &file.enum_type {
            let path = format!(".{PACKAGE}.{}", enumeration.name());
            config.enum_attribute(
                &path,
                format!("{DERIVES} #[serde(rename_all = \"lowercase\")]"),
            );
            let unspecified = format!("{path}.{}", enumeration.value[0].name());
            config.field_attribute(unspecified, "#[serde(skip)]");
        }
        for message in &file.message_type {
            let is_input = inputs.contains(&format!(".{PACKAGE}.{}", message.name()));
            add_to_message(config, message, is_input);
        }
        move_examples(config, file);
    }
}

/// The messages that a request can hold. They refuse unknown fields; answers must tolerate them.
fn input_messages(files: &[FileDescriptorProto]) -> BTreeSet<String> {
    let methods = files
        .iter()
        .flat_map(|file| &file.service)
        .flat_map(|service| &service.method);
    let mut pending: Vec<String> = methods
        .map(|method| method.input_type().to_owned())
        .collect();
    let mut inputs = BTreeSet::new();
    while let Some(name) = pending.pop() {
        let mut messages = files.iter().flat_map(|file| &file.message_type);
        let message = messages.find(|message| name == format!(".{PACKAGE}.{}", message.name()));
        if let Some(message) = message
            && inputs.insert(name)
        {
            pending.extend(
                message
                    .field
                    .iter()
                    .map(|field| field.type_name().to_owned()),
            );
        }
    }
    inputs
}

fn add_to_message(config: &mut Config, message: &DescriptorProto, is_input: bool) {
    let path = format!(".{PACKAGE}.{}", message.name());
    let strict = if is_input {
        ", deny_unknown_fields"
    } else {
        ""
    };
    config.message_attribute(
        &path,
        format!("{DERIVES} #[serde(rename_all = \"camelCase\"{strict})]"),
    );
    for field in &message.field {
        let omit_when = omit_when(message, field);
        let mut attributes = vec!["#[serde(default)]".to_owned()];
        match omit_when {
            Some(test) => attributes.push(format!(
                "#[serde(skip_serializing_if = \"{test}\")] #[schema(nullable = false)]"
            )),
            None if is_input => {}
            None => attributes.push("#[schema(required = true)]".to_owned()),
        }
        if field.r#type() == Type::Enum {
            attributes.push(enum_adapter(field));
        }
        if is_input && field.name() == "clusters" {
            attributes.push("#[serde(alias = \"cluster\")]".to_owned());
        }
        config.field_attribute(format!("{path}.{}", field.name()), attributes.join(" "));
    }
}

fn omit_when(message: &DescriptorProto, field: &FieldDescriptorProto) -> Option<&'static str> {
    let name = format!("{}.{}", message.name(), field.name());
    let is_listed = OMITTED_WHEN_EMPTY.contains(&name.as_str());
    if field.label() == Label::Repeated {
        return is_listed.then_some("Vec::is_empty");
    } else if is_listed {
        return Some("String::is_empty");
    }
    if field.proto3_optional() || field.r#type() == Type::Message {
        return Some("Option::is_none");
    }
    (field.r#type() == Type::Enum).then_some("crate::word::is_unspecified")
}

fn enum_adapter(field: &FieldDescriptorProto) -> String {
    let name = field.type_name().rsplit('.').next().unwrap_or_default();
    let (adapter, schema) = match field.label() {
        Label::Repeated => ("Words", format!("Vec<{name}>")),
        _ => ("Word", name.to_owned()),
    };
    format!(
        "#[serde(with = \"crate::word::{adapter}::<{name}>\")] #[schema(value_type = {schema})]"
    )
}

/// Turns a comment's closing `Example: <JSON>` line into the schema's example.
fn move_examples(config: &mut Config, file: &mut FileDescriptorProto) {
    let locations = file
        .source_code_info
        .iter_mut()
        .flat_map(|info| &mut info.location);
    for location in locations {
        let Some((text, example)) = location.leading_comments().split_once(" Example: ") else {
            continue;
        };
        let attribute = format!("#[schema(examples(json!({})))]", example.trim());
        match location.path[..] {
            [MESSAGE_IN_FILE, message] => {
                let name = file.message_type[message as usize].name();
                config.message_attribute(format!(".{PACKAGE}.{name}"), attribute);
            }
            [MESSAGE_IN_FILE, message, FIELD_IN_MESSAGE, field] => {
                let message = &file.message_type[message as usize];
                let field = message.field[field as usize].name();
                config.field_attribute(format!(".{PACKAGE}.{}.{field}", message.name()), attribute);
            }
            _ => continue,
        }
        location.leading_comments = Some(text.to_owned());
    }
}
