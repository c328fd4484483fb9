//! Expressions, statements and the packages of scalar functions.

use serde_json::json;

use super::*;
use crate::TaskOptions;

const IMPORTS: &str = r#"import "array" import "date" import "dict" import "json" import "math" import "regexp"
import "strings" import "timezone" import "types" import bounds "experimental/date/boundaries" import parser "experimental/json"
"#;

/// Each line of `cases` is statements ending in an assignment to `x`, then `~>` and how `x` displays.
fn check(cases: &str) {
    let fixture = Fixture::new("");
    for (statements, expected) in cases.lines().filter_map(|line| line.split_once(" ~> ")) {
        let script = format!("{IMPORTS}{statements}\narray.from(rows: [{{x: display(v: x)}}])");
        assert_eq!(fixture.show(&script, "x"), expected, "{statements}");
    }
}

#[test]
fn expressions_evaluate() {
    check(
        r#"
        x = 1 + 2 * 3 - 8 / 3 % 2 ~> 7
        x = 2.0 ^ 3.0 * -.5 ~> -4
        x = 1 < 1.5 and not 2 == 3 or false ~> true
        x = if 1 > 2 then "a" else if 2 > 1 then "b" else "c" ~> b
        n = 2 x = "${n} of ${"a${n}"}: \"\x41\" \${n} ${1h30m}" ~> 2 of a2: "A" ${n} 1h30m
        x = "a/b" =~ /^a\/\w$/ and "{x}" =~ /^{x}$/ and 8 / 4 / 2 == 1 ~> true
        r = {a: 1, "b c": 2} x = {r with a: r["b c"], d: [1, 2][1]} ~> {a: 2, b c: 2, d: 2}
        r = {a: 1} x = [exists r.b, r.b == 1 or true, r.b == 1 and false] ~> [false, true, false]
        add = (a, b=10) => a + b  a = 1 x = add(a) + add(a: 1, b: 2) ~> 14
        twice = (v=<-, f) => { y = f(v) return f(v: y) } x = 3 |> twice(f: (v) => v * v) ~> 81
        make = (n) => (m) => () => n - m x = make(n: 5)(m: 2)() ~> 3
        d = ["a": 1] x = dict.insert(dict: d, key: "b", value: dict.get(dict: d, key: "z", default: 7)) ~> [a: 1, b: 7]
        x = [1, 2, 3] |> array.map(fn: (x) => x * 2) |> array.filter(fn: (x) => x > 2) ~> [4, 6]
        x = [int(v: "12"), int(v: -1.9), int(v: 1m), int(v: true)] ~> [12, -1, 60000000000, 1]
        x = types.isType(v: 1.0, type: "float") and not types.isNumeric(v: "1") ~> true
        x = string(v: json.encode(v: {b: [1.0, 2.5], a: 1h})) ~> {"a":"1h","b":[1,2.5]}
        x = parser.parse(data: bytes(v: "{\"a\": [true]}")).a ~> [true]
        x = strings.splitN(v: "a,b,c", t: ",", i: 2) ~> [a, b,c]
        x = strings.title(v: strings.substring(v: "größe two", start: 2, end: 99)) ~> Öße Two
        x = regexp.replaceAllString(r: /(\d+)/, v: "a12b", t: "<$1>") ~> a<12>b
        x = math.round(x: math.erfinv(x: math.erf(x: 1.25)) * 1000.0) ~> 1250
    "#,
    );
}

#[test]
fn calendars_and_zones_apply() {
    check(
        r#"
        x = date.add(d: 1mo, to: 2024-01-31) ~> 2024-02-29T00:00:00.000000000Z
        x = date.sub(d: 1y2mo, from: 2024-03-01T01:00:00+01:00) ~> 2023-01-01T00:00:00.000000000Z
        x = duration(v: "90m") == 1h30m and string(v: -14mo8d) == "-1y2mo1w1d" ~> true
        option now = () => 2020-02-03T04:05:06Z x = today() ~> 2020-02-03T00:00:00.000000000Z
        option location = timezone.location(name: "America/New_York") x = today() ~> 2024-03-10T05:00:00.000000000Z
        option location = timezone.location(name: "America/New_York") x = date.add(d: 1d, to: today()) ~> 2024-03-11T04:00:00.000000000Z
        x = date.hour(t: now(), location: timezone.fixed(offset: -90m)) ~> 10
        x = [date.week(t: 2021-01-01), date.quarter(t: -3mo), date.weekDay(t: now())] ~> [53, 4, 0]
        x = bounds.week().start ~> 2024-03-04T00:00:00.000000000Z
    "#,
    );
}

#[test]
fn errors_say_what_and_where() {
    let fixture = Fixture::new("m v=1i 1");
    for (script, message) in [
        ("x = 1\ny = (2 +", "error @2:9: expected an expression, found the end of the script"),
        ("x = 1\n  x = 2", "error @2:3: variable \"x\" reassigned"),
        ("f = () => nope", "error @1:11: undefined identifier nope"),
        ("x = \"é\" + 1", "error @1:9: type conflict: unsupported binary expression string + int"),
        ("x = 1 / 0", "error @1:7: cannot divide by zero"),
        (
            "from(bucket: \"b\")\n|> limit(m: 1)",
            "error @2:4: found unexpected argument m in the call of limit()",
        ),
        ("from(bucket: \"c\")", "error @1:1: bucket \"c\" not found"),
        (
            "from(bucket: \"b\") |> range(start: 0)\n|> map(fn: (r) => ({r with v: r._value * 1.5}))",
            "error @2:40: type conflict: unsupported binary expression int * float",
        ),
        (
            "import \"http\"\nhttp.post(url: \"\")",
            "error @2:1: http.post(), which reaches the network or files, is not supported",
        ),
        (
            "import \"csv\"\ncsv.from(file: \"a\")",
            "error @2:1: csv.from(file:), which reaches files, is not supported",
        ),
        (
            "from(bucket: \"b\", host: \"h\")",
            "error @1:1: from(host:), which reaches the network, is not supported",
        ),
        (
            "import \"experimental/geo\"",
            "error @1:1: the package \"experimental/geo\" is not supported",
        ),
    ] {
        assert_eq!(fixture.error(script), message);
    }
    assert!(fixture.error("from(bucket: \"b\") |> sum()").contains("unbounded read"));
    assert!(
        fixture
            .error("a = from(bucket: \"b\") |> range(start: 0) a |> min() a |> max()")
            .contains("more than one result")
    );
}

#[test]
fn text_in_parameters_stays_text() {
    let text = "\" ${die(msg: \"ran\")} \\";
    let assignment = json!({"id": {"name": "a"}, "init": {"type": "StringLiteral", "value": text}});
    let external = json!({"body": [{"type": "OptionStatement", "assignment": assignment}]});
    let options = Options::default().external(external).params(json!({"b": text}));
    let tables = Fixture::new("")
        .run("import \"array\" array.from(rows: [{x: a + params.b}])", &options)
        .unwrap();
    assert_eq!(tables[0].columns[0].get(0).to_string(), text.repeat(2));
}

#[test]
fn a_task_option_is_read_and_rewritten() {
    let Fixture { store, organization } = Fixture::new("");
    let script = "// é\noption task = {name: \"a}\", every: 90m}\nbuckets()";
    assert_eq!(TaskOptions::of(&store, &organization, script).unwrap().every.unwrap(), "1h30m");
    let rewritten = TaskOptions::rewrite(script, "b", None, Some("@daily"), Some("60s")).unwrap();
    assert_eq!(
        rewritten,
        "// é\noption task = {name: \"b\", cron: \"@daily\", offset: 1m}\nbuckets()"
    );
}
