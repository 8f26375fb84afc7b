//! What a type or a field means, from a cluster's OpenAPI v3 description.
//!
//! This fetches the description, and `schema` finds the field in it.

mod schema;

use karmada_gateway_proto::v1::{ExplainTypeRequest, Explanation};
use model::resource_type::ResourceType;
use serde_json::Value;

use self::schema::Schemas;
use super::Resources;
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::fleet::media::JSON;
use crate::fleet::{Api, ApiPath};

impl Resources {
    pub async fn explain(
        &self,
        caller: &Caller,
        request: ExplainTypeRequest,
    ) -> Result<Explanation> {
        let (api, warnings) = self
            .fleet
            .single(caller, request.operation_scope(), &request.cluster)
            .await?;
        let words: Vec<_> = request.path.trim_end_matches('.').split('.').collect();
        let (mut kind, path) = split_type(&api, &words).await?;
        if !request.api_version.is_empty() {
            kind = api.resolve_kind(&request.api_version, &kind.kind).await?;
        }
        let undescribed = || {
            let detail = format!(
                "its OpenAPI v3 description lacks {} in {}; a new type takes a moment to appear there",
                kind.kind, kind.api_version
            );
            Reason::NotFound.because(detail).in_cluster(api.cluster())
        };
        let description: Value = match api.fetch(&ApiPath::openapi(&kind.api_version)?, JSON).await
        {
            Err(error) if error.reason == Reason::TypeNotServed => return Err(undescribed()),
            reply => reply?.parse()?,
        };
        let schemas = Schemas::of(&description);
        let root = schemas.of_type(&kind).ok_or_else(undescribed)?;
        let (field, fields) = schemas.explain(root, &kind.kind, path, request.recursive)?;
        Ok(Explanation {
            cluster: api.cluster().to_owned(),
            api_version: kind.api_version.into_owned(),
            kind: kind.kind.into_owned(),
            field: Some(field),
            fields,
            warnings,
        })
    }
}

/// Dots separate both a type's group and the fields, so the longest start that is a type wins.
async fn split_type<'a>(api: &Api, words: &'a [&'a str]) -> Result<(ResourceType, &'a [&'a str])> {
    const MAX_WORDS_IN_TYPE: usize = 10;
    let catalog = api.catalog().await?;
    let qualified = (2..=words.len().min(MAX_WORDS_IN_TYPE))
        .rev()
        .find_map(|length| {
            let kind = &catalog.find(&words[..length].join("."))?.resource_type;
            let suffix = words[1..length].join(".").to_lowercase();
            // `find` also takes the mere start of a group, which a field's name could be.
            let is_exact = suffix == kind.group()
                || suffix == format!("{}.{}", kind.version(), kind.group()).trim_end_matches('.');
            is_exact.then(|| (kind.clone(), &words[length..]))
        });
    match qualified {
        Some(found) => Ok(found),
        None => Ok((api.resolve(words[0]).await?, &words[1..])),
    }
}
