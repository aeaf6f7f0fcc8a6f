//! What has been read of a store, and what is to be read next.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;
use kelson_manifest::{Document, MAX_BYTES, Sources, new_ssh_credential};
use kelson_model::survey::Seen;
use kelson_protocol::Role;

use crate::spec::Spec;
use crate::{Layout, Place, addons};

#[derive(Clone, Debug)]
pub struct Contents {
    pub(crate) layout: Layout,
    /// The reads that have been made, with the cause of each that failed.
    done: BTreeMap<Read, Option<String>>,
    entries: BTreeMap<Place, Entry>,
    objects: BTreeMap<Place, Vec<u8>>,
}

/// How much of a store is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// What the user has written.
    Documents,
    /// What the machines boot by.
    Boot,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    /// Every object in a folder, however deep.
    List(Place),
    Get(Place),
}

/// What a listing says of an object.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub size: i64,
    pub written: Timestamp,
}

impl Contents {
    pub fn new(layout: Layout) -> Self {
        Self { layout, done: BTreeMap::new(), entries: BTreeMap::new(), objects: BTreeMap::new() }
    }

    /// The reads that can be made now, all at once. There are none when the store has been read.
    pub fn wanted(&self, depth: Depth) -> Vec<Read> {
        let (layout, spec) = (&self.layout, self.spec());
        let groups = self.under(&layout.groups()).map(|(place, _)| place.clone()).collect_vec();
        let mut folders = vec![layout.root.clone(), spec.key_store(layout)];
        let mut objects = vec![layout.config(), layout.completed()];
        if depth == Depth::Documents {
            let further = [spec.ssh_keys(layout), layout.objects()];
            objects.extend(further.iter().flat_map(|it| self.under(it)).map(|it| it.0.clone()));
        } else {
            let folder = layout.groups();
            let names = groups.iter().filter_map(|group| group.within(&folder));
            let configs = names.cartesian_product(Role::ALL);
            objects.extend(configs.map(|(name, role)| layout.node_config(role, name)));
            objects.extend([layout.version(), layout.channel()]);
            objects.extend(addons::vital(self).into_iter().map(|(_, manifest)| manifest));
            folders.extend([spec.secret_store(layout)].into_iter().chain(spec.discovery_store()));
            for (.., folder) in spec.etcd(layout) {
                objects.push(folder.spec());
                folders.push(folder.0);
            }
        }
        folders.retain(|it| *it == layout.root || it.within(&layout.root).is_none());
        let is_readable = |place: &Place| {
            let size = self.entries.get(place).and_then(|it| usize::try_from(it.size).ok());
            size.is_some_and(|size| (1..=MAX_BYTES).contains(&size))
        };
        let objects = objects.into_iter().chain(groups).filter(is_readable).map(Read::Get);
        let reads = folders.into_iter().map(Read::List).chain(objects);
        reads.filter(|read| !self.done.contains_key(read)).sorted().dedup().collect()
    }

    /// `entries` has the whole key of each object.
    pub fn listed(&mut self, folder: Place, entries: impl IntoIterator<Item = (String, Entry)>) {
        let entries = entries.into_iter().filter(|(key, _)| !key.ends_with('/'));
        self.entries.extend(entries.map(|(key, it)| (Place::new(&folder.bucket, &key), it)));
        self.done.insert(Read::List(folder), None);
    }

    /// An object that has been deleted since it was listed has no `bytes`.
    pub fn got(&mut self, place: Place, bytes: Option<Vec<u8>>) {
        match bytes {
            Some(bytes) => _ = self.objects.insert(place.clone(), bytes),
            None => _ = self.entries.remove(&place),
        }
        self.done.insert(Read::Get(place), None);
    }

    pub fn failed(&mut self, read: Read, why: String) {
        self.done.insert(read, Some(why));
    }

    /// Whether nothing can be said of the cluster without `read`.
    pub fn is_indispensable(&self, read: &Read) -> bool {
        let layout = &self.layout;
        match read {
            Read::List(folder) => *folder == layout.root,
            Read::Get(place) => {
                [layout.config(), layout.completed()].contains(place)
                    || place.within(&layout.groups()).is_some()
            }
        }
    }

    /// Why each read that failed did.
    pub fn failures(&self) -> impl Iterator<Item = &str> {
        self.done.values().flatten().map(String::as_str)
    }

    pub fn is_applied(&self) -> bool {
        self.entries.contains_key(&self.layout.completed())
    }

    /// The Cluster, its groups and the user's further objects, as they were written.
    pub fn sources(&self) -> Sources {
        self.sources_with(&self.layout.config())
    }

    pub fn ssh_credentials(&self, cluster: &str) -> Vec<Document> {
        let folder = self.spec().ssh_keys(&self.layout);
        let keys = self.under(&folder).filter_map(|(place, _)| self.objects.get(place));
        keys.map(|key| new_ssh_credential(cluster, &String::from_utf8_lossy(key))).collect()
    }

    /// The Cluster at `cluster`, with the other documents.
    pub(crate) fn sources_with(&self, cluster: &Place) -> Sources {
        let others = [self.layout.groups(), self.layout.objects()];
        let others = others.iter().flat_map(|folder| self.under(folder)).map(|(place, _)| place);
        let mut sources = Sources::default();
        for place in [cluster].into_iter().chain(others) {
            self.objects.get(place).inspect(|bytes| sources.add(place.to_string(), bytes));
        }
        sources
    }

    /// Where the Cluster is that the account was last brought to.
    pub(crate) fn applied(&self) -> Place {
        if self.is_applied() { self.layout.completed() } else { self.layout.config() }
    }

    pub(crate) fn spec(&self) -> Spec {
        self.document(&self.applied()).unwrap_or_default()
    }

    pub(crate) fn document(&self, place: &Place) -> Option<Spec> {
        Spec::parse(self.objects.get(place)?)
    }

    pub(crate) fn entry(&self, place: &Place) -> Seen<&Entry> {
        match self.entries.get(place) {
            Some(entry) => Seen::Found(entry),
            None if self.has_listed(place) => Seen::Absent,
            None => Seen::Unseen,
        }
    }

    pub(crate) fn bytes(&self, place: &Place) -> Seen<&[u8]> {
        match (self.entry(place), self.objects.get(place)) {
            (_, Some(bytes)) => Seen::Found(bytes),
            (Seen::Found(Entry { size: 0, .. }), _) => Seen::Found(&[]),
            (Seen::Absent, _) => Seen::Absent,
            _ => Seen::Unseen,
        }
    }

    /// The objects in `folder`, however deep.
    pub(crate) fn under(&self, folder: &Place) -> impl Iterator<Item = (&Place, &Entry)> + use<'_> {
        let (start, folder) = (Place { key: folder.prefix(), ..folder.clone() }, folder.clone());
        self.entries.range(start..).take_while(move |(place, _)| place.within(&folder).is_some())
    }

    fn has_listed(&self, place: &Place) -> bool {
        let lists = self.done.iter().take_while(|(read, _)| matches!(read, Read::List(_)));
        lists.into_iter().any(|(read, failure)| {
            failure.is_none() && matches!(read, Read::List(it) if place.within(it).is_some())
        })
    }
}
