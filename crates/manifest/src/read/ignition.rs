//! What a group cannot have, and what it gets, when its image boots with Ignition.
//!
//! Such images have no cloud-init, no package manager and a read-only `/usr`.

use kelson_protocol::{ComponentSettings, Role};

use super::cursor::Cursor;
use super::host::is_for;
use crate::{Components, Image, codes};

/// The account that publishes Flatcar, and nothing else.
pub(super) const FLATCAR: &str = "075585003325";

/// Kubernetes' own default is under `/usr`. This one is kOps' for Flatcar.
const VOLUME_PLUGINS: &str = "/var/lib/kubelet/volumeplugins";

/// Whether `image` is of Flatcar or a CoreOS. Fedora's account also has images with cloud-init.
pub(super) fn is_known(image: &Image) -> bool {
    let name = match image {
        Image::Id(_) => return false,
        Image::Named { owner, .. } if owner == FLATCAR => return true,
        Image::Named { name, .. } | Image::Parameter(name) => name.to_ascii_lowercase(),
    };
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| matches!(word, "flatcar" | "coreos" | "fcos" | "rhcos" | "scos"))
}

/// Reports the fields of the cluster and of the group that need another kind of image.
pub(super) fn refuse_unfit<'a>(cluster: Cursor<'a>, spec: Cursor<'a>, role: Role) {
    let refuse = |field: Cursor<'_>, lack: &str, hint: &str| {
        let image = spec.at("image").str().unwrap_or_default();
        field.error(codes::REFUSED, format_args!("cannot be used with {image}, {lack}"), hint);
    };
    let parts = spec.at("additionalUserData");
    if parts.items().next().is_some() {
        refuse(parts, "which has Ignition and no cloud-init", "use `hooks` and `fileAssets`");
    }
    if spec.at("compressUserData").is_on() {
        spec.at("compressUserData").ignore("an Ignition config is not compressed");
    }
    for layer in [cluster, spec].into_iter().filter(|_| role != Role::Bastion) {
        let packages = layer.at("packages");
        if packages.items().next().is_some() {
            let hint = "run the program as a container, or list it only in other groups";
            refuse(packages, "which has no package manager", hint);
        }
        let files = layer.at("fileAssets").items().filter(|file| is_for(*file, role));
        for path in files.map(|file| file.at("path")) {
            if path.str().is_some_and(|path| path.starts_with("/usr/")) {
                refuse(path, "whose /usr is read-only", "put the file under /opt, /etc or /var");
            }
        }
    }
}

/// Moves the folder of volume plugins, which the components would make, unless the user has.
pub(super) fn keep_out_of_usr(components: &mut Components, role: Role) {
    components.kubelet.config.entry("volumePluginDir").or_insert(VOLUME_PLUGINS.into());
    if role == Role::ControlPlane {
        let mut ours = ComponentSettings::default();
        ours.set_flag("flex-volume-plugin-dir", VOLUME_PLUGINS);
        components.controller_manager = ours.overlay(&components.controller_manager);
    }
}
