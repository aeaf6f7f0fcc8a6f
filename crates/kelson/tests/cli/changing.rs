//! `apply`, `plan`, `update cluster` and `export kubeconfig`.

use insta::assert_snapshot;
use jiff::Timestamp;
use kelson_protocol::report::{Outcome, Progress, Report};
use kelson_protocol::steps::{AgentStep, StepId};
use serde_json::json;

use crate::project::{APPLY, Project, agent};

const NO_CHANGES: &str = "No changes need to be applied\n";

#[tokio::test]
async fn a_cluster_is_made_changed_and_left_alone() {
    let project = Project::new("life");
    assert_snapshot!("a_first_plan", project.run("plan -f cluster.yaml --skip-check"));
    project.ok(APPLY);
    assert!(project.ok("plan NAME --detailed-exitcode").ends_with(NO_CHANGES));
    assert_eq!(
        project.store().await.manifest().await.unwrap().unwrap().value,
        project.read("cluster.yaml")
    );

    // A colleague's newer CLI makes no machine stale; naming an agent does.
    project.write("bin/kelson-agent", agent("kelson-agent release 99.0.0\n"));
    assert!(project.ok("update cluster NAME").ends_with(NO_CHANGES));
    let with_agent = project.ok("plan NAME --agent amd64=bin/kelson-agent --skip-check");
    assert!(with_agent.contains("a new agent  (control-plane-a, workers)"), "{with_agent}");

    // A setting reads the same whether it is stored or in a file.
    project.ok("edit cluster NAME --set spec.kubelet.maxPods=50");
    let stored = project.run("plan NAME --skip-check");
    assert_snapshot!("one_changed_setting", stored);
    project.add_to_spec("  kubelet: {maxPods: 50}\n");
    assert_eq!(project.ok("plan -f cluster.yaml --skip-check"), stored.stdout);
    let detail = project.ok("plan NAME --skip-check --detail");
    assert!(detail.contains("~ update LaunchTemplate workers.life.k8s.local"), "{detail}");
    let json = project.run("plan NAME --skip-check -o json").json();
    assert_eq!(json["settings"][0]["field"], "kubelet.maxPods");
    assert_eq!(json["machines"][0], json!({"fate": "roll", "group": "workers", "count": 2}));

    project.edit("maxSize: 2", "maxSize: 5");
    assert_snapshot!(project.ok("apply -f cluster.yaml --yes --wait 0 --skip-check"));
    assert!(project.ok("update cluster NAME").ends_with(NO_CHANGES));

    // The roll is owed until it is made, or the change is taken back.
    let owes_roll =
        |args| project.ok(args).contains("kelson rolling-update cluster life.k8s.local");
    assert!(owes_roll("update cluster NAME --yes --skip-check"));
    project.edit("  kubelet: {maxPods: 50}\n", "");
    assert!(!owes_roll(APPLY));
}

#[test]
fn mistakes_that_would_lose_the_cluster_are_refused() {
    let project = Project::applied("careful");
    let refused = |flags: &str| {
        let ran =
            project.run(&format!("apply -f cluster.yaml --yes --wait 0 --skip-check {flags}"));
        assert_ne!(ran.status, 0, "{ran}");
        ran.to_string()
    };
    assert_snapshot!(refused("--state s3://kelson-sandbox/elsewhere"));
    assert!(
        refused("--state s3://kelson-sandbox/elsewhere --ignore wrong-state")
            .contains("is not the state of")
    );

    project.edit("us-east-2a", "us-west-2a");
    assert!(refused("").contains("the cluster is in us-east-2, and cannot move to us-west-2"));

    project.edit("us-west-2a", "us-east-2b");
    let moved = refused("");
    assert!(
        moved.contains("! replace Volume a.etcd-main") && moved.contains("--allow-data-loss"),
        "{moved}"
    );
    let document = project.run(&format!("{APPLY} -o json")).json();
    assert!(document["error"]["hint"].as_str().unwrap().contains("--allow-data-loss"));
    assert_eq!(document["machines"][0]["fate"], "replace", "{document:#}");
    assert!(project.ok("plan NAME").ends_with(NO_CHANGES));
    project.ok("apply -f cluster.yaml --yes --wait 0 --allow-data-loss");
}

#[test]
fn the_kubeconfig_gets_an_administrator_only_when_asked() {
    let project = Project::applied("export");
    assert!(project.read(".kube/config").contains("client-key-data"));

    let bare = project.run("export kubecfg NAME --kubeconfig bare");
    assert!(bare.stderr.contains("the context has no credentials"), "{bare}");
    assert!(
        project.read("bare").contains("server: https://api-export")
            && !project.read("bare").contains("client-key-data")
    );

    project.ok("export kubeconfig --admin=1h --internal --kubeconfig admin");
    assert!(
        project.read("admin").contains("server: https://10.20.")
            && project.read("admin").contains("client-key-data")
    );

    project.write("notes", "- not a kubeconfig\n");
    assert_eq!(project.run("export kubeconfig NAME --kubeconfig notes").status, 1);
    assert_eq!(project.read("notes"), "- not a kubeconfig\n");
}

#[test]
fn phases_and_overrides_limit_a_run() {
    let project = Project::new("phases");
    let apply = |flags: &str| project.run(&format!("apply -f cluster.yaml --yes --wait 0 {flags}"));
    assert!(
        apply("--phase cluster")
            .stderr
            .contains("which --phase or --lifecycle-overrides rules out")
    );
    for (phase, made, not_made) in
        [("network", "Vpc", "Role"), ("security", "Role", "Volume"), ("cluster", "Volume", "Vpc")]
    {
        let ran = apply(&format!("--phase {phase}"));
        let created = |kind| ran.stderr.contains(&format!("created {kind} "));
        assert!(ran.status == 0 && created(made) && !created(not_made), "{ran}");
    }
    assert!(project.ok("plan NAME").ends_with(NO_CHANGES));

    project.edit("maxSize: 2", "maxSize: 5");
    let kept =
        apply("--lifecycle-overrides IAMRole=Ignore,AutoscalingGroup=ExistsAndWarnIfChanges");
    let only_stored = "No changes need to be applied to AWS, but the stored manifest changes.";
    assert!(
        kept.stdout.contains(only_stored) && kept.stderr.contains("is left as it is"),
        "{kept}"
    );
}

#[test]
fn terraform_is_the_same_each_time_and_spares_other_output() {
    let project = Project::new("render");
    project.ok("apply -f cluster.yaml --target=terraform --out tf");
    let first = project.read("tf/kubernetes.tf");
    project.write("tf/data/theirs", "");
    project.ok("update cluster NAME --target=terraform --out tf");
    assert_eq!(project.read("tf/kubernetes.tf"), first);

    let of_workers = project.path("tf/data/aws_launch_template_workers-render-k8s-local_user_data");
    assert!(of_workers.exists());
    project.edit("name: workers", "name: renamed");
    project.ok("apply -f cluster.yaml --target=terraform --out tf");
    assert!(!of_workers.exists() && project.path("tf/data/theirs").exists());

    project.write("kops/kubernetes.tf", "locals {\n  cluster_name = \"render.k8s.local\"\n}\n");
    assert_snapshot!(project.run("update cluster NAME --target=terraform --out kops --skip-check"));
}

#[test]
fn terraform_that_replaces_every_machine_needs_consent() {
    let project = Project::applied("resplit");
    project.edit("10.20.0.0/20", "10.20.64.0/20");
    let render = "apply -f cluster.yaml --target=terraform --out tf";
    let refused = project.run(render);
    assert!(refused.status == 1 && refused.stderr.contains("--allow-data-loss"), "{refused}");
    assert!(!project.path("tf").exists());
    project.ok(&format!("{render} --allow-data-loss"));
}

#[test]
fn terraform_leaves_no_group_with_a_deleted_target_group() {
    let project = Project::new("detach");
    let manifest = project.with_group("api");
    let (others, api) = manifest.rsplit_once("role: Node").unwrap();
    project.write("cluster.yaml", format!("{others}role: APIServer{api}"));
    project.ok(APPLY);
    project.edit("loadBalancer:\n      class: Network\n      type: Public", "dns: {}");
    project.ok("apply -f cluster.yaml --target=terraform --out tf --skip-check");
    let main = project.read("tf/kubernetes.tf").replace(' ', "");
    assert_eq!(main.matches("target_group_arns=[]").count(), 2, "{main}");
}

#[tokio::test]
async fn a_cluster_whose_api_is_silent_is_listed_and_diagnosed() {
    let project = Project::applied("silent");
    // A port that was free a moment ago.
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let run = |args: &str| {
        project.run(&format!("{args} --name NAME --api-server https://127.0.0.1:{port}"))
    };

    let validation = run("validate cluster -o json");
    assert_eq!(
        (validation.status, validation.json()["failures"][0]["type"].as_str()),
        (1, Some("API"))
    );
    assert!(run("diagnose").stdout.contains("(workers) has not been heard from yet"));

    let listed = run("get instances -o json").json();
    let worker = listed[2]["id"].as_str().unwrap();
    assert_eq!(
        (&listed[2]["status"], &listed[2]["roles"][0]),
        (&"UpToDate".into(), &"node".into())
    );

    // A machine that has failed for good ends the wait, long before the hour is up.
    let outcome = Outcome::Failing { cause: "refused: wrong role".to_owned(), permanent: true };
    let steps = vec![Progress { step: StepId::Agent(AgentStep::Join), outcome }];
    let report = Report {
        log: String::new(),
        instance: worker.to_owned(),
        group: "workers".to_owned(),
        updated: Timestamp::now(),
        steps,
    };
    project.store().await.put_report(&report).await.unwrap();
    let stopped = run("validate cluster --wait 1h");
    let diagnosis =
        format!("{worker} (workers) is blocked at step join\n  boot report: refused: wrong role\n");
    assert!(stopped.status == 1 && stopped.stderr.contains(&diagnosis), "{stopped}");

    assert!(
        run(&format!("delete instance {worker}"))
            .stdout
            .ends_with("Must specify --yes to delete instance\n")
    );
    assert_eq!(run(&format!("delete instance {worker} --cloudonly --yes")).status, 0);
    assert!(!run("get instances").stdout.contains(worker));
}

#[test]
fn the_kubeconfig_is_changed_under_client_gos_lock() {
    let project = Project::applied("shared");
    project.write("shared.lock", "");
    let mut export = project.command("export kubeconfig NAME --kubeconfig shared").spawn().unwrap();
    // However long the export takes to get there, it must not write while the lock is there.
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert!(export.try_wait().unwrap().is_none() && !project.path("shared").exists());

    project.write("shared", "contexts: [{name: theirs, context: {}}]\n");
    std::fs::remove_file(project.path("shared.lock")).unwrap();
    assert!(export.wait().unwrap().success() && !project.path("shared.lock").exists());
    let written = project.read("shared");
    assert!(written.contains("theirs") && written.contains("shared.k8s.local"), "{written}");
}
