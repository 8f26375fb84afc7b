//! The certificates and keys that every server of one fleet shares.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

/// The name under which an API server calls the extension servers behind it.
pub(crate) const FRONT_PROXY: &str = "front-proxy-client";

type Authority = CertifiedIssuer<'static, KeyPair>;

pub(crate) struct Pki {
    dir: PathBuf,
    /// The authority behind `tls.crt`, as PEM.
    pub ca: String,
    authority: Authority,
}

impl Pki {
    pub fn generate(dir: PathBuf) -> Result<Self> {
        fs::create_dir(&dir)?;
        let ca = authority(&dir, "ca")?;
        let hosts = ["127.0.0.1", "localhost", "*.karmada-system.svc"];
        issue(
            &dir,
            "tls",
            &hosts,
            ExtendedKeyUsagePurpose::ServerAuth,
            &ca,
        )?;
        let front_ca = authority(&dir, "front-ca")?;
        issue(
            &dir,
            FRONT_PROXY,
            &[],
            ExtendedKeyUsagePurpose::ClientAuth,
            &front_ca,
        )?;
        let token_key = KeyPair::generate()?;
        fs::write(dir.join("tokens.key"), token_key.serialize_pem())?;
        fs::write(dir.join("tokens.pub"), token_key.public_key_pem())?;
        Ok(Self {
            dir,
            ca: ca.pem(),
            authority: ca,
        })
    }

    /// A certificate and its key, as PEM, with which `user` can log in to the API servers until `expiry`.
    pub fn client_certificate(&self, user: &str, expiry: SystemTime) -> Result<(String, String)> {
        let (mut params, key) = (named(user, &[])?, KeyPair::generate()?);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + expiry.duration_since(UNIX_EPOCH)?;
        Ok((
            params.signed_by(&key, &self.authority)?.pem(),
            key.serialize_pem(),
        ))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// `--name=<path of file>`.
    pub fn flag(&self, name: &str, file: &str) -> String {
        format!("--{name}={}", self.dir.join(file).display())
    }

    /// How any server built on Kubernetes' libraries listens on loopback with these certificates.
    pub fn serving_flags(&self, port: u16) -> [String; 4] {
        [
            "--bind-address=127.0.0.1".to_owned(),
            format!("--secure-port={port}"),
            self.flag("tls-cert-file", "tls.crt"),
            self.flag("tls-private-key-file", "tls.key"),
        ]
    }
}

fn named(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

fn authority(dir: &Path, name: &str) -> Result<Authority> {
    let mut params = named(name, &[])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    fs::write(dir.join(format!("{name}.crt")), authority.pem())?;
    Ok(authority)
}

fn issue(
    dir: &Path,
    name: &str,
    hosts: &[&str],
    purpose: ExtendedKeyUsagePurpose,
    authority: &Authority,
) -> Result<()> {
    let mut params = named(name, hosts)?;
    params.extended_key_usages = vec![purpose];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    fs::write(
        dir.join(format!("{name}.crt")),
        params.signed_by(&key, authority)?.pem(),
    )?;
    Ok(fs::write(
        dir.join(format!("{name}.key")),
        key.serialize_pem(),
    )?)
}
