//! Everyday queries on the orders as documents. Each answer is checked by the sum of its whole numbers.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use bson::{RawArrayBuf, RawBsonRef, RawDocumentBuf, rawdoc};

use crate::clients::mongo::Client;
use crate::contest::{Arena, Contender, QUERIES};
use crate::orders::{CUSTOMERS, Order};

const ONE_BATCH: i32 = 1_000_000;
const ROWS: &str = "cursor";
/// A tenth of the customers, and a hundredth.
const MANY: i64 = CUSTOMERS / 10;
const SOME: i64 = CUSTOMERS / 100;
const LOW_ZIP: i32 = 20_000;
const TOP: usize = 10;

struct Query {
    name: &'static str,
    database: &'static str,
    command: RawDocumentBuf,
    /// The field of the reply that holds the answer.
    field: &'static str,
    sum: RangeInclusive<i64>,
}

impl Query {
    fn new(name: &'static str, command: RawDocumentBuf, field: &'static str, sum: i64) -> Self {
        Self { name, database: "bench", command, field, sum: sum..=sum }
    }

    fn find(name: &'static str, options: &RawDocumentBuf, sum: i64) -> Result<Self> {
        let mut command = rawdoc! { "find": "orders", "batchSize": ONE_BATCH };
        for option in options {
            let (name, value) = option?;
            command.append(name, value);
        }
        Ok(Self::new(name, command, ROWS, sum))
    }

    fn aggregate<const N: usize>(
        name: &'static str,
        stages: [RawDocumentBuf; N],
        sum: i64,
    ) -> Self {
        let (pipeline, cursor) =
            (RawArrayBuf::from_iter(stages), rawdoc! { "batchSize": ONE_BATCH });
        Self::new(
            name,
            rawdoc! { "aggregate": "orders", "pipeline": pipeline, "cursor": cursor },
            ROWS,
            sum,
        )
    }

    fn ask(&self, client: &mut Client) -> Result<()> {
        let reply = client.command_in(self.database, self.command.clone())?;
        let sum = sum_of(reply.get(self.field)?.context("the reply has no answer")?)?;
        ensure!(self.sum.contains(&sum), "the answer comes to {sum}, not {:?}", self.sum);
        Ok(())
    }
}

fn sum_of(value: RawBsonRef<'_>) -> Result<i64> {
    match value {
        RawBsonRef::Int32(number) => Ok(number.into()),
        RawBsonRef::Int64(number) => Ok(number),
        RawBsonRef::DateTime(time) => Ok(time.timestamp_millis()),
        RawBsonRef::Array(items) => items.into_iter().map(|item| sum_of(item?)).sum(),
        RawBsonRef::Document(fields) => fields.into_iter().map(|field| sum_of(field?.1)).sum(),
        _ => Ok(0),
    }
}

/// What the answers need of an order.
struct Facts {
    id: [u8; 16],
    customer: i64,
    placed: i64,
    is_paid: bool,
    zip: i32,
    /// Each with its quantity.
    skus: [(i32, i32); 3],
}

impl Facts {
    fn of(order: Order) -> Self {
        let Order { id, customer, placed_millis: placed, status, zip, items, .. } = order;
        let skus = items.map(|item| (item.sku, item.quantity));
        Self { id, customer, placed, is_paid: status == "paid", zip, skus }
    }
}

/// The sum of the keys and totals of the groups with the largest totals.
fn top_groups(amounts: impl Iterator<Item = (i64, i64)>) -> i64 {
    let mut totals = BTreeMap::new();
    amounts.for_each(|(key, amount)| *totals.entry(key).or_insert(0) += amount);
    let mut groups = Vec::from_iter(totals);
    groups.sort_by_key(|&(key, total)| (Reverse(total), key));
    groups.iter().take(TOP).map(|(key, total)| key + total).sum()
}

fn count(orders: &[Facts], test: impl Fn(&Facts) -> bool) -> i64 {
    orders.iter().filter(|order| test(order)).count() as i64
}

fn statistics(size: i64, customers: i64) -> Vec<Query> {
    let listing = Query::new("listDatabases", rawdoc! { "listDatabases": 1 }, "totalSize", 0);
    vec![
        Query::new("estimated count", rawdoc! { "count": "orders" }, "n", size),
        Query::new("collStats", rawdoc! { "collStats": "orders" }, "count", size),
        // mongod counts the definition of the view too.
        Query {
            sum: size + customers..=size + customers + 1,
            ..Query::new("dbStats", rawdoc! { "dbStats": 1 }, "objects", 0)
        },
        Query { database: "admin", sum: size..=i64::MAX, ..listing },
    ]
}

fn by_index(orders: &[Facts], customers: &[i64]) -> Result<Vec<Query>> {
    let below = |end: i64| rawdoc! { "customer": { "$gte": 0, "$lt": end } };
    let tally = rawdoc! { "$group": { "_id": 1, "n": { "$sum": 1 } } };
    let covered =
        rawdoc! { "filter": below(SOME), "projection": { "_id": 0, "customer": 1, "placed": 1 } };
    let some = orders.iter().filter(|order| order.customer < SOME);

    let chosen = Vec::from_iter(orders.iter().take(TOP).map(|order| order.customer));
    let theirs = orders.iter().filter(|order| chosen.contains(&order.customer));
    let newest = theirs.max_by_key(|order| order.placed).context("there are no orders")?;
    let newest_of = |name, filter: RawDocumentBuf| {
        let projection = rawdoc! { "placed": 1, "address.zip": 1 };
        let options = rawdoc! { "filter": filter, "sort": { "placed": -1 }, "limit": 1, "projection": projection };
        Query::find(name, &options, newest.placed + i64::from(newest.zip))
    };
    let each = RawArrayBuf::from_iter(chosen.iter().map(|&id| rawdoc! { "customer": id }));
    let behind_view = rawdoc! { "find": "billed", "filter": { "buyer": newest.customer } };
    let billed = count(orders, |order| order.customer == newest.customer);
    Ok(vec![
        Query::aggregate(
            "count of an index range",
            [rawdoc! { "$match": below(MANY) }, tally],
            1 + count(orders, |order| order.customer < MANY),
        ),
        Query::find(
            "covered find",
            &covered,
            some.map(|order| order.customer + order.placed).sum(),
        )?,
        Query::new(
            "distinct",
            rawdoc! { "distinct": "orders", "key": "customer" },
            "values",
            customers.iter().sum(),
        ),
        newest_of(
            "newest by $in",
            rawdoc! { "customer": { "$in": RawArrayBuf::from_iter(chosen.iter().copied()) } },
        )?,
        newest_of("newest by $or", rawdoc! { "$or": each })?,
        // Each row has the customer's number twice.
        Query::new("filter behind a view", behind_view, ROWS, 2 * newest.customer * billed),
    ])
}

fn of_all(orders: &[Facts]) -> Result<Vec<Query>> {
    let top = || [rawdoc! { "$sort": { "n": -1, "_id": 1 } }, rawdoc! { "$limit": TOP as i32 }];
    let ([by_total, first], [by_total_too, first_too]) = (top(), top());
    let by_status = rawdoc! { "$group": { "_id": "$status", "n": { "$sum": 1 }, "zips": { "$sum": "$address.zip" } } };
    let by_customer = rawdoc! { "$group": { "_id": "$customer", "n": { "$sum": "$address.zip" } } };
    let by_sku = rawdoc! { "$group": { "_id": "$items.sku", "n": { "$sum": "$items.qty" } } };
    let items = orders.iter().flat_map(|order| order.skus);
    let mut zips = Vec::from_iter(orders.iter().map(|order| i64::from(order.zip)));
    zips.sort_unstable();
    let highest = rawdoc! { "sort": { "address.zip": -1 }, "limit": TOP as i32, "projection": { "address.zip": 1 } };
    Ok(vec![
        Query::aggregate(
            "$group by status",
            [by_status],
            orders.len() as i64 + zips.iter().sum::<i64>(),
        ),
        Query::aggregate(
            "$group by customer",
            [by_customer, by_total, first],
            top_groups(orders.iter().map(|order| (order.customer, order.zip.into()))),
        ),
        Query::aggregate(
            "$unwind and $group",
            [rawdoc! { "$unwind": "$items" }, by_sku, by_total_too, first_too],
            top_groups(items.map(|(sku, quantity)| (sku.into(), quantity.into()))),
        ),
        Query::new(
            "count without an index",
            rawdoc! { "count": "orders", "query": { "address.zip": { "$lt": LOW_ZIP } } },
            "n",
            count(orders, |order| order.zip < LOW_ZIP),
        ),
        Query::find("top ten without an index", &highest, zips.iter().rev().take(TOP).sum())?,
    ])
}

fn by_status(orders: &[Facts]) -> Result<Vec<Query>> {
    let first = orders.iter().filter(|order| order.is_paid).min_by_key(|order| order.id);
    let options = rawdoc! { "filter": { "status": "paid" }, "sort": { "_id": 1 }, "limit": 1, "projection": { "placed": 1 } };
    Ok(vec![Query::find("first of a status", &options, first.context("no order is paid")?.placed)?])
}

/// The customers, and a view that joins each order to one.
fn prepare(client: &mut Client, customers: &[i64]) -> Result<()> {
    for batch in customers.chunks(10_000) {
        let documents = batch.iter().map(|&id| rawdoc! { "_id": id, "name": format!("c{id}") });
        client.write(
            rawdoc! { "insert": "customers", "documents": RawArrayBuf::from_iter(documents) },
            batch.len(),
        )?;
    }
    let project = rawdoc! { "$project": { "buyer": "$customer", "email": 1, "status": 1 } };
    let lookup = rawdoc! { "$lookup": { "from": "customers", "localField": "buyer", "foreignField": "_id", "as": "who" } };
    client
        .command(rawdoc! { "create": "billed", "viewOn": "orders", "pipeline": [project, lookup] })
        .map(drop)
}

pub(super) fn run(arena: &mut Arena) -> Result<()> {
    let (size, durability) = (arena.settings.orders, arena.durability);
    let connect = |contender: &Contender| {
        Client::connect(contender.instance.mongo_port.context("it has no documents")?, durability)
    };
    let for_each = |arena: &mut Arena, work: &dyn Fn(&mut Client) -> Result<()>| {
        arena.each(QUERIES, |_, it| work(&mut connect(it)?).and(it.settle()).map(|()| Vec::new()))
    };
    let measure = |arena: &mut Arena, queries: Vec<Query>| {
        queries.iter().try_for_each(|query| {
            arena.query(query.name, |it| connect(it).map(Some), |client| query.ask(client))
        })
    };
    let orders = Vec::from_iter((0..size).map(|number| Facts::of(Order::new(number))));
    let customers = Vec::from_iter(BTreeSet::from_iter(orders.iter().map(|order| order.customer)));
    for_each(arena, &|client| prepare(client, &customers))?;
    measure(arena, statistics(size, customers.len() as i64))?;
    measure(arena, by_index(&orders, &customers)?)?;
    measure(arena, of_all(&orders)?)?;

    // Last, since the groups by status could use this index.
    arena.once("index build", |contender| {
        let index = rawdoc! { "key": { "status": 1 }, "name": "status" };
        connect(contender)?
            .command(rawdoc! { "createIndexes": "orders", "indexes": [index] })
            .map(drop)
    })?;
    measure(arena, by_status(&orders)?)?;
    for_each(arena, &|client| {
        client.command(rawdoc! { "dropIndexes": "orders", "index": "status" }).map(drop)
    })
}
