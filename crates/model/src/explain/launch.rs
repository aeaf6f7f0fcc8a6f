//! Which changes to a launch template outdate a running machine.

use std::sync::LazyLock;

use regex::Regex;

use crate::kind::{Kind, Tags};
use crate::kinds::{LaunchTemplate, UserData};

/// Whether a machine that was launched from `then` has to be replaced to be as `now` would make it.
pub(super) fn outdates(now: &LaunchTemplate, then: &LaunchTemplate) -> bool {
    let (mut now, then) = (as_it_matters(now), as_it_matters(then));
    now.accept(&then);
    now.fields() != then.fields()
}

/// `template` without the settings whose change outdates no running machine.
pub fn as_it_matters(template: &LaunchTemplate) -> LaunchTemplate {
    let user_data = template.user_data.as_ref();
    LaunchTemplate {
        // An earlier version is read under the template's ID.
        name: String::new(),
        // They are not worth a roll, and the CNI gives a running machine's interface its own.
        interface_tags: Tags::new(),
        user_data: user_data
            .map(|it| UserData { text: without_addresses(&it.text), compressed: false }),
        ..template.clone()
    }
}

/// User data without the control plane's addresses, as a script or Ignition's escapes spell them. A
/// running worker follows the control plane by itself, so those outdate none.
pub(super) fn without_addresses(user_data: &str) -> String {
    static LISTS: LazyLock<Regex> = LazyLock::new(|| {
        let opening = r#"(addresses(?:"|%22)|members(?:=|%3D)(?:'|%27))"#;
        let late = r"\x{FDD0}[^\x{FDD1}]*\x{FDD1}";
        let list = format!(r#"{opening}(?:%[0-9A-F]{{2}}|[0-9.,:\["' ]|{late})+"#);
        Regex::new(&list).expect("the pattern is valid")
    });
    LISTS.replace_all(user_data, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::NetworkInterface;
    use crate::{Attr, Key};

    #[test]
    fn the_control_planes_addresses_outdate_no_worker() {
        let script = |addresses: &[&str], proxy| {
            let (seed, list) = (json!({"addresses": addresses, "ca": "CA"}), addresses.join(" "));
            without_addresses(&format!("{seed}\nmembers='{list}'\nproxy={proxy}"))
        };
        let planned = Key::of::<NetworkInterface>("b").late(Attr::PrivateIp);
        let before = script(&["10.0.0.4"], "10.0.0.9");
        assert_eq!(before, script(&["10.0.0.4", "10.0.32.4", &planned], "10.0.0.9"));
        assert_ne!(before, script(&["10.0.0.4"], "10.0.0.8"));
    }
}
