use serde_json::json;

use super::*;

fn read(text: &str) -> Value {
    let shown =
        |document: Document| json!([document.place.document, document.place.line, document.value]);
    documents(text, Budget::REQUEST)
        .unwrap()
        .into_iter()
        .map(shown)
        .collect()
}

fn fault(text: &str) -> Error {
    documents(text, Budget::REQUEST).err().unwrap()
}

#[test]
fn strings_that_look_like_other_things_survive() {
    let long = "word  ".repeat(40);
    let value = json!({"on": "yes", "mode": "0644", "n": "1e3", "none": "null", "empty": "", "map": {},
        "list": [], "text": " a\n\tb\n\n", "crlf": "a\r\nb", "doc": "x\n---\ny", "long": long, "big": i64::MAX});
    assert_eq!(read(&render(&value).unwrap())[0][2], value);
}

#[test]
fn empty_documents_are_passed_over_and_lines_are_kept() {
    let text = "\u{feff}# note\r\n---\r\n---\r\na: |\r\n  x\r\n  y\r\n--- # note\r\n\r\n\u{feff}b: 'yes'\r\n...\r\n";
    assert_eq!(
        read(text),
        json!([[1, 4, {"a": "x\ny\n"}], [2, 9, {"b": "yes"}]])
    );
    assert_eq!(
        read("{\"a\": 1.0}\n\n{\"b\":\t\"\\ud83d\\ude00\"}"),
        json!([[1, 1, {"a": 1}], [2, 3, {"b": "\u{1f600}"}]])
    );
    assert_eq!(
        read("{a: 1}\n---\n{\"b\": 2}"),
        json!([[1, 1, {"a": 1}], [2, 3, {"b": 2}]])
    );
    assert_eq!(
        read("{\"a\": 1}\n---\nb: 2"),
        json!([[1, 1, {"a": 1}], [2, 3, {"b": 2}]])
    );
}

#[test]
fn words_merges_and_repeated_keys_follow_kubernetes() {
    let text = "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], w: 3}\nd: 1\nd:\n\
        words: [yes, Off, ~, 0644, 0x1f, 1_0, 1e3, 12:30, 2026-01-02, !!str 1, 1.5]\n8080: port\n";
    let value = &read(text)[0][2];
    assert_eq!(value["c"], json!({"x": 1, "z": 1, "w": 3}));
    assert_eq!(
        value["words"],
        json!([
            true,
            false,
            null,
            420,
            31,
            10,
            1000,
            "12:30",
            "2026-01-02",
            "1",
            1.5
        ])
    );
    assert_eq!(json!([value["d"], value["8080"]]), json!([null, "port"]));
}

#[test]
fn a_fault_is_placed_and_not_quoted() {
    for (text, start, cause) in [
        (
            "a: 1\n---\nb: hunter2\n  c: 3\n",
            "document 2, line 4: ",
            "",
        ),
        (
            "a: 1\n---\n---\nb:\n  c: {{ hunter2 }}\n",
            "document 2, line 5: ",
            "unrendered template",
        ),
        ("a: *hunter\n", "document 1, line 1: ", ""),
        ("a: &a [*a]\n", "document 1, line 1: ", ""),
        ("a: !!int hunter2\n", "document 1, line 1: ", ""),
        (
            "{\"a\": 1}\n{\"b\":\n hunter2",
            "document 2, line 3: ",
            "not valid JSON",
        ),
        (
            &format!("a: {}{}", "[".repeat(200), "]".repeat(200)),
            "document 1, line 1: ",
            "",
        ),
    ] {
        let detail = fault(text).detail;
        assert!(
            detail.starts_with(start) && detail.contains(cause) && !detail.contains("hunter2"),
            "{text:.40}: {detail}"
        );
    }
}

#[test]
fn a_no_break_space_is_named_where_it_stands_for_a_space() {
    let fault = |text: &str| {
        crate::manifests::read(text, Budget::REQUEST)
            .err()
            .unwrap()
            .detail
    };
    for (text, start) in [
        (
            "# a note\napiVersion:\u{a0}v1\nkind: ConfigMap\nmetadata: {name: a}\n",
            "document 1, line 2: there is a no-break space (U+00A0) after \"apiVersion:\"",
        ),
        (
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n\u{a0}\u{a0}name: a\n",
            "document 1, line 4: there is a no-break space (U+00A0) in the indentation",
        ),
        (
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name:\u{a0}a\n",
            "document 1, line 4: there is a no-break space (U+00A0) after \"name:\"",
        ),
    ] {
        assert!(fault(text).starts_with(start), "{}", fault(text));
    }
    assert_eq!(
        read("note: |\n  Prix:\u{a0}3\n")[0][2]["note"],
        "Prix:\u{a0}3\n"
    );
}

#[test]
fn every_way_to_multiply_the_input_meets_the_one_budget() {
    let budget = Budget {
        values: 1000,
        bytes: 10_000,
    };
    let aliases = (1..12).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        text + &format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))
    });
    for text in [
        aliases,
        format!("a: &a {}\nb: [{}]", "x".repeat(1000), "*a, ".repeat(20)),
        format!("[{}]", "{a},".repeat(400)),
        "a: 1\n---\n".repeat(400),
        format!("[{}0]", "0,".repeat(1000)),
        r#"{"a": 1}"#.repeat(400),
    ] {
        let error = documents(&text, budget).err().unwrap();
        assert!(
            error.is_too_large && error.detail.contains("1000 values"),
            "{text:.30}: {error}"
        );
    }
    assert_eq!(
        documents(&"a: 1\n---\n".repeat(333), budget).unwrap().len(),
        333
    );
}
