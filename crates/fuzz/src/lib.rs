//! A mutation fuzzer for text formats, which runs as ordinary tests. The targets are in `tests/fuzz`.
//!
//! A test run tries the same few inputs each time. With `KELSON_FUZZ_SECONDS` it tries new ones for
//! that long. It has no coverage feedback, which would take a build of its own; it gets past the
//! parsers by starting from valid input and mostly swapping whole values.
#![expect(clippy::print_stderr, reason = "it reports as a part of a test")]

mod mutate;

use std::panic::{self, RefUnwindSafe};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;

const MOST_FAILURES: usize = 10;

pub struct FuzzTarget<'a> {
    /// Valid inputs to start from.
    pub seeds: &'a [&'a str],
    /// How many inputs an ordinary test run tries.
    pub cases: u32,
    /// Where failing inputs are kept.
    pub folder: &'a str,
}

impl FuzzTarget<'_> {
    /// Gives `read` damaged inputs. It says whether it accepted one, and panics if it finds a fault.
    ///
    /// # Panics
    ///
    /// If `read` does, or if the run proves nothing: a seed is refused, or all mutants fare alike.
    pub fn run(&self, read: impl Fn(&[u8]) -> bool + RefUnwindSafe) {
        for (index, seed) in self.seeds.iter().enumerate() {
            assert!(read(seed.as_bytes()), "seed {index} is refused as it is");
        }
        let name = thread::current().name().unwrap_or("fuzz").replace("::", "-");
        // Written before each case, so that a hang or a stack overflow leaves its input too.
        let current = Path::new(self.folder).join(format!("fuzz-{name}"));
        let (mut tried, mut accepted, mut failures) = (0, 0, Vec::new());
        for case in self.cases() {
            let input = mutate::mutant(self.seeds, &mut Rng::with_seed(case));
            fs::write(&current, &input).expect("the folder is writable");
            tried += 1;
            if let Ok(is_accepted) = panic::catch_unwind(|| read(&input)) {
                accepted += u32::from(is_accepted);
            } else {
                let kept = current.with_extension(case.to_string());
                fs::rename(&current, &kept).expect("the folder is writable");
                eprintln!("{name}: that was {}", kept.display());
                failures.push(kept);
                if failures.len() == MOST_FAILURES {
                    break;
                }
            }
        }
        eprintln!("{name}: {tried} inputs, {accepted} accepted");
        assert!(failures.is_empty(), "these inputs fail: {failures:#?}");
        assert!(0 < accepted && accepted < tried, "the mutants are all good, or all bad");
    }

    /// The number from which each input is made.
    fn cases(&self) -> Box<dyn Iterator<Item = u64>> {
        let Ok(seconds) = env::var("KELSON_FUZZ_SECONDS") else {
            return Box::new(0..self.cases.into());
        };
        let end = Instant::now() + Duration::from_secs(seconds.parse().expect("a whole number"));
        Box::new(std::iter::from_fn(move || (Instant::now() < end).then(|| fastrand::u64(..))))
    }
}
