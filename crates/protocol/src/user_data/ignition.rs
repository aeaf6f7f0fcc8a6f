//! User data for images that boot with Ignition, such as Flatcar and Fedora CoreOS.

use kelson_text::LATE_MARKS;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{FOLDERS, Setup, UNIT, UNIT_NAME};

/// The oldest config version that has all that is used, so that every image reads it.
const VERSION: &str = "3.0.0";

impl Setup {
    pub(super) fn ignition(&self) -> String {
        // Ignition gives what it makes an SELinux label, which later files inherit.
        let folders = FOLDERS.map(|path| json!({"path": path, "mode": 0o755}));
        let files = self.files.iter().map(|(path, text)| {
            let contents = json!({"source": data_url(&format!("{}\n", text.trim_end()))});
            json!({"path": path, "mode": 0o644, "overwrite": true, "contents": contents})
        });
        json!({
            "ignition": {"version": VERSION},
            "storage": {"directories": folders, "files": files.collect::<Value>()},
            "systemd": {"units": [{"name": UNIT_NAME, "enabled": true, "contents": UNIT}]},
        })
        .to_string()
    }
}

/// A `data:` URL. It is not base64, since late values must stay readable to be filled in. They are
/// addresses, which a URL takes as they are.
fn data_url(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'$')
        .remove(b'(')
        .remove(b')')
        .remove(b'-')
        .remove(b'.')
        .remove(b'/')
        .remove(b':')
        .remove(b'=')
        .remove(b'_');
    let [open, close] = LATE_MARKS;
    let mut url = "data:,".to_owned();
    for (index, piece) in text.split(LATE_MARKS).enumerate() {
        if index % 2 == 0 {
            url.extend(utf8_percent_encode(piece, ESCAPED));
        } else {
            url.extend([open].into_iter().chain(piece.chars()).chain([close]));
        }
    }
    url
}
