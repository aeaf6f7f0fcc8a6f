//! Whether a role of machines goes on reading the cluster's keys.

use kelson_protocol::{NodeConfig, Role, bootstrap};

use crate::codes::KEYS_IN_ROLE;
use crate::outcome::Outcomes;
use crate::world::World;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let cluster = world.cluster;
    if *cluster.temporary_bootstrap {
        return;
    }
    let mut report = |span, whose: &str, why: &str, hint: &str| {
        let message = format!(
            "the role of {whose} can read the cluster's keys, and so can any pod on their host \
             network: {why}"
        );
        out.warn(KEYS_IN_ROLE, span, message, hint);
    };
    if let Some(group) = cluster.groups_of(Role::ApiServer).next() {
        let (why, hint) =
            ("they have no volume to keep them on", "use control-plane nodes instead");
        report(group.name.span, "the APIServer machines", why, hint);
    }
    if world.model.control_plane_reads_keys() {
        let holding = cluster.etcd.iter().filter(|etcd| *etcd.name == bootstrap::VOLUME);
        let whose = "the control-plane nodes";
        if let Some(member) =
            holding.flat_map(|etcd| &etcd.members).find(|member| !member.volume.encrypted)
        {
            let why = format!("the volume of etcd member {} is not encrypted", member.name);
            let hint = "give a new cluster `encryptedVolume: true`; in a running one, move the \
             member to a group of another name";
            report(member.name.span, whose, &why, hint);
        } else if world.model.configs().any(NodeConfig::keys_on_volume) {
            report(
                cluster.name.span,
                whose,
                "some were launched to read them there",
                "roll the control plane, and apply again",
            );
        } else {
            let hint = "`kelson upgrade cluster --roll` brings a newer one";
            report(cluster.name.span, whose, "their agent knows no other way", hint);
        }
    }
}
