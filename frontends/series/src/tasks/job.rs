//! Runs each task when it is due.

use trefoil_engine::{Engine, Job, Next, catalog};

use super::{JOB, Task, runner};
use crate::{Error, Result, Store};

pub(crate) struct TaskJob;

impl Job for TaskJob {
    fn name(&self) -> &'static str {
        JOB
    }

    fn run(&mut self, engine: &Engine) -> trefoil_engine::Result<Next> {
        run_earliest(engine).map_err(Error::into_engine)
    }
}

fn run_earliest(engine: &Engine) -> Result<Next> {
    let store = Store::new(engine.scope());
    let tasks = store.snapshot()?.tasks_under(&[])?;
    let runnable = tasks.iter().filter(|(_, task)| runner(engine, task).is_some());
    let Some((due, id)) = runnable.filter_map(|(id, task)| Some((task.next_run()?.1, *id))).min()
    else {
        return Ok(Next::WhenWoken);
    };
    if due > engine.now() {
        return Ok(Next::At(due));
    }
    crate::fold::keep_up(&store.scope)?;
    store.statement(|snapshot| {
        // It may have been changed or dropped since the listing.
        let Some(object) = catalog::get_by_id::<Task>(&snapshot.tx, id.0)? else {
            return Ok(Next::Now);
        };
        if let Some((time, _)) =
            object.definition.next_run().filter(|(_, due)| *due <= snapshot.tx.now())
        {
            snapshot.run_task(
                id,
                Task { completed_through: time, ..object.definition.clone() },
                time,
            )?;
        }
        Ok(Next::Now)
    })
}
