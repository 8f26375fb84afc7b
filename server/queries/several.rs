//! A list of several types, which is each type's list in turn, under all their columns.

use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use karmada_gateway_proto::v1::{ListResourcesRequest, ResourceItem, ResourceList};

use super::lines::{Line, Lines};
use super::table::{Columns, Layout};
use super::{Resources, add_new};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::page::{Extent, Page};
use crate::fleet;

const MAX_TYPES: usize = 20;

/// The type at which a page begins, and that type's own token.
type Position = (usize, String);

impl Resources {
    pub(super) async fn list_several(
        &self,
        caller: &Caller,
        request: ListResourcesRequest,
        extent: Extent,
    ) -> Result<Lines> {
        let mut types = Vec::new();
        for name in request.r#type.split(',').map(str::trim) {
            if name.is_empty() || types.len() == MAX_TYPES {
                return Err(Error::invalid(format!(
                    "type takes up to {MAX_TYPES} names with a comma between each two, such as deploy,svc"
                )));
            }
            add_new(&mut types, [name.to_owned()]);
        }
        let of_type = |name: &String| ListResourcesRequest {
            r#type: name.clone(),
            ..request.clone()
        };
        if extent == Extent::Whole {
            let lists = join_all(
                types
                    .iter()
                    .map(|name| self.list_one(caller, of_type(name), extent)),
            )
            .await;
            return join(types.into_iter().zip(lists).collect(), true, String::new()).await;
        }

        let constant = ListResourcesRequest {
            page_size: 0,
            page_token: String::new(),
            timeout: None,
            wide: false,
            consistency: 0,
            ..request.clone()
        };
        let page = Page::<Position>::new(request.page_size, &request.page_token, &constant)?;
        let (mut place, mut token) = page.after.clone().unwrap_or_default();
        let (mut room, mut lists) = (page.size, Vec::new());
        let (started, deadline) = (Instant::now(), fleet::deadline(request.timeout)?);
        while let Some(name) = types.get(place).filter(|_| room > 0) {
            let spent = if lists.is_empty() {
                Duration::ZERO
            } else {
                started.elapsed()
            };
            // With little time left, sound members would fail. The next page has its own.
            if spent > deadline / 2 {
                break;
            }
            let request = ListResourcesRequest {
                timeout: Some((deadline - spent).into()),
                page_size: room.try_into().unwrap_or(i32::MAX),
                page_token: std::mem::take(&mut token),
                ..of_type(name)
            };
            let list =
                async { Line::gather(self.list_one(caller, request, extent).await?).await }.await;
            if let Ok(list) = &list {
                room = room.saturating_sub(list.items.len());
                token.clone_from(&list.next_page_token);
            }
            lists.push((name.clone(), list.map(Line::all_of)));
            if !token.is_empty() {
                break;
            }
            place += 1;
        }
        join(
            lists,
            page.after.is_none(),
            page.token((place < types.len()).then_some((place, token)))?,
        )
        .await
    }
}

/// A type that cannot be read anywhere is a warning, unless all are like that or the request is at fault.
async fn join(
    lists: Vec<(String, Result<Lines>)>,
    is_first_page: bool,
    next_page_token: String,
) -> Result<Lines> {
    let mut whole = ResourceList {
        next_page_token,
        ..ResourceList::default()
    };
    let (mut columns, mut parts, mut failure) = (Columns::default(), Vec::new(), None);
    for (name, list) in lists {
        match list {
            Ok(mut lines) => {
                let Some(Line::Start(own)) = lines.try_next().await? else {
                    return Err(Error::internal("a list has no start"));
                };
                columns.layout(&own);
                parts.push((name, own, lines));
            }
            Err(error)
                if error.reason == Reason::Forbidden
                    || error.reason == Reason::NoneAnswered
                    || error.reason.is_transient() =>
            {
                whole.partial = true;
                whole
                    .warnings
                    .push(format!("{name} could not be listed: {error}"));
                failure.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    if let Some(error) = failure.filter(|_| is_first_page && parts.is_empty()) {
        return Err(error);
    }
    let parts = parts
        .into_iter()
        .map(|(name, own, lines)| (name, columns.layout(&own), lines));
    let parts = parts.collect::<Vec<_>>().into_iter();
    whole.columns = columns.into();
    let start = Line::Start(whole.columns.clone());
    let rest = futures::stream::try_unfold(Some(Joined { parts, whole }), |joined| async {
        let Some(mut joined) = joined else {
            return Ok(None);
        };
        Ok(Some(match joined.next_items().await? {
            Some(items) => (Line::Items(items), Some(joined)),
            None => (Line::End(joined.whole), None),
        }))
    });
    Ok(futures::stream::iter([Ok(start)]).chain(rest).boxed())
}

struct Joined {
    parts: std::vec::IntoIter<(String, Layout, Lines)>,
    /// All but the items.
    whole: ResourceList,
}

impl Joined {
    async fn next_items(&mut self) -> Result<Option<Vec<ResourceItem>>> {
        while let Some((name, layout, lines)) = self.parts.as_mut_slice().first_mut() {
            match lines.try_next().await? {
                Some(Line::Items(items)) => {
                    let typed = |item| ResourceItem {
                        r#type: Some(name.clone()),
                        ..layout.arrange(item)
                    };
                    return Ok(Some(items.into_iter().map(typed).collect()));
                }
                Some(Line::End(list)) => add_summary(&mut self.whole, name, list),
                Some(Line::Start(_)) => {}
                None => drop(self.parts.next()),
            }
        }
        Ok(None)
    }
}

/// A cluster has one entry, which is a failure if it has failed for any type.
fn add_summary(whole: &mut ResourceList, name: &str, list: ResourceList) {
    whole.partial |= list.partial;
    add_new(&mut whole.warnings, list.warnings);
    for mut status in list.clusters {
        status.message = status.message.map(|why| format!("{name}: {why}"));
        match whole
            .clusters
            .iter_mut()
            .find(|known| known.name == status.name)
        {
            None => whole.clusters.push(status),
            Some(known) if known.ok && !status.ok => *known = status,
            Some(known) if !status.ok => {
                known.message = Some(format!("{}; {}", known.message(), status.message()))
            }
            Some(_) => {}
        }
    }
}
