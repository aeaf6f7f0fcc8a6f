//! Packets get through exactly where the topology says.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::Duration;

use kelson_machines::{
    AclRule, Fabric, Interface, Namespace, Protocol, Subnet, Target, Topology, Traffic,
};

use crate::{ip, net, subnet, toolchain};

const SERVICE: &str = "198.51.100.10";
const STORAGE: &str = "198.51.100.20";
const NAT: &str = "203.0.113.1";
const WEB: &str = "203.0.113.2";

/// `web` and a NAT gateway in a public subnet, `app` and `db` in a private one.
struct Fixture {
    fabric: Fabric,
    topology: Topology,
    places: BTreeMap<&'static str, Namespace>,
}

impl Fixture {
    fn new() -> Option<Self> {
        toolchain()?;
        let web = Interface {
            public_address: Some(ip(WEB)),
            ..Interface::open("public", ip("10.0.1.10"))
        };
        let topology = Topology {
            ranges: vec![net("10.0.0.0/16")],
            subnets: BTreeMap::from([
                ("public".into(), subnet("10.0.1.0/24", Target::Internet)),
                ("private".into(), subnet("10.0.2.0/24", Target::Interface("nat".into()))),
            ]),
            interfaces: BTreeMap::from([
                ("nat".into(), Interface::nat_gateway("public", ip("10.0.1.5"), Some(ip(NAT)))),
                ("web".into(), web),
                ("app".into(), Interface::open("private", ip("10.0.2.10"))),
                ("db".into(), Interface::open("private", ip("10.0.2.11"))),
            ]),
        };
        let fabric = Fabric::new().expect("a fabric");
        fabric.apply(&topology).expect("the topology applies");
        let plug = |id| (id, fabric.plug(id).expect("a plug").namespace().clone());
        let mut places = BTreeMap::from(["web", "app", "db"].map(plug));
        places.insert("outside", fabric.outside().clone());
        Some(Self { fabric, topology, places })
    }

    fn change_subnet(&mut self, id: &str, change: impl FnOnce(&mut Subnet)) {
        change(self.topology.subnets.get_mut(id).expect("the subnet"));
        self.fabric.apply(&self.topology).expect("the change applies");
    }

    fn change_interface(&mut self, id: &str, change: impl FnOnce(&mut Interface)) {
        change(self.topology.interfaces.get_mut(id).expect("the interface"));
        self.fabric.apply(&self.topology).expect("the change applies");
    }

    /// The source address that `to` sees when `from` dials `address`, if the connection opens.
    fn dial(&self, from: &str, to: &str, address: &str, port: u16) -> Option<String> {
        let listener =
            self.places[to].listen((Ipv4Addr::UNSPECIFIED, port).into()).expect("a listener");
        let _open = self.places[from]
            .connect(SocketAddr::from((ip(address), port)), Duration::from_millis(500))
            .ok()?;
        Some(listener.accept().expect("the connection").1.ip().to_string())
    }
}

fn tcp(peer: &str, port: u16) -> Traffic {
    Traffic { peer: net(peer), protocol: Protocol::Tcp(port..=port) }
}

#[test]
fn an_interface_admits_only_what_it_lists_and_all_replies() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.change_interface("db", |db| {
        (db.ingress, db.egress) = (vec![tcp("10.0.2.10/32", 5432)], vec![]);
    });
    assert_eq!(fixture.dial("app", "db", "10.0.2.11", 5432).unwrap(), "10.0.2.10");
    assert_eq!(fixture.dial("app", "db", "10.0.2.11", 22), None, "another port");
    assert_eq!(fixture.dial("web", "db", "10.0.2.11", 5432), None, "another source");
    assert_eq!(fixture.dial("db", "app", "10.0.2.10", 80), None, "no egress rule");
}

#[test]
fn an_access_list_is_ordered_and_stateless_and_stops_at_the_border() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.change_subnet("private", |it| {
        it.inbound.insert(0, AclRule { allow: false, traffic: tcp("0.0.0.0/0", 22) });
    });
    assert_eq!(fixture.dial("web", "db", "10.0.2.11", 22), None);
    assert!(fixture.dial("web", "db", "10.0.2.11", 80).is_some());
    assert!(fixture.dial("app", "db", "10.0.2.11", 22).is_some(), "inside the subnet");

    fixture.change_subnet("private", |it| it.outbound[0].traffic = tcp("0.0.0.0/0", 81));
    assert_eq!(fixture.dial("web", "db", "10.0.2.11", 81), None, "the reply goes to another port");
}

#[test]
fn the_way_out_needs_a_route_and_a_public_address() {
    let Some(mut fixture) = Fixture::new() else { return };
    assert_eq!(fixture.dial("web", "outside", SERVICE, 80).unwrap(), WEB);
    assert_eq!(fixture.dial("outside", "web", WEB, 80).unwrap(), "198.51.100.1");
    assert_eq!(fixture.dial("app", "web", WEB, 81).unwrap(), NAT);
    assert_eq!(fixture.dial("outside", "app", "10.0.2.10", 80), None);

    fixture.change_interface("web", |web| web.public_address = None);
    assert_eq!(fixture.dial("web", "outside", SERVICE, 82), None);
}

#[test]
fn a_nat_gateway_depends_on_its_own_subnet() {
    let Some(mut fixture) = Fixture::new() else { return };
    assert_eq!(fixture.dial("app", "outside", SERVICE, 80).unwrap(), NAT);
    fixture.change_subnet("public", |it| {
        it.outbound.insert(0, AclRule { allow: false, traffic: tcp("0.0.0.0/0", 81) });
    });
    assert_eq!(fixture.dial("app", "outside", SERVICE, 81), None);
    fixture.change_subnet("public", |it| it.routes.clear());
    assert_eq!(fixture.dial("app", "outside", SERVICE, 82), None);
}

#[test]
fn an_endpoint_serves_only_its_own_route() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture
        .change_subnet("private", |it| it.routes = [(ip(STORAGE).into(), Target::Endpoint)].into());
    assert_eq!(fixture.dial("app", "outside", STORAGE, 80).unwrap(), "10.0.2.10");
    assert_eq!(fixture.dial("app", "outside", SERVICE, 81), None);
    fixture.change_subnet("private", |it| it.routes.clear());
    assert_eq!(fixture.dial("app", "outside", STORAGE, 82), None);
}

#[test]
fn a_routed_range_reaches_an_interface_that_forwards_while_it_is_plugged() {
    let Some(mut fixture) = Fixture::new() else { return };
    let add_pod =
        || Command::new("ip").args(["address", "add", "100.96.1.5/32", "dev", "lo"]).status();
    assert!(fixture.places["db"].run(add_pod).unwrap().unwrap().success());
    fixture.change_subnet("private", |it| {
        it.routes = [(net("100.96.1.0/24"), Target::Interface("db".into()))].into();
    });
    assert_eq!(fixture.dial("app", "db", "100.96.1.5", 80), None);
    fixture.change_interface("db", |db| db.forwards = true);
    assert_eq!(fixture.dial("app", "db", "100.96.1.5", 81).unwrap(), "10.0.2.10");

    let db = fixture.topology.interfaces.remove("db").unwrap();
    fixture.fabric.apply(&fixture.topology).unwrap();
    assert_eq!(fixture.dial("app", "db", "100.96.1.5", 82), None);
    fixture.topology.interfaces.insert("db".into(), db);
    fixture.fabric.apply(&fixture.topology).unwrap();
    fixture.places.insert("db", fixture.fabric.plug("db").unwrap().namespace().clone());
    assert!(fixture.dial("db", "app", "10.0.2.10", 83).is_some());
}
