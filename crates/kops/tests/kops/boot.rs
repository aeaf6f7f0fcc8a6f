//! Each need of kOps' boot holds in a sound cluster, and is named when it is broken.

use std::collections::BTreeSet;

use kelson_check::codes::*;
use kelson_check::{Report, Verdict};
use kelson_iam::policy::{Operator, Policy, Statement};
use kelson_manifest::Severity;
use kelson_model::Ref;
use kelson_model::kinds::{Listener, Placement};
use kelson_model::survey::{HostedZone, Seen};
use serde_json::json;

use crate::case::{BALANCER_ADDRESS, Case, GONE_IMAGE, KEY, PROVIDER};
use crate::written::{NAME, ROOT, addon, authority};

const UPDATE: &str = "kops update cluster shop.example.com --yes";
const OF_NODES: &str = "igconfig/node/nodes/nodeupconfig.yaml";

/// All that the other two lack: API server nodes, a warm pool, ECR, the VPC CNI, cloud routes,
/// an encryption configuration, and customers' keys.
fn with_all_else() -> Case {
    let mut case = Case::new(&json!({
        "networking": {"amazonvpc": {}},
        "encryptionConfig": true,
        "cloudControllerManager": {"configureCloudRoutes": true},
    }));
    case.written.add_group("api", "apiserver", "b");
    case.add_group("api", "masters", "b");
    case.edit(OF_NODES, |config| config["EnableLifecycleHook"] = true.into());
    let cni = addon("cni", "602401143452.dkr.ecr.us-east-2.amazonaws.com/cni:1", None);
    case.put("addons/networking.example.org/1.yaml", &cni);
    case.encrypted().updated()
}

fn deny(case: &mut Case, action: &str, resource: &str) {
    let denial = json!({"Statement": [{"Effect": "Deny", "Action": action, "Resource": resource}]});
    for role in case.roles.values_mut() {
        role.policies.push(("denial".into(), Policy::parse(&denial.to_string()).unwrap()));
    }
}

fn close_security_groups(case: &mut Case) {
    let Seen::Found(groups) = &mut case.vpc.security_groups else { panic!() };
    for group in groups {
        group.inbound.clear();
    }
}

fn remove_the_route(case: &mut Case) {
    let Seen::Found(tables) = &mut case.vpc.route_tables else { panic!() };
    tables[0].routes.clear();
}

/// The faults that are not one call denied or one object deleted.
const FAULTS: [fn(&mut Case); 16] = [
    |case| case.vpc.internet_gateway = Seen::Absent,
    close_security_groups,
    remove_the_route,
    |case| case.vpc.dns_support = Seen::Found(false),
    |case| case.vpc.security_groups = Seen::Found(Vec::new()),
    |case| case.deployed.subnets.clear(),
    |case| case.deployed.target_groups.clear(),
    |case| case.deployed.key_pairs.clear(),
    |case| case.deployed.etcd_volumes.clear(),
    |case| case.deployed.balancers.clear(),
    |case| case.records.clear(),
    |case| case.roles.clear(),
    |case| case.deployed.groups.values_mut().for_each(|group| group.template = None),
    |case| {
        for group in case.deployed.groups.values_mut() {
            group.scaling.resource.suspended.insert("Launch".into());
            group.scaling.resource.target_groups.clear();
        }
    },
    |case| {
        let path = "addons/kops-controller.addons.k8s.io/1.yaml";
        case.put(path, &case.written.objects[path].replace("nodes.", "others."));
    },
    |case| {
        case.written.ca = authority(8, 2099).0;
        *case = case.clone().updated();
    },
];

fn needs(report: &Report, verdict: Verdict) -> BTreeSet<(&'static str, String)> {
    let needs = report.needs.iter().filter(|need| need.verdict == verdict);
    needs.map(|need| (need.step, need.need.clone())).collect()
}

#[test]
fn every_need_holds_in_a_sound_cluster_and_each_is_broken_once() {
    let mut steps = BTreeSet::new();
    for sound in [Case::without_dns(), Case::with_dns(), with_all_else()] {
        sound.is_sound();
        let report = sound.check();
        assert_eq!(needs(&report, Verdict::Unknown), BTreeSet::new());
        let mut unbroken = needs(&report, Verdict::Holds);
        steps.extend(unbroken.iter().map(|(step, _)| *step));

        let mut damaged = Vec::from(FAULTS.map(|fault| sound.but(fault)));
        for need in unbroken.iter().map(|(_, need)| need).collect::<BTreeSet<_>>() {
            if let Some((action, resource)) =
                need.split_once(" on ").filter(|it| it.0.contains(':'))
            {
                damaged.push(sound.but(|case| deny(case, action, resource)));
            } else if need.starts_with("s3://") {
                damaged.push(sound.but(|case| {
                    let path = need.strip_prefix(ROOT).map_or("", |path| &path[1..]);
                    case.elsewhere.remove(need).or(case.written.objects.remove(path)).unwrap();
                }));
            }
        }
        for case in damaged {
            let report = case.check();
            let broken = needs(&report, Verdict::Fails);
            let is_harmless =
                |(step, _): &(&str, _)| matches!(*step, "prune-backups" | "install-addons");
            assert_eq!(report.has(Severity::Error), !broken.iter().all(is_harmless), "{broken:?}");
            assert!(broken.is_empty() || report.has(Severity::Warning), "{broken:?}");
            assert!(report.findings.iter().all(|finding| finding.hint.is_some()));
            unbroken = &unbroken - &broken;
        }
        assert_eq!(unbroken, BTreeSet::new());
    }
    assert_eq!(
        Vec::from_iter(steps).join(" "),
        "assign-addresses attach-volumes clients enter-service fetch-nodeup health-check \
         initialize-nodes install-addons install-assets launch pod-network prune-backups \
         publish-names pull-images reach-etcd reach-kubelets read-config read-keys serve-joins \
         start-etcd start-kubelet"
    );
}

#[test]
fn a_fault_in_what_kops_makes_is_named_with_the_command_that_makes_it() {
    let sound = Case::without_dns();
    sound.but(remove_the_route).fails(NO_ROUTE, &["rtb-1", UPDATE]);
    sound.but(close_security_groups).fails(SECURITY_GROUP_BLOCKS, &["TCP 3988", "sg-api", UPDATE]);
    sound
        .but(|it| deny(it, "ec2:AttachVolume", "*"))
        .fails(ACCESS_DENIED, &["ec2:AttachVolume", UPDATE]);
    sound.but(|it| it.has_image = false).fails(IMAGE_NOT_FOUND, &["ami-1", "kops edit ig", UPDATE]);
    sound
        .but(|it| it.survey.providers.insert(PROVIDER, Seen::Absent))
        .fails(NOT_FOUND, &[PROVIDER, UPDATE]);
    let trusts_nobody =
        |it: &mut Case| it.roles.get_mut("cloud").unwrap().trust = Some(Policy::default());
    sound.but(trusts_nobody).fails(TRUST, &["kube-system:cloud", UPDATE]);
    sound
        .but(|it| _ = it.deployed.groups.remove("cp-b"))
        .fails(NOT_FOUND, &["cp-b has lost", UPDATE]);
    sound
        .but(|it| it.deployed.groups.clear())
        .fails(NOT_FOUND, &["111122223333", "us-east-2", "profile"]);
}

#[test]
fn a_launch_template_is_judged_as_it_is_and_not_as_the_manifest_has_it() {
    let sound = Case::with_dns();
    sound
        .but(|it| it.template("nodes").key_name = Some("gone".into()))
        .fails(NOT_FOUND, &["key pair gone"]);
    sound
        .but(|it| it.template("nodes").profile = Ref::new(""))
        .fails(PROFILE_WITHOUT_ROLE, &["nodes"]);
    sound
        .but(|it| it.template("nodes").user_data = None)
        .fails(CONFIG_MISMATCH, &["lt-nodes", "nodeup"]);
    sound
        .but(|it| it.group("cp-a").lacks_metadata = true)
        .fails(INVALID_GROUP, &["metadata service"]);
    sound
        .but(|it| it.group("cp-a").scaling.resource.max = 0)
        .fails(INVALID_GROUP, &["kops edit ig cp-a"]);
    let stranger = |it: &mut Case| {
        let mut role = it.roles[&format!("nodes.{NAME}")].clone();
        role.arn = role.arn.replace("nodes.", "team/others.");
        it.roles.insert(format!("others.{NAME}"), role);
        it.template("nodes").profile =
            Ref::new(format!("arn:aws:iam::1:instance-profile/others.{NAME}"));
    };
    sound.but(stranger).fails(TRUST, &["nodesRoles", "not others.shop"]);
    let key_is_off = |it: &mut Case| {
        let key = (*it.survey.keys.get(KEY).found().unwrap()).clone();
        it.survey.keys.insert(
            KEY,
            Seen::Found(kelson_model::survey::KmsKey { state: "Disabled".into(), ..key }),
        );
    };
    sound.encrypted().but(key_is_off).fails(KEY_UNUSABLE, &[KEY, "etcd member"]);
}

#[test]
fn a_group_that_may_have_no_machine_takes_no_cluster_down() {
    let idle = Case::with_dns().but(|case| {
        case.remove(OF_NODES);
        case.edit("instancegroup/nodes", |group| {
            (group["spec"]["minSize"], group["spec"]["maxSize"]) = (0.into(), 0.into());
        });
        let scaling = &mut case.group("nodes").scaling.resource;
        (scaling.min, scaling.max) = (0, 0);
    });
    idle.warns(STATE_DAMAGED, &[OF_NODES]);
    idle.but(|it| it.template("nodes").image = GONE_IMAGE.into())
        .warns(IMAGE_NOT_FOUND, &["nodes"]);
}

#[test]
fn a_configuration_must_be_the_one_that_the_template_asks_for() {
    let sound = Case::with_dns();
    for (group, path) in
        [("nodes", OF_NODES), ("cp-b", "igconfig/control-plane/cp-b/nodeupconfig.yaml")]
    {
        let newer =
            sound.but(|case| case.edit(path, |config| config["UpdatePolicy"] = "external".into()));
        newer.fails(CONFIG_MISMATCH, &[group, "hash", UPDATE]);
        newer.updated().is_sound();
    }
    let moved = sound.but(|case| {
        let data = case.template("cp-a").user_data.as_mut().unwrap();
        data.text = data.text.replace("kops-state", "former-state");
    });
    moved.warns(STATE_MISMATCH, &["s3://former-state"]);
}

#[test]
fn a_missing_key_is_never_left_to_kops_which_would_make_a_new_one() {
    let (sound, path) = (Case::with_dns(), "pki/private/kubernetes-ca/keyset.yaml");
    let lost = sound.but(|case| case.remove(path));
    lost.fails(STATE_DAMAGED, &[path, "bucket's versions"]);
    assert!(!lost.alarms().concat().contains(UPDATE));
    lost.but(|case| case.put("pki/private/ca/keyset.yaml", "{}")).is_sound();
}

#[test]
fn each_member_has_one_volume_that_its_machine_would_take() {
    let sound = Case::with_dns();
    for tag in
        ["k8s.io/etcd/main", "k8s.io/role/control-plane", "kubernetes.io/cluster/shop.example.com"]
    {
        let untagged = sound.but(|it| _ = it.deployed.etcd_volumes[1].volume.tags.remove(tag));
        untagged.fails(KUBERNETES_TAG, &["cp-b", "vol-b", tag, UPDATE]);
    }
    let copied = sound.but(|it| it.deployed.etcd_volumes.push(it.deployed.etcd_volumes[0].clone()));
    copied.fails(KUBERNETES_TAG, &["vol-a and vol-a"]);
    copied
        .but(|it| _ = it.deployed.etcd_volumes[3].volume.tags.remove("k8s.io/etcd/main"))
        .is_sound();
    let elsewhere = Placement::Subnets([Ref::new("subnet-a"), Ref::new("subnet-b")].into());
    sound
        .but(|it| it.group("cp-a").scaling.resource.placement = elsewhere)
        .fails(NOT_FOUND, &["may be in us-east-2b"]);
    sound
        .but(|it| it.deployed.etcd_volumes[0].instance = Some("i-x".into()))
        .fails(QUORUM, &["i-x", "detach-volume"]);
    sound
        .but(|it| it.deployed.etcd_volumes[0].state = "error".into())
        .fails(NOT_FOUND, &["state error", "delete it"]);
    sound
        .but(|it| it.deployed.etcd_volumes[0].state = "creating".into())
        .fails(NOT_FOUND, &["wait for"]);
    sound
        .but(|it| it.deployed.etcd_volumes[0].instance = None)
        .warns(QUORUM, &["2 of 3", "loss of another"]);

    // The right to attach is by a tag that etcd-manager does not go by.
    let by_tag = sound.but(|case| {
        let marked = Statement::allow(["*"], ["arn:aws:ec2:*:*:volume/*"]).when(Operator::STRING_EQUALS, "aws:ResourceTag/mark", ["1"]);
        let rest = json!({"Statement": [{"Effect": "Allow", "Action": "*", "NotResource": "arn:aws:ec2:*:*:volume/*"}]});
        let policies = [Policy::from_iter([marked]), Policy::parse(&rest.to_string()).unwrap()];
        case.roles.get_mut(&format!("masters.{NAME}")).unwrap().policies = policies.map(|it| ("own".into(), it)).into();
        for it in &mut case.deployed.etcd_volumes[..2] {
            it.volume.tags.insert("mark".into(), "1".into());
        }
    });
    by_tag.fails(ACCESS_DENIED, &["instance group cp-c cannot", "volume/vol-c"]);
}

#[test]
fn records_lead_to_the_control_plane_as_it_is_now() {
    let sound = Case::with_dns();
    let with = |name: &str, values: &[&str]| {
        let values = values.iter().map(ToString::to_string).collect();
        sound.but(|case| _ = case.records.insert(format!("{name}.{NAME}"), values))
    };
    for name in ["api", "api.internal", "kops-controller.internal"] {
        with(name, &["203.0.113.123"])
            .fails(STALE_ADDRESS, &[name, "placeholder", "dns-controller"]);
        with(name, &["10.0.1.99"]).fails(STALE_ADDRESS, &[name, "10.0.1.99"]);
        with(name, &["10.0.1.10", "10.0.1.99"]).warns(STALE_ADDRESS, &[name, "10.0.1.99"]);
    }

    // `useForInternalApi`.
    let mut aliased = with("api.internal", &["dualstack.api-shop.elb.example"]);
    aliased.warns(STALE_ADDRESS, &["not the cluster's load balancer"]);
    aliased.add_balancer();
    aliased.is_sound();
    aliased
        .but(|it| _ = it.deployed.balancers[0].listeners.remove(0))
        .fails(LOAD_BALANCER, &["nodes", "port 443"]);
    let guarded = aliased
        .but(|it| it.respecify(|spec| spec["kubernetesApiAccess"] = json!(["198.51.100.0/24"])));
    guarded.warns(NOT_JUDGED, &["nodes", "from the internet"]);
}

#[test]
fn a_private_zone_of_the_vpc_answers_before_the_clusters_own() {
    let with = |vpc: &str| {
        Case::with_dns().but(|case| {
            case.survey.foreign_zones.push(HostedZone {
                id: "Z2".into(),
                name: format!("internal.{NAME}"),
                private: true,
                vpcs: Seen::Found(vec![vpc.into()]),
                records: Seen::Found(Vec::new()),
                ..HostedZone::default()
            });
        })
    };
    with("vpc-1").fails(ZONE_NOT_DELEGATED, &["nodes", "Z2", "kops-controller.internal"]);
    with("vpc-2").is_sound();
}

#[test]
fn a_cluster_of_terraforms_is_repaired_through_terraform() {
    let broken = Case::with_dns().but(|case| {
        case.group("nodes").version = "3".into();
        case.remove(OF_NODES);
    });
    broken.fails(STATE_DAMAGED, &["--target terraform", "terraform apply"]);
    assert!(!broken.alarms().concat().contains(UPDATE));
}

#[test]
fn cilium_with_the_vpcs_addresses_needs_ec2() {
    let sound = Case::new(&json!({"networking": {"cilium": {"ipam": "eni"}}})).updated();
    sound.is_sound();
    for (action, group) in
        [("ec2:DescribeInstanceTypes", "nodes"), ("ec2:AssignPrivateIpAddresses", "cp-a")]
    {
        sound.but(|case| deny(case, action, "*")).fails(ACCESS_DENIED, &[action, group]);
    }
}

#[test]
fn without_dns_the_user_data_has_the_load_balancers_addresses() {
    let sound = Case::without_dns();
    sound
        .but(|it| it.deployed.balancers[0].addresses.clear())
        .fails(STALE_ADDRESS, &[BALANCER_ADDRESS, "rolling-update"]);
    sound
        .but(|it| _ = it.deployed.balancers[0].listeners.pop())
        .fails(LOAD_BALANCER, &["no listener on port 3988"]);
    sound
        .but(|it| it.deployed.balancers[0].listeners[1].targets = Ref::new("tg-443"))
        .fails(LOAD_BALANCER, &["port 3988"]);

    // Terraform's first apply renders the user data before the load balancer exists.
    sound
        .but(|case| {
            case.template("nodes").user_data.as_mut().unwrap().text =
                sound.written.user_data("nodes", None);
        })
        .fails(STALE_ADDRESS, &["no APIServerIPs", UPDATE]);

    // The listener of Cilium's etcd is closed to clients.
    let with_etcd = sound.but(|case| {
        let listeners = &mut case.deployed.balancers[0].listeners;
        listeners.push(Listener { port: 4003, ..listeners[0].clone() });
    });
    assert!(!with_etcd.check().needs.iter().any(|it| it.need.contains("4003")));

    // A successor has been made, and the workers still dial the first.
    let replaced = sound.but(|case| {
        let mut successor = case.deployed.balancers[0].clone();
        successor.balancer.name = "api-shop-2".into();
        successor.balancer.tags.insert("kops.k8s.io/revision".into(), "1700000000".into());
        successor.addresses.clear();
        case.deployed.balancers.insert(0, successor);
    });
    replaced.is_sound();
    assert_eq!(
        replaced.stored().api_balancer(&replaced.deployed).unwrap().balancer.name,
        "api-shop-2"
    );
}

#[test]
fn a_proxy_stands_between_the_machines_and_the_internet() {
    let proxied = Case::with_dns().but(|case| {
        case.respecify(|spec| {
            spec["egressProxy"] = json!({"httpProxy": {"host": "10.0.2.7", "port": 3128}});
        });
    });
    proxied.warns(PATH_UNKNOWN, &["proxy 10.0.2.7"]);
    let report = proxied.but(remove_the_route).check();
    assert!(needs(&report, Verdict::Fails).iter().all(|(step, _)| *step == "clients"));
}

#[test]
fn what_cannot_be_judged_is_unknown_and_no_error() {
    let sound = Case::with_dns();
    for release in ["1.31.0", "1.38.0-alpha.1", "2.0.0", "main"] {
        let other = sound.but(|case| case.put("kops-version.txt", release));
        other.warns(NOT_JUDGED, &[release, "unknown"]);
        assert!(other.check().needs.iter().all(|need| need.step != "read-config"));
        // etcd-manager's folder has been the same for longer.
        other
            .but(|it| it.remove("backups/etcd/main/control/etcd-cluster-created"))
            .fails(ETCD_WOULD_RESET, &[]);
    }
    sound.but(|it| it.put("kops-version.txt", "1.32.0")).is_sound();
    sound.but(|it| it.remove("kops-version.txt")).warns(NOT_JUDGED, &["which kOps"]);
    sound
        .but(|it| it.respecify(|spec| spec["nonMasqueradeCIDR"] = "::/0".into()))
        .warns(NOT_JUDGED, &["IPv6"]);
    let classic = json!({"loadBalancer": {"class": "Classic", "type": "Public"}});
    sound
        .but(|it| it.respecify(|spec| spec["api"] = classic.clone()))
        .warns(NOT_JUDGED, &["classic"]);
    sound.but(|it| it.remove("instancegroup/nodes")).warns(NOT_JUDGED, &["no InstanceGroup nodes"]);
    let of_karpenter = sound.but(|case| {
        case.edit("instancegroup/nodes", |group| group["spec"]["manager"] = "Karpenter".into());
        case.deployed.groups.remove("nodes");
    });
    of_karpenter.warns(NOT_JUDGED, &["nodes", "Karpenter"]);
    sound.but(|it| it.denied = vec![format!("{ROOT}/{OF_NODES}")]).warns(UNSEEN, &[OF_NODES]);
    let unapplied = sound.but(|case| {
        case.written
            .objects
            .retain(|path, _| path == "config" || path.starts_with("instancegroup/"));
        case.deployed.groups.clear();
    });
    assert_eq!(unapplied.alarms().len(), 1);
    unapplied.warns(NOT_JUDGED, &["never applied"]);
}

#[test]
fn gossip_is_unknown_and_the_rest_of_such_a_cluster_is_judged() {
    let gossiping = Case::with_dns().but(|case| {
        case.records.clear();
        for path in ["config", "cluster-completed.spec"] {
            case.edit(path, |cluster| cluster["metadata"]["name"] = "shop.k8s.local".into());
        }
    });
    gossiping.warns(NOT_JUDGED, &["gossip"]);
    gossiping.but(close_security_groups).fails(SECURITY_GROUP_BLOCKS, &["TCP 3988"]);
}
