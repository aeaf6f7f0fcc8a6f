//! What an instance type's name tells, and the type and image of a group that names none.

use kelson_iam::Partition;
use kelson_protocol::{Arch, Role};

use crate::Image;

pub(crate) fn default_instance_type(role: Role, image: &str) -> String {
    let family = if image.contains("arm64") || image.contains("aarch64") { "t4g" } else { "t3" };
    let size = if role == Role::Bastion { "micro" } else { "medium" };
    format!("{family}.{size}")
}

/// The name of Canonical's images of Ubuntu 24.04.
pub(crate) fn ubuntu_images(arch: Arch) -> String {
    format!("ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{arch}-server-*")
}

pub(crate) fn default_image(partition: Partition, arch: Arch) -> Image {
    Image::Named { owner: partition.ubuntu_owner().to_owned(), name: ubuntu_images(arch) }
}

/// The architecture that an instance type's name implies. A `g` after the generation is Graviton.
pub fn architecture(instance_type: &str) -> Arch {
    let family = instance_type.split('.').next().unwrap_or_default();
    let options = family
        .trim_start_matches(|c: char| c.is_ascii_alphabetic())
        .trim_start_matches(|c: char| c.is_ascii_digit());
    // The first Graviton, and NVIDIA's Grace, are named otherwise.
    let is_arm = options.starts_with('g') || family == "a1" || options.contains("-gb");
    if is_arm { Arch::Arm64 } else { Arch::Amd64 }
}

/// Whether an instance type has NVIDIA GPUs: the G and P families, but for AMD's `g4ad`.
pub fn has_nvidia_gpu(instance_type: &str) -> bool {
    instance_type.starts_with(['g', 'p']) && !instance_type.starts_with("g4ad.")
}
