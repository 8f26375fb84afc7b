//! The pinned versions, and where their makers publish them.

use std::env::consts::ARCH;

use anyhow::{Context, Result, bail};

use super::download::{Contents, Release};

const KUBERNETES: &str = "1.34.3";
const BUF: &str = "1.66.0";
const HELM: &str = "4.2.0";
/// The etcd that this Kubernetes is released with. conda-forge carries an older one.
const ETCD_RELEASE: &str = "3.6.4";
/// From 17 on, PostgreSQL's source needs Bison, Flex and Perl as well as a C compiler.
const POSTGRES_SOURCE: &str = "16.10";

pub(super) struct Package {
    /// The name and version on conda-forge.
    pub name: &'static str,
    pub version: &'static str,
    pub programs: &'static [&'static str],
    pub releases: fn() -> Result<Vec<Release>>,
    pub runs_unprivileged: bool,
}

impl Package {
    pub fn folder(&self) -> String {
        format!("{}-{}-{ARCH}", self.name, self.version)
    }
}

pub(super) fn providing(program: &str) -> Result<Package> {
    let package = |name, version, programs, releases| Package {
        name,
        version,
        programs,
        releases,
        runs_unprivileged: false,
    };
    let postgres = &["initdb", "postgres", "createdb", "pg_isready"];
    let packages = [
        package("etcd", "3.4.16", &["etcd"], etcd),
        package(
            "kubernetes-server",
            KUBERNETES,
            &KUBERNETES_PROGRAMS,
            kubernetes,
        ),
        Package {
            runs_unprivileged: true,
            ..package("postgresql", "18.6", postgres, postgresql)
        },
        package("kubernetes-client", KUBERNETES, &["kubectl"], kubectl),
        package("buf", BUF, &["buf"], buf),
        package("kubernetes-helm", HELM, &["helm"], helm),
        package("k9s", "0.50.18", &["k9s"], no_release),
        package("nodejs", "22.22.3", &["node", "npm"], no_release),
        package("python", "3.12.15", &["python3"], no_release),
        package("grpcurl", "1.9.3", &["grpcurl"], no_release),
        package("shellcheck", "0.11.0", &["shellcheck"], no_release),
        package("cargo-deny", "0.19.0", &["cargo-deny"], no_release),
        package("docker-compose", "5.5.1", &["docker-compose"], no_release),
    ];
    (packages
        .into_iter()
        .find(|package| package.programs.contains(&program)))
    .with_context(|| format!("the sandbox knows no program called {program}"))
}

const KUBERNETES_PROGRAMS: [&str; 2] = ["kube-apiserver", "kube-controller-manager"];

fn go_architecture() -> Result<&'static str> {
    match ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("there is no release for {other}; put the program on PATH"),
    }
}

fn etcd() -> Result<Vec<Release>> {
    let base = format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD_RELEASE}");
    Ok(vec![Release {
        url: format!(
            "{base}/etcd-v{ETCD_RELEASE}-linux-{}.tar.gz",
            go_architecture()?
        ),
        checksums_url: format!("{base}/SHA256SUMS"),
        contents: Contents::ArchivedProgram("etcd"),
    }])
}

fn kubernetes() -> Result<Vec<Release>> {
    of_kubernetes(&KUBERNETES_PROGRAMS)
}

fn kubectl() -> Result<Vec<Release>> {
    of_kubernetes(&["kubectl"])
}

fn of_kubernetes(programs: &[&'static str]) -> Result<Vec<Release>> {
    let base = format!(
        "https://dl.k8s.io/release/v{KUBERNETES}/bin/linux/{}",
        go_architecture()?
    );
    let release = |program| Release {
        url: format!("{base}/{program}"),
        checksums_url: format!("{base}/{program}.sha256"),
        contents: Contents::Program(program),
    };
    Ok(programs.iter().copied().map(release).collect())
}

fn postgresql() -> Result<Vec<Release>> {
    let url = format!(
        "https://ftp.postgresql.org/pub/source/v{POSTGRES_SOURCE}/postgresql-{POSTGRES_SOURCE}.tar.gz"
    );
    let contents = Contents::Source(&["--without-icu", "--without-readline", "--without-zlib"]);
    Ok(vec![Release {
        checksums_url: format!("{url}.sha256"),
        url,
        contents,
    }])
}

fn buf() -> Result<Vec<Release>> {
    let base = format!("https://github.com/bufbuild/buf/releases/download/v{BUF}");
    Ok(vec![Release {
        url: format!("{base}/buf-Linux-{ARCH}"),
        checksums_url: format!("{base}/sha256.txt"),
        contents: Contents::Program("buf"),
    }])
}

fn helm() -> Result<Vec<Release>> {
    let url = format!(
        "https://get.helm.sh/helm-v{HELM}-linux-{}.tar.gz",
        go_architecture()?
    );
    Ok(vec![Release {
        checksums_url: format!("{url}.sha256sum"),
        url,
        contents: Contents::ArchivedProgram("helm"),
    }])
}

fn no_release() -> Result<Vec<Release>> {
    bail!("install it with your package manager, or install micromamba")
}
