//! The command line: shares the seeds among jobs, and sums up their outcomes.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::check_plan;
use crate::job::{Job, Outcome};
use crate::stage::Programs;

const DEFAULT_TRIALS: u64 = 200;
/// Most of a trial is spent in grace periods.
const JOBS_PER_CORE: usize = 3;

/// Plays random crashes against neo-harness in private namespaces, and checks its three promises.
///
/// The product is $NEO_HARNESS_BIN, else the neo-harness beside this program; library-host must be
/// beside either. A seed fixes a scenario, but not the kernel's scheduling of it.
#[derive(Parser)]
#[command(name = "campaign")]
pub struct Options {
    /// The first trial's seed; each later trial's is one more [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Play this many trials [default: 200, or no limit with --seconds]
    #[arg(long, value_name = "N")]
    trials: Option<u64>,
    /// Begin no trial after this many seconds
    #[arg(long, value_name = "N")]
    seconds: Option<u64>,
    /// Play this many trials at once [default: 3 for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Begin no trial after one has failed
    #[arg(long)]
    fail_fast: bool,
    /// Skip every seed but those that disturb a final check
    #[arg(long)]
    final_checks: bool,
}

struct Tally<'a> {
    options: &'a Options,
    next_seed: u64,
    began: Instant,
    dealt: u64,
    passed: u64,
    /// Each failed seed, with the first line of its failure.
    failed: BTreeMap<u64, String>,
    covered: BTreeMap<String, u64>,
}

impl Tally<'_> {
    fn next_seed(&mut self) -> Option<u64> {
        let Options { trials, seconds, fail_fast, final_checks, .. } = *self.options;
        let trials = trials.or(seconds.is_none().then_some(DEFAULT_TRIALS));
        if trials.is_some_and(|trials| self.dealt >= trials)
            || seconds.is_some_and(|seconds| self.began.elapsed() >= Duration::from_secs(seconds))
            || (fail_fast && !self.failed.is_empty())
        {
            return None;
        }
        self.dealt += 1;
        let mut seeds = (0..).map(|step| self.next_seed.wrapping_add(step));
        let seed = seeds.find(|&seed| !final_checks || check_plan::is_drawn_for(seed))?;
        self.next_seed = seed.wrapping_add(1);
        Some(seed)
    }

    fn count(&mut self, outcome: Outcome, programs: &Programs) {
        for kind in outcome.covered {
            *self.covered.entry(kind).or_default() += 1;
        }
        let Some(failure) = outcome.failure else {
            self.passed += 1;
            return;
        };
        self.failed.insert(outcome.seed, failure.lines().take(1).collect());
        let (seed, product, campaign) = (outcome.seed, &programs.product, &programs.campaign);
        println!("FAILED seed {seed}: {}", failure.trim_end().replace('\n', "\n    "));
        println!("    replay: NEO_HARNESS_BIN={product:?} {campaign:?} --seed {seed} --trials 1\n");
    }
}

pub fn conduct(options: &Options) -> Result<ExitCode> {
    let programs = find_programs()?;
    let scratch = tempfile::Builder::new().prefix("campaign-").tempdir()?;
    let scratch_path = scratch.path().canonicalize()?;
    let first_seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let cores = thread::available_parallelism()?.get();
    let jobs = options.jobs.map_or(JOBS_PER_CORE * cores, NonZeroUsize::get);
    println!("seeds from {first_seed}, {jobs} jobs, against {}", programs.product.display());

    let tally = Mutex::new(Tally {
        options,
        next_seed: first_seed,
        began: Instant::now(),
        dealt: 0,
        passed: 0,
        failed: BTreeMap::new(),
        covered: BTreeMap::new(),
    });
    let locked = || tally.lock().expect("no thread panics while it counts");
    let work = || -> Result<()> {
        let mut job = Job::start(&programs, &scratch_path)?;
        for seed in std::iter::from_fn(|| locked().next_seed()) {
            let outcome = job.play(seed)?;
            locked().count(outcome, &programs);
        }
        job.finish()
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker does not panic"))
    })?;

    let tally = locked();
    ensure!(tally.dealt > 0, "no trial was played");
    println!("trials  with");
    for (kind, trials) in &tally.covered {
        println!("{trials:6}  {kind}");
    }
    println!("took {:.1} s", tally.began.elapsed().as_secs_f64());
    // A rare failure may never come again, and often only the end of a log is kept.
    for (seed, failure) in &tally.failed {
        println!("failed seed {seed}: {failure}");
    }
    println!("{} passed, {} failed", tally.passed, tally.failed.len());
    Ok(ExitCode::from(u8::from(!tally.failed.is_empty())))
}

fn find_programs() -> Result<Programs> {
    let campaign = env::current_exe()?;
    let product = env::var_os("NEO_HARNESS_BIN")
        .map_or_else(|| campaign.with_file_name("neo-harness"), PathBuf::from);
    let product = built(&product)?;
    let [beside_product, beside_campaign] =
        [&product, &campaign].map(|path| path.with_file_name("library-host"));
    let library_host = built(&beside_product).or_else(|_| built(&beside_campaign))?;
    Ok(Programs { product, library_host, campaign })
}

fn built(program: &Path) -> Result<PathBuf> {
    program
        .canonicalize()
        .with_context(|| format!("cannot find {}; build the workspace first", program.display()))
}
