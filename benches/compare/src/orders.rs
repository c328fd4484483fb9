//! A shop's orders, of about 430 bytes each as BSON. Each follows from its number, so any answer can be checked.
//!
//! Their text is drawn from a small vocabulary. It compresses as real text does, which random letters would not.

use std::sync::LazyLock;

use fastrand::Rng;

use crate::readings::START;

pub(crate) const STATUSES: [&str; 5] = ["new", "paid", "packed", "shipped", "returned"];
pub(crate) const CUSTOMERS: i64 = 100_000;

static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut random = Rng::with_seed(u64::MAX);
    let mut word = || (0..random.usize(3..=9)).map(|_| random.lowercase()).collect();
    (0..2000).map(|_| word()).collect()
});

pub(crate) struct Order {
    /// A random UUID.
    pub(crate) id: [u8; 16],
    /// Indexed, and unique.
    pub(crate) email: String,
    /// Indexed, with `placed_millis`.
    pub(crate) customer: i64,
    pub(crate) placed_millis: i64,
    /// The one field that updates change.
    pub(crate) status: &'static str,
    pub(crate) street: String,
    pub(crate) city: String,
    pub(crate) zip: i32,
    pub(crate) items: [Item; 3],
}

pub(crate) struct Item {
    pub(crate) sku: i32,
    pub(crate) name: String,
    pub(crate) quantity: i32,
    pub(crate) price: f64,
}

fn word(random: &mut Rng) -> &'static str {
    &WORDS[random.usize(..WORDS.len())]
}

impl Order {
    pub(crate) fn new(number: i64) -> Self {
        let random = &mut Rng::with_seed(number as u64);
        let mut id = random.u128(..).to_be_bytes();
        // The bits that mark version 4.
        id[6] = id[6] & 0x0f | 0x40;
        id[8] = id[8] & 0x3f | 0x80;
        Self {
            id,
            email: format!("{}.{}{number}@example.com", word(random), word(random)),
            customer: random.i64(0..CUSTOMERS),
            placed_millis: (START + number) * 1000 + random.i64(0..1000),
            status: STATUSES[random.usize(..STATUSES.len())],
            street: format!("{} {} {}", random.u16(1..1000), word(random), word(random)),
            city: [word(random), word(random)].join(" "),
            zip: random.i32(10_000..100_000),
            items: std::array::from_fn(|_| Item {
                sku: random.i32(0..100_000),
                name: [word(random), word(random), word(random)].join(" "),
                quantity: random.i32(1..=5),
                price: f64::from(random.i32(100..20_000)) / 100.0,
            }),
        }
    }
}
