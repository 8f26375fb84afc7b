//! The conversion of KubeFed manifests, which needs no cluster but may need much time and memory.

use karmada_gateway_proto::v1::{Conversion, ConvertKubefedRequest};
use model::kubefed::{self, Options};
use tokio_util::sync::CancellationToken;

use crate::api::binding::Form;
use crate::api::call::Call;
use crate::api::format::Format;
use crate::api::rest::reply;
use crate::base::error::Result;
use crate::base::input;

pub async fn convert(_: Call, request: ConvertKubefedRequest) -> Result<Conversion> {
    let ConvertKubefedRequest {
        manifests,
        namespace,
        rename_clusters,
        suspended,
    } = request;
    let options = Options {
        namespace,
        rename_clusters,
        suspended,
    };
    // This future is dropped when the client hangs up.
    let gone = CancellationToken::new();
    let _guard = gone.clone().drop_guard();
    let converting = input::with_whole_budget(move |budget| {
        kubefed::convert_within(&[(String::new(), manifests)], &options, budget, &|| {
            !gone.is_cancelled()
        })
    });
    Ok(converting.await??)
}

pub fn conversion() -> Form<Conversion> {
    const ANSWER: &str = "The conversion; as YAML, its manifests, ready for kubectl.";
    let render = |format, conversion: Conversion| {
        if format != Format::Yaml {
            return reply::document(format, &conversion);
        }
        let findings = conversion.findings.iter();
        let remarks: Vec<_> = findings
            .map(|finding| format!("{}: {}", finding.code, finding.message))
            .collect();
        reply::manifests(&remarks, &conversion.manifests)
    };
    Form::new(render, |route| {
        route.answers_in_any_format::<Conversion>(200, ANSWER)
    })
}
