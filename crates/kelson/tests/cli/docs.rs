//! The commands in the manual's shell blocks: each is understood, and those that need no machine
//! succeed against the emulator.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use kelson_moto::STATE_BUCKET;
use regex::Regex;

use crate::project::{Project, Ran};

/// The beginnings of the commands that can do their work while no instance boots.
const WITHOUT_MACHINES: [&str; 21] = [
    "apply",
    "check",
    "completion",
    "convert",
    "cost",
    "create cluster",
    "delete cluster",
    "edit",
    "export",
    "get",
    "history",
    "manual",
    "pause",
    "plan",
    "policy",
    "replace",
    "resume",
    "schema",
    "toolbox",
    "update",
    "version",
];

/// Files that the manual takes its reader to have, beside `cluster.yaml` and the examples.
const READERS_FILES: [(&str, &str); 3] = [
    ("cluster.tmpl.yaml", "{{ include \"size\" . }}\n"),
    ("prod.yaml", "nodes: {size: 3}\n"),
    ("snippets/size", "maxSize: {{ .nodes.size }}"),
];

#[test]
fn the_reference_is_current() {
    let (page, generated) =
        (root().join("docs/reference/flags.md"), Project::offline("manual").ok("manual"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&page, &generated).unwrap();
    }
    let written = fs::read_to_string(page).unwrap();
    assert!(written == generated, "docs/reference/flags.md is stale: run this with UPDATE_DOCS=1");
}

#[test]
fn the_main_commands_help_ends_with_an_example() {
    let project = Project::offline("help");
    for command in
        ["apply", "create cluster", "rolling-update cluster", "export kubeconfig", "logs"]
    {
        let help = project.ok(&format!("{command} --help"));
        let examples = help.split_once("\nExamples:\n").unwrap().1;
        assert!(examples.contains(&format!("  kelson {command} ")), "{help}");
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_to_every_page() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let (mut faults, readme) = (Vec::new(), fs::read_to_string(root().join("README.md")).unwrap());
    for name in page_names().into_iter().chain(["ARCHITECTURE.md".into(), "CHANGELOG.md".into()]) {
        if name != "README.md" && !readme.contains(&format!("]({name})")) {
            faults.push(format!("the README has no link to {name}"));
        }
        let page = root().join(&name);
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_anchor = found.get(2).is_none_or(|wanted| {
                let text = fs::read_to_string(&target).unwrap_or_default();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            });
            if !target.exists() || !has_anchor {
                faults.push(format!("{name}: {}", &found[0]));
            }
        }
    }
    assert_none(faults);
}

#[test]
fn every_command_has_a_man_page() {
    let project = Project::offline("man");
    project.ok("manual --man man1");
    let reference = project.ok("manual");
    for (_, command) in reference.lines().filter_map(|line| line.split_once("## ")) {
        let page = project.read(&format!("man1/{}.1", command.replace(' ', "-")));
        assert!(page.contains(".SH SYNOPSIS"), "{command}");
    }
}

#[test]
fn every_command_is_understood() {
    let project = Project::offline("understood");
    let is_understood = |args: &str| {
        // With a store that is refused and no home, no command gets far beyond its arguments.
        let mut command = project.command(args);
        command.envs([("S3_ENDPOINT", "none"), ("HOME", "/dev/null"), ("PATH", "/dev/null")]);
        let stderr = Ran::from(command.spawn().unwrap()).stderr;
        if stderr.contains("Usage:") || stderr.contains("try '--help'") {
            Err(stderr)
        } else {
            Ok(())
        }
    };
    for wrong in ["plan --nonsense", "plan NAME -f cluster.yaml", "apply --wait soon", "delete"] {
        is_understood(wrong).unwrap_err();
    }

    let examples = pages()
        .into_iter()
        .flat_map(|(page, commands)| commands.into_iter().map(move |args| (page.clone(), args)));
    let faults = examples.filter_map(|(page, args)| {
        Some(format!("{page}: kelson {args}\n{}", is_understood(&args).err()?))
    });
    assert_none(faults.collect());
}

#[test]
fn the_commands_that_need_no_machine_succeed() {
    let project = Project::new("minimal");
    project.edit("name: workers", "name: nodes");
    for example in
        fs::read_dir(root().join("examples")).unwrap().flatten().filter(|it| it.path().is_file())
    {
        let name = format!("examples/{}", example.file_name().display());
        project.write(&name, fs::read(example.path()).unwrap());
    }
    project.write("examples/minimal.yaml", project.read("cluster.yaml"));
    // The account has no public zone.
    let config = project.read("examples/install-config.yaml").replace("External", "Internal");
    for folder in [".", "DIR", "examples"] {
        project.write(&format!("{folder}/install-config.yaml"), &config);
    }
    for (name, text) in READERS_FILES {
        project.write(name, text);
    }
    project.ok("apply -f cluster.yaml --yes --wait 0");

    let (mut seen, mut last, mut faults) = (BTreeSet::new(), None, Vec::new());
    let mut run = |page: &str, args: &str| {
        let ran = project.run(args);
        let is_verdict = ran.status == 2 && (args.starts_with("check") || args.starts_with("plan"));
        if ran.status != 0 && !is_verdict {
            faults.push(format!("{page}: kelson {args}\n{ran}"));
        }
    };
    // Recipes have tests of their own, and the flags' examples name no cluster that there is.
    let is_run = |page: &str| !page.contains("recipes/") && !page.ends_with("flags.md");
    for (page, commands) in pages().into_iter().filter(|(page, _)| is_run(page)) {
        let mut edited = false;
        for args in commands.iter().filter_map(|args| for_the_emulator(args)) {
            if args.starts_with("delete cluster NAME") {
                last = Some((page.clone(), args));
            } else if seen.insert(args.clone()) {
                edited |= args.starts_with("edit");
                run(&page, &args);
            }
        }
        if edited {
            project.ok("replace -f cluster.yaml");
        }
    }
    let (page, args) = last.expect("the manual shows how to delete a cluster");
    run(&page, &args);
    assert_none(faults);
}

#[test]
fn commands_are_found_wherever_a_shell_would_run_them() {
    let page = r#"
kelson prose
```sh
cargo build && target/debug/kelson one 'a | b'  # kelson comment
A=b kelson two \
  --flag > file
eval "$(kelson three)" || kelson four | less
```
```console
$ kelson five
kelson output
```"#;
    assert_eq!(commands(page), ["one 'a | b'", "two --flag", "three", "four", "five"]);
}

/// The command as it is run here, unless it needs a machine or a shell.
fn for_the_emulator(args: &str) -> Option<String> {
    let is_able = WITHOUT_MACHINES.iter().any(|verb| args.starts_with(verb));
    // Copying assets would download them.
    if !is_able
        || args.contains('$')
        || args.contains("--copy")
        || args.contains("--server")
        || args.contains("-f -")
    {
        return None;
    }
    let foreign = Regex::new(r" --sandbox| --wait[ =]\S+| --agent[ =]\S+").unwrap();
    let bucket = Regex::new(r"s3://[\w.-]+").unwrap();
    let args = foreign.replace_all(args, "").replace("minimal.k8s.local", "NAME");
    let args = bucket.replace_all(&args, format!("s3://{STATE_BUCKET}"));
    // A second cluster is only previewed, which takes a fraction of the time.
    let is_second = args.contains("install-config") || args.contains("--dir");
    let args = if is_second { args.replace(" --yes", "") } else { args.into_owned() };
    let wait =
        if ["apply", "resume"].iter().any(|it| args.starts_with(it)) { " --wait 0" } else { "" };
    Some(format!("{args}{wait}"))
}

/// The arguments of each `kelson` in a page's `sh` blocks, and after the prompts of its `console` blocks.
fn commands(page: &str) -> Vec<String> {
    let page = page.replace("\\\n", " ");
    let mut lines = Vec::new();
    let mut language = "";
    for line in page.lines().map(str::trim) {
        match (line.strip_prefix("```"), language) {
            (Some(next), _) => language = next,
            (None, "sh") => lines.push(line),
            (None, "console") => lines.extend(line.strip_prefix("$ ")),
            (None, _) => {}
        }
    }

    let substitution = Regex::new(r#""?\$\((kelson [^)]*)\)"?"#).unwrap();
    let mut commands = Vec::new();
    for line in lines {
        // A quotation that spans lines is some other program's.
        let words = shlex::split(&substitution.replace_all(line, "; $1 ;")).unwrap_or_default();
        for command in words.split(|word| ["&&", "||", "|", ";"].contains(&word.as_str())) {
            let words = command.iter().map(String::as_str).skip_while(|word| word.contains('='));
            let mut words = words.take_while(|word| !word.starts_with(['<', '>']));
            if words.next().is_some_and(|program| Path::new(program).ends_with("kelson")) {
                commands.push(words.map(quoted).collect::<Vec<_>>().join(" "));
            }
        }
    }
    commands
}

fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && !word.contains([' ', '"', '\'', '\\', '#']);
    if is_plain { word.to_owned() } else { shlex::try_quote(word).unwrap().into_owned() }
}

/// Each page's name and commands.
fn pages() -> Vec<(String, Vec<String>)> {
    let read = |name: String| {
        let commands = commands(&fs::read_to_string(root().join(&name)).unwrap());
        (name, commands)
    };
    page_names().into_iter().map(read).collect()
}

fn page_names() -> Vec<String> {
    let folders = fs::read_dir(root().join("docs")).unwrap().flatten();
    let pages = folders.flat_map(|folder| fs::read_dir(folder.path()).unwrap().flatten());
    let name = |page: fs::DirEntry| page.path().strip_prefix(root()).unwrap().display().to_string();
    let mut names: Vec<_> = pages.map(name).chain(["README.md".to_owned()]).collect();
    names.sort();
    names
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "{}", faults.into_iter().map(|it| it + "\n").collect::<String>());
}
