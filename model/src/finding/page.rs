//! Renders `docs/findings.md` from the catalogues of findings and of health problems.

#[path = "../../../tests/generated_page.rs"]
mod generated_page;

use std::fmt::Debug;

use super::catalogue::{Code, SECTIONS};
use crate::trouble::Trouble;

const HEAD: &str = "\
<!-- Generated from model/src/finding/catalogue.rs and model/src/trouble.rs by `UPDATE_DOCS=1 cargo test --workspace generated`. -->

# Findings

Look up a code from an answer's `findings` here. [Concepts](concepts.md) defines the Karmada terms.

- A **warning** stops nothing.
- A **risk** [refuses the write](writing.md#refusals) until you repeat it with the code in `accept`.
- A **blocker** cannot be accepted. Remove its cause, then try again.
";

const HEALTH: &str = "\
[`GET /v1/health`](health.md) reports what is wrong now, under its own codes. They refuse nothing, and are listed most urgent first.";

/// The findings under one heading. Other pages link to the headings.
pub(super) struct Section {
    pub heading: &'static str,
    pub introduction: &'static str,
    pub meanings: &'static [(Code, &'static str)],
}

fn heading(level: &str) -> String {
    format!("| Code | {level} | Meaning |\n|---|---|---|\n")
}

fn entry(name: &str, level: impl Debug, meaning: &str) -> String {
    let level = format!("{level:?}").to_lowercase();
    format!("| `{name}` | {level} | {} |\n", meaning.trim())
}

fn render() -> String {
    let mut page = HEAD.to_owned();
    for section in SECTIONS {
        page += &format!(
            "\n## {}\n\n{}\n\n",
            section.heading,
            section.introduction.trim()
        );
        page += &heading("Severity");
        for (code, meaning) in section.meanings {
            page += &entry(code.name(), code.severity(), meaning);
        }
    }
    page += &format!("\n## Health\n\n{HEALTH}\n\n");
    page += &heading("Urgency");
    for trouble in Trouble::ALL {
        page += &entry(trouble.name(), trouble.urgency(), trouble.meaning());
    }
    page
}

#[test]
fn the_generated_page_of_findings_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/findings.md");
    generated_page::compare_or_update(path, &render());
}
