//! The systemd slices that stand for the control groups in a kubelet's settings.

use crate::ComponentSettings;

/// The slice that the kubelet looks for when it is given the control group `path`. With the systemd
/// driver it takes the last part for a slice's name.
pub fn named_by(path: &str) -> String {
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    format!("{}.slice", name.strip_suffix(".slice").unwrap_or(name))
}

/// The slices that the agent makes for a kubelet, as kOps does.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Slices {
    /// For `kubeletCgroups`. The kubelet's unit is in it.
    pub kubelet: Option<String>,
    /// For `runtimeCgroups`. containerd's unit is in it.
    pub runtime: Option<String>,
    /// For `systemCgroups`.
    pub system: Option<String>,
}

impl Slices {
    pub fn of(kubelet: &ComponentSettings) -> Self {
        let config = |key| kubelet.config.get(key)?.as_str();
        Self {
            kubelet: config("kubeletCgroups").and_then(enclosing),
            runtime: kubelet.flag("runtime-cgroups").and_then(enclosing),
            system: config("systemCgroups").and_then(enclosing),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        [&self.kubelet, &self.runtime, &self.system].into_iter().flatten()
    }
}

/// The innermost slice on `path`, or else the one that has the name of its first part. There is
/// none for the root, nor for a name that systemd would refuse.
#[expect(clippy::case_sensitive_file_extension_comparisons, reason = "these are units' names")]
fn enclosing(path: &str) -> Option<String> {
    let mut parts = path.split('/').filter(|part| !part.is_empty() && !part.ends_with(".service"));
    let name = parts.clone().rfind(|part| part.ends_with(".slice")).or_else(|| parts.next())?;
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
    };
    (name.len() < 240 && name.split('-').all(is_word)).then(|| named_by(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_group_is_in_the_slice_of_its_name() {
        let slice = |path| enclosing(path).unwrap_or_default();
        assert_eq!(slice("/podruntime"), "podruntime.slice");
        assert_eq!(slice("/podruntime/kubelet"), "podruntime.slice");
        assert_eq!(slice("/podruntime.slice/"), "podruntime.slice");
        assert_eq!(slice("/system.slice/containerd.service"), "system.slice");
        for path in ["/", "/kubelet.service", "/a--b", "/a\nExecStart=/bin/sh", "/%h"] {
            assert_eq!(enclosing(path), None, "{path}");
        }
    }
}
