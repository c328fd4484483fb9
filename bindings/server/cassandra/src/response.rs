//! Encoding responses.

use std::net::{IpAddr, SocketAddr};

use bytes::BufMut;
use trefoil_engine::ErrorKind as Kind;
use trefoil_session::wide::{
    CQL_VERSION, Error as CqlError, Page, SchemaChange, Shape, Spec, StatementId, Type,
};

use crate::error::Error;
use crate::events::SCHEMA_CHANGE;

const GLOBAL_TABLE: u32 = 0x01;
const MORE_PAGES: u32 = 0x02;
const NO_METADATA: u32 = 0x04;
const MARSHAL_PACKAGE: &str = "org.apache.cassandra.db.marshal";

/// Each native type with its code, and its Java class. Version 4 has no code for `duration`.
static NATIVE_TYPES: [(Type, u16, &str); 20] = [
    (Type::Int, 0x09, "Int32Type"),
    (Type::Text, 0x0d, "UTF8Type"),
    (Type::Ascii, 0x01, "AsciiType"),
    (Type::BigInt, 0x02, "LongType"),
    (Type::Blob, 0x03, "BytesType"),
    (Type::Boolean, 0x04, "BooleanType"),
    (Type::Counter, 0x05, "CounterColumnType"),
    (Type::Decimal, 0x06, "DecimalType"),
    (Type::Double, 0x07, "DoubleType"),
    (Type::Float, 0x08, "FloatType"),
    (Type::Timestamp, 0x0b, "TimestampType"),
    (Type::Uuid, 0x0c, "UUIDType"),
    (Type::VarInt, 0x0e, "IntegerType"),
    (Type::TimeUuid, 0x0f, "TimeUUIDType"),
    (Type::Inet, 0x10, "InetAddressType"),
    (Type::Date, 0x11, "SimpleDateType"),
    (Type::Time, 0x12, "TimeType"),
    (Type::SmallInt, 0x13, "ShortType"),
    (Type::TinyInt, 0x14, "ByteType"),
    (Type::Duration, 0x00, "DurationType"),
];

pub(crate) struct Response {
    pub opcode: u8,
    pub body: Vec<u8>,
}

impl Response {
    fn new(opcode: u8) -> Response {
        Response { opcode, body: Vec::with_capacity(128) }
    }

    fn result(kind: usize) -> Response {
        Response::new(0x08).int(kind)
    }

    fn int(mut self, number: usize) -> Response {
        self.body.put_u32(number as u32);
        self
    }

    fn byte(mut self, byte: u8) -> Response {
        self.body.push(byte);
        self
    }

    fn short(mut self, number: usize) -> Response {
        self.body.put_u16(number as u16);
        self
    }

    fn short_bytes(self, bytes: &[u8]) -> Response {
        let mut response = self.short(bytes.len());
        response.body.put_slice(bytes);
        response
    }

    fn string(self, text: &str) -> Response {
        self.short_bytes(&text.as_bytes()[..text.floor_char_boundary(u16::MAX.into())])
    }

    fn bytes(mut self, bytes: Option<&[u8]>) -> Response {
        self.body.put_i32(bytes.map_or(-1, |bytes| bytes.len() as i32));
        self.body.put_slice(bytes.unwrap_or_default());
        self
    }

    fn each<T>(
        self,
        items: impl IntoIterator<Item = T>,
        put: impl FnMut(Response, T) -> Response,
    ) -> Response {
        items.into_iter().fold(self, put)
    }

    fn ty(self, ty: &Type) -> Response {
        match ty {
            Type::List(_) => self.short(0x20).each(ty.inner(), Response::ty),
            Type::Map(..) => self.short(0x21).each(ty.inner(), Response::ty),
            Type::Set(_) => self.short(0x22).each(ty.inner(), Response::ty),
            Type::Tuple(parts) => {
                self.short(0x31).short(parts.len()).each(ty.inner(), Response::ty)
            }
            Type::User(user) => {
                let named = self
                    .short(0x30)
                    .string(&user.keyspace)
                    .string(&user.name)
                    .short(user.fields.len());
                named.each(&user.fields, |response, field| {
                    response.string(&field.name).ty(&field.ty)
                })
            }
            _ => match NATIVE_TYPES.iter().find(|(native, code, _)| native == ty && *code != 0) {
                Some((_, code, _)) => self.short((*code).into()),
                None => self.short(0).string(&java_class(ty)),
            },
        }
    }

    fn specs(self, specs: &[Spec]) -> Response {
        let table =
            |response: Response, spec: &Spec| response.string(&spec.keyspace).string(&spec.table);
        let shared = shared_table(specs);
        self.each(shared, table).each(specs, |response, spec| {
            response.each(shared.is_none().then_some(spec), table).string(&spec.name).ty(&spec.ty)
        })
    }

    fn result_metadata(
        self,
        columns: &[Spec],
        paging_state: Option<&[u8]>,
        skip: bool,
    ) -> Response {
        let flags = if skip { NO_METADATA } else { table_flag(columns) }
            | paging_state.map_or(0, |_| MORE_PAGES);
        let response = self
            .int(flags as usize)
            .int(columns.len())
            .each(paging_state, |response, state| response.bytes(Some(state)));
        if skip { response } else { response.specs(columns) }
    }

    fn change(self, change: &SchemaChange) -> Response {
        self.each(
            [change.change, change.target, &change.keyspace]
                .into_iter()
                .chain(change.name.as_deref()),
            Response::string,
        )
    }
}

fn shared_table(specs: &[Spec]) -> Option<&Spec> {
    specs.first().filter(|first| {
        specs.iter().all(|spec| (&spec.keyspace, &spec.table) == (&first.keyspace, &first.table))
    })
}

fn table_flag(specs: &[Spec]) -> u32 {
    shared_table(specs).map_or(0, |_| GLOBAL_TABLE)
}

/// How a type without a code is named: by the class that implements it in Cassandra.
fn java_class(ty: &Type) -> String {
    let inner = || ty.inner().map(java_class).collect::<Vec<_>>().join(",");
    let hex = |name: &str| name.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let class = match ty {
        Type::Vector(_, size) => format!("VectorType({} , {size})", inner()),
        Type::List(_) => format!("ListType({})", inner()),
        Type::Set(_) => format!("SetType({})", inner()),
        Type::Map(..) => format!("MapType({})", inner()),
        Type::Tuple(_) => format!("TupleType({})", inner()),
        Type::User(user) => {
            let fields: String = user
                .fields
                .iter()
                .map(|field| format!(",{}:{}", hex(&field.name), java_class(&field.ty)))
                .collect();
            format!("UserType({},{}{fields})", user.keyspace, hex(&user.name))
        }
        _ => NATIVE_TYPES
            .iter()
            .filter(|(native, ..)| native == ty)
            .map(|(.., class)| *class)
            .collect(),
    };
    format!("{MARSHAL_PACKAGE}.{class}")
}

pub(crate) fn ready() -> Response {
    Response::new(0x02)
}

pub(crate) fn authenticate() -> Response {
    Response::new(0x03).string("org.apache.cassandra.auth.PasswordAuthenticator")
}

pub(crate) fn auth_success() -> Response {
    Response::new(0x10).bytes(None)
}

pub(crate) fn supported() -> Response {
    let options =
        [("CQL_VERSION", CQL_VERSION), ("COMPRESSION", "lz4"), ("PROTOCOL_VERSIONS", "4/v4")];
    Response::new(0x06)
        .short(options.len())
        .each(options, |response, (name, only)| response.string(name).short(1).string(only))
}

pub(crate) fn void() -> Response {
    Response::result(1)
}

pub(crate) fn rows(columns: &[Spec], page: &Page, skip_metadata: bool) -> Response {
    let mut response = Response::result(2)
        .result_metadata(columns, page.paging_state.as_deref(), skip_metadata)
        .int(page.rows.len());
    let sizes = page.rows.iter().flatten().map(|value| 4 + value.as_deref().map_or(0, <[u8]>::len));
    response.body.reserve_exact(sizes.sum());
    response.each(page.rows.iter().flatten(), |response, value| response.bytes(value.as_deref()))
}

pub(crate) fn keyspace(name: &str) -> Response {
    Response::result(3).string(name)
}

pub(crate) fn prepared(id: &StatementId, shape: &Shape) -> Response {
    Response::result(4)
        .short_bytes(id)
        .each(
            [
                table_flag(&shape.markers) as usize,
                shape.markers.len(),
                shape.partition_markers.len(),
            ],
            Response::int,
        )
        .each(shape.partition_markers.iter().copied(), Response::short)
        .specs(&shape.markers)
        .result_metadata(
            shape.columns.as_deref().unwrap_or_default(),
            None,
            shape.columns.is_none(),
        )
}

pub(crate) fn schema_change(change: &SchemaChange) -> Response {
    Response::result(5).change(change)
}

pub(crate) fn schema_event(change: &SchemaChange) -> Response {
    Response::new(0x0c).string(SCHEMA_CHANGE).change(change)
}

pub(crate) fn node_event(kind: &str, change: &str, node: SocketAddr) -> Response {
    let address = match node.ip() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let response = Response::new(0x0c).string(kind).string(change).byte(address.len() as u8);
    address.into_iter().fold(response, Response::byte).int(node.port().into())
}

pub(crate) fn error(error: &Error) -> Response {
    let coded = |code: usize| Response::new(0x00).int(code).string(&error.to_string());
    match error {
        Error::Protocol(_) => coded(0x000a),
        Error::BadLogin => coded(0x0100),
        Error::Unprepared(id) => coded(0x2500).short_bytes(id),
        Error::Statement(CqlError::Function { function, .. }) => {
            coded(0x1400).string("system").string(function).short(0)
        }
        Error::Statement(CqlError::Syntax(_)) => coded(0x2000),
        Error::LoggedOut | Error::Statement(CqlError::Unauthorized(_)) => coded(0x2100),
        Error::Statement(CqlError::Configuration(_)) => coded(0x2300),
        Error::Statement(CqlError::AlreadyExists { keyspace, table }) => {
            coded(0x2400).string(keyspace).string(table)
        }
        Error::Statement(CqlError::Engine(cause)) => match cause.kind() {
            // "Overloaded": nothing was written, and the request may be sent again.
            Kind::Conflict
            | Kind::SnapshotTooOld
            | Kind::TimedOut
            | Kind::Busy
            | Kind::Unreachable
            | Kind::Closed => coded(0x1001),
            // A write or read timeout, at ONE with no replica of one heard from: drivers send neither again.
            Kind::CommitUnknown => coded(0x1100).short(1).int(0).int(1).string("SIMPLE"),
            Kind::TimeLimit => coded(0x1200).short(1).int(0).int(1).byte(0),
            // "Unavailable", at ONE with no replica alive: drivers try their next host.
            Kind::Standby => coded(0x1000).short(1).int(1).int(0),
            Kind::Denied => coded(0x2100),
            Kind::NotFound
            | Kind::AlreadyExists
            | Kind::Duplicate
            | Kind::TooLarge
            | Kind::MemoryLimit
            | Kind::Cancelled
            | Kind::Finished
            | Kind::HistoryLost => coded(0x2200),
            Kind::Invalid
            | Kind::SizeLimit
            | Kind::DiskFull
            | Kind::InUse
            | Kind::Incompatible
            | Kind::Damaged
            | Kind::Failed => coded(0x0000),
        },
        Error::Stopping => coded(0x1001),
        Error::Io(_) => coded(0x0000),
        Error::Statement(_) => coded(0x2200),
    }
}
