//! Notices that the database's files have been deleted, moved or replaced while it is open.
//!
//! Writes to such a file still succeed, and the next opening finds none of them. So no synced commit is
//! acknowledged until the names have been seen to lead to the open files.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::disk::{Disk, DiskFile, FileId};
use super::header::DatabaseId;
use super::receipt::Receipt;
use crate::{Error, Result};

pub(super) struct Custody {
    disk: Arc<dyn Disk>,
    id: DatabaseId,
    main_file: Arc<dyn DiskFile>,
    /// The main file comes first.
    names: [(PathBuf, FileId); 3],
    /// What the main file holds, unless that is unknown.
    last_receipt: Mutex<Option<Receipt>>,
}

impl Custody {
    pub(super) fn new(
        disk: Arc<dyn Disk>,
        id: DatabaseId,
        files: [(PathBuf, &Arc<dyn DiskFile>); 3],
    ) -> Result<Self> {
        let main_file = Arc::clone(files[0].1);
        let [main, even, odd] = files.map(|(path, file)| match file.id() {
            Ok(file) => Ok((path, file)),
            Err(cause) => Err(Error::io(&path, cause)),
        });
        Ok(Self {
            disk,
            id,
            main_file,
            names: [main?, even?, odd?],
            last_receipt: Mutex::default(),
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        self.check_against(*self.last_receipt.lock())
    }

    /// Checks, and then notes in the main file how much of the log is synced.
    pub(super) fn vouch_for(&self, receipt: Receipt) -> Result<()> {
        let mut last_receipt = self.last_receipt.lock();
        self.check_against(*last_receipt)?;
        // Nothing is lost without it.
        *last_receipt = receipt.write(&*self.main_file, self.id).ok().map(|()| receipt);
        Ok(())
    }

    /// A look that fails for another reason shows nothing either way.
    fn check_against(&self, last_receipt: Option<Receipt>) -> Result<()> {
        for (path, open_file) in &self.names {
            let is_in_place = match self.disk.id_of(path) {
                Ok(named_file) => named_file == *open_file,
                Err(cause) => cause.kind() != io::ErrorKind::NotFound,
            };
            if !is_in_place {
                return Err(Error::Displaced { path: path.clone() });
            }
        }
        // `cp` keeps the file that it overwrites, so only the contents show that.
        if last_receipt.is_some()
            && Receipt::read(&*self.main_file, self.id).is_ok_and(|found| found != last_receipt)
        {
            return Err(Error::Displaced { path: self.names[0].0.clone() });
        }
        Ok(())
    }
}
