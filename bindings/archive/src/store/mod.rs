//! The few calls that an archive makes of the place where it lies.

mod folder;
#[cfg(feature = "s3")]
mod s3;

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use trefoil_engine::location;

pub(crate) use self::folder::Folder;
use crate::{Error, Result};

/// Objects that never change, under names such as `log/000000001/000000001234`.
///
/// A call that fails may still take effect, even later. Each is seen by every call that begins after it has succeeded.
pub(crate) trait Store: Send + Sync {
    /// Makes the place, if it needs making. No other call does, so that a disk which is not mounted is seen to be away.
    fn prepare(&self) -> io::Result<()> {
        Ok(())
    }

    /// Undoes [`Store::prepare`], unless something is stored.
    fn remove_if_empty(&self) {}

    fn get(&self, name: &str) -> io::Result<Option<Bytes>>;

    /// Stores an object whole and durably, unless the name is taken. Returns whether it did.
    fn create(&self, name: &str, contents: Bytes) -> io::Result<bool>;

    /// The first `most` names in `folder` and beneath it that come after `after`, in order, with their sizes.
    fn list(&self, folder: &str, after: &str, most: usize) -> io::Result<Vec<(String, u64)>>;

    /// One that is not there is no failure.
    fn delete(&self, name: &str) -> io::Result<()>;

    /// How many objects are worth asking for at once.
    fn width(&self) -> usize {
        1
    }
}

/// The store at `place`, and what messages call it.
pub(crate) fn at(place: &Path) -> Result<(Arc<dyn Store>, String)> {
    let shown = location::shown(place);
    if !location::is_url(place) {
        let root = std::path::absolute(place).map_err(|cause| {
            Error::Invalid(format!("{shown:?} is no place for an archive: {cause}"))
        })?;
        return Ok((Arc::new(Folder::new(root)), shown));
    }
    let detail = match place.to_str().and_then(|url| url.strip_prefix("s3://")) {
        #[cfg(feature = "s3")]
        Some(rest) => match s3::S3::new(rest, &|name| std::env::var(name).ok()) {
            Ok(store) => return Ok((Arc::new(store), shown)),
            Err(detail) => detail,
        },
        #[cfg(not(feature = "s3"))]
        Some(_) => "this Trefoil was built without the feature `s3`".to_owned(),
        None => "an archive is a folder or an s3:// URL".to_owned(),
    };
    Err(Error::Invalid(format!("{shown}: {detail}")))
}
