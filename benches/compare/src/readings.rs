//! Time series in the manner of TSBS: 100 hosts that report every ten seconds, as random walks.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;

pub(crate) const HOSTS: usize = 100;
/// 2024-01-01, in seconds.
pub(crate) const START: i64 = 1_704_067_200;
const INTERVAL: i64 = 10;
/// Keeps points off the edges of windows, which InfluxDB and VictoriaMetrics put on opposite sides.
const OFFSET: i64 = 5;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) measurement: &'static str,
    pub(crate) fields: &'static [&'static str],
    tags: &'static [&'static str],
    /// Values are stored as whole numbers of this fraction: 1 gives integers, and 100 two decimals.
    scale: i64,
    /// The standard deviation of one step, in those units.
    step: f64,
}

pub(crate) const CPU: Shape = Shape {
    measurement: "cpu",
    fields: &[
        "user", "system", "idle", "nice", "iowait", "irq", "softirq", "steal", "guest", "spare",
    ],
    tags: &[
        "arch",
        "datacenter",
        "environment",
        "os",
        "rack",
        "region",
        "service",
        "team",
        "version",
    ],
    scale: 1,
    step: 1.0,
};

pub(crate) const SENSOR: Shape = Shape {
    measurement: "sensor",
    fields: &["temp", "humidity", "pressure", "voltage"],
    tags: &["site"],
    scale: 100,
    step: 10.0,
};

/// What a query's values must come to.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Digest {
    pub(crate) count: usize,
    pub(crate) sum: f64,
}

impl Digest {
    pub(crate) fn matches(self, other: Self) -> bool {
        self.count == other.count && (self.sum - other.sum).abs() <= self.sum.abs() * 1e-9
    }
}

/// Each value comes with the numbers of its host and its window. They weigh it, so that a right value
/// in the wrong place does not pass.
impl FromIterator<(usize, i64, f64)> for Digest {
    fn from_iter<I: IntoIterator<Item = (usize, i64, f64)>>(values: I) -> Self {
        values.into_iter().fold(Self::default(), |so_far, (host, window, value)| Self {
            count: so_far.count + 1,
            sum: so_far.sum + value * (1 + host) as f64 * (1 + window) as f64,
        })
    }
}

/// Writes line protocol, and works out the answers meanwhile.
pub(crate) struct Generator {
    shape: Shape,
    random: Rng,
    series: Vec<String>,
    levels: Vec<Vec<f64>>,
    lines: usize,
    /// For each hour and host, the number of lines and the sum of all their fields.
    hours: BTreeMap<(i64, usize), (f64, f64)>,
    /// For each minute of the first hour, the largest value of the first host's first field.
    peaks: BTreeMap<i64, f64>,
}

impl Generator {
    pub(crate) fn new(shape: Shape) -> Self {
        let mut random = Rng::with_seed(1);
        let series = (0..HOSTS).map(|host| {
            let tags = shape.tags.iter().map(|tag| format!(",{tag}={tag}_{}", random.u8(..12)));
            format!("{},host=host_{host}{}", shape.measurement, tags.collect::<String>())
        });
        let series = series.collect();
        let mut level = |_| random.f64() * 100.0 * shape.scale as f64;
        let levels = (0..HOSTS).map(|_| shape.fields.iter().map(&mut level).collect()).collect();
        Self {
            shape,
            random,
            series,
            levels,
            lines: 0,
            hours: BTreeMap::new(),
            peaks: BTreeMap::new(),
        }
    }

    /// The next `count` lines, with times in seconds.
    pub(crate) fn lines(&mut self, count: usize) -> String {
        let mut text = String::new();
        for _ in 0..count {
            let (host, time, values) = self.next_reading();
            text += &self.series[host];
            for (position, (field, value)) in self.shape.fields.iter().zip(values).enumerate() {
                let separator = if position == 0 { ' ' } else { ',' };
                let suffix = if self.shape.scale == 1 { "i" } else { "" };
                let _ = write!(text, "{separator}{field}={value}{suffix}");
            }
            let _ = writeln!(text, " {time}");
        }
        text
    }

    /// A host, a time in seconds, and a value for each field.
    pub(crate) fn next_reading(&mut self) -> (usize, i64, Vec<f64>) {
        let (host, elapsed) = (self.lines % HOSTS, (self.lines / HOSTS) as i64 * INTERVAL + OFFSET);
        self.lines += 1;
        let Shape { scale, step, .. } = self.shape;
        let walk = |level: &mut f64| {
            // Twelve uniform draws add up to nearly a normal one.
            let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
            *level = (*level + normal * step).clamp(0.0, 100.0 * scale as f64);
            level.round() / scale as f64
        };
        let values: Vec<f64> = self.levels[host].iter_mut().map(walk).collect();
        let (lines, sum) = self.hours.entry((elapsed / 3600, host)).or_default();
        (*lines, *sum) = (*lines + 1.0, *sum + values.iter().sum::<f64>());
        if host == 0 && elapsed < 3600 {
            let peak = self.peaks.entry(elapsed / 60).or_default();
            *peak = peak.max(values[0]);
        }
        (host, START + elapsed, values)
    }

    pub(crate) fn values_written(&self) -> usize {
        self.lines * self.shape.fields.len()
    }

    pub(crate) fn hours_written(&self) -> i64 {
        self.hours.last_key_value().map_or(0, |((hour, _), _)| hour + 1)
    }

    pub(crate) fn hourly_means(&self) -> Digest {
        let by_host: Digest = self
            .hours
            .iter()
            .map(|(&(hour, host), (lines, sum))| (host, hour, sum / lines))
            .collect();
        Digest { count: by_host.count * self.shape.fields.len(), ..by_host }
    }

    pub(crate) fn peaks_of_one_host(&self) -> Digest {
        self.peaks.iter().map(|(&minute, &peak)| (0, minute, peak)).collect()
    }
}
