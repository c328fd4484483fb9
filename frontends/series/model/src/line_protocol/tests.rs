use proptest::prelude::*;

use super::*;
use crate::tests::seeded;

fn parse(text: &str) -> Parsed {
    parse_lines(text.as_bytes(), Precision::Nanoseconds)
}

#[test]
fn escapes_are_removed_and_tags_sorted() {
    let batch = parse(r#"my\ m,z=a\,b,a\=k=C:\x my\ f="say \"hi\" \\ \n" 5"#).batch;
    let series = SeriesKey::from_stored(batch.series.name(0));
    assert_eq!(series.measurement(), "my m");
    assert_eq!(series.tags().collect::<Vec<_>>(), [("a=k", r"C:\x"), ("z", "a,b")]);
    assert_eq!(batch.shapes[0].fields, [("my f".to_owned(), FieldType::String)]);
    assert_eq!(&*batch.strings[0], r#"say "hi" \ \n"#);
}

#[test]
fn a_guessed_shape_is_checked_for_measurement_type_and_length() {
    let batch = parse("a v=1\nb v=1\nb v=1i\nb v=1i,w=2\nb v=1i\nb vv=1i\na v=2").batch;
    let shapes: Vec<_> = batch.rows.iter().map(|row| row.shape).collect();
    assert_eq!(shapes, [0, 1, 2, 3, 2, 4, 0]);
}

#[test]
fn bad_lines_are_numbered_and_the_rest_kept() {
    let parsed = parse("# note\r\nm v=\"two\nlines\" 1\r\n\r\nm v= 2\r\nm w=1,v=x\nm w=3 3\r\n");
    let lines: Vec<_> = parsed.errors.iter().map(|error| error.line).collect();
    assert_eq!(lines, [5, 6]);
    assert_eq!(
        parsed.errors[0].to_string(),
        "unable to parse 'm v= 2': missing field value (line 5)"
    );
    assert_eq!(parsed.batch.len(), 2);
    assert_eq!(parsed.batch.cells[1], 3f64.to_bits());
}

#[test]
fn a_line_break_inside_a_string_continues_the_point() {
    assert!(ends_inside_string(br#"m v="one"#, false));
    assert!(ends_inside_string(br#"two \" still"#, true));
    assert!(!ends_inside_string(br#"three" 10"#, true));
    assert!(!ends_inside_string(br#"m,k="x v=1"#, false));
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn decimals_parse_as_the_standard_library_does(text in "-?[0-9]{1,17}(\\.[0-9]{0,17})?") {
        let cells = parse(&format!("m v={text}")).batch.cells;
        prop_assert_eq!(cells, [text.parse::<f64>().unwrap().to_bits()]);
    }

    #[test]
    fn every_row_has_one_cell_for_each_field(text in "(m|v=|[ ,=\\\\\"\n\r#é1i.-]| v=1){0,30}") {
        let batch = parse(&text).batch;
        let fields: usize = batch.rows.iter().map(|row| batch.shapes[row.shape].fields.len()).sum();
        prop_assert_eq!(fields, batch.cells.len());
    }
}

#[test]
fn the_quick_way_to_a_series_key_agrees_with_the_full_one() {
    let parts: [&[u8]; 9] = [b"", b"a", b"b", b"=", b",", b"\\", b"\0", b"\xff", b",time"];
    let mut quick = 0;
    for start in ["", "m", "m,a=é", "m,b=1,"] {
        for number in 0..9_usize.pow(4) {
            let mut raw = start.as_bytes().to_vec();
            (0..4).for_each(|digit| raw.extend(parts[number / 9_usize.pow(digit) % 9]));
            if let Some(key) =
                SeriesKey::plain_text(&raw, &mut Vec::new()).map(SeriesKey::from_stored)
            {
                assert_eq!(Ok(key), series_key(&raw));
                quick += 1;
            }
        }
    }
    assert!(quick > 200, "{quick}");
}
