//! Line protocol in, and window aggregates out, in InfluxQL or in VictoriaMetrics' MetricsQL.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use ureq::Agent;

use crate::readings::{Digest, START, Shape};

#[derive(Clone, Copy)]
pub(crate) enum Dialect {
    InfluxQl,
    MetricsQl,
}

pub(crate) struct Client {
    agent: Agent,
    origin: String,
    dialect: Dialect,
}

impl Client {
    pub(crate) fn connect(port: u16, dialect: Dialect) -> Result<Self> {
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let client = Self { agent, origin: format!("http://127.0.0.1:{port}"), dialect };
        client.post("/ping", &[], "").map(|_| client)
    }

    pub(crate) fn post(&self, path: &str, query: &[(&str, &str)], body: &str) -> Result<Vec<u8>> {
        let url = format!("{}{path}", self.origin);
        let mut response = match path {
            "/ping" => self.agent.get(url).call()?,
            _ => self.agent.post(url).query_pairs(query.iter().copied()).send(body)?,
        };
        let reply = response.body_mut().with_config().limit(u64::MAX).read_to_vec()?;
        ensure!(
            response.status().is_success(),
            "{}: {}",
            response.status(),
            String::from_utf8_lossy(&reply)
        );
        Ok(reply)
    }

    pub(crate) fn create(&self) -> Result<()> {
        match self.dialect {
            Dialect::InfluxQl => self.influxql("CREATE DATABASE bench", 1).map(drop),
            Dialect::MetricsQl => Ok(()),
        }
    }

    pub(crate) fn write(&self, lines: &str) -> Result<()> {
        self.post("/write", &[("db", "bench"), ("precision", "s")], lines).map(drop)
    }

    /// How many values a field has in all. It needs InfluxQL.
    pub(crate) fn count(&self, measurement: &str, field: &str) -> Result<u64> {
        let text = format!("SELECT count({field}) FROM {measurement}");
        let reply = self.post("/query", &[("db", "bench"), ("q", &text)], "")?;
        let reply: serde_json::Value = serde_json::from_slice(&reply)?;
        let count = reply.pointer("/results/0/series/0/values/0/1").and_then(|it| it.as_u64());
        count.with_context(|| format!("no count in {reply}"))
    }

    /// The mean of every field of every host, for each hour.
    pub(crate) fn hourly_means(
        &self,
        Shape { measurement, .. }: Shape,
        hours: i64,
    ) -> Result<Digest> {
        let end = START + hours * 3600;
        match self.dialect {
            Dialect::InfluxQl => self.influxql(&format!(
                "SELECT mean(*) FROM {measurement} WHERE time >= {START}s AND time < {end}s GROUP BY time(1h), host"
            ), 3600),
            Dialect::MetricsQl => {
                self.metricsql(&format!(r#"avg_over_time({{__name__=~"{measurement}_.+"}}[1h])"#), 3600, end)
            }
        }
    }

    /// The maximum of one field of one host, for each minute of the first hour.
    pub(crate) fn peaks_of_one_host(
        &self,
        Shape { measurement, fields, .. }: Shape,
    ) -> Result<Digest> {
        let (field, end) = (fields[0], START + 3600);
        match self.dialect {
            Dialect::InfluxQl => self.influxql(&format!(
                r#"SELECT max("{field}") FROM {measurement} WHERE host = 'host_0' AND time >= {START}s AND time < {end}s GROUP BY time(1m)"#
            ), 60),
            Dialect::MetricsQl => {
                self.metricsql(&format!(r#"max_over_time({measurement}_{field}{{host="host_0"}}[1m])"#), 60, end)
            }
        }
    }

    /// The mean temperature at each of the fleet's sites, for each hour.
    pub(crate) fn means_by_site(&self, hours: i64) -> Result<Digest> {
        // Every device has as many readings, so the mean of their means is the site's.
        self.mean_temperatures("site", "avg(avg_over_time(fleet_temp[1h])) by (site)", hours)
    }

    /// The same for each device.
    pub(crate) fn means_by_device(&self, hours: i64) -> Result<Digest> {
        self.mean_temperatures("device", "avg_over_time(fleet_temp[1h])", hours)
    }

    fn mean_temperatures(&self, tag: &str, metricsql: &str, hours: i64) -> Result<Digest> {
        let end = START + hours * 3600;
        match self.dialect {
            Dialect::InfluxQl => self.influxql(&format!(
                "SELECT mean(temp) FROM fleet WHERE time >= {START}s AND time < {end}s GROUP BY time(1h), {tag}"
            ), 3600),
            Dialect::MetricsQl => self.metricsql(metricsql, 3600, end),
        }
    }

    /// Of all devices and times. In place of InfluxQL it asks in Flux.
    pub(crate) fn highest_temperature(&self, hours: i64) -> Result<f64> {
        let (span, end) = (hours * 3600, START + hours * 3600);
        if let Dialect::MetricsQl = self.dialect {
            return Ok(self
                .metricsql(&format!("max(max_over_time(fleet_temp[{hours}h]))"), span, end)?
                .sum);
        }
        let script = format!(
            r#"from(bucket: "bench") |> range(start: {START}, stop: {end}) |> filter(fn: (r) => r._field == "temp")
                |> group() |> top(n: 1) |> keep(columns: ["_value"])"#
        );
        let request = self.agent.post(format!("{}/api/v2/query", self.origin));
        let reply = request
            .content_type("application/vnd.flux")
            .send(script)?
            .body_mut()
            .read_to_string()?;
        reply.trim_end().rsplit(',').next().unwrap_or_default().parse().context(reply.clone())
    }

    /// How many names of devices come back when at most `limit` are asked for.
    pub(crate) fn count_device_names(&self, limit: usize, hours: i64) -> Result<usize> {
        let [start, end, limit] =
            [START, START + hours * 3600, limit as i64].map(|it| it.to_string());
        let (reply, names) = match self.dialect {
            Dialect::InfluxQl => {
                let text = format!("SHOW TAG VALUES WITH KEY = device LIMIT {limit}");
                (
                    self.post("/query", &[("db", "bench"), ("q", &text)], "")?,
                    "/results/0/series/0/values",
                )
            }
            Dialect::MetricsQl => {
                let query = [("start", &*start), ("end", &end), ("limit", &limit)];
                (self.post("/api/v1/label/device/values", &query, "")?, "/data")
            }
        };
        let reply: serde_json::Value = serde_json::from_slice(&reply)?;
        Ok(reply.pointer(names).and_then(|it| it.as_array()).map_or(0, Vec::len))
    }

    /// The last temperature of each of the fleet's devices.
    pub(crate) fn last_values(&self, hours: i64) -> Result<Digest> {
        let span = hours * 3600;
        match self.dialect {
            Dialect::InfluxQl => {
                self.influxql("SELECT last(temp) FROM fleet GROUP BY device", span)
            }
            Dialect::MetricsQl => {
                self.metricsql(&format!("last_over_time(fleet_temp[{hours}h])"), span, START + span)
            }
        }
    }

    fn influxql(&self, text: &str, step: i64) -> Result<Digest> {
        Ok(self.influxql_values(text, step)?.into_iter().collect())
    }

    /// The host, the window and the value of each cell.
    pub(crate) fn influxql_values(&self, text: &str, step: i64) -> Result<Vec<(usize, i64, f64)>> {
        #[derive(Deserialize)]
        struct Reply {
            results: [Statement; 1],
        }
        #[derive(Deserialize)]
        struct Statement {
            error: Option<String>,
            #[serde(default)]
            series: Vec<Series<Vec<Option<f64>>>>,
        }
        let reply = self.post("/query", &[("db", "bench"), ("epoch", "s"), ("q", text)], "")?;
        let Reply { results: [Statement { error, series }] } = serde_json::from_slice(&reply)?;
        ensure!(error.is_none(), "{}", error.unwrap_or_default());
        let mut values = Vec::new();
        for series in series {
            let host = series.tags.host()?;
            for row in series.values {
                let mut cells = row.into_iter();
                let window = (cells.next().flatten().unwrap_or_default() as i64 - START) / step;
                values.extend(cells.flatten().map(|value| (host, window, value)));
            }
        }
        Ok(values)
    }

    /// A window there is named by its end.
    fn metricsql(&self, text: &str, step: i64, end: i64) -> Result<Digest> {
        #[derive(Deserialize)]
        struct Reply {
            data: Matrix,
        }
        #[derive(Deserialize)]
        struct Matrix {
            result: Vec<Series<(f64, String)>>,
        }
        let window = |end: f64| (end as i64 - START) / step - 1;
        let [start, end, step] = [START + step, end, step].map(|number| number.to_string());
        let query =
            [("query", text), ("start", &start), ("end", &end), ("step", &step), ("nocache", "1")];
        let Reply { data } =
            serde_json::from_slice(&self.post("/api/v1/query_range", &query, "")?)?;
        let values = data.result.iter().flat_map(|series| {
            series
                .values
                .iter()
                .map(|(end, value)| Ok((series.tags.host()?, window(*end), value.parse()?)))
        });
        values.collect()
    }
}

#[derive(Deserialize)]
struct Series<Row> {
    #[serde(default, alias = "metric")]
    tags: Tags,
    values: Vec<Row>,
}

#[derive(Deserialize, Default)]
struct Tags {
    #[serde(alias = "device")]
    host: Option<String>,
    site: Option<String>,
}

impl Tags {
    /// The number of the host, or else of the site. An answer about the first host alone need not name it.
    fn host(&self) -> Result<usize> {
        let Some(name) = self.host.as_ref().or(self.site.as_ref()) else { return Ok(0) };
        Ok(name.trim_start_matches(|letter: char| !letter.is_ascii_digit()).parse()?)
    }
}
