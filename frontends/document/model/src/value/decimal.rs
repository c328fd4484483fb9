//! decimal128 arithmetic. BSON stores a binary coefficient and decNumber works on groups of three
//! digits, so values cross over by coefficient and exponent.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use dec::Rounding;

use super::Value;

type Number = dec::Decimal<12>;
type Context = dec::Context<Number>;

const DIGITS: u32 = 34;
const EXPONENT_BIAS: i32 = 6176;
// decNumber's flags.
const NEGATIVE: u8 = 0x80;
const INFINITE: u8 = 0x40;
const NOT_A_NUMBER: u8 = 0x20;

/// An unpacked IEEE 754 decimal128.
#[derive(Clone, Copy, Debug)]
pub struct Decimal(Number);

fn context() -> Context {
    let mut context = Context::default();
    // These constants are within the library's limits, so none of the calls fails.
    let _ = context.set_precision(DIGITS as usize);
    let _ = context.set_max_exponent(6144);
    let _ = context.set_min_exponent(-6143);
    context.set_clamp(true);
    context.set_rounding(Rounding::HalfEven);
    context
}

macro_rules! unary {
    ($($name:ident),*) => {$(
        #[doc = concat!("decNumber's `", stringify!($name), "`.")]
        pub fn $name(mut self) -> Self {
            context().$name(&mut self.0);
            self
        }
    )*};
}

impl Decimal {
    fn from_parts(flags: u8, coefficient: u128, exponent: i32) -> Self {
        let mut rest = coefficient;
        let groups = std::array::from_fn(|_| {
            let group = (rest % 1000) as u16;
            rest /= 1000;
            group
        });
        let digits = coefficient.checked_ilog10().unwrap_or(0) + 1;
        Self(Number::from_raw_parts(digits, exponent, flags, groups))
    }

    fn coefficient(&self) -> u128 {
        let groups = self.0.coefficient_units().iter().rev();
        groups.fold(0, |sum, &group| sum * 1000 + u128::from(group))
    }

    /// Reads decimal text, rounding to 34 digits.
    pub fn parse(text: &str) -> Option<Self> {
        let mut context = context();
        let number = context.parse(text).ok()?;
        (!context.status().overflow()).then_some(Self(number))
    }

    /// A double to 15 significant digits, which is how it enters decimal arithmetic.
    pub fn from_f64(number: f64) -> Self {
        Self::rounded_from(number, 15)
    }

    /// A double to 34 significant digits, which is how it is compared and summed.
    pub fn from_f64_precise(number: f64) -> Self {
        let mut precise = Self::rounded_from(number, DIGITS as usize);
        while precise.0.exponent() < 0 && precise.coefficient().is_multiple_of(10) {
            let flags = precise.0.to_raw_parts().2;
            precise = Self::from_parts(flags, precise.coefficient() / 10, precise.0.exponent() + 1);
        }
        precise
    }

    fn rounded_from(number: f64, digits: usize) -> Self {
        let places = if number == 0.0 { 0 } else { digits - 1 };
        Self::parse(&format!("{number:.places$e}")).unwrap_or(Self(Number::nan()))
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        self.0.to_string().parse().unwrap_or(f64::NAN)
    }

    /// The whole part, if it fits.
    pub fn to_i64(self) -> Option<i64> {
        let whole = self.round(0, Rounding::Down);
        if !whole.0.is_finite() {
            return None;
        }
        let scale = if whole.is_zero() { 0 } else { u32::try_from(whole.0.exponent()).ok()? };
        let size =
            i128::try_from(whole.coefficient()).ok()?.checked_mul(10i128.checked_pow(scale)?)?;
        i64::try_from(if whole.0.is_negative() { -size } else { size }).ok()
    }

    /// Rounds to `places` digits after the point. A value with no room for them is unchanged.
    pub fn round(self, places: i32, rounding: Rounding) -> Self {
        let mut context = context();
        context.set_rounding(rounding);
        let mut rounded = self;
        context.quantize(&mut rounded.0, &Self::from_parts(0, 1, -places).0);
        if rounded.is_nan() { self } else { rounded }
    }

    /// Exponent and coefficient, scaled so that magnitudes compare as this pair does.
    pub(crate) fn normalized(self) -> (i32, u128) {
        let padding = DIGITS - self.0.digits();
        (self.0.exponent() - padding as i32, self.coefficient() * 10u128.pow(padding))
    }

    /// Pi to 34 digits.
    pub fn pi() -> Self {
        Self::from_parts(0, 3_141_592_653_589_793_238_462_643_383_279_503, -33)
    }

    /// Whether it is NaN.
    pub fn is_nan(self) -> bool {
        self.0.is_nan()
    }

    /// Whether it is zero, of either sign.
    pub fn is_zero(self) -> bool {
        self.0.is_zero()
    }

    /// Adding the finest zero pads the result to all 34 digits, as MongoDB gives it.
    pub fn pow(mut self, exponent: Self) -> Self {
        if exponent.is_zero() {
            self = 1.into();
        } else {
            context().pow(&mut self.0, &exponent.0);
        }
        self + Self::from_parts(0, 0, -EXPONENT_BIAS)
    }

    unary!(abs, sqrt, exp, ln, log10);
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Decimal {
            type Output = Self;

            fn $method(mut self, other: Self) -> Self {
                context().$method(&mut self.0, &other.0);
                self
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Rem for Decimal {
    type Output = Self;

    /// decNumber gives up when the quotient has more than 34 digits, which needs a dividend with
    /// the larger exponent. Then the remainder is carried through the extra zeros one at a time.
    fn rem(mut self, other: Self) -> Self {
        let zeros = self.0.exponent() - other.0.exponent();
        if zeros <= 0 || !self.0.is_finite() || !other.0.is_finite() || other.is_zero() {
            context().rem(&mut self.0, &other.0);
            return self;
        }
        let divisor = other.coefficient();
        let rest = (0..zeros).fold(self.coefficient() % divisor, |rest, _| rest * 10 % divisor);
        Self::from_parts(self.0.to_raw_parts().2, rest, other.0.exponent())
    }
}

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        context().partial_cmp(&self.0, &other.0)
    }
}

impl From<i128> for Decimal {
    fn from(number: i128) -> Self {
        Self::from_parts(if number < 0 { NEGATIVE } else { 0 }, number.unsigned_abs(), 0)
    }
}

impl From<bson::Decimal128> for Decimal {
    fn from(stored: bson::Decimal128) -> Self {
        let bits = u128::from_le_bytes(stored.bytes());
        let sign = if bits >> 127 == 1 { NEGATIVE } else { 0 };
        let exponent = |shift: u32| ((bits >> shift) as i32 & 0x3fff) - EXPONENT_BIAS;
        let coefficient = bits & ((1 << 113) - 1);
        // The standard reads a coefficient of more than 34 digits as zero.
        match (bits >> 122) & 0x1f {
            0x1f => Self::from_parts(NOT_A_NUMBER, 0, 0),
            0x1e => Self::from_parts(sign | INFINITE, 0, 0),
            0x18.. => Self::from_parts(sign, 0, exponent(111)),
            _ if coefficient >= 10u128.pow(DIGITS) => Self::from_parts(sign, 0, exponent(113)),
            _ => Self::from_parts(sign, coefficient, exponent(113)),
        }
    }
}

impl From<Decimal> for Value {
    fn from(number: Decimal) -> Self {
        let sign = u128::from(number.0.is_negative()) << 127;
        let bits = if number.is_nan() {
            0x1f << 122
        } else if number.0.is_infinite() {
            sign | 0x1e << 122
        } else {
            sign | ((number.0.exponent() + EXPONENT_BIAS) as u128) << 113 | number.coefficient()
        };
        Self::Decimal(bson::Decimal128::from_bytes(bits.to_le_bytes()))
    }
}
