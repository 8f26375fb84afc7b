//! Which addresses a caller may make the gateway dial.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::Deserialize;

/// The metadata services that are not on a link-local address: Alibaba Cloud's, and that of AWS over IPv6.
const METADATA_SERVICES: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

/// One entry of the operator's list of allowed endpoints.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum EndpointRule {
    Network(IpNet),
    Host(String),
    /// Every name that ends in this, which begins with a dot.
    Subdomains(String),
}

impl FromStr for EndpointRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        if let Ok(network) = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        {
            return Ok(Self::Network(network));
        }
        let is_host = |host: &str| {
            host.split('.').all(|label| {
                !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            })
        };
        match text.strip_prefix("*.") {
            Some(domain) if is_host(domain) => Ok(Self::Subdomains(format!(".{domain}"))),
            None if is_host(&text) => Ok(Self::Host(text)),
            _ => Err(format!(
                "{text:?} is no network, address or host name, such as 10.0.0.0/8 or *.example.com"
            )),
        }
    }
}

impl TryFrom<String> for EndpointRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Why a host that has these addresses must not be dialled. With no rules, any may be that is neither special nor loopback.
pub fn objection(host: &str, addresses: &[IpAddr], rules: &[EndpointRule]) -> Option<String> {
    if let Some(address) = addresses.iter().find(|address| is_off_limits(**address)) {
        return Some(format!(
            "{address} is a link-local, metadata or otherwise special address, which no cluster has"
        ));
    }
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let names_it = |rule: &EndpointRule| match rule {
        EndpointRule::Host(name) => host == *name,
        EndpointRule::Subdomains(ending) => host.ends_with(ending),
        EndpointRule::Network(_) => false,
    };
    let is_listed = |address: &IpAddr| {
        rules.iter().any(|rule| matches!(rule, EndpointRule::Network(it) if it.contains(&address.to_canonical())))
    };
    // Whoever controls a domain can point its names at the gateway's own host, so no pattern covers that.
    let is_local = addresses
        .iter()
        .any(|address| is_loopback(*address) && !is_listed_as_loopback(*address, rules))
        || (addresses.is_empty() && (host == "localhost" || host.ends_with(".localhost")));
    if is_local && !rules.contains(&EndpointRule::Host(host.clone())) {
        return Some(format!(
            "{host} is on loopback, which is the gateway's own host; to allow that, list it in --join-endpoints"
        ));
    }
    let is_allowed = rules.is_empty()
        || rules.iter().any(names_it)
        || (!addresses.is_empty() && addresses.iter().all(is_listed));
    (!is_allowed).then(|| format!("{host} is not among the gateway's --join-endpoints"))
}

fn is_loopback(address: IpAddr) -> bool {
    address.is_loopback()
        || matches!(address, IpAddr::V6(address) if embedded(address).is_some_and(|address| address.is_loopback()))
}

/// A network such as `0.0.0.0/0` holds loopback without meaning it.
fn is_listed_as_loopback(address: IpAddr, rules: &[EndpointRule]) -> bool {
    rules.iter().any(|rule| matches!(rule, EndpointRule::Network(it) if it.network().is_loopback() && it.contains(&address.to_canonical())))
}

fn is_off_limits(address: IpAddr) -> bool {
    METADATA_SERVICES.contains(&address)
        || address.is_unspecified()
        || address.is_multicast()
        || match address {
            IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),

            IpAddr::V6(address) => {
                address.is_unicast_link_local()
                    || embedded(address).is_some_and(|address| is_off_limits(address.into()))
            }
        }
}

/// The IPv4 address that a mapped, compatible or NAT64 address leads to.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.octets() {
        [0, 0x64, 0xff, 0x9b, .., a, b, c, d] => Some(Ipv4Addr::new(a, b, c, d)),
        _ => address.to_ipv4(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(host: &str, addresses: &[&str], rules: &[&str]) -> bool {
        let addresses: Vec<_> = addresses
            .iter()
            .map(|address| address.parse().unwrap())
            .collect();
        objection(
            host,
            &addresses,
            &rules
                .iter()
                .map(|rule| rule.parse().unwrap())
                .collect::<Vec<_>>(),
        )
        .is_none()
    }

    #[test]
    fn link_local_addresses_are_refused_in_every_spelling_whatever_the_rules() {
        for address in [
            "169.254.7.7",
            "::ffff:169.254.7.7",
            "::169.254.7.7",
            "64:ff9b::a9fe:707",
            "fe80::1",
            "fd00:ec2::254",
            "0.0.0.0",
            "224.0.0.1",
        ] {
            assert!(
                !allows("a.example.com", &["10.0.0.1", address], &[]),
                "{address}"
            );
            assert!(
                !allows(
                    "a.example.com",
                    &[address],
                    &["*.example.com", "0.0.0.0/0", "::/0"]
                ),
                "{address}"
            );
        }
        assert!(allows("a.example.com", &["10.0.0.1", "2001:db8::1"], &[]));
    }

    #[test]
    fn loopback_is_refused_unless_it_is_listed_itself() {
        for address in [
            "127.0.0.1",
            "127.9.9.9",
            "::1",
            "::ffff:127.0.0.1",
            "64:ff9b::7f00:1",
        ] {
            for rules in [&[][..], &["*.example.com"], &["0.0.0.0/0", "::/0"]] {
                assert!(
                    !allows("a.example.com", &["10.0.0.1", address], rules),
                    "{address} {rules:?}"
                );
            }
        }
        assert!(!allows("localhost", &[], &[]));
        assert!(
            allows("127.0.0.1", &["127.0.0.1"], &["127.0.0.0/8"])
                && allows("::1", &["::1"], &["::1"])
        );
        assert!(allows("localhost", &["127.0.0.1", "::1"], &["localhost"]));
    }

    #[test]
    fn a_rule_must_name_the_host_or_hold_all_its_addresses() {
        let rules = ["10.0.0.0/8", "*.Example.com", "k8s.internal"];
        assert!(allows("x", &["10.1.2.3", "::ffff:10.0.0.1"], &rules));
        assert!(
            allows("A.example.COM.", &["192.0.2.1"], &rules) && allows("k8s.internal", &[], &rules)
        );
        assert!(!allows("x", &["10.1.2.3", "192.0.2.1"], &rules) && !allows("x", &[], &rules));
        assert!(!allows("badexample.com", &["192.0.2.1"], &rules));
        assert!("10.0.0.0/33".parse::<EndpointRule>().is_err());
    }
}
