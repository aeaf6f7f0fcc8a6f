//! The fields about machines that both a Cluster and an InstanceGroup have.

use super::addons;
use super::table::{
    Field, Shape, boolean, choice, duration, field, ignored, integer, object, objects, refused,
    text, text_map, texts, texts_map,
};

pub(super) const ROLES: &[&str] =
    &["Master", "ControlPlane", "control-plane", "APIServer", "Node", "Bastion"];

const FOR_ROLES: Field = field("roles", Shape::List(&Shape::Choice(ROLES)));

pub(super) const PACKAGE_NAMES: Field = texts("packages");

pub(super) const SYSCTLS: Field =
    texts("sysctlParameters").but("a group's value is ignored where the cluster has another");

pub(super) const UPDATE_POLICY: Field = choice("updatePolicy", &["automatic", "external"]);

pub(super) const FILE_ASSETS: Field =
    objects!("fileAssets", &[text("name path content mode"), boolean("isBase64"), FOR_ROLES]);

pub(super) const HOOKS: Field = objects!(
    "hooks",
    &[
        text("name manifest"),
        texts("before requires"),
        boolean("disabled useRawManifest"),
        object("execContainer", &[text("image"), texts("command"), text_map("environment")]),
        FOR_ROLES,
    ]
);

pub(super) const WARM_POOL: Field = object(
    "warmPool",
    &[
        integer("minSize maxSize lifecycleHookTimeout"),
        boolean("enableLifecycleHook"),
        ignored("additionalImages", "a machine pulls images once it is in service"),
    ],
)
.but("it is refused in a control-plane group, in a bastion, and beside Spot or mixed instances");

const PACKAGES: Field = field("packages", Shape::Any).judged(
    "Refused, or beside `skipInstall` ignored: set `version`, and serve your own build from \
     `assets.fileRepository`.",
);

const VERSION: Field =
    text("version").but("one that is too old is refused, as are two different ones");

pub(super) const CONTAINERD: Field = object(
    "containerd",
    &[
        VERSION,
        text("root state logLevel sandboxImage configOverride"),
        boolean("skipInstall selinuxEnabled"),
        texts_map("registryMirrors"),
        field("configAdditions", Shape::Map(&Shape::Any)),
        object("runc", &[VERSION, PACKAGES]),
        PACKAGES,
        object(
            "nri",
            &[boolean("enabled"), duration("pluginRegistrationTimeout pluginRequestTimeout")],
        ),
        object(
            "nvidiaGPU",
            &[
                boolean("enabled"),
                text("image"),
                ignored("package", "the machine's image must carry NVIDIA's driver and toolkit"),
                object("dcgmExporter", &[refused("enabled", addons::OWN_CHART).unless(&["false"])]),
            ],
        ),
        object(
            "gvisor",
            &[
                refused("enabled", "put runsc in the image, and declare it in `configAdditions`")
                    .unless(&["false"]),
                ignored("platform", "kelson does not install gVisor"),
            ],
        ),
        refused("address", "remove it: the kubelet and the add-ons expect the usual socket")
            .unless(&["/run/containerd/containerd.sock"]),
        ignored("installCriCtl", "every machine has `crictl`").unless(&["true"]),
        ignored("installNerdCtl", "machines have `ctr` and `crictl`; add others as `packages`")
            .unless(&["false"]),
        ignored(
            "useECRCredentialsForMirrors",
            "ECR credentials go only to images whose own name is in ECR; a pull that a mirror \
             refuses falls back on the registry",
        )
        .unless(&["false"]),
    ],
);
