//! The `url` feature.

use crate::{assert_exact, assert_exact_at_every_length, charged_and_real};
use url::{Host, Url};

#[test]
fn a_url_that_was_parsed_as_it_stands() {
    assert_exact_at_every_length(|length| {
        Url::parse(&format!("https://a.example/{}?q#f", "x".repeat(length))).unwrap()
    });
}

#[test]
fn spare_capacity_is_hidden_and_a_clone_has_none() {
    // The parser adds a slash, which doubles the buffer.
    let rewritten = || Url::parse("https://www.some-site.example").unwrap();
    assert_eq!(charged_and_real(rewritten), (32, 64));
    assert_exact(|| rewritten().clone());
}

#[test]
fn hosts_and_origins() {
    for host in ["a.example", "192.0.2.1", "[2001:db8::1]"] {
        assert_exact(|| Host::parse(host).unwrap());
        assert_exact(|| Url::parse(&format!("https://{host}/path")).unwrap().origin());
    }
    assert_exact(|| Url::parse("data:,text").unwrap().origin());
    assert_exact(|| Host::Domain("borrowed.example"));
}
