//! Walks the schemas of an OpenAPI v3 description.

use karmada_gateway_proto::v1::SchemaField;
use model::object::Object;
use model::resource_type::ResourceType;
use model::text::plain;
use serde_json::Value;

use crate::base::error::{Reason, Result};

/// No real type comes near this; it bounds a description whose references loop.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub struct Schemas<'a>(&'a Value);

impl<'a> Schemas<'a> {
    pub fn of(description: &'a Value) -> Self {
        Self(&description["components"]["schemas"])
    }

    pub fn of_type(self, kind: &ResourceType) -> Option<&'a Value> {
        self.0.as_object()?.values().find(|schema| {
            let mut types = schema.items("/x-kubernetes-group-version-kind").iter();
            types.any(|listed| {
                (
                    listed.text("/group"),
                    listed.text("/version"),
                    listed.kind(),
                ) == (kind.group(), kind.version(), &kind.kind)
            })
        })
    }

    /// The field at `path`, and those within it.
    pub fn explain(
        self,
        root: &'a Value,
        kind: &str,
        path: &[&str],
        is_recursive: bool,
    ) -> Result<(SchemaField, Vec<SchemaField>)> {
        let mut schema = root;
        let mut field = SchemaField {
            r#type: kind.to_owned(),
            description: root.text("/description").to_owned(),
            ..Default::default()
        };
        for name in path {
            let parent = self.holder(schema);
            schema = parent["properties"].get(name).ok_or_else(|| {
                let known: Vec<_> = properties(parent).map(|(name, _)| name.as_str()).collect();
                let known = if known.is_empty() {
                    "none".to_owned()
                } else {
                    known.join(", ")
                };
                let holder: Vec<_> = [kind]
                    .into_iter()
                    .chain(field.path.iter().map(String::as_str))
                    .collect();
                Reason::NotFound.because(format!(
                    "{} has no field {name:?}; it has {known}",
                    holder.join(".")
                ))
            })?;
            field = self.field(&field.path, parent, name);
        }
        // A field says what it is for, and its type what it is.
        let of_type = self.holder(schema).text("/description");
        if !field.description.contains(of_type) {
            field.description += &format!("\n\n{of_type}");
        }
        let mut fields = Vec::new();
        self.list(
            schema,
            &field.path,
            is_recursive,
            &mut Vec::new(),
            &mut fields,
        );
        Ok((field, fields))
    }

    fn list(
        self,
        schema: &'a Value,
        path: &[String],
        is_recursive: bool,
        above: &mut Vec<&'a Value>,
        fields: &mut Vec<SchemaField>,
    ) {
        let parent = self.holder(schema);
        if above.len() > MAX_DEPTH || above.iter().any(|ancestor| std::ptr::eq(*ancestor, parent)) {
            return;
        }
        above.push(parent);
        for (name, child) in properties(parent) {
            let mut field = self.field(path, parent, name);
            if !is_recursive {
                fields.push(field);
                continue;
            }
            field.description.clear();
            let path = field.path.clone();
            fields.push(field);
            self.list(child, &path, true, above, fields);
        }
        above.pop();
    }

    fn field(self, above: &[String], parent: &'a Value, name: &str) -> SchemaField {
        let schema = &parent["properties"][name];
        let description = schema["description"]
            .as_str()
            .unwrap_or_else(|| self.holder(schema).text("/description"));
        SchemaField {
            path: [above, &[name.to_owned()]].concat(),
            r#type: self.type_name(schema),
            description: description.to_owned(),
            required: parent
                .items("/required")
                .iter()
                .any(|required| required == name),
            allowed_values: self
                .holder(schema)
                .items("/enum")
                .iter()
                .map(plain)
                .collect(),
        }
    }

    /// The schema that has the fields: past references, and into lists and maps.
    fn holder(self, schema: &'a Value) -> &'a Value {
        let inner = |schema: &&'a Value| match referred_name(schema) {
            Some(name) => self.0.get(name),
            None => element(schema).map(|(_, element)| element),
        };
        std::iter::successors(Some(schema), inner)
            .take(MAX_DEPTH)
            .last()
            .unwrap_or(schema)
    }

    fn type_name(self, schema: &Value) -> String {
        if let Some((prefix, element)) = element(schema) {
            return format!("{prefix}{}", self.type_name(element));
        }
        let name = referred_name(schema);
        match (
            name.map_or(schema, |name| &self.0[name]).text("/type"),
            name,
        ) {
            ("" | "object", Some(name)) => name.rsplit('.').next().unwrap_or(name),
            ("", None) if schema.flag("/x-kubernetes-int-or-string") => "IntOrString",
            ("" | "object", None) => "Object",
            (plain, _) => plain,
        }
        .to_owned()
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn referred_name(schema: &Value) -> Option<&str> {
    let reference = schema.get("$ref").or(schema.pointer("/allOf/0/$ref"))?;
    reference.as_str()?.strip_prefix("#/components/schemas/")
}

/// What a list or a map holds, and how its type begins.
fn element(schema: &Value) -> Option<(&'static str, &Value)> {
    let kinds = [
        ("[]", &schema["items"]),
        ("map[string]", &schema["additionalProperties"]),
    ];
    kinds.into_iter().find(|(_, element)| element.is_object())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_type_that_holds_itself_is_listed_once() {
        let description = json!({"components": {"schemas": {"io.Tree": {"type": "object", "required": ["name"], "properties": {
            "name": {"type": "string"},
            "kids": {"type": "object", "additionalProperties": {"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/io.Tree"}]}}}}}}}});
        let schemas = Schemas::of(&description);
        let (field, fields) = schemas
            .explain(&schemas.0["io.Tree"], "Tree", &["kids"], true)
            .unwrap();
        assert_eq!(field.r#type, "map[string][]Tree");
        let shown: Vec<_> = fields
            .iter()
            .map(|field| (field.path.join("."), field.required))
            .collect();
        assert_eq!(
            shown,
            [
                ("kids.kids".to_owned(), false),
                ("kids.name".to_owned(), true)
            ]
        );
    }
}
