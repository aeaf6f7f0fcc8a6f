//! The gateway's refusals, in each service's own words and format.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::json;

use crate::error::chain;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("{0}")]
    Malformed(&'static str),
    #[error("the access key or the security token in the request is invalid")]
    UnknownKey,
    #[error("the security token in the request has expired")]
    ExpiredToken,
    #[error("the request's signature does not match")]
    Forged,
    #[error("the request's signature has expired")]
    Stale,
    #[error("{caller} is not authorized to perform: {action} on resource: {resource}: {because}")]
    Denied { caller: String, action: String, resource: String, because: String },
    #[error("the web identity token is invalid: {0}")]
    IdentityToken(String),
    #[error("{}", chain(.0))]
    Broken(#[from] crate::Error),
}

#[derive(Clone, Copy)]
enum Dialect {
    Ec2,
    S3,
    Query,
    Json,
}

impl Refusal {
    fn code(&self, dialect: Dialect) -> &'static str {
        use Dialect::{Ec2, Json, S3};
        match (self, dialect) {
            (Self::Malformed(_), _) => "IncompleteSignature",
            (Self::UnknownKey | Self::Forged, Ec2) => "AuthFailure",
            (Self::UnknownKey, S3) => "InvalidAccessKeyId",
            (Self::UnknownKey, Json) => "UnrecognizedClientException",
            (Self::UnknownKey, _) => "InvalidClientTokenId",
            (Self::ExpiredToken | Self::Stale, Ec2) => "RequestExpired",
            (Self::ExpiredToken, _) => "ExpiredToken",
            (Self::Denied { .. }, Ec2) => "UnauthorizedOperation",
            (Self::Denied { .. }, Json) => "AccessDeniedException",
            (Self::Denied { .. }, _) | (Self::Stale, S3) => "AccessDenied",
            (Self::Forged | Self::Stale, _) => "SignatureDoesNotMatch",
            (Self::IdentityToken(_), _) => "InvalidIdentityToken",
            (Self::Broken(_), _) => "InternalFailure",
        }
    }

    pub(super) fn response(&self, service: &str) -> Response {
        let dialect = match service {
            "ec2" => Dialect::Ec2,
            "s3" => Dialect::S3,
            "ecr" | "events" | "kms" | "servicequotas" | "sqs" | "ssm" => Dialect::Json,
            _ => Dialect::Query,
        };
        let status = match self {
            Self::Malformed(_) | Self::IdentityToken(_) => StatusCode::BAD_REQUEST,
            Self::Broken(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::FORBIDDEN,
        };
        let (code, message) = (self.code(dialect), self.to_string());
        let escaped = message.replace('&', "&amp;").replace('<', "&lt;");
        let error = format!("<Error><Code>{code}</Code><Message>{escaped}</Message></Error>");
        let (kind, body) = match dialect {
            Dialect::Ec2 => ("text/xml", format!("<Response><Errors>{error}</Errors></Response>")),
            Dialect::S3 => ("application/xml", error),
            Dialect::Query => ("text/xml", format!("<ErrorResponse>{error}</ErrorResponse>")),
            Dialect::Json => (
                "application/x-amz-json-1.1",
                json!({ "__type": code, "message": message }).to_string(),
            ),
        };
        (status, [(CONTENT_TYPE, kind)], body).into_response()
    }
}
