//! Lists measurements, series, tags and fields. A name is listed if a series that has it has a
//! point in the range, which each column's extent nearly always tells without reading any.

use std::collections::BTreeSet;

use trefoil_engine::{Direction, Key, KeyRange, Part, key};

use super::records::{declared_measurements, record_by_id, skip_group};
use super::{Reader, Series, through_next_part};
use crate::layout::FieldRecord;
use crate::{FieldType, Predicate, Result, SeriesKey, TimeRange};

impl Series {
    /// Whether a column has a point in the scan's range.
    pub fn has_points(&self) -> Result<bool> {
        self.columns.iter().try_fold(false, |found, column| Ok(found || !column.is_empty()?))
    }
}

impl Reader {
    /// The series that `predicate` holds for and that have points in `range`, in the order of a scan.
    pub fn series(
        &self,
        range: TimeRange,
        predicate: &Predicate,
    ) -> Result<impl Iterator<Item = Result<SeriesKey>> + use<>> {
        let key_if_present = |series: Result<Series>| {
            series.and_then(|it| Ok(it.has_points()?.then_some(it.key))).transpose()
        };
        Ok(self.scan(range, predicate)?.filter_map(key_if_present))
    }

    /// The measurements of those series, sorted.
    pub fn measurements(&self, range: TimeRange, predicate: &Predicate) -> Result<Vec<String>> {
        let mut found =
            self.of_staged_series(range, predicate, usize::MAX, |it| vec![it.measurement()])?;
        for name in self.candidate_measurements(predicate)? {
            let only_this = Predicate::measurement(&name).and(predicate.clone());
            if !found.contains(&name)
                && self.without_staged_points(range, &only_this)?.next().transpose()?.is_some()
            {
                found.insert(name);
            }
        }
        Ok(found.into_iter().collect())
    }

    /// The tag keys of those series, sorted.
    pub fn tag_keys(&self, range: TimeRange, predicate: &Predicate) -> Result<Vec<String>> {
        self.of_tags(range, predicate, None, usize::MAX)
    }

    /// The values of the tag `key` in those series, sorted.
    pub fn tag_values(
        &self,
        range: TimeRange,
        predicate: &Predicate,
        key: &str,
    ) -> Result<Vec<String>> {
        self.first_tag_values(range, predicate, key, usize::MAX)
    }

    /// The first `count` of those. Unless `predicate` looks at tags or fields, it reads little more than that many series.
    pub fn first_tag_values(
        &self,
        range: TimeRange,
        predicate: &Predicate,
        key: &str,
        count: usize,
    ) -> Result<Vec<String>> {
        self.of_tags(range, predicate, Some(key), count)
    }

    /// The fields that `predicate` holds for and that have points in `range`, sorted.
    pub fn field_keys(&self, range: TimeRange, predicate: &Predicate) -> Result<Vec<String>> {
        let mut unseen = BTreeSet::new();
        for name in self.candidate_measurements(predicate)? {
            unseen.extend(self.fields(&name)?.into_iter().map(|(field, _)| field));
        }
        let mut found = Vec::new();
        let mut scan = self.scan(range, predicate)?;
        while let Some(series) = scan.next().filter(|_| !unseen.is_empty()) {
            for column in series?.columns {
                if unseen.contains(column.field()) && !column.is_empty()? {
                    found.extend(unseen.take(column.field()));
                }
            }
        }
        found.sort();
        Ok(found)
    }

    /// Every field of `measurement` with its type, sorted. It reads no series.
    pub fn fields(&self, measurement: &str) -> Result<Vec<(String, FieldType)>> {
        let mut entries = self
            .tx
            .scan(&KeyRange::prefix(&self.keys.fields().with(measurement)), Direction::Ascending)?;
        let mut fields = Vec::new();
        while let Some((_, bytes)) = entries.next()? {
            let record = FieldRecord::decode(bytes)?;
            fields.push((record.field.to_owned(), record.field_type));
        }
        fields.sort();
        Ok(fields)
    }

    /// The measurements that `predicate` may hold for, judged by name alone. It reads no series.
    pub fn candidate_measurements(&self, predicate: &Predicate) -> Result<Vec<String>> {
        declared_measurements(&self.tx, self.keys, predicate)
    }

    /// The series with folded points in `range`.
    fn without_staged_points(
        &self,
        range: TimeRange,
        predicate: &Predicate,
    ) -> Result<impl Iterator<Item = Result<SeriesKey>> + use<>> {
        let selection = self.select(range, predicate)?;
        let key_if_present = move |record: Result<(Key, _)>| -> Result<_> {
            let Some(series) = selection.series(Some(record?.1), None)? else { return Ok(None) };
            Ok(series.has_points()?.then_some(series.key))
        };
        Ok(super::Records::select(&self.tx, self.keys, predicate)?
            .filter_map(move |record| key_if_present(record).transpose()))
    }

    /// The first `count` of the `names` of the series with staged points in `range`.
    fn of_staged_series(
        &self,
        range: TimeRange,
        predicate: &Predicate,
        count: usize,
        names: impl Fn(&SeriesKey) -> Vec<&str>,
    ) -> Result<BTreeSet<String>> {
        let selection = self.select(range, predicate)?;
        let mut found: BTreeSet<String> = BTreeSet::new();
        for staged in self.staged.select(self.keys, selection.range, predicate, None).into_values()
        {
            let key = SeriesKey::from_stored(self.staged.name(staged));
            let names = names(&key);
            let last = found.last().filter(|_| found.len() >= count);
            let is_new =
                |name: &&str| last.is_none_or(|last| *name < &**last) && !found.contains(*name);
            if names.iter().any(is_new) && selection.series(None, Some(staged))?.is_some() {
                found.extend(names.into_iter().map(String::from));
                while found.len() > count {
                    found.pop_last();
                }
            }
        }
        Ok(found)
    }

    /// The first `count` values of the tag `key`, or without one the tag keys.
    fn of_tags(
        &self,
        range: TimeRange,
        predicate: &Predicate,
        key: Option<&str>,
        count: usize,
    ) -> Result<Vec<String>> {
        fn names<'a>(series: &'a SeriesKey, key: Option<&str>) -> Vec<&'a str> {
            match key {
                Some(key) => series.tag(key).into_iter().collect(),
                None => series.tags().map(|(key, _)| key).collect(),
            }
        }
        let mut found =
            self.of_staged_series(range, predicate, count, |series| names(series, key))?;
        let mut add =
            |series: &SeriesKey| found.extend(names(series, key).into_iter().map(String::from));
        for name in self.candidate_measurements(predicate)? {
            if predicate.decide_measurement(&name) == Some(true) {
                let prefix = key.into_iter().fold(self.keys.tags(&name), Key::with);
                self.one_series_of_each(&prefix, range, count, &mut add)?;
            } else {
                let only_this = Predicate::measurement(&name).and(predicate.clone());
                self.without_staged_points(range, &only_this)?
                    .try_for_each(|series| series.map(|series| add(&series)))?;
            }
        }
        Ok(found.into_iter().take(count).collect())
    }

    /// Visits one series with points in `range` for each of at least the first `count` names that follow `prefix` in the
    /// tag index.
    fn one_series_of_each(
        &self,
        prefix: &Key,
        range: TimeRange,
        mut count: usize,
        visit: &mut impl FnMut(&SeriesKey),
    ) -> Result<()> {
        let selection = self.select(range, &Predicate::ALL)?;
        let mut remaining = KeyRange::prefix(prefix);
        let mut entries = self.tx.scan(&remaining, Direction::Ascending)?;
        while let Some((entry, _)) = entries.next()? {
            let mut parts = key::decode(entry)?.parts;
            // Values that are shortened alike come in the order of their hashes.
            let is_in_order = !matches!(parts.nth(2).transpose()?, Some(Part::Shortened(_)));
            let record = record_by_id(&self.tx, self.keys, parts.uint()?)?;
            if let Some(series) = selection.series(Some(record), None)?
                && series.has_points()?
            {
                visit(&series.key);
                count = count.saturating_sub(1);
                if count == 0 && is_in_order {
                    break;
                }
                remaining = skip_group(&remaining, through_next_part(entry, prefix.len())?);
                entries = self.tx.scan(&remaining, Direction::Ascending)?;
            }
        }
        Ok(())
    }
}
