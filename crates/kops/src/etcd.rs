//! etcd-manager's folders in the store, and its volumes.

use itertools::Itertools;
use jiff::Timestamp;
use kelson_model::Tags;
use kelson_model::survey::{DeployedVolume, VolumeQuery};
use kelson_protocol::{Role, ports, tags};

use crate::{Contents, Place, Stored};

/// An etcd cluster's `backupStore`.
#[derive(Clone, Debug)]
pub(crate) struct Folder(pub(crate) Place);

impl Folder {
    /// The number of members, and the release.
    pub(crate) fn spec(&self) -> Place {
        self.control().join("etcd-cluster-spec")
    }

    /// Says that the cluster has been founded.
    pub(crate) fn marker(&self) -> Place {
        self.control().join("etcd-cluster-created")
    }

    pub(crate) fn control(&self) -> Place {
        self.0.join("control")
    }

    /// The commands that wait. Only a restore is ever one.
    pub(crate) fn commands<'a>(&self, contents: &'a Contents) -> impl Iterator<Item = &'a Place> {
        let all = contents.under(&self.control()).map(|(place, _)| place);
        all.filter(|place| place.key.ends_with("/_command.json"))
    }

    /// A backup's name starts with the time at which it was taken, which a copy of it keeps.
    fn last_backup(&self, contents: &Contents) -> Option<Timestamp> {
        let taken = contents.under(&self.0).filter_map(|(place, entry)| {
            let name = place.within(&self.0)?.strip_suffix("/etcd.backup.gz")?;
            let named = name.rsplit_once('-').and_then(|(time, _)| time.parse().ok());
            Some(named.unwrap_or(entry.written))
        });
        taken.max()
    }
}

#[derive(Clone, Debug)]
pub struct Etcd {
    pub name: String,
    /// The name of each member, and its instance group.
    pub members: Vec<(String, String)>,
    pub last_backup: Option<Timestamp>,
    pub(crate) folder: Folder,
    cluster: String,
}

impl Etcd {
    /// The volumes that etcd-manager would take as `member`'s. Failing that, those that have lost a
    /// tag for it.
    pub fn volumes<'a>(&self, member: &str, all: &'a [DeployedVolume]) -> Vec<&'a DeployedVolume> {
        let name = self.volume_name(member);
        let meant = all.iter().filter(|DeployedVolume { volume, .. }| {
            self.is_of(member, &volume.tags) || volume.tags.get(tags::NAME) == Some(&name)
        });
        meant.max_set_by_key(|it| self.lacking_tag(member, &it.volume.tags).is_none())
    }

    /// The first of the tags by which etcd-manager finds a volume that is not among `found`.
    pub(crate) fn lacking_tag(&self, member: &str, found: &Tags) -> Option<String> {
        if !self.is_of(member, found) {
            return Some(format!("{}={member}/…", self.tag()));
        }
        let wanted =
            [(tags::role(Role::ControlPlane), "1"), (tags::ownership(&self.cluster), tags::OWNED)];
        let mut lacking =
            wanted.into_iter().filter(|(key, value)| found.get(key).is_none_or(|it| it != value));
        lacking.next().map(|(key, value)| format!("{key}={value}"))
    }

    /// The `Name` by which kOps knows a member's volume.
    pub(crate) fn volume_name(&self, member: &str) -> String {
        format!("{member}.etcd-{}.{}", self.name, self.cluster)
    }

    /// The key of the tag whose value starts with the member's name.
    pub(crate) fn tag(&self) -> String {
        format!("k8s.io/etcd/{}", self.name)
    }

    fn is_of(&self, member: &str, found: &Tags) -> bool {
        found.get(&self.tag()).is_some_and(|value| value.split('/').next() == Some(member))
    }

    /// The ports on which etcd's peers, and etcd-manager's, talk.
    pub(crate) fn peer_ports(&self) -> Vec<u16> {
        let mut managers = ports::ETCD_CLUSTERS.into_iter().zip([3996, 3997, 3991, 4006]);
        let manager = managers.find(|(name, _)| *name == self.name).map(|(_, port)| port);
        ports::etcd(&self.name).map(|it| it.peer).into_iter().chain(manager).collect()
    }
}

impl Stored {
    /// The etcd clusters as they were last applied.
    pub fn etcd(&self) -> Vec<Etcd> {
        let all =
            self.spec.etcd(&self.contents.layout).into_iter().map(|(name, fields, folder)| {
                let members =
                    fields["etcdMembers"].as_array().into_iter().flatten().filter_map(|it| {
                        Some((
                            it["name"].as_str()?.to_owned(),
                            it["instanceGroup"].as_str()?.to_owned(),
                        ))
                    });
                Etcd {
                    name: name.to_owned(),
                    members: members.collect(),
                    last_backup: folder.last_backup(&self.contents),
                    folder,
                    cluster: self.name().to_owned(),
                }
            });
        all.collect()
    }

    pub fn etcd_volumes(&self) -> VolumeQuery {
        let all = self.etcd();
        let names =
            all.iter().flat_map(|etcd| etcd.members.iter().map(|(it, _)| etcd.volume_name(it)));
        VolumeQuery { names: names.collect(), tag_keys: all.iter().map(Etcd::tag).collect() }
    }
}
