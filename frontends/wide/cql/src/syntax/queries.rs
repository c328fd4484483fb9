//! `SELECT`, `INSERT`, `UPDATE`, `DELETE` and batches.

use std::collections::HashMap;

use trefoil_wide::{Error, Result};

use super::Parser;
use super::ast::{
    Assignment, Batch, Condition, Modify, Operation, Operator, Part, Place, Relation, Select,
    Subject, Term, Using, Verb,
};
use crate::BatchKind;

const OPERATORS: [(&str, Operator); 9] = [
    ("=", Operator::Equal),
    ("<", Operator::Less),
    ("<=", Operator::AtMost),
    (">", Operator::Greater),
    (">=", Operator::AtLeast),
    ("!=", Operator::NotEqual),
    ("in", Operator::In),
    ("contains key", Operator::ContainsKey),
    ("contains", Operator::Contains),
];

impl Parser<'_> {
    pub(super) fn select(&mut self) -> Result<Select> {
        let json = self.accept_modifier("json");
        let distinct = self.accept_modifier("distinct");
        let selectors = if self.accept("*") {
            Vec::new()
        } else {
            self.separated(",", |parser| Ok((parser.selector()?, parser.after("as", Self::name)?)))?
        };
        self.expect("from")?;
        Ok(Select {
            json,
            distinct,
            selectors,
            table: self.qualified_name()?,
            relations: self.after("where", Self::relations)?.unwrap_or_default(),
            group_by: self
                .after("group by", |parser| parser.separated(",", Self::selector))?
                .unwrap_or_default(),
            order_by: self
                .after("order by", |parser| parser.separated(",", Self::ordering))?
                .unwrap_or_default(),
            per_partition_limit: self.after("per partition limit", Self::integer)?,
            limit: self.after("limit", Self::integer)?,
            allow_filtering: self.accept("allow filtering"),
        })
    }

    /// `JSON` and `DISTINCT` are also legal column names.
    fn accept_modifier(&mut self, word: &str) -> bool {
        ![",", "from", "as", ".", "+", "/", "%"].iter().any(|next| self.ahead(1).is(next))
            && self.accept(word)
    }

    fn relations(&mut self) -> Result<Vec<Relation>> {
        self.separated("and", Self::relation)
    }

    fn relation(&mut self) -> Result<Relation> {
        let left = if self.accept("token") {
            Subject::Token(self.parenthesized(Self::name)?)
        } else if !self.peek().is("(") {
            let place = self.place()?;
            if matches!(place.part, Part::Field(_)) {
                return Err(Error::Syntax(format!(
                    "WHERE cannot restrict one field of {}",
                    place.column
                )));
            }
            Subject::Place(place)
        } else if Self::is_name(self.ahead(1)) && (self.ahead(2).is(",") || self.ahead(2).is(")")) {
            Subject::Columns(self.parenthesized(Self::name)?)
        } else {
            self.advance();
            self.descend()?;
            let inner = self.relation()?;
            self.depth -= 1;
            self.expect(")")?;
            return Ok(inner);
        };
        self.comparison(left)
    }

    fn comparison<Left>(&mut self, left: Left) -> Result<Relation<Left>> {
        if self.accept("like") {
            return Err(super::unsupported("LIKE, which needs a SASI index"));
        }
        if self.accept("is not null") {
            return Err(super::unsupported("IS NOT NULL, which belongs to materialized views"));
        }
        let &(_, operator) = OPERATORS
            .iter()
            .find(|(phrase, _)| self.accept(phrase))
            .ok_or_else(|| self.error("a comparison"))?;
        let right = if operator != Operator::In {
            self.term()?
        } else if let Some(marker) = self.marker()? {
            marker
        } else {
            self.expect("(")?;
            Term::List(self.until(")", Self::term)?)
        };
        Ok(Relation { left, operator, right })
    }

    fn place(&mut self) -> Result<Place> {
        let column = self.name()?;
        let part = if self.accept("[") {
            let key = self.term()?;
            self.expect("]")?;
            Part::Element(key)
        } else {
            self.after(".", Self::name)?.map_or(Part::Whole, Part::Field)
        };
        Ok(Place { column, part })
    }

    pub(super) fn modify(&mut self) -> Result<Modify> {
        if self.accept("insert into") {
            return self.insert();
        }
        let (table, using, verb);
        if self.accept("update") {
            table = self.qualified_name()?;
            using = self.using(true)?;
            self.expect("set")?;
            let assignments = self.separated(",", Self::assignment)?;
            check_compatible(&assignments)?;
            verb = Verb::Update(assignments);
        } else if self.accept("delete") {
            verb = Verb::Delete(self.until("from", Self::place)?);
            table = self.qualified_name()?;
            using = self.using(false)?;
        } else {
            return Err(self.error("INSERT INTO, UPDATE or DELETE"));
        }
        self.expect("where")?;
        Ok(Modify {
            table,
            verb,
            using,
            relations: self.relations()?,
            condition: self.after("if", Self::condition)?,
        })
    }

    fn insert(&mut self) -> Result<Modify> {
        let table = self.qualified_name()?;
        let verb = if self.accept("json") {
            let json = match self.marker()? {
                Some(marker) => marker,
                None => Term::Literal(super::LiteralKind::String, self.string()?),
            };
            Verb::InsertJson {
                json,
                keep_missing: !self.accept("default null") && self.accept("default unset"),
            }
        } else {
            let columns = self.parenthesized(Self::name)?;
            self.expect("values")?;
            Verb::Insert(columns, self.parenthesized(Self::term)?)
        };
        let condition = self.accept("if not exists").then_some(Condition::Exists(false));
        Ok(Modify { table, verb, relations: Vec::new(), condition, using: self.using(true)? })
    }

    fn condition(&mut self) -> Result<Condition> {
        if self.accept("exists") {
            return Ok(Condition::Exists(true));
        }
        Ok(Condition::Holds(self.separated("and", |parser| {
            let place = parser.place()?;
            parser.comparison(place)
        })?))
    }

    fn using(&mut self, allows_ttl: bool) -> Result<Using> {
        let mut using = Using::default();
        let mut more = self.accept("using");
        while more {
            if allows_ttl && using.ttl.is_none() && self.accept("ttl") {
                using.ttl = Some(self.integer()?);
            } else if using.timestamp.is_none() && self.accept("timestamp") {
                using.timestamp = Some(self.integer()?);
            } else {
                return Err(self.error(if allows_ttl {
                    "TTL or TIMESTAMP, once each"
                } else {
                    "TIMESTAMP"
                }));
            }
            more = self.accept("and");
        }
        Ok(using)
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let place = self.place()?;
        let is_whole = matches!(place.part, Part::Whole);
        let same_column = |parser: &mut Self| {
            let token = parser.peek();
            if parser.name()? == place.column {
                Ok(())
            } else {
                Err(parser.error_at(token, "the column being set"))
            }
        };
        let mut operation = if is_whole && self.accept("+=") {
            Operation::Add
        } else if is_whole && self.accept("-=") {
            Operation::Subtract
        } else {
            self.expect("=")?;
            Operation::Set
        };
        if is_whole
            && operation == Operation::Set
            && Self::is_name(self.peek())
            && !self.starts_term(0)
        {
            same_column(self)?;
            operation = if self.accept("-") {
                Operation::Subtract
            } else {
                self.expect("+").map(|()| Operation::Add)?
            };
        }
        let value = self.term()?;
        if is_whole && operation == Operation::Set && self.accept("+") {
            same_column(self)?;
            operation = Operation::Prepend;
        }
        Ok(Assignment { place, operation, value })
    }

    pub(super) fn batch(&mut self) -> Result<Batch> {
        let kind = if self.accept("unlogged") {
            BatchKind::Unlogged
        } else if self.accept("counter") {
            BatchKind::Counter
        } else {
            BatchKind::Logged
        };
        self.expect("batch")?;
        let using = self.using(true)?;
        let mut members = Vec::new();
        while !self.accept("apply batch") {
            members.push(self.modify()?);
            self.accept(";");
        }
        Ok(Batch { kind, using, members })
    }
}

/// Setting a column excludes any other change to it, and a field may be set once.
fn check_compatible(assignments: &[Assignment]) -> Result<()> {
    let mut replaced = HashMap::new();
    for Assignment { place, operation, .. } in assignments {
        let replaces = *operation == Operation::Set && matches!(place.part, Part::Whole);
        let mut clashes = replaced
            .insert((&place.column, None), replaces)
            .is_some_and(|earlier| earlier || replaces);
        if let Part::Field(field) = &place.part {
            clashes |= replaced.insert((&place.column, Some(field)), true).is_some();
        }
        if clashes {
            return Err(Error::Syntax(format!(
                "column {} is set in two incompatible ways",
                place.column
            )));
        }
    }
    Ok(())
}
