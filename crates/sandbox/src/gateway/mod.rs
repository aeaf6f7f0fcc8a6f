//! The AWS API as callers see it. The emulator behind it trusts everyone, so this verifies each
//! request's signature, and decides it with the evaluator that the check uses.

mod permission;
mod refusal;
mod request;
mod s3;
mod signature;
mod web_identity;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use http::header::{AUTHORIZATION, CONNECTION, TRANSFER_ENCODING};
use http::{HeaderValue, StatusCode};
use jiff::Timestamp;
use kelson_moto::OPERATOR_KEY;
use serde_json::json;

use self::permission::Principal;
pub(crate) use self::permission::trusts_ec2;
use self::refusal::Refusal;
use self::request::Request;
use self::signature::Signature;
use crate::control::Call;
use crate::moto::Moto;

type Consoles = Box<dyn Fn(&str) -> String + Send + Sync>;

pub(crate) struct Gateway {
    moto: Moto,
    console: Consoles,
    calls: Mutex<BTreeMap<Call, u64>>,
}

struct Exchange {
    request: Request,
    /// The service's signing name.
    service: String,
    caller: String,
}

impl Gateway {
    pub(crate) fn new(moto: Moto, console: Consoles) -> Self {
        Self { moto, console, calls: Mutex::default() }
    }

    pub(crate) fn router(self: &Arc<Self>) -> Router {
        Router::new().fallback(handle).with_state(self.clone())
    }

    pub(crate) fn calls(&self) -> Vec<(Call, u64)> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter().collect()
    }

    async fn answer(&self, exchange: &mut Exchange) -> Result<Response, Refusal> {
        let Some(signature) = Signature::of(&exchange.request)? else {
            return self.answer_unsigned(exchange).await;
        };
        exchange.service.clone_from(&signature.service);
        let (request, region) = (&exchange.request, signature.region.as_str());
        let principal: Option<Principal> =
            self.moto.call("caller", json!({ "region": region, "key": signature.key })).await?;
        let principal = principal.ok_or(Refusal::UnknownKey)?;
        exchange.caller.clone_from(&principal.arn);
        principal.check_token(signature.token.as_deref(), Timestamp::now())?;
        signature.verify(request, &principal.secret, Timestamp::now())?;

        let authoriser = principal.authoriser(&self.moto, region);
        authoriser.allow(request, &signature.service).await?;
        if let (Some("GetConsoleOutput"), Some(instance)) =
            (request.parameter("Action"), request.parameter("InstanceId"))
        {
            let text = (self.console)(instance);
            self.moto.call::<()>("console", json!({ "instance": instance, "text": text })).await?;
        }
        let response = self.forward(request).await?;
        if signature.service == "s3" && response.status() == StatusCode::NOT_FOUND {
            authoriser.allow_to_know_of_absence(request).await?;
        }
        Ok(response)
    }

    async fn answer_unsigned(&self, exchange: &mut Exchange) -> Result<Response, Refusal> {
        let region = match exchange.request.parameter("Action") {
            Some("AssumeRoleWithWebIdentity") => {
                "sts".clone_into(&mut exchange.service);
                web_identity::allow(&self.moto, &exchange.request).await?
            }
            Some(_) => return Err(Refusal::Malformed("the request has no signature")),
            None => permission::allow_anonymous(&self.moto, &exchange.request).await?,
        };
        // The emulator finds the service and the partition in the signature alone.
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential={OPERATOR_KEY}/0/{region}/{}/aws4_request",
            exchange.service
        );
        exchange
            .request
            .headers
            .extend(HeaderValue::try_from(scope).map(|value| (AUTHORIZATION, value)));
        self.forward(&exchange.request).await
    }

    async fn forward(&self, request: &Request) -> Result<Response, Refusal> {
        let mut answer = request.to(&self.moto).send().await.map_err(crate::Error::from)?;
        let (status, mut headers) = (answer.status(), std::mem::take(answer.headers_mut()));
        headers.remove(CONNECTION);
        headers.remove(TRANSFER_ENCODING);
        // A short answer leaves in one write. A client that loses its connection between the head
        // and the body repeats the call, and a repeated write fails.
        let body = if answer.content_length().is_some_and(|length| length <= 1 << 16) {
            Body::from(answer.bytes().await.map_err(crate::Error::from)?)
        } else {
            Body::from_stream(answer.bytes_stream())
        };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    fn record(&self, exchange: &Exchange, refusal: Option<&Refusal>) {
        let call = Call {
            caller: exchange.caller.clone(),
            action: exchange.request.action(&exchange.service),
            denial: refusal.map(ToString::to_string),
            partitions: exchange.request.partitions(),
        };
        let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(denial) = call.denial.as_ref().filter(|_| !calls.contains_key(&call)) {
            tracing::warn!("refused {} for {}: {denial}", call.action, call.caller);
        }
        *calls.entry(call).or_default() += 1;
    }
}

async fn handle(State(gateway): State<Arc<Gateway>>, request: axum::extract::Request) -> Response {
    let request = match Request::read(request).await {
        Ok(request) => request,
        Err(refusal) => return refusal.response("s3"),
    };
    let mut exchange =
        Exchange { request, service: "s3".to_owned(), caller: "anonymous".to_owned() };
    let outcome = gateway.answer(&mut exchange).await;
    gateway.record(&exchange, outcome.as_ref().err());
    outcome.unwrap_or_else(|refusal| refusal.response(&exchange.service))
}
