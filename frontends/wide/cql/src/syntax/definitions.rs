//! `CREATE`, `ALTER`, `DROP` and `DESCRIBE`.

use std::collections::BTreeMap;

use trefoil_wide::schema::IndexTarget;
use trefoil_wide::{Error, Result, invalid};

use super::ast::{
    Action, Alteration, Definition, Describe, Name, NewColumn, NewIndex, NewTable, ObjectKind,
    OptionValue, Options,
};
use super::lexer::Kind;
use super::{Parser, unsupported};

const REFUSED_OBJECTS: [(&str, &str); 6] = [
    ("materialized view", "materialized views"),
    ("function", "user-defined functions"),
    ("aggregate", "user-defined aggregates"),
    ("or replace function", "user-defined functions"),
    ("or replace aggregate", "user-defined aggregates"),
    ("trigger", "triggers"),
];

const OBJECTS: [(&str, ObjectKind); 6] = [
    ("keyspace", ObjectKind::Keyspace),
    ("schema", ObjectKind::Keyspace),
    ("table", ObjectKind::Table),
    ("columnfamily", ObjectKind::Table),
    ("type", ObjectKind::Type),
    ("index", ObjectKind::Index),
];

const LISTINGS: [(&str, ObjectKind); 6] = [
    ("keyspaces", ObjectKind::Keyspace),
    ("tables", ObjectKind::Table),
    ("columnfamilies", ObjectKind::Table),
    ("types", ObjectKind::Type),
    ("functions", ObjectKind::Routine),
    ("aggregates", ObjectKind::Routine),
];

const INDEX_TARGETS: [(&str, IndexTarget); 4] = [
    ("keys (", IndexTarget::Keys),
    ("values (", IndexTarget::Values),
    ("entries (", IndexTarget::Entries),
    ("full (", IndexTarget::Full),
];

fn given_twice(option: &str) -> Error {
    Error::Syntax(format!("option {option} is given twice"))
}

impl Parser<'_> {
    pub(super) fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.accept(phrase)).map(|(_, choice)| *choice)
    }

    fn object_kind(&mut self) -> Result<ObjectKind> {
        if let Some(feature) = self.choose(&REFUSED_OBJECTS) {
            return Err(unsupported(feature));
        }
        self.choose(&OBJECTS).ok_or_else(|| self.error("KEYSPACE, TABLE, TYPE or INDEX"))
    }

    fn object_name(&mut self, kind: ObjectKind) -> Result<Name> {
        if kind == ObjectKind::Keyspace {
            Ok(Name { keyspace: None, name: self.name()? })
        } else {
            self.qualified_name()
        }
    }

    pub(super) fn create(&mut self) -> Result<Definition> {
        let is_custom = self.accept("custom index");
        let kind = if is_custom { ObjectKind::Index } else { self.object_kind()? };
        let lenient = self.accept("if not exists");
        if kind == ObjectKind::Index {
            return self.create_index(lenient, is_custom);
        }
        let name = self.object_name(kind)?;
        let action = match kind {
            ObjectKind::Keyspace => Action::CreateKeyspace(self.options()?),
            ObjectKind::Table => Action::CreateTable(self.new_table()?),
            _ => Action::CreateType(self.definition_list(Self::new_column)?),
        };
        Ok(Definition { name, lenient, action })
    }

    /// A list in parentheses, which may end with a comma.
    fn definition_list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect("(")?;
        let mut items = vec![item(self)?];
        while self.accept(",") && !self.peek().is(")") {
            items.push(item(self)?);
        }
        self.expect(")")?;
        Ok(items)
    }

    fn new_column(&mut self) -> Result<NewColumn> {
        let column = NewColumn {
            name: self.name()?,
            ty: self.type_name()?,
            is_static: self.accept("static"),
        };
        if self.accept("masked") { Err(unsupported("column masks")) } else { Ok(column) }
    }

    fn new_table(&mut self) -> Result<NewTable> {
        let mut table = NewTable::default();
        self.definition_list(|parser| {
            if parser.accept("primary key (") {
                let partition = if parser.peek().is("(") {
                    parser.parenthesized(Self::name)?
                } else {
                    vec![parser.name()?]
                };
                let clustering = parser.after(",", |parser| parser.separated(",", Self::name))?;
                table.keys.push((partition, clustering.unwrap_or_default()));
                return parser.expect(")");
            }
            let column = parser.new_column()?;
            if parser.accept("primary key") {
                table.keys.push((vec![column.name.clone()], Vec::new()));
            }
            table.columns.push(column);
            Ok(())
        })?;
        let mut more = self.accept("with");
        while more {
            if self.accept("compact storage") {
                return Err(unsupported("COMPACT STORAGE"));
            } else if self.accept("clustering order by") {
                table.order.extend(self.parenthesized(Self::ordering)?);
            } else {
                self.option(&mut table.options)?;
            }
            more = self.accept("and");
        }
        Ok(table)
    }

    fn create_index(&mut self, lenient: bool, is_custom: bool) -> Result<Definition> {
        let name = (!self.peek().is("on")).then(|| self.name()).transpose()?;
        self.expect("on")?;
        let table = self.qualified_name()?;
        self.expect("(")?;
        let targets = self.until(")", |parser| {
            let target = parser.choose(&INDEX_TARGETS);
            let column = parser.name()?;
            target.map(|_| parser.expect(")")).transpose()?;
            Ok((column, target))
        })?;
        let class = self.after("using", Self::string)?;
        let options = self.after("with options = {", Self::option_map)?.unwrap_or_default();
        let Ok([(column, target)]) = <[_; 1]>::try_from(targets) else {
            return Err(invalid!("an index covers exactly one column"));
        };
        if is_custom && class.is_none() {
            return Err(invalid!("a CUSTOM index needs USING and a class"));
        }
        Ok(Definition {
            name: table,
            lenient,
            action: Action::CreateIndex(NewIndex { name, column, target, class, options }),
        })
    }

    fn options(&mut self) -> Result<Options> {
        let mut options = Options::new();
        self.expect("with")?;
        self.separated("and", |parser| parser.option(&mut options))?;
        Ok(options)
    }

    fn option(&mut self, options: &mut Options) -> Result<()> {
        let name = self.name()?;
        self.expect("=")?;
        let value = if self.accept("{") {
            OptionValue::Map(self.option_map()?)
        } else {
            OptionValue::Text(self.constant()?)
        };
        match options.insert(name.clone(), value) {
            Some(_) => Err(given_twice(&name)),
            None => Ok(()),
        }
    }

    fn option_map(&mut self) -> Result<BTreeMap<String, String>> {
        let mut entries = BTreeMap::new();
        self.until("}", |parser| {
            let key = parser.constant()?;
            parser.expect(":")?;
            match entries.insert(key.clone(), parser.constant()?) {
                Some(_) => Err(given_twice(&key)),
                None => Ok(()),
            }
        })?;
        Ok(entries)
    }

    fn constant(&mut self) -> Result<String> {
        let sign = if self.accept("-") { "-" } else { "" };
        match self.peek().kind {
            Kind::Literal(_) | Kind::Word => Ok(format!("{sign}{}", self.advance().content())),
            _ => Err(self.error("a constant")),
        }
    }

    pub(super) fn alter(&mut self) -> Result<Definition> {
        let start = self.peek();
        let kind = self.object_kind()?;
        let lenient = self.accept("if exists");
        let name = self.object_name(kind)?;
        let action = match kind {
            ObjectKind::Keyspace => Action::AlterKeyspace(self.options()?),
            ObjectKind::Table => Action::AlterTable(self.alteration()?),
            ObjectKind::Type => Action::AlterType(self.alteration()?),
            _ => return Err(self.error_at(start, "KEYSPACE, TABLE or TYPE")),
        };
        Ok(Definition { name, lenient, action })
    }

    fn one_or_several<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.peek().is("(") { self.parenthesized(item) } else { Ok(vec![item(self)?]) }
    }

    fn alteration(&mut self) -> Result<Alteration> {
        if self.accept("add") {
            Ok(Alteration::Add {
                lenient: self.accept("if not exists"),
                columns: self.one_or_several(Self::new_column)?,
            })
        } else if self.accept("drop") {
            let dropped = Alteration::Drop {
                lenient: self.accept("if exists"),
                columns: self.one_or_several(Self::name)?,
            };
            if self.accept("using") {
                Err(unsupported("USING TIMESTAMP when dropping a column"))
            } else {
                Ok(dropped)
            }
        } else if self.accept("rename") {
            let lenient = self.accept("if exists");
            let pairs = self.separated("and", |parser| {
                let from = parser.name()?;
                parser.expect("to")?;
                Ok((from, parser.name()?))
            })?;
            Ok(Alteration::Rename { pairs, lenient })
        } else if self.accept("alter") {
            Err(invalid!("a column or field can neither change its type nor be masked"))
        } else {
            Ok(Alteration::Options(self.options()?))
        }
    }

    pub(super) fn drop(&mut self) -> Result<Definition> {
        let kind = self.object_kind()?;
        let action = match kind {
            ObjectKind::Keyspace => Action::DropKeyspace,
            ObjectKind::Table => Action::DropTable,
            ObjectKind::Type => Action::DropType,
            _ => Action::DropIndex,
        };
        Ok(Definition { lenient: self.accept("if exists"), name: self.object_name(kind)?, action })
    }

    pub(super) fn describe(&mut self) -> Result<Describe> {
        let (full, only) = (self.accept("full"), self.accept("only"));
        let describe = if self.accept("cluster") {
            Describe::Cluster
        } else if self.accept("schema") {
            Describe::Schema { full }
        } else if let Some(kind) = self.choose(&LISTINGS) {
            Describe::Names(kind)
        } else if self.accept("keyspace") {
            Describe::Keyspace {
                name: Self::is_name(self.peek()).then(|| self.name()).transpose()?,
                only,
            }
        } else if let Some(feature) = self.choose(&REFUSED_OBJECTS[..3]) {
            return Err(unsupported(feature));
        } else {
            Describe::Object(self.choose(&OBJECTS), self.qualified_name()?)
        };
        if self.accept("with internals") {
            Err(unsupported("DESCRIBE ... WITH INTERNALS"))
        } else {
            Ok(describe)
        }
    }
}
