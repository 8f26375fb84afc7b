//! `kubeconfig`: prints a kubeconfig whose contexts lead through the gateway.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use model::object::Object;
use reqwest::{Certificate, Url};
use serde_json::{Value, json};

use super::rbac::label;
use crate::base::error::one_line;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("credential").required(true))]
pub struct KubeconfigArgs {
    /// The gateway's URL, with its path prefix if it has one
    #[arg(long, value_name = "URL", value_parser = server)]
    server: Url,

    /// The PEM certificate that signed the gateway's [default: the system's trust]
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,

    /// A JWT to write into the kubeconfig
    #[arg(long, group = "credential")]
    token: Option<String>,

    /// A file from which kubectl reads the JWT each time
    #[arg(long, group = "credential", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Sign in at this issuer, with the kubectl plugin oidc-login
    #[arg(
        long,
        group = "credential",
        requires = "oidc_client_id",
        value_name = "URL"
    )]
    oidc_issuer: Option<String>,

    /// The client to sign in as, which the gateway must take as an audience
    #[arg(long, requires = "oidc_issuer", value_name = "ID")]
    oidc_client_id: Option<String>,

    /// A further scope to ask for, such as groups; repeat for more
    #[arg(long = "oidc-scope", requires = "oidc_issuer", value_name = "SCOPE")]
    oidc_scopes: Vec<String>,

    /// The members that get a context each [default: those that the gateway lists for the token]
    #[arg(long, value_delimiter = ',', value_name = "LIST", value_parser = label)]
    clusters: Vec<String>,

    /// The namespace of each context
    #[arg(long, short, value_parser = label)]
    namespace: Option<String>,

    /// What the names of the contexts begin with, to keep them apart from others
    #[arg(long, default_value = "gateway", value_parser = label)]
    name: String,
}

fn server(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| url.scheme() == "https");
    let url = url.ok_or("it must begin with https://, as kubectl sends a token over nothing else; give `serve` --tls-cert and --tls-key")?;
    let is_base = url.query().is_none()
        && url.fragment().is_none()
        && url.username().is_empty()
        && !url.path().contains("/kubernetes/");
    is_base
        .then_some(url)
        .ok_or("give the gateway's own URL, such as https://gateway.example.com")
}

pub fn run(mut args: KubeconfigArgs) -> anyhow::Result<()> {
    let read = |file: &PathBuf| {
        std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
    };
    let authority = args.certificate_authority.as_ref().map(read).transpose()?;
    let roots = authority
        .as_deref()
        .map(Certificate::from_pem_bundle)
        .transpose()
        .unwrap_or(Some(Vec::new()));
    ensure!(
        roots.as_ref().is_none_or(|roots| !roots.is_empty()),
        "--certificate-authority holds no PEM certificate"
    );
    let in_file = args
        .token_file
        .as_ref()
        .map(read)
        .transpose()?
        .map(String::from_utf8)
        .transpose()?;
    let token = args
        .token
        .as_ref()
        .or(in_file.as_ref())
        .map(|token| token.trim().to_owned());
    ensure!(
        token.as_ref().is_none_or(|token| !token.is_empty()),
        "the token is empty"
    );
    if args.clusters.is_empty() {
        let asked = token
            .context("there is no token to ask the gateway with")
            .and_then(|token| members(&args.base(), &token, roots));
        match asked {
            Ok(members) => args.clusters = members,
            Err(error) => eprintln!(
                "note: single members get no contexts ({}); name them in --clusters",
                one_line(error.as_ref())
            ),
        }
    }
    super::print(model::yaml::render(&args.kubeconfig(authority.as_deref())?)?.trim_end())
}

#[tokio::main(flavor = "current_thread")]
async fn members(
    base: &str,
    token: &str,
    roots: Option<Vec<Certificate>>,
) -> anyhow::Result<Vec<String>> {
    let mut client = reqwest::Client::builder().timeout(Duration::from_secs(10));
    if let Some(roots) = roots {
        client = client.tls_certs_only(roots);
    }
    let request = client
        .build()?
        .get(format!("{base}/v1/clusters?pageSize=10000"));
    let list: Value = request
        .bearer_auth(token)
        .send()
        .await?
        .error_for_status()?
        .json()
        .await?;
    Ok(list
        .items("/items")
        .iter()
        .filter_map(|member| label(member.text("/name")).ok())
        .collect())
}

impl KubeconfigArgs {
    fn base(&self) -> String {
        self.server.as_str().trim_end_matches('/').to_owned()
    }

    fn user(&self) -> anyhow::Result<Value> {
        if let Some(token) = &self.token {
            return Ok(json!({"token": token.trim()}));
        } else if let Some(file) = &self.token_file {
            return Ok(json!({"tokenFile": std::path::absolute(file)?}));
        }
        let flags = self
            .oidc_issuer
            .iter()
            .map(|issuer| format!("--oidc-issuer-url={issuer}"));
        let flags = flags.chain(
            self.oidc_client_id
                .iter()
                .map(|id| format!("--oidc-client-id={id}")),
        );
        let flags = flags.chain(
            self.oidc_scopes
                .iter()
                .map(|scope| format!("--oidc-extra-scope={scope}")),
        );
        Ok(json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "kubectl",
            "args": Vec::from_iter(["oidc-login".to_owned(), "get-token".to_owned()].into_iter().chain(flags)),
            "interactiveMode": "IfAvailable",
        }}))
    }

    fn kubeconfig(&self, authority: Option<&[u8]>) -> anyhow::Result<Value> {
        let whole =
            ["karmada", "members"].map(|path| (format!("{}-{path}", self.name), path.to_owned()));
        let single = self.clusters.iter().map(|name| {
            (
                format!("{}-cluster-{name}", self.name),
                format!("clusters/{name}"),
            )
        });
        let (mut clusters, mut contexts) = (Vec::new(), Vec::new());
        for (name, path) in whole
            .iter()
            .cloned()
            .chain(single)
            .collect::<std::collections::BTreeMap<_, _>>()
        {
            let mut cluster = json!({"server": format!("{}/kubernetes/{path}", self.base())});
            let mut context = json!({"cluster": name, "user": self.name});
            if let Some(authority) = authority {
                cluster["certificate-authority-data"] = BASE64_STANDARD.encode(authority).into();
            }
            if let Some(namespace) = &self.namespace {
                context["namespace"] = namespace.as_str().into();
            }
            clusters.push(json!({"name": name, "cluster": cluster}));
            contexts.push(json!({"name": name, "context": context}));
        }
        Ok(json!({
            "apiVersion": "v1", "kind": "Config", "current-context": whole[0].0,
            "clusters": clusters, "contexts": contexts, "users": [{"name": self.name, "user": self.user()?}],
        }))
    }
}
