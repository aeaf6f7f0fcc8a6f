//! An instance's metadata service. It listens on the machine's own loopback, so nothing in the
//! sandbox ever dials the link-local address.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::routing::{get, put};
use http::{HeaderMap, StatusCode};
use kelson_moto::ACCOUNT;
use serde_json::{Value, json};

use super::Fleet;
use super::account::Instance;
use crate::gateway::trusts_ec2;
use crate::moto::Moto;

pub(super) const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 1338));

const TOKEN: &str = "x-aws-ec2-metadata-token";
const TOKEN_LIFE: &str = "x-aws-ec2-metadata-token-ttl-seconds";
const CREDENTIALS: &str = "meta-data/iam/security-credentials";

struct Service {
    instance: String,
    token: String,
    fleet: Fleet,
    moto: Moto,
}

pub(super) fn router(instance: &str, fleet: Fleet, moto: Moto) -> Router {
    let token = format!("{:032x}", fastrand::u128(..));
    Router::new()
        .route("/latest/api/token", put(issue_token))
        .route("/{version}/{*path}", get(read))
        .with_state(Arc::new(Service { instance: instance.to_owned(), token, fleet, moto }))
}

async fn issue_token(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, StatusCode> {
    let life = headers.get(TOKEN_LIFE).ok_or(StatusCode::BAD_REQUEST)?;
    Ok(([(TOKEN_LIFE, life.clone())], service.token.clone()))
}

async fn read(
    State(service): State<Arc<Service>>,
    Path((_version, path)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Vec<u8>, StatusCode> {
    let account = service.fleet.account();
    let instance = account.instance(&service.instance).ok_or(StatusCode::NOT_FOUND)?;
    if headers.get(TOKEN).map_or(instance.tokens_required, |token| *token != service.token) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let found = match path.trim_end_matches('/') {
        "user-data" => Some(instance.user_data()),
        path => match path.strip_prefix(CREDENTIALS).and_then(|rest| rest.strip_prefix('/')) {
            Some(role) => service.credentials(instance, role).await.map(String::into_bytes),
            None => text(instance, path).map(String::into_bytes),
        },
    };
    found.ok_or(StatusCode::NOT_FOUND)
}

impl Service {
    async fn credentials(&self, instance: &Instance, name: &str) -> Option<String> {
        let role = instance.role.as_ref().filter(|_| role_name(instance) == Some(name))?;
        if !trusts_ec2(&self.moto, &instance.region, role).await {
            let message = format!("EC2 cannot assume the role {name}.");
            return Some(
                json!({ "Code": "AssumeRoleUnauthorizedAccess", "Message": message }).to_string(),
            );
        }
        let session = json!({ "region": instance.region, "role": role, "session": instance.id });
        let keys: Value = self.moto.call("assume", session).await.ok()?;
        Some(format!("{keys:#}"))
    }
}

fn role_name(instance: &Instance) -> Option<&str> {
    instance.role.as_ref()?.rsplit('/').next()
}

fn text(instance: &Instance, path: &str) -> Option<String> {
    let on_interface =
        path.strip_prefix(&format!("meta-data/network/interfaces/macs/{}/", instance.mac));
    Some(match on_interface.or(path.strip_prefix("meta-data/")).unwrap_or(path) {
        "dynamic/instance-identity/document" => format!("{:#}", identity(instance)),
        "iam/security-credentials" => role_name(instance)?.to_owned(),
        "iam/info" => {
            json!({ "Code": "Success", "InstanceProfileArn": instance.profile.as_ref()? })
                .to_string()
        }
        "ami-id" => instance.image.clone(),
        "autoscaling/target-lifecycle-state" => "InService".to_owned(),
        "hostname" | "local-hostname" => instance.hostname.clone(),
        "instance-id" => instance.id.clone(),
        "instance-life-cycle" => if instance.spot { "spot" } else { "on-demand" }.to_owned(),
        "instance-type" => instance.kind.clone(),
        "local-ipv4" | "local-ipv4s" => instance.address.to_string(),
        "public-ipv4" | "public-ipv4s" => instance.public_address?.to_string(),
        "placement/availability-zone" => instance.zone.clone(),
        "placement/region" => instance.region.clone(),
        "mac" => instance.mac.clone(),
        "network/interfaces/macs" => format!("{}/", instance.mac),
        "interface-id" => instance.interface.clone(),
        "subnet-id" => instance.subnet.clone(),
        "vpc-id" => instance.vpc.clone(),
        _ => return None,
    })
}

fn identity(instance: &Instance) -> Value {
    json!({
        "accountId": ACCOUNT,
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "x86_64" },
        "availabilityZone": instance.zone,
        "imageId": instance.image,
        "instanceId": instance.id,
        "instanceType": instance.kind,
        "privateIp": instance.address,
        "region": instance.region,
        "version": "2017-09-30",
    })
}
