//! The images of a cluster that is older than its pins.

use std::collections::BTreeMap;

use kelson_model::kinds::{Image, LaunchTemplate};
use kelson_model::{Model, Variant};

use crate::Result;
use crate::cluster::OpenCluster;

/// The image that each pattern of `model` stands for in the launch templates that exist. Pinning
/// the newest instead would outdate every machine.
pub(super) async fn images_in_use(
    cluster: &OpenCluster,
    model: &Model,
) -> Result<BTreeMap<String, String>> {
    let (inventory, mut pins) = (cluster.cloud.made_for(&cluster.spec.name).await, BTreeMap::new());
    for group in model.groups.values() {
        let mut templates = inventory.all::<LaunchTemplate>();
        let template = templates.find(|(found, _)| found.key() == group.template);
        if let Some((_, LaunchTemplate { image: id, .. })) = template
            && let Some(question) =
                model.lookups.get(&group.image).and_then(|it| Image::within(&it.lookup))
            && *question != Image::Id(group.image.name.clone())
            && !pins.contains_key(&group.image.name)
            && cluster.cloud.is_image_of(question, id).await?
        {
            pins.insert(group.image.name.clone(), id.clone());
        }
    }
    Ok(pins)
}
