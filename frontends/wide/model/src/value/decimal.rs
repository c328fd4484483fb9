//! Decimals that keep their scale, as Java's do: `1.50` prints as `1.50`.

use std::fmt;

use num_bigint::BigInt;
use num_traits::{Signed, Zero};

use super::{Value, as_i64};
use crate::{Result, invalid, require};

/// The most digits that one step may add to a number. Scales reach two billion, so a short input could
/// otherwise ask for gigabytes.
const MAX_SHIFT: i64 = 10_000;
/// The longest `varint` or `decimal`. Printing one, or comparing decimals, takes quadratic time.
pub(super) const MAX_NUMBER_BYTES: usize = 65_535;

/// The number `unscaled / 10^scale`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decimal {
    /// The digits.
    pub unscaled: BigInt,
    /// How many of them follow the point.
    pub scale: i32,
}

/// Which way a division rounds.
#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    /// Towards zero.
    Down,
    /// To the nearest; halves away from zero.
    HalfUp,
    /// To the nearest; halves to the even neighbour.
    HalfEven,
}

impl Decimal {
    /// Reads the wire form.
    pub fn decode(value: &[u8]) -> Decimal {
        let (scale, digits) = value.split_at(value.len().min(4));
        Decimal { unscaled: BigInt::from_signed_bytes_be(digits), scale: as_i64(scale) as i32 }
    }

    /// The wire form.
    pub fn encode(&self) -> Value {
        [&self.scale.to_be_bytes()[..], &self.unscaled.to_signed_bytes_be()].concat().into()
    }

    /// Reads plain or scientific notation.
    pub fn parse(text: &str) -> Option<Decimal> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if !fraction.bytes().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let unscaled = super::text::parse_varint(&format!("{whole}{fraction}"))?;
        let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
        Some(Decimal { unscaled, scale })
    }

    /// The sum, at the larger of the two scales.
    pub fn plus(&self, other: &Decimal) -> Result<Decimal> {
        let scale = self.scale.max(other.scale);
        let at_scale = |number: &Decimal| {
            shifted(&number.unscaled, i64::from(scale) - i64::from(number.scale))
        };
        Ok(Decimal { unscaled: at_scale(self)? + at_scale(other)?, scale })
    }

    /// The number with the opposite sign.
    pub fn negated(&self) -> Decimal {
        Decimal { unscaled: -&self.unscaled, scale: self.scale }
    }

    /// The exact product.
    pub fn times(&self, other: &Decimal) -> Result<Decimal> {
        require!(
            (self.unscaled.bits() + other.unscaled.bits()) / 8 <= MAX_NUMBER_BYTES as u64,
            "the product would be longer than {MAX_NUMBER_BYTES} bytes"
        );
        let scale = self
            .scale
            .checked_add(other.scale)
            .ok_or_else(|| invalid!("the product is out of range"))?;
        Ok(Decimal { unscaled: &self.unscaled * &other.unscaled, scale })
    }

    /// The quotient, rounded to `scale` places.
    pub fn divided(&self, divisor: &Decimal, scale: i32, rounding: Rounding) -> Result<Decimal> {
        require!(!divisor.unscaled.is_zero(), "division by zero");
        let shift = i64::from(scale) + i64::from(divisor.scale) - i64::from(self.scale);
        let (above, below) =
            (shifted(&self.unscaled, shift.max(0))?, shifted(&divisor.unscaled, (-shift).max(0))?);
        let quotient = &above / &below;
        let against_half = ((&above % &below).abs() * 2_u8).cmp(&below.abs());
        let rounds_away = match rounding {
            Rounding::Down => false,
            Rounding::HalfUp => against_half.is_ge(),
            Rounding::HalfEven => against_half.is_gt() || (against_half.is_eq() && quotient.bit(0)),
        };
        let unscaled =
            if rounds_away { quotient + above.signum() * below.signum() } else { quotient };
        Ok(Decimal { unscaled, scale })
    }

    /// The number rounded to a whole one.
    pub fn whole(&self, rounding: Rounding) -> Result<BigInt> {
        Ok(self.divided(&BigInt::from(1).into(), 0, rounding)?.unscaled)
    }

    /// The same number with no zeros at the end of its digits.
    pub fn trimmed(mut self) -> Decimal {
        if self.unscaled.is_zero() {
            return Decimal::default();
        }
        while self.scale > i32::MIN && (&self.unscaled % 10_u8).is_zero() {
            self.unscaled /= 10_u8;
            self.scale -= 1;
        }
        self
    }

    /// How many digits precede the point; negative when zeros follow it.
    pub fn whole_digits(&self) -> i64 {
        self.unscaled.magnitude().to_string().len() as i64 - i64::from(self.scale)
    }

    /// The nearest double.
    pub fn to_f64(&self) -> f64 {
        format!("{}e{}", self.unscaled, -i64::from(self.scale)).parse().unwrap_or(f64::NAN)
    }
}

fn shifted(digits: &BigInt, places: i64) -> Result<BigInt> {
    require!(places <= MAX_SHIFT, "the result would need more than {MAX_SHIFT} digits");
    Ok(digits * BigInt::from(10).pow(places as u32))
}

impl From<BigInt> for Decimal {
    fn from(unscaled: BigInt) -> Decimal {
        Decimal { unscaled, scale: 0 }
    }
}

impl fmt::Display for Decimal {
    /// Plain notation, unless the scale is negative or the number is below 10^-6.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.unscaled.is_negative() { "-" } else { "" };
        let digits = self.unscaled.magnitude().to_string();
        let point = digits.len() as i64 - i64::from(self.scale);
        if self.scale == 0 {
            write!(out, "{sign}{digits}")
        } else if self.scale < 0 || point < -5 {
            let (first, rest) = digits.split_at(1);
            write!(
                out,
                "{sign}{first}{}{rest}E{:+}",
                if rest.is_empty() { "" } else { "." },
                point - 1
            )
        } else if point > 0 {
            let (whole, fraction) = digits.split_at(point as usize);
            write!(out, "{sign}{whole}.{fraction}")
        } else {
            write!(out, "{sign}0.{}{digits}", "0".repeat(-point as usize))
        }
    }
}
