//! Findings: what a write would harm, and whether the caller has accepted that by name.

use karmada_gateway_proto::v1::{Finding, ObjectRef, Severity};

use crate::error::{Error, Result};

/// The findings that one capability can make. Declare them with `codes!`.
pub trait FindingCode: Copy + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static str;

    fn severity(self) -> Severity;

    fn finding(self, cluster: &str, object: Option<ObjectRef>, message: String) -> Finding {
        let (code, severity) = (self.name().to_owned(), self.severity().into());
        Finding {
            code,
            severity,
            object,
            cluster: cluster.to_owned(),
            message,
            differences: Vec::new(),
        }
    }

    fn catalog() -> Catalog {
        Self::ALL
            .iter()
            .map(|code| (code.name(), code.severity()))
            .collect()
    }

    fn check_accept(accept: &[String]) -> Result<()> {
        check_accept(accept, &[Self::catalog()])
    }

    fn assert_listed_in(manual: &str) {
        for code in Self::ALL {
            let row = format!(
                "| `{}` | {} |",
                code.name(),
                format!("{:?}", code.severity()).to_lowercase()
            );
            assert!(manual.contains(&row), "the manual lacks {row}");
        }
    }
}

/// The name and severity of each code of one capability.
pub type Catalog = Vec<(&'static str, Severity)>;

/// A misspelt code would otherwise leave the caller wondering why the refusal stands.
pub fn check_accept(accept: &[String], catalogs: &[Catalog]) -> Result<()> {
    let codes = || catalogs.iter().flatten();
    let Some(unknown) = accept
        .iter()
        .find(|given| codes().all(|(name, _)| name != given))
    else {
        return Ok(());
    };
    let risks = Vec::from_iter(
        codes()
            .filter(|(_, severity)| *severity == Severity::Risk)
            .map(|(name, _)| *name),
    );
    Err(Error::invalid(format!(
        "accept has the unknown code {unknown:?}; the risks are {}",
        risks.join(", ")
    )))
}

/// Declares `enum Code` from rows of variant, name and severity. The names are part of the API.
#[macro_export]
macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Code { $($variant,)* }

        impl $crate::finding::FindingCode for Code {
            const ALL: &'static [Self] = &[$(Self::$variant,)*];

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn severity(self) -> karmada_gateway_proto::v1::Severity {
                match self { $(Self::$variant => karmada_gateway_proto::v1::Severity::$severity,)* }
            }
        }
    };
}

pub use codes;

/// The first of these findings, and how many follow.
pub fn summary(findings: &[Finding]) -> String {
    let mut detail = String::new();
    if let Some(first) = findings.first() {
        detail = format!("{}: {}", first.code, first.message);
        if first.severity() == Severity::Risk {
            detail += &format!("; to go ahead, add {:?} to accept", first.code);
        }
    }
    if findings.len() > 1 {
        detail += &format!(" (and {} more in findings)", findings.len() - 1);
    }
    detail
}
