//! The files of `examples/monitoring`, under Prometheus' own tools.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::follow;
use crate::harness::{MINIMAL, REGION, Rig, WORKERS, eventually, skip};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

/// Unpacks the packages of Debian 13 into a folder. Those of 12 cannot discover Kubernetes' targets.
const INSTALL: &str = r#"
    mkdir -p "$1/lists/partial"; cd "$1"; exec 9> lock; flock 9
    [ -e installed ] && exit
    mirror() { apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | grep -m 1 ^http; }
    mirror=$(mirror || { apt-get update >&2; mirror; })
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" > sources.list
    set -- -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$1/lists" -o Dir::Cache="$1"
    apt-get "$@" update
    apt-get "$@" download prometheus promtool
    for package in *.deb; do dpkg -x "$package" .; done
    rm -rf ./*.deb ./*.bin lists; touch installed"#;

/// Copies the examples to where commands run, and gives the folder of Prometheus' programs.
async fn prepare(rig: &Rig) -> Option<PathBuf> {
    rig.run("cp", &["-r", EXAMPLES, "."]).ok().await;
    let folder = kelson_moto::cache_dir().unwrap().join("prometheus");
    match rig.run("sh", &["-ec", INSTALL, "sh", folder.to_str().unwrap()]).attempt().await {
        Ok(_) => Some(folder.join("usr/bin")),
        Err(why) => skip(&format!("Prometheus is installed with apt: {why}")),
    }
}

#[tokio::test]
async fn promtool_takes_the_files_and_each_alert_fires_on_its_fault() {
    let rig = Rig::api_only(REGION).await;
    let Some(programs) = prepare(&rig).await else { return };
    rig.write("examples/monitoring/rules.test.yml", include_str!("rules.test.yml"));
    for command in [
        "check config --syntax-only examples/monitoring/prometheus.yml",
        "check rules examples/monitoring/rules.yml",
        "test rules examples/monitoring/rules.test.yml",
    ] {
        let args: Vec<_> = command.split(' ').collect();
        assert!(rig.run(programs.join("promtool"), &args).ok().await.contains("SUCCESS"));
    }
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn the_recipes_give_an_audit_log_and_every_target() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let Some(programs) = prepare(&rig).await else { return };
    rig.apply(MINIMAL).await;
    assert!(
        follow(&rig, "audit-logging")
            .await
            .contains(r#""kind":"Event","apiVersion":"audit.k8s.io/v1""#)
    );
    follow(&rig, "monitoring#Metrics and alerts").await;

    // There is no image of Prometheus here, so it runs on a worker with what a pod would be given.
    let (worker, account) =
        (rig.instance(WORKERS).await, "/var/run/secrets/kubernetes.io/serviceaccount");
    rig.write(
        "examples/monitoring/token",
        &rig.kubectl("-n monitoring create token prometheus").ok().await,
    );
    let copy = format!(
        "tar -ch -C examples/monitoring . -C {} prometheus | kelson sandbox shell {worker} sh -ec \
         'mkdir -p /opt/p {account}; cd /opt/p; tar -x; cp token /etc/kubernetes/pki/ca.crt {account}'",
        programs.display()
    );
    rig.run("sh", &["-ec", &copy]).ok().await;
    let start = "systemd-run --working-directory /opt/p -E KUBERNETES_SERVICE_HOST=127.0.0.1 \
                 -E KUBERNETES_SERVICE_PORT=7443 /opt/p/prometheus --config.file prometheus.yml \
                 --storage.tsdb.path data --web.listen-address 127.0.0.1:9090";
    rig.shell(&worker, start).ok().await;

    let query = async |expression: &str| {
        let ask =
            format!("curl -sS 127.0.0.1:9090/api/v1/query --data-urlencode 'query={expression}'");
        let answer: Value =
            serde_json::from_str(&rig.shell(&worker, &ask).attempt().await?).unwrap();
        Ok::<_, String>(answer["data"]["result"].as_array().cloned().unwrap_or_default())
    };
    let expected = [
        ("apiserver", "1"),
        ("kelson-agent", "3"),
        ("kube-controller-manager", "1"),
        ("kube-scheduler", "1"),
        ("kubelet", "3"),
    ];
    eventually("every target is up", async || {
        let jobs = query("sum by (job) (up)").await?;
        let up = jobs
            .iter()
            .filter_map(|it| Some((it["metric"]["job"].as_str()?, it["value"][1].as_str()?)));
        let up: BTreeMap<_, _> = up.collect();
        if up == expected.into() { Ok(()) } else { Err(format!("{up:?}")) }
    })
    .await;

    let rules = std::fs::read_to_string(rig.path("examples/monitoring/rules.yml")).unwrap();
    rig.kelson("etcd backup minimal.k8s.local").ok().await;
    for metric in regex::Regex::new(r"(kelson|apiserver)_\w+").unwrap().find_iter(&rules) {
        let is_scraped = async || query(metric.as_str()).await?.pop().ok_or_else(String::new);
        eventually(metric.as_str(), is_scraped).await;
    }
    assert_eq!(query(r#"ALERTS{alertstate="firing"}"#).await.unwrap(), [Value::Null; 0]);
}
