//! Background work on a disk that allows no threads.
//!
//! A simulation is repeatable only if it decides when each piece of work runs. So there a checkpoint waits until it
//! is stepped, or until somebody would have to wait for it.

use crossbeam::channel::Receiver;

use super::checkpoint::Checkpoint;
use super::runs::Pressure;
use super::store::Store;
use crate::Error;
use crate::backend::Step;

impl Store {
    pub(super) fn begin_stepping(&self, due: Receiver<Checkpoint>) {
        self.due_checkpoints.get_or_init(|| due);
        // No other thread could make room.
        self.space().set_patient(false);
    }

    /// Runs the checkpoint that has begun, unless a thread does.
    pub(super) fn step_checkpoint(&self) {
        if let Some(checkpoint) = self.due_checkpoints.get().and_then(|due| due.try_recv().ok()) {
            self.complete_checkpoint(&checkpoint);
        }
    }

    pub(super) fn step(&self, step: Step) {
        let keep_up = |pressure| {
            self.may_keep_up()?;
            self.flush_if_it_frees_much(pressure)?;
            self.keep_up(pressure).map(drop)
        };
        let outcome = match step {
            Step::Checkpoint => return self.step_checkpoint(),
            Step::SyncLog => self.log.sync(),
            Step::Merge => keep_up(Pressure::Busy),
            Step::MergeWhileIdle => keep_up(Pressure::Idle),
        };
        match outcome {
            Ok(()) | Err(Error::Closed) => {}
            Err(error) => drop(self.fail(error)),
        }
    }
}
