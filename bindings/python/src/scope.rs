//! Where calls run: on the database, or inside a transaction.

use std::sync::Arc;

use parking_lot::{Mutex, ReentrantMutex};
use pyo3::prelude::*;
use trefoil_engine::{Request, Savepoint};

use crate::documents::Documents;
use crate::failure::Result;
use crate::process::Owned;
use crate::series::Series;
use crate::wide::Wide;
use crate::work;

struct Shared {
    scope: trefoil::Scope,
    /// A statement that fails undoes all that its transaction wrote since it began, so threads which
    /// share a transaction take turns.
    turn: Option<ReentrantMutex<()>>,
    /// The transaction, if Python ends it, and where each block nested in it began.
    open: Mutex<(Option<trefoil::Transaction>, Vec<Savepoint>)>,
}

#[pyclass(frozen, module = "trefoildb._native")]
#[derive(Clone)]
pub(crate) struct Scope(Arc<Owned<Shared>>);

impl Scope {
    pub(crate) fn new(scope: trefoil::Scope, transaction: Option<trefoil::Transaction>) -> Self {
        let turn = scope.session().scope().transaction().map(|_| ReentrantMutex::new(()));
        Self(Arc::new(Owned::new(Shared { scope, turn, open: Mutex::new((transaction, vec![])) })))
    }

    /// For work that holds the interpreter's lock, and so hears of Ctrl-C by itself.
    pub(crate) fn request(&self) -> Result<&Request> {
        Ok(self.0.get()?.scope.session().scope().request())
    }

    /// As [`work::run`].
    pub(crate) fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&trefoil::Scope) -> Result<T> + Send,
    ) -> Result<T> {
        let shared = self.0.get()?;
        work::run(py, self.request()?, |request| {
            let _turn = shared.turn.as_ref().map(ReentrantMutex::lock);
            work(&shared.scope.with_request(request))
        })
    }
}

#[pymethods]
impl Scope {
    fn documents(&self) -> Documents {
        Documents(self.clone())
    }

    fn series(&self) -> Series {
        Series(self.clone())
    }

    fn wide(&self) -> Wide {
        Wide(self.clone())
    }

    /// Begins a block inside this transaction.
    fn nest(&self, py: Python<'_>) -> Result<()> {
        let open = &self.0.get()?.open;
        self.run(py, |scope| {
            open.lock().1.extend(scope.session().scope().transaction().map(|tx| tx.savepoint()));
            Ok(())
        })
    }

    /// Ends the innermost block or, if there is none, the transaction.
    fn end(&self, py: Python<'_>, keep: bool) -> Result<()> {
        let open = &self.0.get()?.open;
        self.run(py, |scope| {
            let (transaction, savepoints) = &mut *open.lock();
            match savepoints.pop().zip(scope.session().scope().transaction()) {
                Some((savepoint, tx)) if !keep => tx.rollback_to(savepoint),
                Some(_) => {}
                None => transaction.take().filter(|_| keep).map_or(Ok(()), |it| it.commit())?,
            }
            Ok(())
        })
    }
}
