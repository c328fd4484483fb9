//! What an archive can restore, and whether all of it is sound.

use trefoil_engine::Timestamp;
use trefoil_engine::replica::Batch;

use crate::archive::{Archive, IDENTITY};
use crate::base::Base;
use crate::segment::{self, Head};
use crate::time::shown;
use crate::{Error, Result};

/// A period in which every moment can be restored.
#[derive(Debug, Clone)]
pub struct Span {
    /// When its first base copy was taken.
    pub first: Timestamp,
    /// The time of its last commit.
    pub last: Timestamp,
    /// Oldest first.
    pub(crate) bases: Vec<Base>,
    pub(crate) last_segment: u64,
}

/// What an archive holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Survey {
    /// Oldest first. Between two of them commits are lost to the archive.
    pub spans: Vec<Span>,
    /// The time of the last commit, if that comes after a gap, and still lacks its base copy.
    pub awaiting_base: Option<Timestamp>,
    /// The objects that are missing, damaged or foreign.
    pub problems: Vec<Error>,
    pub(crate) id: u64,
    last_segment: u64,
}

impl Span {
    /// How many base copies it has.
    pub fn base_count(&self) -> usize {
        self.bases.len()
    }
}

impl Survey {
    /// The spans, in words.
    pub(crate) fn held(&self) -> String {
        let spans =
            self.spans.iter().map(|span| format!("{} to {}", shown(span.first), shown(span.last)));
        Vec::from_iter(spans).join(", and ")
    }

    /// Keeps what is wrong with an object, and passes on other failures.
    fn sift<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.is_damage() => {
                let text = error.to_string();
                if !self.problems.iter().rev().take(64).any(|known| known.to_string() == text) {
                    self.problems.push(error);
                }
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

impl Archive {
    /// Reads the descriptions of the bases and the last segment of each stretch, and nothing else.
    pub fn survey(&self) -> Result<Survey> {
        let names = self.base_names()?;
        let Some(floor) = names.first().map(|name| name.segment) else {
            return Err(Error::Empty { place: self.place.clone() });
        };
        let last_segment = self.last_segment(&names)?;
        let mut survey = Survey {
            spans: Vec::new(),
            awaiting_base: None,
            problems: Vec::new(),
            id: 0,
            last_segment,
        };
        let mut id = survey.sift(self.id())?;
        let last_id = self.segment(last_segment, None).ok().map(|last| last.head.header.archive);
        if id.is_some()
            && last_id.is_some()
            && last_id != id
            && self.base(names[0], last_id).is_ok()
        {
            survey.problems.push(self.foreign(IDENTITY, "it is from another archive"));
            id = last_id;
        }
        let mut bases = Vec::new();
        for base in self.each(names.iter(), |&name| self.base(name, id)) {
            bases.extend(survey.sift(base)?);
        }
        let Some(id) = id.or(bases.last().map(|base| base.archive)) else {
            return Err(survey.problems.pop().unwrap_or_else(|| self.missing(IDENTITY)));
        };
        survey.id = id;

        // From the last stretch back to the first. The last that can be read of each says where it begins.
        let (mut last_segment, mut number) = (last_segment, last_segment);
        while number >= floor {
            let head = survey.sift(self.segment(number, Some(id)))?.map(|segment| segment.head);
            let at_base = bases.last().filter(|base| base.name.segment >= number);
            let (stretch, time) = match (head, at_base) {
                (Some(head), _) => (head.header.stretch, head.time()),
                (None, Some(base)) => (base.stretch.clamp(1, number), base.time()),
                (None, None) => {
                    number -= 1;
                    continue;
                }
            };
            let own = bases.split_off(bases.partition_point(|base| base.name.segment < stretch));
            if let (Some(oldest), Some(newest)) = (own.first(), own.last()) {
                let (first, last) = (oldest.time(), newest.time().max(time));
                survey.spans.insert(0, Span { first, last, bases: own, last_segment });
            } else if last_segment == survey.last_segment {
                survey.awaiting_base = Some(time);
            }
            (last_segment, number) = (stretch - 1, stretch - 1);
        }
        Ok(survey)
    }

    /// A survey that reads and decodes every object that a restore could need. `progress` is told how many it has
    /// read, and how many there are.
    pub fn check(&self, progress: &mut dyn FnMut(u64, u64)) -> Result<Survey> {
        let mut survey = self.survey()?;
        let (id, spans) = (survey.id, survey.spans.clone());
        let bases = || spans.iter().flat_map(|span| &span.bases);
        let first = bases().next().map_or(survey.last_segment, |base| base.name.segment);
        let parts = bases().map(|base| base.parts.len() as u64).sum::<u64>();
        let (mut done, total) = (0, parts + survey.last_segment + 1 - first);
        let mut count = || {
            done += 1;
            progress(done, total);
        };
        for base in bases() {
            for part in self.each(0..base.parts.len(), |number| self.part(base, number).map(drop)) {
                survey.sift(part)?;
                count();
            }
        }
        let mut before: Option<Head> = None;
        for segment in
            self.each(first..=survey.last_segment, |number| self.segment(number, Some(id)))
        {
            let verified = segment.and_then(|segment| {
                let (head, name) = (segment.head, segment::name(segment.head.header.number));
                if let Some(before) = before {
                    let is_unbroken = segment.groups[0].previous == before.header.last.sequence;
                    if head.header.link != before.checksum
                        || head.header.stretch == before.header.stretch && !is_unbroken
                    {
                        return Err(self.foreign(&name, "it does not follow the segment before it"));
                    }
                }
                let mut begun_here = bases().filter(|base| base.name.segment == head.header.number);
                if let Some(base) = begun_here.find(|base| base.link != head.checksum) {
                    return Err(
                        self.foreign(&base.name.description(), "it is not a copy of this log")
                    );
                }
                let decoded =
                    segment.groups.iter().try_for_each(|group| Batch::default().add(group));
                decoded.map(|()| head).map_err(|cause| self.damaged(&name, cause))
            });
            before = survey.sift(verified)?;
            count();
        }
        // A live archive may have been trimmed meanwhile.
        if survey.problems.iter().any(|it| matches!(it, Error::Missing { .. }))
            && self.base_names()?.first().is_some_and(|oldest| oldest.segment > first)
        {
            return self.check(progress);
        }
        Ok(survey)
    }
}
