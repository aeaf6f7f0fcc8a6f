//! The bootstrap machine, as a module that one variable turns on and off.

use std::collections::BTreeSet;

use super::hcl::{self, Body, quoted};
use super::{HEADER, Renderer, requirements};
use crate::model::{Bootstrap, Declared};

/// The name of the module, and of the variable.
const NAME: &str = "bootstrap";
pub(super) const FOLDER: &str = "bootstrap/";

impl<'a> Renderer<'a> {
    /// Writes the module's files, and calls it from `root`.
    pub(super) fn bootstrap(&mut self, root: &mut Body, bootstrap: &'a Bootstrap) {
        let Bootstrap { needed, resources } = bootstrap;
        let about = "Whether the machine that hands the keys to new control-plane nodes exists";
        let switch = [
            ("description", quoted(about)),
            ("type", "bool".to_owned()),
            ("default", needed.to_string()),
        ];
        root.nest(&format!("variable \"{NAME}\""), &Body::from_iter(switch));

        let mut call = Body::from_iter([
            ("source", quoted(&format!("./{NAME}"))),
            ("count", format!("var.{NAME} ? 1 : 0")),
        ]);
        let mut module = Body::default();
        module.nest("terraform", &requirements());
        let inputs = resources.values().flat_map(Declared::late_values);
        let inputs: BTreeSet<_> =
            inputs.filter(|late| !resources.contains_key(&late.key)).collect();
        for late in &inputs {
            let name = self.variable(late);
            module.nest(&format!("variable \"{name}\""), &Body::from_iter([("type", "string")]));
            call.set(name, self.attribute(late));
        }
        let earlier = resources.values().flat_map(|declared| &declared.after);
        let earlier = earlier.filter(|key| !resources.contains_key(key));
        let earlier: BTreeSet<_> = earlier.map(|key| self.address(key)).collect();
        if !earlier.is_empty() {
            call.set("depends_on", hcl::list(earlier));
        }
        root.nest(&format!("module \"{NAME}\""), &call);

        self.module = Some(resources);
        self.resources(&mut module, resources);
        self.module = None;
        self.files.insert(format!("{FOLDER}main.tf"), format!("{HEADER}\n\n{}", module.text()));
    }
}
