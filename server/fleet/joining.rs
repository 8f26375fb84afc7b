//! A cluster that is not yet a member, reached with a kubeconfig that a caller posted.
//!
//! Nothing in that kubeconfig may make the gateway run a program or read a file, and no error quotes it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::Uri;
use kube::config::{KubeConfigOptions, Kubeconfig};
use model::budget::Budget;
use model::object::Object;
use model::text::some_of;
use model::yaml;
use serde_json::{Map, Value, json};

use super::api::Api;
use super::connection::Connection;
use super::endpoint::{EndpointRule, objection};

use super::{Fleet, Shared};
use crate::auth::Caller;
use crate::base::certificate;
use crate::base::error::{Error, Reason, Result};

/// More than a join ever makes at once.
const GUEST_REQUESTS: usize = 256;
const CLUSTER_FIELDS: [&str; 4] = [
    "server",
    "certificate-authority-data",
    "insecure-skip-tls-verify",
    "proxy-url",
];
const USER_FIELDS: [&str; 5] = [
    "token",
    "client-certificate-data",
    "client-key-data",
    "username",
    "password",
];
const IGNORED_FIELDS: [&str; 2] = ["extensions", "disable-compression"];

/// Room for about 500 contexts. It is far below a request's budget, because it is parsed on the request's thread.
const KUBECONFIG: Budget = Budget {
    values: 20_000,
    bytes: 4 << 20,
};

pub struct JoiningCluster {
    cluster: Value,
    user: Value,
}

impl JoiningCluster {
    pub fn read(kubeconfig: &str, context: &str) -> Result<Self> {
        let documents = yaml::documents(kubeconfig, KUBECONFIG).unwrap_or_default();
        let [yaml::Document { value: config, .. }] = documents.as_slice() else {
            return Err(Error::invalid(
                "kubeconfig must be the text of one kubeconfig; `kubectl config view` can say what is wrong with it",
            ));
        };
        let entry = |kind: &str, name: &str| {
            let entries = config.items(&format!("/{kind}s"));
            let found = entries
                .iter()
                .find(|entry| entry["name"] == name)
                .map(|entry| &entry[kind]);
            found.ok_or_else(|| {
                let names = some_of(entries.iter().map(|entry| entry.text("/name")));
                Error::invalid(format!(
                    "the kubeconfig has no {kind} {name:?}; it has: {names}"
                ))
            })
        };
        let context = entry(
            "context",
            if context.is_empty() {
                config.text("/current-context")
            } else {
                context
            },
        )?;
        let joining = Self {
            cluster: only(&CLUSTER_FIELDS, entry("cluster", context.text("/cluster"))?)?,
            user: only(&USER_FIELDS, entry("user", context.text("/user"))?)?,
        };
        url("server", joining.server(), &["https"])?;
        joining.proxy()?;
        if http::HeaderValue::from_str(joining.user.text("/token")).is_err() {
            return Err(Error::invalid(
                "the kubeconfig's token has a line break or another control character",
            ));
        }
        Ok(joining)
    }

    pub fn server(&self) -> &str {
        self.cluster.text("/server")
    }

    pub fn proxy_url(&self) -> &str {
        self.cluster.text("/proxy-url")
    }

    pub fn skips_verification(&self) -> bool {
        self.cluster.flag("/insecure-skip-tls-verify")
    }

    fn proxy(&self) -> Result<Option<Uri>> {
        let given = Some(self.proxy_url()).filter(|proxy| !proxy.is_empty());
        given
            .map(|proxy| url("proxy-url", proxy, &["http", "socks5"]))
            .transpose()
    }

    /// Dials the very address that was checked, so a name cannot be made to lead elsewhere afterwards.
    pub async fn connect(&self, name: &str, rules: &[EndpointRule]) -> Result<Api> {
        let unusable = || {
            Error::invalid(
                "the kubeconfig's certificates or credentials cannot be read; each *-data field is PEM in base64",
            )
        };
        let whole = json!({
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": self.cluster}],
            "users": [{"name": name, "user": self.user}],
        });
        let kubeconfig: Kubeconfig = serde_json::from_value(whole).map_err(|_| unusable())?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .map_err(|_| unusable())?;
        config.default_retry = false;
        let server = config.cluster_url.clone();
        if let Some(proxy) = self.proxy()? {
            // Only the proxy can tell where a name leads.
            permit(&server, &Vec::from_iter(host(&server).parse().ok()), rules)?;
            config.proxy_url = Some(pinned(&proxy, rules).await?);
        } else {
            config.cluster_url = pinned(&server, rules).await?;
            config.tls_server_name = Some(host(&server).to_owned());
            let authority = server
                .authority()
                .and_then(|authority| authority.as_str().parse().ok());
            config
                .headers
                .extend(authority.map(|authority| (http::header::HOST, authority)));
        }
        let own_identity = Caller {
            user: "of the kubeconfig".to_owned(),
            groups: Vec::new(),
            impersonated: false,
        };
        let client = kube::Client::try_from(config).map_err(|error| {
            certificate::version_fault(&error).map_or_else(unusable, |fault| {
                Error::invalid(format!("the kubeconfig cannot be used: {fault}"))
            })
        })?;
        let fleet = Fleet(Arc::new(Shared {
            joining_name: Some(name.to_owned()),
            ..Shared::new(Connection::fixed(client), own_identity, GUEST_REQUESTS)
        }));
        Ok(fleet.as_itself())
    }
}

fn only(allowed: &[&str], section: &Value) -> Result<Value> {
    let mut kept = Map::new();
    let is_set = |value: &Value| !value.is_null() && value != "";
    for (field, value) in section
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, value)| is_set(value) && !IGNORED_FIELDS.contains(&field.as_str()))
    {
        let why = match field.as_str() {
            known if allowed.contains(&known) => {
                kept.insert(field.clone(), value.clone());
                continue;
            }
            "exec" | "auth-provider" => {
                "it would run a plugin; give a token instead, as from `kubectl create token`, or a client certificate"
            }
            "certificate-authority" | "client-certificate" | "client-key" | "tokenFile" => {
                "it names a file; embed that, as `kubectl config view --flatten` does"
            }
            _ => "Karmada could not connect in that way; remove it",
        };
        return Err(Error::invalid(format!(
            "the kubeconfig's {field:?} is refused: {why}"
        )));
    }
    Ok(kept.into())
}

fn url(field: &str, text: &str, schemes: &[&str]) -> Result<Uri> {
    let is_plain = |url: &Uri| {
        url.scheme_str()
            .is_some_and(|scheme| schemes.contains(&scheme))
            && url.query().is_none()
            && url
                .authority()
                .is_some_and(|authority| !authority.as_str().contains('@'))
    };
    let parsed = text.parse().ok().filter(is_plain);
    parsed.ok_or_else(|| {
        Error::invalid(format!(
            "the kubeconfig's {field} must be an {} URL, with no user and no query",
            schemes.join(" or ")
        ))
    })
}

fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn permit(url: &Uri, addresses: &[IpAddr], rules: &[EndpointRule]) -> Result<()> {
    objection(host(url), addresses, rules).map_or(Ok(()), |why| {
        Err(Reason::Forbidden.because(format!("the kubeconfig's endpoint is refused: {why}")))
    })
}

/// The URL with one of its host's addresses in place of the host, provided that all are allowed.
async fn pinned(url: &Uri, rules: &[EndpointRule]) -> Result<Uri> {
    let port = url.port_u16().unwrap_or(match url.scheme_str() {
        Some("http") => 80,
        Some("socks5") => 1080,
        _ => 443,
    });
    let found = tokio::net::lookup_host((host(url), port)).await;
    let addresses: Vec<SocketAddr> = found.into_iter().flatten().collect();
    permit(
        url,
        &addresses.iter().map(SocketAddr::ip).collect::<Vec<_>>(),
        rules,
    )?;
    let address = addresses.iter().min_by_key(|address| address.is_ipv6());
    let address = address.ok_or_else(|| {
        Reason::Unreachable.because(format!("the name {} cannot be resolved", host(url)))
    })?;
    let mut parts = url.clone().into_parts();
    parts.authority = Some(address.to_string().parse().map_err(Error::internal)?);
    Uri::from_parts(parts).map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(cluster: &str, user: &str) -> String {
        let text = format!(
            "{{current-context: c, contexts: [{{name: c, context: {{cluster: k, user: u}}}}],
              clusters: [{{name: k, cluster: {{{cluster}}}}}], users: [{{name: u, user: {{{user}}}}}, {{name: other, user: {{exec: {{}}}}}}]}}"
        );
        JoiningCluster::read(&text, "")
            .err()
            .map(|error| error.detail)
            .unwrap_or_default()
    }

    #[test]
    fn only_embedded_credentials_are_taken_and_no_refusal_quotes_them() {
        let server = "server: 'https://k.example.com'";
        assert_eq!(refusal(server, "token: hunter2, extensions: []"), "");
        for (cluster, user, mentions) in [
            (server, "exec: {command: hunter2}", "plugin"),
            (server, "auth-provider: {name: hunter2}", "plugin"),
            (server, "tokenFile: hunter2", "names a file"),
            (server, "client-key: hunter2", "names a file"),
            (server, "token: hunter2, as: admin", "\"as\""),
            (server, "token: [hunter2", "one kubeconfig"),
            ("certificate-authority: hunter2", "", "names a file"),
            (
                "server: 'http://k.example.com'",
                "token: hunter2",
                "https URL",
            ),
            ("server: 'https://u:hunter2@k.example.com'", "", "no user"),
        ] {
            let refusal = refusal(cluster, user);
            assert!(
                refusal.contains(mentions) && !refusal.contains("hunter2"),
                "{refusal}"
            );
        }
    }
}
