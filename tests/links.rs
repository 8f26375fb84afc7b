//! Every relative link in the manual leads to a file, and every anchor to a heading.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// The lines outside fenced code blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut is_fenced = false;
    page.lines().filter(move |line| {
        let is_fence = line.trim_start().starts_with("```");
        is_fenced ^= is_fence;
        !is_fenced && !is_fence
    })
}

/// The targets of links and images, other than those in code and those with a scheme.
fn relative_links(page: &str) -> Vec<String> {
    let text = prose(page).collect::<Vec<_>>().join("\n");
    let without_code: String = text
        .split("\n\n")
        .flat_map(|paragraph| paragraph.split('`').step_by(2))
        .collect();
    without_code
        .split("](")
        .skip(1)
        .filter_map(|rest| rest.split([')', ' ']).next())
        .filter(|target| !target.contains(':'))
        .map(str::to_owned)
        .collect()
}

/// The anchors that GitHub gives the headings. It numbers those that repeat.
fn anchors(page: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for line in prose(page).filter(|line| line.starts_with('#')) {
        let title = line.trim_start_matches('#').trim().to_lowercase();
        let mut slug = title.replace(' ', "-");
        slug.retain(|character| character.is_alphanumeric() || "-_".contains(character));
        let mut anchor = slug.clone();
        let mut repeats = 0;
        while !found.insert(anchor) {
            repeats += 1;
            anchor = format!("{slug}-{repeats}");
        }
    }
    found
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        file => page.parent().unwrap().join(file),
    };
    if anchor.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| anchors(&text).contains(anchor))
}

#[test]
fn every_relative_link_in_the_manual_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut pages: BTreeSet<_> = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect();
    pages.extend([root.join("README.md"), root.join("CHANGELOG.md")]);
    let mut broken = Vec::new();
    for page in pages {
        let name = page.strip_prefix(root).unwrap().display();
        for link in relative_links(&fs::read_to_string(&page).unwrap()) {
            if !resolves(&page, &link) {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn links_and_anchors_are_read_as_github_reads_them() {
    let page = "# A `b`, c\n[`one`](x.md#y) `[code](no)` [web](https://example.com) ![two\nlines](z.png)\n\
        ```sh\n# comment [fenced](no)\n```\n## A b c\n";
    assert_eq!(relative_links(page), ["x.md#y", "z.png"]);
    assert_eq!(anchors(page), ["a-b-c", "a-b-c-1"].map(String::from).into());
}
