//! An index as a list of columns, and what follows from those alone: the orders and the fields that it can give.
//!
//! An entry ends with its record's key, which holds the `_id`. So `{status: 1}` has the columns of
//! `{status: 1, _id: 1}`, and serves the same bounds, sorts and projections.

use std::sync::LazyLock;

use trefoil_engine::{Direction, Key, Part};

use crate::collection::Collection;
use crate::index::{Index, Kind};
use crate::{Collation, Path, SortOrder, layout};

static ID: LazyLock<Path> = LazyLock::new(Path::id);

/// One part of an index's entries.
#[derive(Clone, Copy)]
pub(crate) struct Column<'a> {
    pub(crate) path: &'a Path,
    pub(crate) direction: Direction,
    pub(crate) collation: &'a Collation,
    pub(super) hashed: bool,
    pub(super) multikey: bool,
}

impl<'a> Column<'a> {
    /// Past the fields of an index comes the `_id`, which is all that the records have.
    pub(crate) fn of(collection: &'a Collection, place: Option<usize>, number: usize) -> Self {
        if let Some(index) = place.map(|place| &collection.indexes[place].definition)
            && let Some(field) = index.fields.get(number)
        {
            return Self {
                hashed: field.hashed,
                multikey: index.multikey >> number & 1 == 1,
                direction: field.direction,
                ..Self::ascending(&field.path, &index.collation)
            };
        }
        Self::ascending(&ID, &collection.definition.collation)
    }

    fn ascending(path: &'a Path, collation: &'a Collation) -> Self {
        Self { path, direction: Direction::Ascending, collation, hashed: false, multikey: false }
    }

    /// Whether its key stands for the field's whole value.
    fn is_plain(&self) -> bool {
        !self.hashed && !self.multikey
    }
}

/// A column's number, and whether a sort wants it descending.
pub(crate) type SortTerm = (usize, bool);

/// An ordered index, one path of a wildcard index, or the records seen as an index on `_id`.
pub(super) struct Shape<'a> {
    collection: &'a Collection,
    /// The index's place in the collection.
    pub(super) place: Option<usize>,
    /// What all its entries begin with.
    pub(super) prefix: Key,
    pub(super) columns: Vec<Column<'a>>,
    /// How many of the columns are the index's own fields.
    pub(super) fields: usize,
}

impl<'a> Shape<'a> {
    pub(super) fn new(collection: &'a Collection, place: Option<usize>) -> Self {
        let column = |number| Column::of(collection, place, number);
        let Some(index) = place.map(|place| &collection.indexes[place]) else {
            let prefix = layout::records(collection.id);
            return Self { collection, place, prefix, columns: vec![column(0)], fields: 1 };
        };
        let fields = &index.definition.fields;
        let adds_id = collection.definition.cap.is_none()
            && !fields.is_empty()
            && fields.iter().all(|field| field.path != *ID);
        let columns = (0..fields.len() + usize::from(adds_id)).map(column).collect();
        Self { collection, place, prefix: layout::entries(index), columns, fields: fields.len() }
    }

    pub(super) fn of_wildcard(collection: &'a Collection, place: usize, path: &'a Path) -> Self {
        let index = &collection.indexes[place];
        let column =
            Column { multikey: true, ..Column::ascending(path, &index.definition.collation) };
        let prefix = layout::entries(index).with(path.as_str().as_bytes());
        Self { collection, place: Some(place), prefix, columns: vec![column], fields: 1 }
    }

    pub(super) fn index(&self) -> Option<&'a Index> {
        self.place.map(|place| &self.collection.indexes[place])
    }

    pub(super) fn is_wildcard(&self) -> bool {
        self.index().is_some_and(|index| matches!(index.definition.kind, Kind::Wildcard(_)))
    }

    /// How many columns are in the stored key. A unique index keeps its record's key in the value.
    pub(super) fn columns_in_key(&self) -> usize {
        if self.index().is_some_and(|index| index.unique) {
            self.fields
        } else {
            self.columns.len()
        }
    }

    /// `prefix`, ready for the part of column `number`.
    pub(super) fn before_column(&self, prefix: Key, number: usize) -> Key {
        if number < self.fields {
            return prefix;
        }
        Key::from_bytes(prefix.with(Part::Key(&layout::records(self.collection.id))).into_bytes())
    }

    /// A key of no bytes, to which the part of column `number` is added as it is to an entry.
    pub(super) fn bare_key(&self, number: usize) -> Key {
        match self.index().filter(|_| number < self.fields) {
            Some(index) => layout::shortening_as(index, Key::from_bytes([])),
            None => Key::from_bytes([]),
        }
    }

    fn plain_column(&self, path: &Path) -> Option<usize> {
        self.columns.iter().position(|column| column.path == path && column.is_plain())
    }

    /// The columns from which these paths can be rebuilt, if all can.
    pub(super) fn cover<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> Option<Vec<usize>> {
        let has_types = self.index().is_some_and(|index| index.definition.has_type_bits);
        paths.map(|path| self.plain_column(path).filter(|_| has_types)).collect()
    }

    /// The columns whose keys, joined, are a row's key under `order`.
    pub(super) fn sort_terms(
        &self,
        order: &SortOrder,
        collation: &Collation,
    ) -> Option<Vec<SortTerm>> {
        let term = |(path, descending)| {
            let number = self.plain_column(path)?;
            (self.columns[number].collation == collation).then_some((number, descending))
        };
        order.paths()?.into_iter().map(term).collect()
    }

    /// The direction in which entries come in the order of `terms`, given the columns that have one value.
    pub(super) fn direction(
        &self,
        terms: &[SortTerm],
        is_fixed: impl Fn(usize) -> bool,
    ) -> Option<Direction> {
        let mut varying = (0..self.columns.len()).filter(|&number| !is_fixed(number));
        let mut is_backwards = None;
        for &(number, descending) in terms.iter().filter(|term| !is_fixed(term.0)) {
            let is_reversed =
                descending != (self.columns[number].direction == Direction::Descending);
            if varying.next()? != number || *is_backwards.get_or_insert(is_reversed) != is_reversed
            {
                return None;
            }
        }
        Some(if is_backwards == Some(true) { Direction::Descending } else { Direction::Ascending })
    }
}
