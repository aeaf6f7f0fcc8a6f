//! kelson's own settings, which are annotations so that kOps passes over them.

pub(crate) const PREFIX: &str = "kelson/";

/// The one setting that is an InstanceGroup's.
pub(crate) const OF_GROUP: &str = "kelson/disruption";

/// Each of the Cluster's settings: its name after [`PREFIX`], and what it does.
pub(crate) const ALL: [(&str, &str); 13] = [
    ("protect", "`\"true\"` makes `delete cluster` and `pause` refuse."),
    (
        "bootstrap",
        "`temporary` gives the control-plane nodes their keys through a [bootstrap \
         machine](../guides/bootstrap.md). It does not go with an `APIServer` group.",
    ),
    ("certificate-lifetime", "How long the machines' certificates last, from `10m` to `8760h`."),
    (
        "ignition-images",
        "Images that [boot with Ignition](boot.md#ignition), as the groups write them, with commas \
         between. Flatcar and CoreOS are known by their names; an `ami-…` is not.",
    ),
    (
        "private-zone",
        "`create`, for a private hosted zone with the cluster's name, or the ID of one. With \
         `topology.dns.type: Private` it takes the place of `dnsZone`; with `Public`, the API's \
         name goes into both zones.",
    ),
    ("trust-bundle", "Certificates in PEM, which every machine adds to its authorities."),
    (
        "session-manager",
        "`\"true\"` gives the machines' roles what [Session Manager](../recipes/session-manager.md) \
         needs, and no more.",
    ),
    (
        "mirror",
        "A registry, such as `registry.example.com/k8s`, that has [copies](../recipes/air-gap.md) of \
         the add-ons' images and charts.",
    ),
    ("oidc-provider", "The ARN of an OIDC provider that another team made."),
    ("service-account-roles", "`namespace/name=ARN` for each role that another team made."),
    ("disable-addons", "Names of add-ons to leave out, with commas between."),
    (
        "unmanaged-addons",
        "Names of add-ons that [you install](addons.md#add-ons-that-you-install), with commas \
         between. They keep their rights, ports and queues.",
    ),
    (
        "addon.NAME",
        "An [add-on](addons.md) or its values: YAML with `repository`, `chart`, `version`, \
         `namespace`, `values`, or the chart's `files`.",
    ),
];
