//! An informer of the kube-rs library, as a controller would run it.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Config, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
    runtime::{WatchStreamExt, reflector, watcher},
};

use crate::controller::Task;

/// The pods of a namespace.
pub struct Informer {
    store: reflector::Store<Pod>,
    states: Arc<Mutex<Vec<BTreeSet<String>>>>,
    _task: Task,
}

impl Informer {
    pub async fn start(kubeconfig: &Path, context: &str, namespace: &str) -> Result<Self> {
        let options = KubeConfigOptions {
            context: Some(context.to_owned()),
            ..Default::default()
        };
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &options).await?;
        config.proxy_url = None;
        let pods = Api::<Pod>::namespaced(config.try_into()?, namespace);
        let (store, writer) = reflector::store();
        let states = Arc::<Mutex<Vec<_>>>::default();
        let (seen, kept) = (store.clone(), states.clone());
        // Pages of one, so that a list takes several.
        let events = watcher(pods, watcher::Config::default().page_size(1))
            .default_backoff()
            .reflect(writer);
        let task = tokio::spawn(events.for_each(move |_| {
            kept.lock().unwrap().push(names(&seen));
            std::future::ready(())
        }));
        Ok(Self {
            store,
            states,
            _task: Task::new(task),
        })
    }

    pub fn names(&self) -> BTreeSet<String> {
        names(&self.store)
    }

    /// What its store held after each event since the last call.
    pub fn take_states(&self) -> Vec<BTreeSet<String>> {
        std::mem::take(&mut self.states.lock().unwrap())
    }
}

fn names(store: &reflector::Store<Pod>) -> BTreeSet<String> {
    store.state().iter().map(|pod| pod.name_any()).collect()
}
