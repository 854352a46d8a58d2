//! Working through a study's runs, alone or beside other processes.

use std::ops::ControlFlow::{self, Break, Continue};
use std::thread::sleep;
use std::time::Duration;

use padcod_data::{OutputFolder, try_lock};
use padcod_train::Event;

use crate::runner::Reserved;
use crate::{Error, Job, Outcome, Photos, Result, Runner, Shard};

/// Held from looking up the runs to writing their tables, so that older ones never replace newer.
const TABLES_LOCK: &str = ".tables";
const POLL: Duration = Duration::from_millis(500);

/// Runs, of which some need earlier ones, and the tables that they fill. Runs are counted from 0.
pub trait Study {
    /// The number of runs.
    fn run_count(&self) -> usize;

    /// A run in a few words.
    fn describe(&self, run: usize) -> String;

    /// The earlier runs that must be finished before this one's job is known.
    fn needs(&self, _run: usize) -> Vec<usize> {
        Vec::new()
    }

    /// What a run is, given the outcomes of all that it needs.
    fn job(&self, run: usize, results: &Results) -> Result<Job>;

    /// All photos that any job has.
    fn photos(&self) -> Vec<&Photos>;

    /// The name and content of each file that shows the finished runs.
    fn tables(&self, results: &Results) -> Vec<(&'static str, Vec<u8>)>;
}

/// What a study reports as it goes.
#[non_exhaustive]
pub enum Progress<'a> {
    /// A run that had not been finished begins, or resumes.
    Begins(usize),
    /// Something has happened in it.
    Training(&'a Event),
    /// Other processes are doing all that can be done now, this run among it. This is repeated.
    Waiting(usize),
    /// A run has failed or cannot start. Those that do not need it go on.
    Failed(usize, &'a Error),
}

/// How far each of a study's runs has come.
#[non_exhaustive]
pub struct Results {
    /// For each run, its outcome if it is finished.
    pub outcomes: Vec<Option<Outcome>>,
    /// How many had been finished before.
    pub skipped: usize,
    /// The runs that failed, each with its error.
    pub failed: Vec<(usize, Error)>,
}

impl Results {
    /// How many runs are finished.
    pub fn finished(&self) -> usize {
        self.outcomes.iter().flatten().count()
    }

    /// Whether all of a shard's runs are.
    pub fn is_complete(&self, shard: Shard) -> bool {
        self.outcomes.iter().enumerate().all(|(run, outcome)| outcome.is_some() || !shard.owns(run))
    }

    /// Why a run failed, if it did.
    pub fn error(&self, run: usize) -> Option<&Error> {
        self.failed.iter().find(|(failed, _)| *failed == run).map(|(_, error)| error)
    }

    fn can_start(&self, study: &impl Study, run: usize) -> bool {
        self.outcomes[run].is_none()
            && self.error(run).is_none()
            && study.needs(run).iter().all(|&need| self.outcomes[need].is_some())
    }

    /// What a shard can start now: its own runs, and after them the others' that its own are waiting for.
    fn queue(&self, study: &impl Study, shard: Shard) -> Vec<usize> {
        let mut is_wanted: Vec<bool> = (0..study.run_count()).map(|run| shard.owns(run)).collect();
        for run in (0..is_wanted.len()).rev() {
            if is_wanted[run] {
                study.needs(run).into_iter().for_each(|need| is_wanted[need] = true);
            }
        }
        let mut queue: Vec<_> = (0..is_wanted.len())
            .filter(|&run| is_wanted[run] && self.can_start(study, run))
            .collect();
        queue.sort_by_key(|&run| !shard.owns(run));
        queue
    }
}

impl Runner {
    /// What has been finished so far, and which runs cannot start for want of a file.
    pub fn survey(&self, study: &impl Study) -> Results {
        let mut results =
            Results { outcomes: vec![None; study.run_count()], skipped: 0, failed: Vec::new() };
        self.look_up(study, &mut results);
        Results { skipped: results.finished(), ..results }
    }

    /// Does a shard's unfinished runs, and writes the tables after each, unless a user has edited one. It waits for a run that another
    /// process is doing, and does one that it needs and nobody has begun; so shards may start in any order.
    ///
    /// If `observer` breaks, the current run writes a checkpoint, and the next call goes on from it.
    pub fn complete(
        &self,
        study: &impl Study,
        shard: Shard,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Results> {
        let mut results = self.survey(study);
        if !results.is_complete(shard) {
            // A faulty test photo must not show only after hours of training.
            study.photos().iter().try_for_each(|photos| photos.dataset().verify().map(drop))?;
        }
        let (folder, mut tabulated, mut failures_told) = (OutputFolder::open(self.claim()?)?, 0, 0);
        loop {
            let Some(tables) = try_lock(folder.path(), TABLES_LOCK)? else {
                sleep(POLL);
                continue;
            };
            self.look_up(study, &mut results);
            if std::mem::replace(&mut tabulated, results.finished()) != results.finished() {
                folder.write_all(&study.tables(&results))?;
            }
            drop(tables);
            for (run, error) in &results.failed[failures_told..] {
                let _ = observer(Progress::Failed(*run, error));
            }
            failures_told = results.failed.len();
            if self.advance(study, shard, &mut results, &mut observer).is_break() {
                return Ok(results);
            }
        }
    }

    /// Does one run, or waits a moment. Breaks if nothing is left, or the observer does.
    fn advance(
        &self,
        study: &impl Study,
        shard: Shard,
        results: &mut Results,
        observer: &mut impl FnMut(Progress) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let queue = results.queue(study, shard);
        let Some(&first) = queue.first() else { return Break(()) };
        let reserve = |run| {
            Some((
                run,
                study
                    .job(run, results)
                    .and_then(|job| self.reserve(job, shard.owns(run)))
                    .transpose()?,
            ))
        };
        let Some((run, reserved)) = queue.into_iter().find_map(reserve) else {
            sleep(POLL);
            return observer(Progress::Waiting(first));
        };
        observer(Progress::Begins(run))?;
        match reserved
            .and_then(|job: Reserved| job.run(|event| observer(Progress::Training(event))))
        {
            Ok(None) => return Break(()),
            Ok(outcome) => results.outcomes[run] = outcome,
            Err(error) => results.failed.push((run, error)),
        }
        Continue(())
    }

    fn look_up(&self, study: &impl Study, results: &mut Results) {
        for run in 0..study.run_count() {
            if results.can_start(study, run) {
                match study.job(run, results).and_then(|job| self.finished(&job)) {
                    Ok(outcome) => results.outcomes[run] = outcome,
                    Err(error) => results.failed.push((run, error)),
                }
            }
        }
    }
}
