//! One million pods in 100 clusters, on which the sizing rests.

use std::{io::Write, path::Path};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    REST,
    report::{Bar, Report},
    time_both,
};
use crate::bench::{
    fixture::{Fixture, ONE_APP},
    subject::{Operation, Subject, Transport},
    timing::{Contender, Download, median, seconds},
};

/// The clusters are multiplied by this.
const FACTOR: usize = 5;
const CACHE_MEMORY: &str = "--cache-memory=2Gi";

/// `fixture` has grown to 200,000 pods.
pub async fn measure(
    binary: &Path,
    fixture: &mut Fixture,
    report: &mut Report<'_, impl Write>,
) -> Result<()> {
    let before = Figures::measure(binary, fixture).await?;
    writeln!(report.0, "Growing to {FACTOR} times the clusters...")?;
    fixture.multiply_clusters(FACTOR).await?;
    let after = Figures::measure(binary, fixture).await?;
    // Five gigabytes are too much to keep and compare, and a missing cluster would be a hundredth of them.
    ensure!(
        after.bytes.abs_diff(FACTOR * before.bytes) < after.bytes / 200,
        "all pods in full are {} bytes, and were {}",
        after.bytes,
        before.bytes
    );
    for ((work, before), (_, after)) in before.named.into_iter().zip(after.named) {
        report.line(
            &work,
            format!("{after:.1}; before {before:.1}"),
            after / before,
            Bar::None,
        )?;
    }
    Ok(())
}

struct Figures {
    named: Vec<(String, f64)>,
    /// Of all pods in full.
    bytes: usize,
}

impl Figures {
    async fn measure(binary: &Path, fixture: &Fixture) -> Result<Self> {
        let subject = Subject::start_with(binary, fixture, &[CACHE_MEMORY]).await?;
        let mut named = vec![(
            "Filling the cache, s".to_owned(),
            seconds(subject.fill_cache()).await?,
        )];
        tokio::time::sleep(REST).await;
        named.push(("Memory at rest, MB".to_owned(), subject.megabytes("VmRSS")?));

        let (pods, (namespace, selector)) = (fixture.all_pods(), ONE_APP);
        for (work, operation, request, expected) in [
            ("Table of all pods", Operation::Stream, json!({}), &pods),
            (
                "Sorted page of 100",
                Operation::Page,
                json!({"sortBy": "name", "pageSize": 100}),
                &pods.first_by_name(100),
            ),
            (
                "One app in full",
                Operation::Stream,
                json!({"view": "full", "namespace": namespace, "labelSelector": selector}),
                &fixture.pods_of_one_app(),
            ),
        ] {
            let [rest, grpc] = time_both(&subject, operation, request, expected, 5).await?;
            named.extend([
                (format!("{work}, REST, ms"), rest * 1e3),
                (format!("{work}, gRPC, ms"), grpc * 1e3),
            ]);
        }
        let full = subject.call(Transport::Rest, Operation::Stream, json!({"view": "full"}))?;
        let bytes = std::cell::Cell::new(0);
        let fetch = async || {
            let mut download = Download::default();
            full.run(&mut download).await?;
            bytes.set(download.bytes);
            Ok(())
        };
        named.push((
            "All pods in full, REST, s".to_owned(),
            median(1, fetch).await?,
        ));
        named.push(("Peak memory, MB".to_owned(), subject.megabytes("VmHWM")?));
        Ok(Self {
            named,
            bytes: bytes.get(),
        })
    }
}
