//! etcd-manager's folders in the store, and its volumes.

use jiff::Timestamp;
use kelson_model::survey::DeployedVolume;
use kelson_protocol::ports;

use crate::{Contents, Place, Stored};

/// etcd-manager takes no volume that lacks this tag with the value `1`.
pub(crate) const ROLE_TAG: &str = "k8s.io/role/control-plane";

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
}

impl Etcd {
    /// The key of the tag whose value starts with the member's name.
    pub fn tag(&self) -> String {
        format!("k8s.io/etcd/{}", self.name)
    }

    pub fn volumes<'a>(
        &self,
        member: &'a str,
        all: &'a [DeployedVolume],
    ) -> impl Iterator<Item = &'a DeployedVolume> + use<'a> {
        let tag = self.tag();
        all.iter().filter(move |it| {
            it.volume.tags.get(&tag).is_some_and(|value| value.split('/').next() == Some(member))
        })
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
                }
            });
        all.collect()
    }

    /// The keys of the tags that mark a volume as one of etcd's.
    pub fn volume_tags(&self) -> Vec<String> {
        self.etcd().iter().map(Etcd::tag).collect()
    }
}
