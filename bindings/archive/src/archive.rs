//! Finds and reads the objects of one archive. Whatever is wrong with one is reported by its name.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use bytes::Bytes;

use crate::base::{self, Base, Entries};
use crate::object::{Flaw, MALFORMED, Object, Payload};
use crate::segment::{self, Segment};
use crate::store::{self, Store};
use crate::{Error, Result};

/// Holds the archive's random id, which every segment and base repeats.
pub(crate) const IDENTITY: &str = "identity";
pub(crate) const NAMES_PER_PAGE: usize = 1000;
const ANOTHER_PART: &str = "it is not the part that its base describes";

/// An archive, in a folder or a bucket.
#[derive(Clone)]
pub struct Archive {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) place: String,
}

impl Archive {
    /// The archive in a folder, or at an `s3://` URL. Nothing is read yet.
    pub fn at(place: &Path) -> Result<Self> {
        store::at(place).map(|(store, place)| Self { store, place })
    }

    pub(crate) fn away(&self, cause: io::Error) -> Error {
        Error::Away { place: self.place.clone(), detail: cause.to_string() }
    }

    pub(crate) fn missing(&self, name: &str) -> Error {
        Error::Missing { place: self.place.clone(), name: name.to_owned() }
    }

    pub(crate) fn foreign(&self, name: &str, detail: &'static str) -> Error {
        Error::Foreign { place: self.place.clone(), name: name.to_owned(), detail }
    }

    pub(crate) fn damaged(&self, name: &str, detail: impl ToString) -> Error {
        Error::Damaged {
            place: self.place.clone(),
            name: name.to_owned(),
            detail: detail.to_string(),
        }
    }

    pub(crate) fn create(&self, name: &str, contents: Bytes) -> Result<bool> {
        self.store.create(name, contents).map_err(|cause| self.away(cause))
    }

    pub(crate) fn delete(&self, name: &str) -> Result<()> {
        self.store.delete(name).map_err(|cause| self.away(cause))
    }

    fn read<T>(&self, name: &str, decode: impl FnOnce(Bytes) -> Result<T, Flaw>) -> Result<T> {
        let bytes = self.store.get(name).map_err(|cause| self.away(cause))?;
        decode(bytes.ok_or_else(|| self.missing(name))?).map_err(|flaw| match flaw {
            Flaw::Newer => Error::Newer { place: self.place.clone(), name: name.to_owned() },
            Flaw::Damaged(detail) => self.damaged(name, detail),
        })
    }

    /// Visits the names in `folder` that come after `after`, and their sizes, until `visit` returns false.
    pub(crate) fn list(
        &self,
        folder: &str,
        after: &str,
        mut visit: impl FnMut(&str, u64) -> Result<bool>,
    ) -> Result<()> {
        let mut after = after.to_owned();
        loop {
            let page = self
                .store
                .list(folder, &after, NAMES_PER_PAGE)
                .map_err(|cause| self.away(cause))?;
            let is_last = page.len() < NAMES_PER_PAGE;
            for (name, bytes) in page {
                if !visit(&name, bytes)? {
                    return Ok(());
                }
                after = name;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    pub(crate) fn id(&self) -> Result<u64> {
        self.read(IDENTITY, |bytes| Object::open(bytes).map(|object| object.header))
    }

    /// Gives it `id`, unless it has one. Returns the one that it has.
    pub(crate) fn found(&self, id: u64) -> Result<u64> {
        let identity = || Payload::default().seal(&id, false).0;
        if self.create(IDENTITY, identity())? && self.create(IDENTITY, identity())? {
            self.delete(IDENTITY)?;
            return Err(Error::Invalid(format!(
                "{} cannot hold an archive: it overwrites an object that it is asked only to create",
                self.place
            )));
        }
        self.id()
    }

    /// Oldest first.
    pub(crate) fn base_names(&self) -> Result<Vec<base::Name>> {
        let mut names = Vec::new();
        self.list(base::FOLDER, "", |listed, _| {
            names.extend(base::Name::of(listed).filter(|name| name.description() == listed));
            Ok(true)
        })?;
        Ok(names)
    }

    /// The number of the last segment, if that is beyond `known`.
    pub(crate) fn last_segment_after(&self, known: u64) -> Result<Option<u64>> {
        let mut last = None;
        self.list(segment::FOLDER, &segment::name(known), |listed, _| {
            last = segment::number_of(listed).or(last);
            Ok(true)
        })?;
        Ok(last)
    }

    /// The number that the last segment has, or should have by its `bases`. Zero if there is none.
    pub(crate) fn last_segment(&self, bases: &[base::Name]) -> Result<u64> {
        let known = bases.last().map_or(0, |name| name.segment);
        Ok(self.last_segment_after(known)?.unwrap_or(known))
    }

    /// With `id`, it must be of that archive.
    pub(crate) fn segment(&self, number: u64, id: Option<u64>) -> Result<Segment> {
        let name = segment::name(number);
        let segment = self.read(&name, Segment::decode)?;
        let header = segment.head.header;
        self.check_belongs(
            &name,
            header.number == number,
            id.is_none_or(|id| id == header.archive),
        )?;
        Ok(segment)
    }

    pub(crate) fn base(&self, name: base::Name, id: Option<u64>) -> Result<Base> {
        let listed = name.description();
        let base: Base = self.read(&listed, |bytes| Object::open(bytes).map(|it| it.header))?;
        self.check_belongs(&listed, base.name == name, id.is_none_or(|id| id == base.archive))?;
        Ok(base)
    }

    fn check_belongs(&self, name: &str, has_its_name: bool, is_own: bool) -> Result<()> {
        match (is_own, has_its_name) {
            (false, _) => Err(self.foreign(name, "it is from another archive")),
            (_, false) => Err(self.foreign(name, "it was written under another name")),
            _ => Ok(()),
        }
    }

    /// Fails unless the part is the one that `base` describes, byte for byte.
    pub(crate) fn verify_part(&self, base: &Base, number: usize) -> Result<()> {
        let name = base.name.part(number);
        let checksum = self.read(&name, |bytes| Object::<()>::open(bytes).map(|it| it.checksum))?;
        if checksum == base.parts[number].checksum {
            return Ok(());
        }
        Err(self.foreign(&name, ANOTHER_PART))
    }

    pub(crate) fn part(&self, base: &Base, number: usize) -> Result<Entries> {
        let (name, part) = (base.name.part(number), &base.parts[number]);
        let entries = self.read(&name, |bytes| {
            let object = Object::open(bytes)?;
            if object.checksum != part.checksum {
                return Ok(None);
            }
            let entries = base::entries_of(&object)?;
            let before = number.checked_sub(1).map(|it| &base.parts[it].last_key);
            let is_in_place = entries.first().is_some_and(|(first, _)| Some(first) > before)
                && entries.last().is_some_and(|(last, _)| *last == part.last_key);
            if is_in_place { Ok(Some(entries)) } else { Err(MALFORMED) }
        })?;
        entries.ok_or_else(|| self.foreign(&name, ANOTHER_PART))
    }

    /// Gives what `read` makes of each item in order, while asking for as many at once as is worth it.
    pub(crate) fn each<I: Send, T: Send>(
        &self,
        mut items: impl Iterator<Item = I>,
        read: impl Fn(I) -> Result<T> + Sync,
    ) -> impl Iterator<Item = Result<T>> {
        let width = self.store.width();
        std::iter::from_fn(move || {
            let (first, read) = (items.next()?, &read);
            Some(thread::scope(|scope| {
                let spawn = |item| thread::Builder::new().spawn_scoped(scope, move || read(item));
                let others = Vec::from_iter(items.by_ref().take(width - 1).map(spawn));
                let others = others.into_iter().map(|thread| {
                    let joined = thread.map_err(|cause| self.away(cause))?.join();
                    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                });
                Vec::from_iter(std::iter::once(read(first)).chain(others))
            }))
        })
        .flatten()
    }
}

impl std::fmt::Debug for Archive {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Archive").field(&self.place).finish()
    }
}
