//! CacheLib's key-value traces.

use crate::support::*;

#[test]
fn each_published_layout_is_the_same_as_its_requests_written_out() {
    let op = |number| ["GET", "GET_LEASE", "SET", "GET", "SET_LEASE", "GET", "DELETE"][number as usize % 7];
    let (count, key_size) = (|number| 1 + number % 3, |key| 20 + key as usize % 50);
    for header in [
        "key,op,size,op_count,key_size",
        "key,op,size,op_count,key_size,ttl",
        "op_time,key,key_size,op,op_count,size,cache_hits,ttl",
        "op_time,key,key_size,op,op_count,size,cache_hits,ttl,usecase,sub_usecase",
    ] {
        let published = requests(|number, key, size| {
            let cell = |name| match name {
                "op_time" => (600_000_000 + number).to_string(),
                "key" => format!("{key:x}"),
                "key_size" => key_size(key).to_string(),
                "op" => op(number).to_owned(),
                "op_count" => count(number).to_string(),
                "size" => size.to_string(),
                "ttl" => "9".to_owned(),
                _ => "1".to_owned(),
            };
            header.split(',').map(cell).collect::<Vec<_>>().join(",")
        });
        let written_out = requests(|number, key, size| {
            let (op, width) = (op(number).trim_end_matches("_LEASE"), key_size(key));
            format!("{number},{op},{key:0width$},{size},9\n").repeat(count(number) as usize)
        });
        let names = if header.contains("op_time") { "time,op,key,size,ttl" } else { "line,op,key,size,ttl" };
        let names = if header.contains("ttl") { names } else { "line,op,key,size,other" };
        let expected = outcome("", format!("{names}\n{written_out}"));
        assert_eq!(outcome("", format!("{header}\n{published}")), expected, "{header}");
    }
}

#[test]
fn a_get_of_size_zero_found_nothing_and_stores_nothing() {
    for (rows, expected) in
        [("1,GET,0,3,40\n", [0, 3]), ("1,GET,0,2,40\n1,SET,9,1,40\n1,GET,9,4,40\n", [4, 2]), ("1,GET,9,3,40\n", [2, 1])]
    {
        assert_eq!(hits_and_misses("", format!("key,op,size,op_count,key_size\n{rows}")), expected, "{rows}");
    }
}

#[test]
fn an_absurd_count_or_key_size_is_refused() {
    let row = |count, key_size| format!("key,op,size,op_count,key_size\n1,GET,9,{count},{key_size}\n");
    assert_has(refusal("", row("4000000000", "40")), "line 2: the op_count 4,000,000,000 is above 1,000,000");
    assert_has(refusal("", row("1.5", "40")), r#"line 2: the op_count "1.5""#);
    assert_has(refusal("", row("1", "4000000000")), "is above 1mb");
}

#[test]
fn without_op_count_its_other_columns_are_not_used() {
    assert_has(notes("", "key,key_size,op_time\na,40,fast\n"), r#"columns not used: "key_size", "op_time""#);
}
