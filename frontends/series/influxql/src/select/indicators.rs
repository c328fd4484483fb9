//! The technical-analysis functions, most of which are built from exponential averages.

use std::collections::VecDeque;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Indicator {
    Exponential,
    DoubleExponential,
    TripleExponential,
    TripleExponentialDerivative,
    RelativeStrength,
    ChandeMomentum,
    KaufmanEfficiency,
    KaufmanAdaptive,
}

/// How an average begins, before it has seen a whole period.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Warmup {
    /// As an exponential average whose period grows.
    Exponential,
    /// As the plain mean so far.
    Simple,
    /// The indicator smooths nothing.
    None,
}

impl Indicator {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "exponential_moving_average" => Self::Exponential,
            "double_exponential_moving_average" => Self::DoubleExponential,
            "triple_exponential_moving_average" => Self::TripleExponential,
            "triple_exponential_derivative" => Self::TripleExponentialDerivative,
            "relative_strength_index" => Self::RelativeStrength,
            "chande_momentum_oscillator" => Self::ChandeMomentum,
            "kaufmans_efficiency_ratio" => Self::KaufmanEfficiency,
            "kaufmans_adaptive_moving_average" => Self::KaufmanAdaptive,
            _ => return None,
        })
    }

    /// The warm-ups that it takes, the default first.
    pub(super) fn warmups(self) -> &'static [(&'static str, Warmup)] {
        const ALL: [(&str, Warmup); 3] = [
            ("none", Warmup::None),
            ("exponential", Warmup::Exponential),
            ("simple", Warmup::Simple),
        ];
        match self {
            Self::KaufmanEfficiency | Self::KaufmanAdaptive => &[],
            Self::ChandeMomentum => &ALL,
            _ => &ALL[1..],
        }
    }

    /// How many rows pass before its value means something.
    pub(super) fn default_hold(self, period: usize, warmup: Warmup) -> usize {
        let stages = |count: usize| {
            (period - 1).saturating_mul(if warmup == Warmup::Simple { count } else { 1 })
        };
        match self {
            Self::Exponential => stages(1),
            Self::DoubleExponential => stages(2),
            Self::TripleExponential => stages(3),
            Self::TripleExponentialDerivative => stages(3).saturating_add(1),
            Self::ChandeMomentum if warmup == Warmup::None => period - 1,
            Self::RelativeStrength
            | Self::ChandeMomentum
            | Self::KaufmanEfficiency
            | Self::KaufmanAdaptive => period,
        }
    }
}

/// Gives the function from each next value to the indicator's.
pub(super) fn start(kind: Indicator, period: usize, warmup: Warmup) -> Box<dyn FnMut(f64) -> f64> {
    let mut cascade = Cascade([Average::new(period, 2.0 / (period as f64 + 1.0), warmup); 3]);
    let mut moves = Moves::new(period, warmup);
    let mut recent = Recent { period, values: VecDeque::new(), rises: 0.0, falls: 0.0 };
    let mut last = 0.0;
    Box::new(move |value| match kind {
        Indicator::Exponential => cascade.add(value)[0],
        Indicator::DoubleExponential => {
            let [once, twice, _] = cascade.add(value);
            2.0 * once - twice
        }
        Indicator::TripleExponential => {
            let [once, twice, thrice] = cascade.add(value);
            3.0 * once - 3.0 * twice + thrice
        }
        Indicator::TripleExponentialDerivative => {
            let smooth = cascade.add(value)[2];
            (smooth / std::mem::replace(&mut last, smooth) - 1.0) * 100.0
        }
        Indicator::RelativeStrength => {
            let (rises, falls) = moves.add(value);
            100.0 - 100.0 / (1.0 + rises / falls)
        }
        Indicator::ChandeMomentum if warmup == Warmup::None => {
            recent.add(value);
            if recent.distance() == 0.0 {
                0.0
            } else {
                100.0 * (recent.rises - recent.falls) / recent.distance()
            }
        }
        Indicator::ChandeMomentum => {
            let (rises, falls) = moves.add(value);
            100.0 * (rises - falls) / (rises + falls)
        }
        Indicator::KaufmanEfficiency => recent.efficiency_after(value),
        Indicator::KaufmanAdaptive => {
            const FASTEST: f64 = 2.0 / 3.0;
            const SLOWEST: f64 = 2.0 / 31.0;
            if recent.values.len() <= period {
                last = recent.values.back().copied().unwrap_or(0.0);
            }
            last += (recent.efficiency_after(value) * (FASTEST - SLOWEST) + SLOWEST).powi(2)
                * (value - last);
            last
        }
    })
}

#[derive(Clone, Copy)]
struct Average {
    period: usize,
    weight: f64,
    warmup: Warmup,
    seen: usize,
    value: f64,
}

impl Average {
    fn new(period: usize, weight: f64, warmup: Warmup) -> Self {
        Self { period, weight, warmup, seen: 0, value: 0.0 }
    }

    fn add(&mut self, value: f64) -> f64 {
        self.seen += 1;
        let weight = match self.warmup {
            _ if self.seen > self.period => self.weight,
            Warmup::Simple => 1.0 / self.seen as f64,
            _ => 2.0 / (self.seen as f64 + 1.0),
        };
        self.value += (value - self.value) * weight;
        self.value
    }
}

/// An average, the average of that, and the average of that.
struct Cascade([Average; 3]);

impl Cascade {
    /// With a simple warm-up, a stage passes values through until the one before has seen its period.
    fn add(&mut self, mut value: f64) -> [f64; 3] {
        let mut is_fed = true;
        self.0.each_mut().map(|stage| {
            if is_fed {
                value = stage.add(value);
                is_fed = stage.warmup != Warmup::Simple || stage.seen >= stage.period;
            }
            value
        })
    }
}

/// Wilder's averages of the rises and of the falls. The first value counts as a move from zero.
struct Moves {
    rises: Average,
    falls: Average,
    last: f64,
}

impl Moves {
    fn new(period: usize, warmup: Warmup) -> Self {
        let average = Average::new(period.saturating_add(1), 1.0 / period as f64, warmup);
        Self { rises: average, falls: average, last: 0.0 }
    }

    fn add(&mut self, value: f64) -> (f64, f64) {
        let change = value - std::mem::replace(&mut self.last, value);
        (self.rises.add(change.max(0.0)), self.falls.add((-change).max(0.0)))
    }
}

/// The latest `period` moves.
struct Recent {
    period: usize,
    values: VecDeque<f64>,
    rises: f64,
    falls: f64,
}

impl Recent {
    fn add(&mut self, value: f64) {
        if let Some(&last) = self.values.back() {
            self.count(value - last, 1.0);
        }
        self.values.push_back(value);
        if self.values.len() - 1 > self.period {
            self.count(self.values[1] - self.values[0], -1.0);
            self.values.pop_front();
        }
    }

    fn count(&mut self, change: f64, sign: f64) {
        self.rises += sign * change.max(0.0);
        self.falls += sign * (-change).max(0.0);
    }

    fn distance(&self) -> f64 {
        self.rises + self.falls
    }

    /// The net move as a share of the distance travelled. Values before the first count as zero.
    fn efficiency_after(&mut self, value: f64) -> f64 {
        self.add(value);
        let (origin, approach) = if self.values.len() > self.period {
            (self.values[0], 0.0)
        } else {
            (0.0, self.values[0].abs())
        };
        let (net, distance) = ((value - origin).abs(), self.distance() + approach);
        if net == 0.0 || distance == 0.0 { 0.0 } else { net / distance }
    }
}
