//! The `http` feature. Text is cloned, as that allocates the reference count that it is always charged.

use crate::{assert_exact, assert_exact_at_every_length, charged_and_real, text};
use http::header::{CONTENT_TYPE, SET_COOKIE};
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use std::fmt::Debug;
use std::str::FromStr;

fn parsed<T: FromStr<Err: Debug> + Clone>(text: &str) -> T {
    text.parse::<T>().unwrap().clone()
}

fn headers(names: usize, cookies: usize) -> HeaderMap {
    let mut map = HeaderMap::new();
    for n in 0..names {
        map.insert(parsed::<HeaderName>(&format!("x-{n}")), parsed(&text(n)));
    }
    for n in 0..cookies {
        map.append(SET_COOKIE, parsed(&text(n)));
    }
    map
}

#[test]
fn methods_statuses_and_versions() {
    assert_exact(|| (Method::GET, StatusCode::OK, Version::HTTP_2));
    assert_exact_at_every_length(|length| parsed::<Method>(&"M".repeat(length + 1)));
}

#[test]
fn only_a_custom_name_is_charged() {
    assert_eq!(charged_and_real(|| (CONTENT_TYPE, parsed::<HeaderName>("ETag"))), (0, 0));
    assert_exact_at_every_length(|length| parsed::<HeaderName>(&"x".repeat(length + 1)));
}

#[test]
fn values() {
    assert_exact_at_every_length(|length| parsed::<HeaderValue>(&"x".repeat(length)));
    assert_eq!(charged_and_real(|| HeaderValue::from_static("text/html; charset=utf-8")), (32 + 32, 0));
}

#[test]
fn maps() {
    assert_exact_at_every_length(HeaderMap::<HeaderValue>::with_capacity);
    assert_exact_at_every_length(|length| headers(length.min(4097), 0));
    assert_exact_at_every_length(|length| headers(3, length));
    assert_exact_at_every_length(|length| {
        let mut map = HeaderMap::<u8>::default();
        for _ in 0..length {
            map.append(SET_COOKIE, 0);
        }
        map
    });
}

#[test]
fn a_cloned_map_is_charged_for_spare_entries() {
    for names in 1..50 {
        let (charged, real) = charged_and_real(|| headers(names, 0).clone());
        assert!((real..=4 * real).contains(&charged), "{names}: charged {charged} for {real}");
    }
}

#[test]
fn parsed_uris() {
    for uri in ["/", "*", "a.example:443", "http://a.example", "https://a.example/", "http://a.example?q"] {
        assert_exact(|| parsed::<Uri>(uri));
    }
    for start in ["/p", "http://a.example/", "https://user@a.example:8443/?", "redis://a.example/"] {
        (0..70).for_each(|length| assert_exact(|| parsed::<Uri>(&format!("{start}{}", "x".repeat(length)))));
    }
}

#[test]
fn uris_from_parts() {
    for scheme in ["http", "https", "redis"] {
        let parts = || {
            let mut parts = http::uri::Parts::default();
            parts.scheme = Some(parsed::<Scheme>(scheme));
            parts.authority = Some(parsed::<Authority>("some.site.example"));
            parts.path_and_query = Some(parsed::<PathAndQuery>("/some/path?and=a-query"));
            parts
        };
        assert_exact(parts);
        assert_exact(|| Uri::from_parts(parts()).unwrap());
    }
}

#[test]
fn requests_and_responses() {
    let request = || {
        let uri = parsed::<Uri>("https://a.example/path");
        let mut request = Request::builder().method("A-VERY-LONG-METHOD").uri(uri).extension(()).body(text(1)).unwrap();
        *request.headers_mut() = headers(5, 2);
        request
    };
    let response = || {
        let mut response = Response::builder().extension(()).body(text(1)).unwrap();
        *response.headers_mut() = headers(5, 2);
        response
    };
    assert_exact(request);
    assert_exact(|| request().into_parts());
    assert_exact(response);
    assert_exact(|| response().into_parts());
    assert_exact(|| Response::new(()));
}

#[test]
fn an_extensions_value_is_hidden() {
    let (charged, real) = charged_and_real(|| Response::builder().extension([0u8; 1024]).body(()).unwrap());
    assert_eq!(real - charged, 1024);
}
