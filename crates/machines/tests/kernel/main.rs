//! Real networks and machines on this host's kernel. They need root.

mod machines;
mod network;

use std::env;
use std::net::Ipv4Addr;

use kelson_machines::{AclRule, Subnet, Target, Toolchain, Traffic};

/// The user's own cache, so that the sandbox and the tests install everything once.
///
/// `None` means that this host cannot run the test, which in CI is a failure.
fn toolchain() -> Option<Toolchain> {
    if let Err(reason) = kelson_machines::probe() {
        assert!(env::var_os("CI").is_none(), "{reason}");
        skipped(&reason);
        return None;
    }
    let base = env::var_os("XDG_CACHE_HOME")
        .map(Into::into)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = base.expect("a home folder").join("kelson/machines");
    Some(Toolchain::install(&cache, &|_| {}).expect("the toolchain installs"))
}

/// Reports a skip past the test harness, which hides the output of a test that passes.
fn skipped(reason: &kelson_machines::Error) {
    use std::io::Write;
    writeln!(std::io::stderr(), "SKIPPED: {reason}").ok();
}

fn ip(text: &str) -> Ipv4Addr {
    text.parse().expect("an address")
}

fn net(text: &str) -> ipnet::Ipv4Net {
    text.parse().expect("a range")
}

/// A subnet that filters nothing, with this default route.
fn subnet(range: &str, way_out: Target) -> Subnet {
    let everything = vec![AclRule { allow: true, traffic: Traffic::ALL }];
    Subnet {
        range: net(range),
        routes: [(net("0.0.0.0/0"), way_out)].into(),
        inbound: everything.clone(),
        outbound: everything,
    }
}
