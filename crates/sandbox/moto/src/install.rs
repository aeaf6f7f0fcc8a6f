//! Puts moto and the embedded Python into the cache folder.
//!
//! Each folder is named by a hash of what it holds, so two versions of kelson can share a cache.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

use crate::Error;

const REQUIREMENTS: &str = include_str!("../requirements.txt");

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = embed![
    "account.py",
    "addresses.py",
    "base_repairs.py",
    "catalog.py",
    "clock.py",
    "groups.py",
    "identity.py",
    "instances.py",
    "launches.py",
    "names.py",
    "needs.py",
    "refusals.py",
    "repairs.py",
    "rules_account.py",
    "rules_compute.py",
    "rules_network.py",
    "server.py",
    "stand_ins.py",
    "targets.py",
    "world.py",
];

pub fn cache_dir() -> Result<PathBuf, Error> {
    let set = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = set("XDG_CACHE_HOME").or_else(|| Some(set("HOME")?.join(".cache")));
    Ok(base.ok_or(Error::NoCache)?.join("kelson"))
}

#[derive(Clone, Debug)]
pub struct Installation {
    venv: PathBuf,
    sources: PathBuf,
}

impl Installation {
    /// Installs what the cache lacks, and tells `progress` if that takes time.
    pub fn ensure(progress: &dyn Fn(&str)) -> Result<Self, Error> {
        let root = cache_dir()?.join("moto");
        let texts = SOURCES.iter().flat_map(|(name, text)| [*name, *text]);
        let this = Self {
            venv: root.join(format!("venv-{}", digest([REQUIREMENTS]))),
            sources: root.join(format!("sources-{}", digest(texts))),
        };
        let _lock = lock(&root).map_err(writing(&root))?;
        if !this.sources.exists() {
            this.write_sources(&root).map_err(writing(&this.sources))?;
        }
        if !this.marker().exists() || !this.python().exists() {
            progress("installing the AWS emulator (moto) with pip");
            this.install()?;
        }
        Ok(this)
    }

    /// The interpreter that has moto and boto3.
    pub fn python(&self) -> PathBuf {
        self.venv.join("bin/python")
    }

    pub(crate) fn server(&self) -> PathBuf {
        self.sources.join("server.py")
    }

    /// Written last, so that an interrupted installation starts over.
    fn marker(&self) -> PathBuf {
        self.venv.join("installed")
    }

    fn write_sources(&self, root: &Path) -> io::Result<()> {
        let staged = tempfile::tempdir_in(root)?;
        for (name, text) in SOURCES {
            fs::write(staged.path().join(name), text)?;
        }
        fs::rename(staged.keep(), &self.sources)
    }

    fn install(&self) -> Result<(), Error> {
        let mut venv = Command::new("python3");
        venv.args(["-m", "venv", "--clear"]).arg(&self.venv);
        run(&mut venv, "create a Python environment (Debian and Ubuntu need python3-venv)")?;

        let requirements = self.venv.join("requirements.txt");
        fs::write(&requirements, REQUIREMENTS).map_err(writing(&requirements))?;
        let mut pip = Command::new(self.python());
        pip.args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--no-compile",
        ]);
        pip.args(["--require-hashes", "--requirement"]).arg(&requirements);
        run(&mut pip, "install moto with pip")?;
        fs::write(self.marker(), "").map_err(writing(&self.marker()))
    }
}

fn digest<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let hash = texts.into_iter().fold(Sha256::new(), Digest::chain_update).finalize();
    hex::encode(&hash[..6])
}

fn lock(root: &Path) -> io::Result<fs::File> {
    fs::create_dir_all(root)?;
    let file = fs::File::create(root.join("lock"))?;
    file.lock()?;
    Ok(file)
}

fn writing(path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = path.to_owned();
    |source| Error::Write { path, source }
}

fn run(command: &mut Command, action: &'static str) -> Result<(), Error> {
    let program = command.get_program().display().to_string();
    let done = command.output().map_err(|source| Error::Spawn { program, source })?;
    if done.status.success() {
        return Ok(());
    }
    let output = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).trim().to_owned();
    Err(Error::Install { action, output })
}
