//! The `math` and `bitwise` packages.

use std::f64::consts;

use crate::Result;
use crate::library::natives;
use crate::runtime::{Call, Native, Value};

/// The highest order of Bessel function; the work grows with it.
const MAX_ORDER: i64 = 100_000;

macro_rules! of_x {
    ($($name:literal => $function:expr),* $(,)?) => {
        natives! { $($name("x") => |call| call.get::<f64>("x").map($function),)* }
    };
}

pub(crate) static UNARY: &[Native] = of_x! {
    "abs" => f64::abs, "round" => f64::round, "floor" => f64::floor, "ceil" => f64::ceil, "trunc" => f64::trunc,
    "roundtoeven" => f64::round_ties_even, "sqrt" => f64::sqrt, "cbrt" => f64::cbrt,
    "exp" => f64::exp, "exp2" => f64::exp2, "expm1" => f64::exp_m1,
    "log" => f64::ln, "log10" => f64::log10, "log1p" => f64::ln_1p, "log2" => f64::log2,
    "sin" => f64::sin, "cos" => f64::cos, "tan" => f64::tan, "asin" => f64::asin, "acos" => f64::acos, "atan" => f64::atan,
    "sinh" => f64::sinh, "cosh" => f64::cosh, "tanh" => f64::tanh, "asinh" => f64::asinh, "acosh" => f64::acosh, "atanh" => f64::atanh,
    "erf" => libm::erf, "erfc" => libm::erfc, "erfinv" => inverse_erf, "erfcinv" => |x| inverse_erf(1.0 - x),
    "gamma" => libm::tgamma, "j0" => libm::j0, "j1" => libm::j1, "y0" => libm::y0, "y1" => libm::y1,
    "ilogb" => libm::ilogb, "signbit" => f64::is_sign_negative,
    "logb" => |x| if x == 0.0 || !x.is_finite() { x.abs().log2() } else { libm::ilogb(x).into() },
};

pub(crate) static OTHERS: &[Native] = natives! {
    "pow"("x y") => |call| of_two(call, f64::powf),
    "mMax"("x y") => |call| of_two(call, |x, y| if x.is_nan() || y.is_nan() { f64::NAN } else { x.max(y) }),
    "mMin"("x y") => |call| of_two(call, |x, y| if x.is_nan() || y.is_nan() { f64::NAN } else { x.min(y) }),
    "mod"("x y") => |call| of_two(call, libm::fmod),
    "remainder"("x y") => |call| of_two(call, libm::remainder),
    "dim"("x y") => |call| of_two(call, libm::fdim),
    "copysign"("x y") => |call| of_two(call, f64::copysign),
    "nextafter"("x y") => |call| of_two(call, libm::nextafter),
    "atan2"("y x") => |call| of_two(call, |x, y| y.atan2(x)),
    "hypot"("p q") => |call| Ok(f64::hypot(call.get("p")?, call.get("q")?)),
    "pow10"("n") => |call| Ok(libm::exp10(call.get::<i64>("n")? as f64)),
    "NaN"("") => |_| Ok(f64::NAN),
    "isNaN"("f") => |call| Ok(call.get::<f64>("f")?.is_nan()),
    "mInf"("sign") => |call| Ok(f64::INFINITY.copysign(call.get::<i64>("sign")? as f64)),
    "isInf"("f sign") => |call| {
        let (number, sign): (f64, i64) = (call.get("f")?, call.get("sign")?);
        Ok(number.is_infinite() && (sign == 0 || (sign > 0) == (number > 0.0)))
    },
    "float64bits"("f") => |call| call.get("f").map(f64::to_bits),
    "float64frombits"("b") => |call| call.get("b").map(f64::from_bits),
    "ldexp"("frac exp") => |call| Ok(libm::ldexp(call.get("frac")?, call.get::<i64>("exp")?.clamp(-9999, 9999) as i32)),
    "jn"("n x") => |call| Ok(libm::jn(order(call)?, call.get("x")?)),
    "yn"("n x") => |call| Ok(libm::yn(order(call)?, call.get("x")?)),
    "frexp"("f") => |call| pair(["frac", "exp"], libm::frexp(call.get("f")?)),
    "modf"("f") => |call| pair(["frac", "int"], libm::modf(call.get("f")?)),
    "lgamma"("x") => |call| pair(["lgamma", "sign"], libm::lgamma_r(call.get("x")?)),
    "sincos"("x") => |call| pair(["sin", "cos"], f64::sin_cos(call.get("x")?)),
};

pub(crate) static BITWISE: &[Native] = natives! {
    "sand"("a b") => |call| Ok(call.get::<i64>("a")? & call.get::<i64>("b")?),
    "sor"("a b") => |call| Ok(call.get::<i64>("a")? | call.get::<i64>("b")?),
    "sxor"("a b") => |call| Ok(call.get::<i64>("a")? ^ call.get::<i64>("b")?),
    "sclear"("a b") => |call| Ok(call.get::<i64>("a")? & !call.get::<i64>("b")?),
    "snot"("a") => |call| Ok(!call.get::<i64>("a")?),
    "slshift"("a b") => |call| Ok(call.get::<i64>("a")?.unbounded_shl(call.get::<usize>("b")?.min(64) as u32)),
    "srshift"("a b") => |call| Ok(call.get::<i64>("a")?.unbounded_shr(call.get::<usize>("b")?.min(64) as u32)),
    "uand"("a b") => |call| Ok(call.get::<u64>("a")? & call.get::<u64>("b")?),
    "uor"("a b") => |call| Ok(call.get::<u64>("a")? | call.get::<u64>("b")?),
    "uxor"("a b") => |call| Ok(call.get::<u64>("a")? ^ call.get::<u64>("b")?),
    "uclear"("a b") => |call| Ok(call.get::<u64>("a")? & !call.get::<u64>("b")?),
    "unot"("a") => |call| Ok(!call.get::<u64>("a")?),
    "ulshift"("a b") => |call| Ok(call.get::<u64>("a")?.unbounded_shl(call.get::<u64>("b")?.min(64) as u32)),
    "urshift"("a b") => |call| Ok(call.get::<u64>("a")?.unbounded_shr(call.get::<u64>("b")?.min(64) as u32)),
};

pub(crate) fn constant(name: &str) -> Option<Value> {
    Some(Value::Float(match name {
        "maxint" => return Some(i64::MAX.into()),
        "minint" => return Some(i64::MIN.into()),
        "maxuint" => return Some(u64::MAX.into()),
        "pi" => consts::PI,
        "e" => consts::E,
        "phi" => consts::GOLDEN_RATIO,
        "sqrt2" => consts::SQRT_2,
        "sqrte" => 1.648_721_270_700_128_2,
        "sqrtpi" => 1.772_453_850_905_516,
        "sqrtphi" => 1.272_019_649_514_069,
        "ln2" => consts::LN_2,
        "log2e" => consts::LOG2_E,
        "ln10" => consts::LN_10,
        "log10e" => consts::LOG10_E,
        "maxfloat" => f64::MAX,
        "smallestNonzeroFloat" => f64::from_bits(1),
        _ => return None,
    }))
}

fn of_two(call: &Call, function: fn(f64, f64) -> f64) -> Result<f64> {
    Ok(function(call.get("x")?, call.get("y")?))
}

fn pair(names: [&str; 2], values: (impl Into<Value>, impl Into<Value>)) -> Result<Value> {
    Value::record([(names[0], values.0.into()), (names[1], values.1.into())])
}

fn order(call: &Call) -> Result<i32> {
    match call.get::<i64>("n")? {
        order if (-MAX_ORDER..=MAX_ORDER).contains(&order) => Ok(order as i32),
        _ => Err(crate::error::limit(format!(
            "the order of a Bessel function may be at most {MAX_ORDER}"
        ))),
    }
}

/// Newton's method. `erf` is concave above zero, so the steps approach from below without overshoot.
fn inverse_erf(target: f64) -> f64 {
    let size = target.abs();
    if size >= 1.0 {
        return if size == 1.0 { f64::INFINITY.copysign(target) } else { f64::NAN };
    }
    let improve = |guess: f64, _| {
        let shortfall =
            if size < 0.5 { size - libm::erf(guess) } else { libm::erfc(guess) - (1.0 - size) };
        guess + shortfall / (consts::FRAC_2_SQRT_PI * (-guess * guess).exp())
    };
    (0..50).fold(0.0, improve).copysign(target)
}
