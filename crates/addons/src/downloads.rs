//! The charts and the images that a cluster's add-ons come from, for filling a mirror.

use std::collections::BTreeSet;

use kelson_manifest::Cluster;
use kelson_protocol::addon::Chart;
use kelson_protocol::assets::PAUSE_IMAGE;
use kelson_protocol::host::HookAction;
use serde_json::Value;

use crate::values::plain;
use crate::{LateValues, own, select};

/// An image that a chart runs. The chart has its tag, so that is written here again.
pub(crate) enum ChartImage {
    /// One whose repository is in the object at this JSON pointer of the values, which may have
    /// another tag too. The chart appends `suffix` to the repository.
    InValues {
        at: &'static str,
        suffix: &'static str,
        tag: String,
    },
    Named(String),
}

/// Where something is published, and where the cluster takes it from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mirrored<T> {
    pub canonical: T,
    pub download: T,
}

#[derive(Debug, Default)]
pub struct Downloads {
    pub images: BTreeSet<Mirrored<String>>,
    /// Each is [`Chart::Published`].
    pub charts: Vec<Mirrored<Chart>>,
    /// The add-ons whose images only their charts know: the user's, and those of another version.
    pub unlisted: Vec<String>,
}

pub fn downloads(cluster: &Cluster) -> Downloads {
    let mut direct = cluster.clone();
    (direct.assets.images, direct.assets.charts) = (None, None);
    let mut all = Downloads::default();
    for (canonical, download) in sources(&direct).into_iter().zip(sources(cluster)) {
        let images = canonical.images.into_iter().zip(download.images);
        all.images.extend(images.map(|(canonical, download)| Mirrored { canonical, download }));
        let chart = canonical.chart.zip(download.chart);
        all.charts.extend(chart.map(|(canonical, download)| Mirrored { canonical, download }));
        all.unlisted.extend(download.unlisted);
    }
    let mirrored = cluster.assets.images.as_ref().map(|mirror| mirror.remap(PAUSE_IMAGE));
    for group in cluster.groups.iter().filter(|group| group.role.is_node()) {
        let download = group.host.containerd.sandbox_image.as_deref().unwrap_or(PAUSE_IMAGE);
        let canonical = if mirrored.as_deref() == Some(download) { PAUSE_IMAGE } else { download };
        all.images.insert(Mirrored { canonical: canonical.into(), download: download.into() });
        for hook in &group.host.hooks {
            if let HookAction::Container { image, .. } = &hook.action {
                all.images.insert(Mirrored { canonical: image.clone(), download: image.clone() });
            }
        }
    }
    all
}

/// What one add-on downloads.
#[derive(Default)]
struct Source {
    images: Vec<String>,
    chart: Option<Chart>,
    unlisted: Option<String>,
}

fn sources(cluster: &Cluster) -> Vec<Source> {
    let late = LateValues::default();
    let of_addons = select(cluster).into_iter().map(|addon| {
        let (mut declaration, mut source) = ((addon.declare)(&late), Source::default());
        let mut images = std::mem::take(&mut declaration.images);
        let document = declaration.into_document(addon.name, cluster, &late);
        document.objects.iter().for_each(|object| containers(object, &mut source.images));
        let Some(release) = document.release else { return source };
        let changes = own::changes(cluster, addon.name);
        images.retain(|_| changes.is_none_or(|it| it.version.is_none() && !own::has_source(it)));
        source.unlisted = images.is_empty().then(|| addon.name.to_owned());
        source.images.extend(images.iter().filter_map(|image| image.with(&release.values)));
        source.chart = Some(release.chart).filter(|it| matches!(it, Chart::Published { .. }));
        source
    });
    of_addons.collect()
}

impl ChartImage {
    fn with(&self, values: &Value) -> Option<String> {
        let (at, suffix, tag) = match self {
            Self::Named(image) => return Some(image.clone()),
            Self::InValues { at, suffix, tag } => (at, suffix, tag),
        };
        let text = |key| {
            let value = values.pointer(at)?.get(key).filter(|value| !value.is_null())?;
            Some(plain(value)).filter(|text| !text.is_empty())
        };
        text("override").or_else(|| {
            let repository = text("overrideRepository").or_else(|| text("repository"))?;
            Some(format!("{repository}{suffix}:{}", text("tag").as_ref().unwrap_or(tag)))
        })
    }
}

/// Adds the images of the containers anywhere in `object`.
fn containers(object: &Value, images: &mut Vec<String>) {
    for (key, value) in object.as_object().into_iter().flatten() {
        match value.as_array() {
            Some(list) if key == "containers" || key == "initContainers" => {
                images.extend(list.iter().filter_map(|it| Some(it["image"].as_str()?.to_owned())));
            }
            _ => containers(value, images),
        }
    }
}
