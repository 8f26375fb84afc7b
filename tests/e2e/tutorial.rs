//! `docs/tutorial.md`, run as its reader runs it.
//!
//! Each `sh` block goes to one bash, and the `text` block after it must occur in what that prints. The app is the demo's, in a
//! namespace of the test's own.

use std::collections::{BTreeSet, VecDeque};
use std::process::Stdio;

use anyhow::{Context, ensure};
use karmada_gateway_sandbox::{Cluster, demo, programs};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::*;

const PAGE: &str = include_str!("../../docs/tutorial.md");
const APP: &str = include_str!("../../sandbox/src/demo/billing.yaml");
const NAMESPACE: &str = "demo-billing";
const END_OF_BLOCK: &str = "end-of-block";

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            the_tutorial_works_without_the_move,
            the_tutorial_works_with_the_move_on_real_karmada
        ]
    );
}

async fn the_tutorial_works_without_the_move(world: &World) -> Result<()> {
    follow(world, false).await
}

async fn the_tutorial_works_with_the_move_on_real_karmada(world: &World) -> Result<()> {
    follow(world, true).await
}

async fn follow(world: &World, with_move: bool) -> Result<()> {
    let namespace = world.unique("tutorial");
    let [source, target] = ["member2", "member3"].map(|name| world.member(name));
    source.apply(&APP.replace(NAMESPACE, &namespace)).await?;
    let original = running(source, &namespace, 2).await?;
    assert!(!original.is_managed);

    let mut reader = Reader::start(world, &PAGE.replace(NAMESPACE, &namespace)).await?;
    reader.follow("Start the demo").await?;
    reader.follow("See what runs").await?;
    reader.follow("Plan the adoption").await?;
    assert_eq!(running(source, &namespace, 2).await?, original);

    reader.follow("Adopt the app").await?;
    let adopted = running(source, &namespace, 2).await?;
    assert!(adopted.is_managed);
    assert_eq!(adopted.pods, original.pods);

    reader.follow("Edit it").await?;
    let edited = running(source, &namespace, 3).await?;
    assert!(edited.pods.is_superset(&original.pods));

    reader.follow("Read a refusal").await?;
    reader.follow("Plan a move").await?;
    assert_eq!(running(source, &namespace, 3).await?, edited);
    assert_eq!(target.get_opt(&invoicer(&namespace)).await?, None);

    let home = if with_move {
        reader.follow("Move it").await?;
        assert_eq!(source.get_opt(&invoicer(&namespace)).await?, None);
        target
    } else {
        reader.take("Move it")?;
        source
    };
    let managed = running(home, &namespace, 3).await?;
    assert!(managed.is_managed);

    reader.follow("Let it go").await?;
    let released = running(home, &namespace, 3).await?;
    assert!(!released.is_managed);
    assert_eq!(released.pods, managed.pods);
    assert_eq!(world.plane().get_opt(&invoicer(&namespace)).await?, None);
    assert!(
        reader.steps.is_empty(),
        "the page has blocks that were not run"
    );
    Ok(())
}

fn invoicer(namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/deployments/invoicer")
}

/// The app as a member shows it.
#[derive(Debug, PartialEq)]
struct Running {
    is_managed: bool,
    /// Their UIDs.
    pods: BTreeSet<String>,
}

/// Waits until the app has this many ready pods in the member.
async fn running(member: &Cluster, namespace: &str, replicas: u64) -> Result<Running> {
    let deployment = wait::until("invoicer to be ready", || async {
        let deployment = member.get(&invoicer(namespace)).await?;
        Ok((deployment["status"]["readyReplicas"] == replicas).then_some(deployment))
    })
    .await?;
    let pods = member
        .get(&format!("/api/v1/namespaces/{namespace}/pods"))
        .await?;
    let uids = column(&pods["items"], "/metadata/uid");
    Ok(Running {
        is_managed: deployment["metadata"]["labels"]["karmada.io/managed"] == "true",
        pods: uids.into_iter().map(str::to_owned).collect(),
    })
}

/// A block of commands, and what the page shows of its output.
struct Step {
    heading: String,
    script: String,
    excerpt: String,
}

fn steps(page: &str) -> VecDeque<Step> {
    let mut steps = VecDeque::new();
    for section in page.split("\n## ") {
        let heading = section.lines().next().unwrap_or_default();
        for block in section.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", script) => steps.push_back(Step {
                    heading: heading.to_owned(),
                    script: script.to_owned(),
                    excerpt: String::new(),
                }),
                ("text", excerpt) => steps.back_mut().unwrap().excerpt += excerpt,
                (language, _) => panic!("{heading} has a block of {language:?}"),
            }
        }
    }
    steps
}

/// The excerpt's lines must occur in order, however they are spaced. An ellipsis stands for any text.
fn check_excerpt(excerpt: &str, output: &str) -> Result<()> {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let squeezed = squeeze(output);
    let mut rest = squeezed.as_str();
    for part in excerpt.split(['\n', '…']).map(squeeze) {
        let found = rest.split_once(&part);
        (_, rest) = found.with_context(|| format!("{part:?} is not in its place in:\n{output}"))?;
    }
    Ok(())
}

/// A terminal, and the steps of the page that are still to do.
struct Reader {
    steps: VecDeque<Step>,
    bash: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Reader {
    async fn start(world: &World, page: &str) -> Result<Self> {
        let mut steps = steps(page);
        // The fleet is up already, so the lines that the demo prints take the place of its command.
        assert_eq!(steps[0].script, "./dev demo\n");
        let token = world.gateway.token(&[])?;
        steps[0].script = demo::shell_variables(&world.fleet, world.gateway.url(), &token);

        let kubectl = programs::pinned("kubectl").await?;
        let path = format!(
            "{}:{}",
            kubectl.parent().unwrap().display(),
            std::env::var("PATH")?
        );
        let mut bash = Command::new("bash")
            .args(["-euo", "pipefail"])
            .env("PATH", path)
            .env("HOME", world.fleet.dir())
            .envs([("no_proxy", "*"), ("NO_PROXY", "*")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let output = BufReader::new(bash.stdout.take().unwrap()).lines();
        Ok(Self {
            steps,
            bash,
            output,
        })
    }

    /// Removes the next section's steps, which must be under this heading.
    fn take(&mut self, heading: &str) -> Result<Vec<Step>> {
        let count = self
            .steps
            .iter()
            .take_while(|step| step.heading == heading)
            .count();
        ensure!(count > 0, "{heading:?} is not the page's next section");
        Ok(self.steps.drain(..count).collect())
    }

    async fn follow(&mut self, heading: &str) -> Result<()> {
        for step in self.take(heading)? {
            let output = tokio::time::timeout(wait::PATIENCE, self.run(&step.script)).await;
            let output = output.with_context(|| format!("{} has not ended", step.script))??;
            check_excerpt(&step.excerpt, &output).context(step.heading)?;
        }
        Ok(())
    }

    async fn run(&mut self, script: &str) -> Result<String> {
        let input = format!("{{\n{script}\n}} 2>&1 </dev/null\nprintf '\\n{END_OF_BLOCK}\\n'\n");
        let stdin = self.bash.stdin.as_mut().unwrap();
        stdin.write_all(input.as_bytes()).await?;
        let mut output = String::new();
        loop {
            let line = self.output.next_line().await?;
            let line = line.with_context(|| format!("{script}failed:\n{output}"))?;
            if line == END_OF_BLOCK {
                return Ok(output);
            }
            output += &line;
            output.push('\n');
        }
    }
}
