//! The bootstrap machine among the resources, and in Terraform.

use kelson_manifest::testing::PRIVATE_HA;
use kelson_model::kinds::RolePolicy;
use kelson_model::terraform::{MAIN, render};
use kelson_model::{Known, Model};

use crate::model_with;

fn model(needed: bool) -> Model {
    model_with(PRIVATE_HA, &["metadata.annotations={kelson/bootstrap: temporary}"], needed)
}

#[test]
fn only_its_role_may_read_the_keys() {
    let model = model(true);
    let readers =
        model.all::<RolePolicy>().filter(|(_, it)| it.policy.to_json().contains("keys.json"));
    let readers: Vec<_> = readers.map(|(key, _)| key.name.split('.').next()).collect();
    assert_eq!(readers, [Some("bootstrap")]);
}

#[test]
fn its_coming_and_going_changes_no_other_resource() {
    let (mut with, without) = (model(true), model(false));
    let own = without.bootstrap.expect("the manifest has one").resources;
    assert!(own.keys().all(|key| key.name.contains("bootstrap")), "{:?}", own.keys());
    assert!(own.keys().all(|key| with.resources.remove(key).is_some()));
    assert_eq!(format!("{:?}", with.resources), format!("{:?}", without.resources));
}

#[test]
fn in_terraform_only_the_variables_default_says_whether_it_is_needed() {
    let (mut with, without) = (
        render(&model(true), &Known::default()).unwrap(),
        render(&model(false), &Known::default()).unwrap(),
    );
    let switched = with[MAIN].replace("default     = true", "default     = false");
    assert_ne!(with.insert(MAIN.to_owned(), switched).as_ref(), with.get(MAIN));
    assert_eq!(with, without);

    let module = hcl::parse(&with["bootstrap/main.tf"]).expect("the module is HCL");
    let declared = module.blocks().filter(|block| block.identifier() == "variable").count();
    let root = hcl::parse(&with[MAIN]).expect("the root is HCL");
    let call = root.blocks().find(|block| block.identifier() == "module").expect("it is called");
    let given = call.body().attributes().map(hcl::Attribute::key);
    assert_eq!(
        given.filter(|key| !["source", "count", "depends_on"].contains(key)).count(),
        declared
    );
}
