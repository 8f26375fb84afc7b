//! API paths, built so that a caller's text can only ever be one path segment or one query value.

use model::resource_type::ResourceType;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::base::error::{Error, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug)]
pub struct ApiPath(String);

impl ApiPath {
    pub fn fixed(path: &'static str) -> Self {
        Self(path.to_owned())
    }

    /// The root of an API version such as `v1` or `apps/v1`.
    pub fn version(api_version: &str) -> Result<Self> {
        match api_version.split_once('/') {
            Some((group, version)) => Self::fixed("/apis").join(group)?.join(version),
            None => Self::fixed("/api").join(api_version),
        }
    }

    /// The OpenAPI v3 description of an API version.
    pub fn openapi(api_version: &str) -> Result<Self> {
        Ok(Self(format!(
            "/openapi/v3{}",
            Self::version(api_version)?.0
        )))
    }

    /// All objects of a type: in one namespace, or in all if it is empty.
    pub fn collection(kind: &ResourceType, namespace: &str) -> Result<Self> {
        let mut path = Self::version(&kind.api_version)?;
        if kind.namespaced && !namespace.is_empty() {
            path = path.join("namespaces")?.join(namespace)?;
        }
        path.join(&kind.plural)
    }

    pub fn object(kind: &ResourceType, namespace: &str, name: &str) -> Result<Self> {
        Self::collection(kind, namespace)?.join(name)
    }

    /// Appends one segment. Escaping alone would not do, because the cluster proxy decodes the path
    /// and resolves dots in it; these are the names that Kubernetes itself rules out.
    pub fn join(mut self, name: &str) -> Result<Self> {
        Self::check_name(name)?;
        self.0.push('/');
        self.0.extend(utf8_percent_encode(name, ESCAPED));
        Ok(self)
    }

    pub fn check_name(name: &str) -> Result<()> {
        if matches!(name, "" | "." | "..")
            || name.contains(['/', '%'])
            || name.contains(char::is_control)
        {
            return Err(Error::invalid(format!(
                "{name:?} is not a Kubernetes name: a name is not empty, \".\" \
                 or \"..\", and has no \"/\", \"%\" or control character"
            )));
        }
        Ok(())
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn query(self, key: &'static str, value: &str) -> Self {
        match value {
            "" => self,
            _ => self.parameter(key, value),
        }
    }

    /// Adds a query parameter that is `true`, or leaves it out.
    pub fn switch(self, key: &'static str, is_on: bool) -> Self {
        self.query(key, if is_on { "true" } else { "" })
    }

    /// Adds a query parameter, even an empty one.
    pub fn parameter(mut self, key: &'static str, value: &str) -> Self {
        self.0.push(if self.0.contains('?') { '&' } else { '?' });
        self.0.push_str(key);
        self.0.push('=');
        self.0.extend(utf8_percent_encode(value, ESCAPED));
        self
    }

    /// Adds the parameters of a path that has nothing else.
    pub fn followed_by(mut self, query: &Self) -> Self {
        if let Some(parameters) = query.0.strip_prefix('?') {
            self.0.push(if self.0.contains('?') { '&' } else { '?' });
            self.0.push_str(parameters);
        }
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// One term of a field selector, in which `value` stays one value.
pub fn field_equals(field: &str, value: &str) -> String {
    let escaped = value
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("{field}={escaped}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLES: ResourceType =
        ResourceType::namespaced("rbac.authorization.k8s.io/v1", "Role", "roles");

    #[test]
    fn text_stays_one_segment_or_one_value() {
        let path = ApiPath::object(&ROLES, "shop", "a:b?watch=1#x").unwrap();
        let path = path
            .query("labelSelector", "a in (b)&limit=1")
            .query("continue", "")
            .query("limit", "5");
        assert_eq!(
            path.as_str(),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles/a%3Ab%3Fwatch%3D1%23x?labelSelector=a%20in%20%28b%29%26limit%3D1&limit=5"
        );
    }

    #[test]
    fn names_that_could_leave_their_segment_are_refused() {
        for name in ["", ".", "..", "member1/proxy", "a%2Fb", "a\nb"] {
            assert!(ApiPath::object(&ROLES, "shop", name).is_err(), "{name:?}");
        }
        for namespace in ["..", "Shop", "a/b", "-a", &"a".repeat(64)] {
            assert!(
                model::labels::check_namespace(namespace).is_err(),
                "{namespace:?}"
            );
        }
    }
}
