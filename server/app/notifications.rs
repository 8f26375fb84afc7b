//! Tells the operator's webhooks of jobs and pauses that need attention. See docs/notifications.md.
//!
//! All that is to be told goes through the store's journal: jobs write to it by themselves, and `pauses` adds its
//! alerts. For each `webhook` of the `settings`, `delivery` takes the entries from there. A `message` is their form on
//! the wire, which has a `signature`.

mod delivery;
mod message;
mod pauses;
mod settings;
mod signature;
mod webhook;

use std::time::Duration;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

pub use self::delivery::duty_of;
use self::message::{PAUSE_BREACHED, PAUSE_OVERDUE};
use self::pauses::PauseWatch;
pub use self::settings::WebhookTable;
use self::webhook::Webhook;
use crate::operations::propagation::Propagation;

pub struct Notifications {
    webhooks: Vec<Webhook>,
    pause_check_interval: Duration,
}

impl Notifications {
    /// Checks the settings, and sends nothing.
    pub fn new(table: &WebhookTable, pause_check_interval: Duration) -> anyhow::Result<Self> {
        let webhooks = table.0.iter().map(|(name, settings)| {
            Webhook::new(name, settings.clone())
                .with_context(|| format!("cannot use the webhook {name}"))
        });
        Ok(Self {
            webhooks: webhooks.collect::<Result<_, _>>()?,
            pause_check_interval,
        })
    }

    pub fn webhook_names(&self) -> Vec<String> {
        self.webhooks
            .iter()
            .map(|webhook| webhook.name.clone())
            .collect()
    }

    /// Each webhook has a task of its own, so that a slow receiver holds up no other.
    pub async fn start(
        self,
        propagation: &Propagation,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<()> {
        let store = &propagation.0.backend.store;
        for webhook in &self.webhooks {
            store.add_duty(&duty_of(&webhook.name)).await?;
        }
        let is_wanted = |event: &str| {
            self.webhooks
                .iter()
                .flat_map(|webhook| &webhook.events)
                .any(|wanted| wanted == event)
        };
        if is_wanted(PAUSE_OVERDUE) || is_wanted(PAUSE_BREACHED) {
            store.add_duty(pauses::DUTY).await?;
            let watch = PauseWatch {
                propagation: propagation.clone(),
                interval: self.pause_check_interval,
                looks_for_breaches: is_wanted(PAUSE_BREACHED),
            };
            tokio::spawn(shutdown.clone().run_until_cancelled_owned(watch.run()));
        }
        for webhook in self.webhooks {
            tokio::spawn(
                shutdown
                    .clone()
                    .run_until_cancelled_owned(delivery::run(webhook, store.clone())),
            );
        }
        Ok(())
    }
}
