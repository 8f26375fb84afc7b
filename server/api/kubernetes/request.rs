//! What a request to Kubernetes' API asks for, read as an API server would read it.

use http::header::USER_AGENT;
use http::{HeaderMap, Method, Uri};
use model::object::group_of;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use crate::base::error::{Error, Reason, Result};
use crate::cache::Selectors;
use crate::fleet::ApiPath;
use crate::operations::writes::ACCEPT_PREFIX;
use crate::queries::union::{Address, Members};

pub const ROOT: &str = "/kubernetes/";
const DOCUMENTS: [&str; 7] = [
    "api", "apis", "openapi", "version", "healthz", "livez", "readyz",
];
/// Their objects are questions, which an API server answers and does not store.
const REVIEW_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

#[derive(Debug, PartialEq)]
pub enum Base {
    Plane,
    Members(Members),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    /// Of discovery, OpenAPI, the version or health.
    Discover,
    Get,
    List,
    Watch,
    Logs,
    Exec,
    Attach,
    PortForward,
    Review,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

impl Verb {
    pub fn writes(self) -> bool {
        use Verb::*;
        matches!(self, Create | Update | Patch | Delete | DeleteCollection)
    }

    pub fn is_tunnel(self) -> bool {
        matches!(self, Self::Exec | Self::Attach | Self::PortForward)
    }
}

/// All empty for a document.
#[derive(Debug, Default, PartialEq)]
pub struct Resource {
    pub api_version: String,
    pub namespace: String,
    pub plural: String,
    pub name: String,
    pub subresource: String,
}

#[derive(Debug)]
pub struct KubeRequest {
    pub base: Base,
    pub verb: Verb,
    /// The path below the base URL, decoded.
    pub segments: Vec<String>,
    pub resource: Resource,
    query: Vec<(String, String)>,
}

impl KubeRequest {
    pub fn parse(method: &Method, uri: &Uri) -> Result<Self> {
        let path = uri.path().strip_prefix(ROOT).unwrap_or_default();
        let mut decoded = Vec::new();
        for segment in path.split_terminator('/') {
            let text = percent_decode_str(segment).decode_utf8();
            let text = text.map_err(|_| Error::invalid("the path is not UTF-8"))?;
            ApiPath::check_name(&text)?;
            decoded.push(text.into_owned());
        }
        let words = Vec::from_iter(decoded.iter().map(String::as_str));
        let (base, below) = match words.as_slice() {
            ["karmada", below @ ..] => (Base::Plane, below),
            ["members", below @ ..] => (Base::Members(Members::All), below),
            ["clusters", name, below @ ..] => {
                (Base::Members(Members::One((*name).to_owned())), below)
            }
            _ => {
                return Err(Reason::NoSuchRoute.because(
                    "the base URLs are /kubernetes/karmada, /kubernetes/members and /kubernetes/clusters/NAME",
                ));
            }
        };
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let mut asked = Self {
            base,
            verb: Verb::Discover,
            segments: below.iter().map(|word| (*word).to_owned()).collect(),
            resource: Resource::at(below)?,
            query: query.into_owned().collect(),
        };
        asked.verb = asked.verb_of(method)?;
        Ok(asked)
    }

    fn verb_of(&self, method: &Method) -> Result<Verb> {
        let Resource {
            api_version,
            plural,
            name,
            subresource,
            ..
        } = &self.resource;
        let of_pod = (api_version == "v1" && plural == "pods").then_some(subresource.as_str());
        Ok(match (method.as_str(), of_pod) {
            ("GET", _) if plural.is_empty() => Verb::Discover,
            (_, _) if plural.is_empty() => return Err(not_taken(method)),
            ("GET", Some("log")) => Verb::Logs,
            ("GET" | "POST", Some("exec")) => Verb::Exec,
            ("GET" | "POST", Some("attach")) => Verb::Attach,
            ("GET" | "POST", Some("portforward")) => Verb::PortForward,
            ("GET", _) if !name.is_empty() => Verb::Get,
            ("GET", _) if self.is_set("watch") => Verb::Watch,
            ("GET", _) => Verb::List,
            ("POST", _)
                if name.is_empty()
                    && plural.ends_with("reviews")
                    && REVIEW_GROUPS.contains(&group_of(api_version)) =>
            {
                Verb::Review
            }
            ("POST", _) if name.is_empty() || !subresource.is_empty() => Verb::Create,
            ("PUT", _) if !name.is_empty() => Verb::Update,
            ("PATCH", _) if !name.is_empty() => Verb::Patch,
            ("DELETE", _) if name.is_empty() => Verb::DeleteCollection,
            ("DELETE", _) if subresource.is_empty() => Verb::Delete,
            _ => return Err(not_taken(method)),
        })
    }

    pub fn is_endless(&self) -> bool {
        self.verb == Verb::Watch
            || self.verb.is_tunnel()
            || (self.verb == Verb::Logs && self.is_set("follow"))
    }

    pub fn values(&self, key: &'static str) -> impl Iterator<Item = &str> {
        let pairs = self.query.iter().filter(move |(name, _)| name == key);
        pairs.map(|(_, value)| value.as_str())
    }

    pub fn value(&self, key: &'static str) -> &str {
        self.values(key).next().unwrap_or_default()
    }

    /// To an API server, a switch with any other value is on.
    pub fn is_set(&self, key: &'static str) -> bool {
        let first = self.values(key).next();
        first.is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn parsed<T: std::str::FromStr>(&self, key: &'static str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Error::invalid(format!("{key} cannot be {text:?}")))
        };
        self.values(key).next().map(parse).transpose()
    }

    /// The same path in an API server, with those of these parameters that the request has.
    pub fn path_with(&self, keys: &[&'static str]) -> Result<ApiPath> {
        let path = self
            .segments
            .iter()
            .try_fold(ApiPath::fixed(""), |path, segment| path.join(segment))?;
        Ok(self.with_query(path, keys))
    }

    pub fn with_query(&self, path: ApiPath, keys: &[&'static str]) -> ApiPath {
        keys.iter().fold(path, |path, key| {
            self.values(key)
                .fold(path, |path, value| path.parameter(key, value))
        })
    }

    pub fn selectors(&self) -> Selectors {
        Selectors {
            namespace: self.resource.namespace.clone(),
            labels: self.value("labelSelector").to_owned(),
            fields: self.value("fieldSelector").to_owned(),
            search: String::new(),
        }
    }

    pub fn address(&self, members: &Members) -> Result<Address> {
        Address::new(
            members,
            self.resource.type_name(),
            &self.resource.name,
            self.selectors(),
        )
    }

    /// What its audit record says that it is about. A command's arguments may hold a password.
    pub fn target(&self) -> Map<String, Value> {
        let resource = &self.resource;
        let address = match &self.base {
            Base::Members(members) => self.address(members).ok(),
            Base::Plane => None,
        };
        let address = address.as_ref();
        let fields = [
            (
                "cluster",
                address.and_then(Address::sole_cluster).unwrap_or_default(),
            ),
            ("type", &resource.type_name()),
            (
                "namespace",
                address.map_or(&resource.namespace, |it| &it.selectors.namespace),
            ),
            ("name", address.map_or(&resource.name, |it| &it.name)),
            ("subresource", &resource.subresource),
            ("labelSelector", self.value("labelSelector")),
            ("fieldSelector", self.value("fieldSelector")),
            ("container", self.value("container")),
            ("command", self.value("command")),
        ];
        let given = fields.into_iter().filter(|(_, text)| !text.is_empty());
        given
            .map(|(field, text)| (field.to_owned(), text.into()))
            .collect()
    }
}

impl Resource {
    fn at(path: &[&str]) -> Result<Self> {
        let not_served = || {
            Reason::NoSuchRoute.because(format!("the gateway does not serve /{}", path.join("/")))
        };
        let (api_version, below) = match path {
            ["api", version, below @ ..] if !below.is_empty() => ((*version).to_owned(), below),
            ["apis", group, version, below @ ..] if !below.is_empty() => {
                (format!("{group}/{version}"), below)
            }
            [first, ..] if DOCUMENTS.contains(first) => return Ok(Self::default()),
            _ => return Err(not_served()),
        };
        let (namespace, below) = match below {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", below),
            ["namespaces", namespace, below @ ..] => (*namespace, below),
            _ => ("", below),
        };
        let (plural, name, subresource) = match *below {
            // It would lead past the guards, to a member or to a kubelet.
            ["proxy", ..] | [_, _, "proxy", ..] => {
                return Err(Reason::Forbidden.because(
                    "the gateway passes nothing on to a proxy; a member is read at /kubernetes/clusters/NAME",
                ));
            }
            ["watch", ..] => return Err(not_served()),
            [plural] => (plural, "", ""),
            [plural, name] => (plural, name, ""),
            [plural, name, subresource] => (plural, name, subresource),
            _ => return Err(not_served()),
        };
        Ok(Self {
            api_version,
            namespace: namespace.to_owned(),
            plural: plural.to_owned(),
            name: name.to_owned(),
            subresource: subresource.to_owned(),
        })
    }

    /// As `plural.version.group`.
    pub fn type_name(&self) -> String {
        match self
            .api_version
            .rsplit_once('/')
            .unwrap_or(("", &self.api_version))
        {
            (_, "") => String::new(),
            (group, version) => format!("{}.{version}.{group}", self.plural),
        }
    }
}

fn not_taken(method: &Method) -> Error {
    Reason::MethodNotAllowed.because(format!("this path does not take {method}"))
}

/// The client's name, as an API server takes it for a field manager.
pub fn program(headers: &HeaderMap) -> &str {
    let agent = headers
        .get(USER_AGENT)
        .and_then(|agent| agent.to_str().ok());
    let name = agent.and_then(|agent| agent.split('/').next());
    name.filter(|name| (1..=128).contains(&name.len()))
        .unwrap_or("unknown")
}

/// The risks that a command accepts. `--as` carries them, as it is the one header that kubectl and Helm can both set.
pub fn acceptances(headers: &HeaderMap) -> Result<Vec<String>> {
    let mut acceptances = Vec::new();
    for (name, value) in headers
        .iter()
        .filter(|(name, _)| name.as_str().starts_with("impersonate-"))
    {
        let text = value.to_str().ok().filter(|_| name == "impersonate-user");
        let Some(list) = text.and_then(|text| text.strip_prefix(ACCEPT_PREFIX)) else {
            return Err(Reason::Forbidden.because(
                "the gateway acts only as the user of your token, so leave out --as, --as-group and --as-uid",
            ));
        };
        acceptances.extend(list.split(',').map(str::to_owned));
    }
    Ok(acceptances)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<KubeRequest> {
        let (method, path) = line.split_once(' ').unwrap();
        KubeRequest::parse(
            &method.parse().unwrap(),
            &format!("{ROOT}{path}").parse().unwrap(),
        )
    }

    #[test]
    fn a_path_is_read_as_an_api_server_reads_it() {
        for (line, expected) in [
            ("GET karmada/apis/apps/v1/", "Discover    "),
            (
                "GET karmada/api/v1/namespaces/shop",
                "Get  namespaces.v1. shop ",
            ),
            (
                "PUT karmada/api/v1/namespaces/shop/finalize",
                "Update  namespaces.v1. shop finalize",
            ),
            (
                "GET members/api/v1/namespaces/shop/pods?watch=0",
                "List shop pods.v1.  ",
            ),
            ("GET members/api/v1/pods?watch", "Watch  pods.v1.  "),
            (
                "GET clusters/a/api/v1/namespaces/shop/pods/web/%65xec",
                "Exec shop pods.v1. web exec",
            ),
            (
                "PATCH karmada/apis/apps/v1/namespaces/shop/deployments/proxy/scale",
                "Patch shop deployments.v1.apps proxy scale",
            ),
            (
                "DELETE karmada/api/v1/namespaces/shop/secrets",
                "DeleteCollection shop secrets.v1.  ",
            ),
            (
                "POST members/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                "Review  selfsubjectaccessreviews.v1.authorization.k8s.io  ",
            ),
        ] {
            let KubeRequest {
                verb, resource: it, ..
            } = parse(line).unwrap();
            assert_eq!(
                format!(
                    "{verb:?} {} {} {} {}",
                    it.namespace,
                    it.type_name(),
                    it.name,
                    it.subresource
                ),
                expected
            );
        }
    }

    #[test]
    fn no_spelling_of_a_path_reaches_a_proxy() {
        const CLUSTERS: &str = "karmada/apis/cluster.karmada.io/v1alpha1/clusters";
        for path in [
            format!("{CLUSTERS}/a/proxy/api/v1/pods"),
            format!("{CLUSTERS}/a/%70roxy"),
            format!("{CLUSTERS}/a%2Fproxy"),
            format!("{CLUSTERS}/a%252Fproxy"),
            format!("{CLUSTERS}//a/proxy"),
            format!("{CLUSTERS}/a/status/../proxy"),
            format!("{CLUSTERS}/a/%2e"),
            "karmada/openapi/../apis/cluster.karmada.io/v1alpha1/clusters/a/proxy".to_owned(),
            "karmada/apis/cluster.karmada.io/v1alpha1/watch/clusters/a".to_owned(),
            "karmada/apis/search.karmada.io/v1alpha1/proxying/karmada/proxy/api/v1/pods".to_owned(),
            "clusters/a/api/v1/nodes/n/proxy/exec/shop/web/main".to_owned(),
            "clusters/a/api/v1/proxy/nodes/n".to_owned(),
            "clusters/a/api/v1/namespaces/shop/services/web/proxy".to_owned(),
            "clusters/a/logs".to_owned(),
        ] {
            for method in ["GET", "POST", "DELETE"] {
                assert!(
                    parse(&format!("{method} {path}")).is_err(),
                    "{method} {path}"
                );
            }
        }
    }

    #[test]
    fn only_the_listed_parameters_are_passed_on() {
        let asked =
            parse("GET karmada/api/v1/pods?limit=1&other=x&labelSelector=a%26watch%3D1").unwrap();
        let path = asked
            .path_with(&["labelSelector", "limit", "watch"])
            .unwrap();
        assert_eq!(
            path.as_str(),
            "/api/v1/pods?labelSelector=a%26watch%3D1&limit=1"
        );
    }

    #[test]
    fn an_impersonation_header_is_an_acceptance_or_is_refused() {
        let of = |name: &'static str, value: &str| {
            acceptances(&HeaderMap::from_iter([(
                name.parse().unwrap(),
                value.parse().unwrap(),
            )]))
            .ok()
        };
        assert_eq!(
            of("impersonate-user", "accept:A@1,B@2").unwrap(),
            ["A@1", "B@2"]
        );
        assert_eq!(of("impersonate-user", "admin"), None);
        assert_eq!(of("impersonate-group", "accept:A@1"), None);
        assert_eq!(of("impersonate-extra-scopes", "all"), None);
    }
}
