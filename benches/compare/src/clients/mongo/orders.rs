//! Orders as documents.

use anyhow::{Context, Result};
use bson::spec::BinarySubtype;
use bson::{Binary, DateTime, RawArrayBuf, RawDocument, RawDocumentBuf, rawdoc};

use super::Client;
use crate::clients::Orders;
use crate::orders::{Order, STATUSES};

fn id(order: &Order) -> Binary {
    Binary { subtype: BinarySubtype::Uuid, bytes: order.id.to_vec() }
}

fn to_document(order: &Order, status: &str) -> RawDocumentBuf {
    let items = order.items.iter().map(|item| {
        rawdoc! { "sku": item.sku, "name": item.name.as_str(), "qty": item.quantity, "price": item.price }
    });
    rawdoc! {
        "_id": id(order),
        "email": order.email.as_str(),
        "customer": order.customer,
        "placed": DateTime::from_millis(order.placed_millis),
        "status": status,
        "address": { "street": order.street.as_str(), "city": order.city.as_str(), "zip": order.zip },
        "items": RawArrayBuf::from_iter(items),
    }
}

impl Orders for Client {
    fn create_orders(&mut self) -> Result<()> {
        let email = rawdoc! { "key": { "email": 1 }, "name": "email", "unique": true };
        let customer = rawdoc! { "key": { "customer": 1, "placed": 1 }, "name": "customer" };
        self.command(rawdoc! { "createIndexes": "orders", "indexes": [email, customer] }).map(drop)
    }

    fn insert_orders(&mut self, orders: &[Order]) -> Result<()> {
        let documents = RawArrayBuf::from_iter(orders.iter().map(|it| to_document(it, it.status)));
        self.write(rawdoc! { "insert": "orders", "documents": documents }, orders.len())
    }

    fn status(&mut self, order: &Order) -> Result<Option<&'static str>> {
        let filter = rawdoc! { "_id": id(order) };
        let find = rawdoc! { "find": "orders", "filter": filter, "limit": 1, "singleBatch": true };
        let read = |found: &RawDocument| {
            let stored = found.get_str("status")?;
            let is_right = |status: &&str| {
                *status == stored && to_document(order, status).as_bytes() == found.as_bytes()
            };
            STATUSES.into_iter().find(is_right).context("an order came back changed")
        };
        Ok(self.first_batch(find, read)?.pop())
    }

    fn set_status(&mut self, order: &Order, status: &str) -> Result<()> {
        let update = rawdoc! { "q": { "_id": id(order) }, "u": { "$set": { "status": status } } };
        self.write(rawdoc! { "update": "orders", "updates": [update] }, 1)
    }

    fn is_in_indexes(&mut self, order: &Order) -> Result<bool> {
        let placed = DateTime::from_millis(order.placed_millis);
        for (index, filter) in [
            ("email", rawdoc! { "email": order.email.as_str() }),
            ("customer", rawdoc! { "customer": order.customer, "placed": placed }),
        ] {
            let find = rawdoc! { "find": "orders", "filter": filter, "hint": index };
            if self.first_batch(find, |it| Ok(it.get_binary("_id")?.bytes == order.id))? != [true] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn push(&mut self, job: i64) -> Result<()> {
        let document = rawdoc! { "_id": job, "task": Order::new(job).email };
        self.write(rawdoc! { "insert": "queue", "documents": [document] }, 1)
    }

    fn pop(&mut self) -> Result<i64> {
        let reply = self.command(rawdoc! {
            "findAndModify": "queue",
            "sort": { "_id": 1 },
            "remove": true,
            "writeConcern": { "w": 1, "j": self.synced },
        })?;
        Ok(reply.get_document("value").context("the queue is empty")?.get_i64("_id")?)
    }
}
