//! Tells that Karmada's controllers have worked through what was queued before a given moment.
//!
//! Nothing shows that a controller has decided to do nothing. So a Deployment and its ConfigMap are
//! moved to another member: that passes through the detector, the scheduler, the dependencies
//! distributor and the binding and execution controllers, behind the edit in each queue.

use std::cell::Cell;

use tokio::sync::Mutex;

use crate::support::*;

const NAME: &str = "sentinel";

pub struct Sentinel<'a> {
    world: &'a World,
    sent: Propagated<'a>,
    started: Cell<usize>,
    finished: Mutex<usize>,
}

impl<'a> Sentinel<'a> {
    pub async fn new(world: &'a World) -> Result<Self> {
        let sent = Propagated::new(world).await?;
        let mut deployment = Propagated::deployment(NAME);
        deployment["spec"]["replicas"] = 0.into();
        deployment["spec"]["paused"] = true.into();
        deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": NAME}}]);
        let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}});
        sent.put(world.plane(), config).await?;
        sent.put(world.plane(), deployment).await?;
        Ok(Self {
            world,
            sent,
            started: Cell::new(0),
            finished: Mutex::new(0),
        })
    }

    /// Returns after a move that began after the call. Callers that wait together share one.
    pub async fn pass(&self) -> Result<()> {
        let needed = self.started.get() + 1;
        let mut finished = self.finished.lock().await;
        if *finished < needed {
            let turn = self.started.get() + 1;
            self.started.set(turn);
            self.move_to(turn).await?;
            *finished = turn;
        }
        Ok(())
    }

    async fn move_to(&self, turn: usize) -> Result<()> {
        let [source, target] = [turn - 1, turn].map(|turn| MEMBERS[turn % MEMBERS.len()]);
        self.sent
            .place(NAME, &[target], json!({"propagateDeps": true}))
            .await?;
        let config = format!(
            "/api/v1/namespaces/{}/configmaps/{NAME}",
            self.sent.namespace
        );
        for (member, is_wanted) in [(target, true), (source, false)] {
            for path in [&config, &self.sent.path(NAME)] {
                wait::until("the sentinel to move", || async {
                    let found = self.world.member(member).get_opt(path).await?;
                    Ok((found.is_some() == is_wanted).then_some(()))
                })
                .await?;
            }
        }
        Ok(())
    }
}
