//! An error as a gRPC status.

use prost::Message;
use prost_types::Any;
use tonic_types::pb;

use crate::base::error::Error;

const DOMAIN: &str = "gateway.karmada.io";
// A status travels in headers, of which clients commonly take 8 KiB. The detail is sent three
// times, and encoding makes all of it larger.
const MAX_DETAIL_BYTES: usize = 700;
const MAX_PROBLEM_BYTES: usize = 3200;

impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        let code = error.reason.grpc_code();
        let mut info = pb::ErrorInfo {
            reason: error.reason.name().to_owned(),
            domain: DOMAIN.to_owned(),
            ..Default::default()
        };
        let mut problem = error.into_problem();
        if problem.detail.len() > MAX_DETAIL_BYTES {
            problem
                .detail
                .truncate(problem.detail.floor_char_boundary(MAX_DETAIL_BYTES));
            problem.detail += "...";
        }
        let mut omitted = 0;
        let mut size = problem.encoded_len();
        while size > MAX_PROBLEM_BYTES {
            // The plan and the impact go first, since a dry run that accepts the risks gives them too.
            let freed = problem
                .plan
                .take()
                .map(|plan| plan.encoded_len())
                .or_else(|| problem.impact.pop().map(|entry| entry.encoded_len()))
                .or_else(|| problem.findings.pop().map(|finding| finding.encoded_len()))
                .or_else(|| problem.clusters.pop().map(|status| status.encoded_len()))
                .or_else(|| problem.results.pop().map(|result| result.encoded_len()));
            let Some(freed) = freed else {
                break;
            };
            size -= freed;
            omitted += 1;
        }
        if omitted > 0 {
            info.metadata
                .insert("omitted".to_owned(), omitted.to_string());
        }
        let details = vec![
            pack("google.rpc.ErrorInfo", &info),
            pack("karmada.gateway.v1.Problem", &problem),
        ];
        let status = pb::Status {
            code: code.into(),
            message: problem.detail.clone(),
            details,
        };
        Self::with_details(code, problem.detail, status.encode_to_vec().into())
    }
}

fn pack(type_name: &str, message: &impl Message) -> Any {
    Any {
        type_url: format!("type.googleapis.com/{type_name}"),
        value: message.encode_to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use karmada_gateway_proto::v1::Finding;
    use tonic_types::StatusExt;

    use crate::base::error::Reason;

    #[test]
    fn a_huge_refusal_fits_in_the_headers_and_says_what_it_left_out() {
        let findings = vec![
            Finding {
                message: "x".repeat(100),
                ..Default::default()
            };
            1000
        ];
        let status = tonic::Status::from(
            Reason::Refused
                .because("é".repeat(5000))
                .with_findings(findings),
        );
        let info = status.get_details_error_info().unwrap();
        assert_eq!(info.reason, "REFUSED");
        assert!((900..1000).contains(&info.metadata["omitted"].parse::<i32>().unwrap()));
        let response = status.into_http::<()>();
        let size: usize = response
            .headers()
            .iter()
            .map(|(name, value)| name.as_str().len() + value.len())
            .sum();
        assert!(size < 8192, "{size}");
    }
}
