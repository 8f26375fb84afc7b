//! Calls a gateway's REST API.

use anyhow::{Context, Result, ensure};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use crate::{Gateway, mirror::lines, object::Object};

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    pub url: String,
    /// Acts as the kubeconfig's own identity, for a day.
    pub token: String,
}

impl Client {
    pub fn of(gateway: &Gateway) -> Result<Self> {
        Ok(Self {
            http: reqwest::Client::builder().no_proxy().build()?,
            url: gateway.url().to_owned(),
            token: gateway.token(&["--ttl", "24h"])?,
        })
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(send(self.request(Method::GET, path)).await?.json().await?)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        Ok(send(self.request(Method::POST, path).json(body))
            .await?
            .json()
            .await?)
    }

    /// The answer, or else the gateway's problem. It is an error if there is neither.
    pub async fn ask(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Result<Value, Value>> {
        let mut request = self.request(method, path);
        if !body.is_null() {
            request = request.json(body);
        }
        let response = request.send().await.context("cannot reach the gateway")?;
        let is_success = response.status().is_success();
        let answer = response.json().await?;
        Ok(if is_success { Ok(answer) } else { Err(answer) })
    }

    /// Shows each event of a job to `go_on`, until the job ends or that returns false.
    pub async fn follow(
        &self,
        job: &Value,
        mut go_on: impl FnMut(Value) -> Result<bool>,
    ) -> Result<()> {
        let path = format!("/v1/jobs/{}/events", job["id"].text());
        let mut stream = lines(send(self.request(Method::GET, &path)).await?);
        while let Some(line) = stream.next_line().await? {
            if let Some(data) = line.strip_prefix("data:")
                && !go_on(serde_json::from_str(data)?)?
            {
                break;
            }
        }
        Ok(())
    }

    /// The job, once it has ended.
    pub async fn ended(&self, job: &Value) -> Result<Value> {
        loop {
            let job = self
                .get(&format!("/v1/jobs/{}?wait=10m", job["id"].text()))
                .await?;
            if job["endedAt"].is_string() {
                return Ok(job);
            }
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.token)
    }
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.context("cannot reach the gateway")?;
    let status = response.status();
    ensure!(
        status.is_success(),
        "the gateway answered {status}: {}",
        response.text().await?
    );
    Ok(response)
}

pub(crate) fn ensure_succeeded(job: &Value) -> Result<()> {
    ensure!(
        job["state"] == "succeeded",
        "the {} {} is {}: {}",
        job["kind"].text(),
        job["id"].text(),
        job["state"].text(),
        job["error"]["detail"].text()
    );
    Ok(())
}
