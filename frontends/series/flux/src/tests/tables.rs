//! Table functions that the conformance cases do not reach.

use super::*;

const READ: &str = r#"from(bucket: "b") |> range(start: 0, stop: 60)"#;
const LINES: &str = "m,host=a v=1 0\nm,host=a v=3 20\nm,host=a v=9 40\nm,host=b v=2 20\nm,host=b v=4 30\nn,site=x w=5i 10";

fn show(script: &str, columns: &str) -> String {
    let script = script
        .replace("M |>", "READ |> filter(fn: (r) => r._measurement == \"m\") |>")
        .replace("READ", READ);
    Fixture::new(LINES).show(&script, columns).replace("1970-01-01T00:", "")
}

#[test]
fn outer_joins_keep_rows_without_a_partner() {
    let script = |method| {
        format!(
            r#"import "join"
        side = (host) => M |> filter(fn: (r) => r.host == host) |> group()
        join.time(left: side(host: "a"), right: side(host: "b"), method: "{method}", as: (l, r) => ({{a: l._value, b: r._value}}))"#
        )
    };
    assert_eq!(show(&script("inner"), "a b"), "3 2");
    assert_eq!(show(&script("left"), "a b"), "1 , 3 2, 9 ");
    assert_eq!(show(&script("full"), "a b"), "1 , 3 2,  4, 9 ");
}

#[test]
fn a_custom_aggregate_runs_in_each_window() {
    let script = "M |> aggregateWindow(every: 30s, fn: (column, tables=<-) => tables |> top(n: 1))";
    assert_eq!(show(script, "_time _value"), "00:30Z 3, 01:00Z 9 | 00:30Z 2, 01:00Z 4");
}

#[test]
fn first_and_last_of_a_group_go_by_time() {
    assert_eq!(show("M |> group() |> last()", "host _value"), "a 9");
}

#[test]
fn moving_averages_and_rates() {
    assert_eq!(show("M |> movingAverage(n: 2)", "_value"), "2, 6 | 3");
    assert_eq!(show("M |> kaufmansER(n: 2)", "_value"), "1");
    assert_eq!(
        show(
            "import \"experimental/aggregate\" M |> aggregate.rate(every: 1m, unit: 10s)",
            "_value"
        ),
        "4"
    );
    assert_eq!(
        show("import \"interpolate\" M |> interpolate.linear(every: 10s)", "_value"),
        "1, 2, 3, 6, 9 | 2, 4"
    );
}

#[test]
fn a_forecast_continues_a_steady_rise() {
    let lines: String = (0..12).map(|step| format!("m v={} {}\n", 10 + step, step * 5)).collect();
    let forecast = Fixture::new(&lines)
        .show(&format!("{READ} |> holtWinters(n: 1, interval: 5s)"), "_time _value");
    let (time, value) = forecast.split_once(' ').unwrap();
    assert_eq!(time, "1970-01-01T00:01:00Z");
    assert!((value.parse::<f64>().unwrap() - 22.0).abs() < 0.5, "{value}");
}

#[test]
fn a_repeated_hour_belongs_to_the_window_open_when_clocks_go_back() {
    // 2023-11-05 at 01:50 summer time and 01:10 winter time.
    let fixture = Fixture::new("m v=1 1699163400\nm v=2 1699164600");
    let script = r#"import "timezone" option location = timezone.location(name: "America/New_York")
        from(bucket: "b") |> range(start: 0) |> window(every: 15m) |> sum()"#;
    assert_eq!(
        fixture.show(script, "_start _stop _value"),
        "2023-11-05T05:45:00Z 2023-11-05T07:00:00Z 3"
    );
}

#[test]
fn schema_functions_respect_range_and_predicate() {
    let list = |call: &str| {
        show(&format!("import \"influxdata/influxdb/schema\" schema.{call}"), "_value")
    };
    assert_eq!(list("measurements(bucket: \"b\", start: 0)"), "m, n");
    assert_eq!(list("measurements(bucket: \"b\")"), "");
    assert_eq!(list("tagValues(bucket: \"b\", tag: \"host\", start: 35)"), "a");
    assert_eq!(
        list(
            "tagValues(bucket: \"b\", tag: \"host\", start: 0, predicate: (r) => r._value == 4.0)"
        ),
        "b"
    );
    assert_eq!(
        list("measurementTagKeys(bucket: \"b\", measurement: \"n\", start: 0)"),
        "_start, _stop, _field, _measurement, site"
    );
    assert_eq!(list("fieldKeys(bucket: \"b\", start: 0, predicate: (r) => exists r.site)"), "w");
}

#[test]
fn to_writes_once_and_only_if_the_script_succeeds() {
    let fixture = Fixture::new(LINES);
    let copy = format!(
        r#"copy = {READ} |> max() |> set(key: "_measurement", value: "peak") |> to(bucket: "b")"#
    );
    let peaks = || {
        fixture.show(
            &format!(r#"{READ} |> filter(fn: (r) => r._measurement == "peak")"#),
            "host site _value",
        )
    };
    fixture.error(&format!("{copy} copy |> map(fn: (r) => die(msg: \"stop\"))"));
    assert_eq!(peaks(), "");
    assert_eq!(fixture.show(&copy, "_value"), "");
    assert_eq!(peaks(), "a ? 9 | b ? 4 | ? x 5");
}

#[test]
fn csv_is_read_back_as_it_was_written() {
    let fixture = Fixture::new("m,k=a\\,b s=\"say \\\"hi\\\"\nok\",n=1u 1");
    let dialect = crate::Dialect {
        annotations: ["datatype", "group", "default"].map(String::from).into(),
        ..Default::default()
    };
    let mut csv = crate::CsvWriter::new(Vec::new(), dialect);
    crate::run(&fixture.store, &fixture.organization, READ, &Options::default(), &mut |output| {
        csv.write(&output)
    })
    .unwrap();
    let text = crate::syntax::quote(str::from_utf8(&csv.finish().unwrap()).unwrap());
    assert_eq!(
        fixture.show(&format!("import \"csv\" csv.from(csv: {text})"), "k _value"),
        "a,b 1 | a,b say \"hi\"\nok"
    );
}
