//! `#[derive(HeapSize)]`. Its errors are tested in its own crate.

use crate::{assert_exact, assert_exact_at_every_length, charged_and_real, text};
use plimsoll::{Cache, HeapSize, Sizer};
use std::collections::HashMap;
use std::hash::RandomState;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

/// Has no `HeapSize`.
struct Foreign(Vec<u8>);

impl Foreign {
    fn measure(&self, sizer: &mut Sizer) {
        sizer.allocation(self.0.capacity());
    }
}

#[test]
fn structs() {
    #[derive(HeapSize)]
    struct Named {
        r#type: String,
        sizer: Vec<Pair>,
        unit: Unit,
    }
    #[derive(HeapSize)]
    struct Pair(u8, String);
    #[derive(HeapSize)]
    struct Unit;
    assert_exact_at_every_length(|length| Named {
        r#type: text(length),
        sizer: (0..length).map(|n| Pair(0, text(n))).collect(),
        unit: Unit,
    });
}

#[test]
fn enums() {
    #[derive(HeapSize)]
    enum Never {}
    #[derive(HeapSize)]
    enum Shape {
        Unit,
        Tuple(String, Box<u64>),
        Named { first: Option<Never>, second: String },
    }
    assert_exact(|| [Shape::Unit, Shape::Tuple(text(1), Box::new(1)), Shape::Named { first: None, second: text(40) }]);
}

#[test]
fn skip_and_with() {
    fn first<T: HeapSize, U>(pair: &(T, U), sizer: &mut Sizer) {
        pair.0.heap_size(sizer);
    }
    #[derive(HeapSize)]
    struct Mixed<T>(
        #[heap_size(skip)]
        #[expect(dead_code)]
        Foreign,
        #[heap_size(with = Foreign::measure)] Foreign,
        #[heap_size(with = first::<String, _>)] (String, T),
        String,
    );
    let (charged, real) = charged_and_real(|| {
        Mixed(Foreign(vec![0; 4096]), Foreign(vec![0; 100]), (text(1), Foreign(Vec::new())), text(2))
    });
    assert_eq!(charged + 4096, real);
}

#[test]
fn only_parameters_that_are_measured_need_heap_size() {
    trait Source {
        type Item;
    }
    impl Source for Foreign {
        type Item = String;
    }
    #[derive(HeapSize)]
    struct Generic<'a, T, F: Source, S, const N: usize = 2>
    where
        T: Clone,
    {
        items: [T; N],
        short: F::Item,
        long: Vec<<F as Source>::Item>,
        borrowed: &'a F,
        marker: PhantomData<F>,
        parent: Weak<F>,
        map: HashMap<u8, T, S>,
    }
    let foreign = Foreign(vec![0; 100]);
    assert_exact(|| Generic::<_, _, RandomState> {
        items: [text(1), text(2)],
        short: text(3),
        long: vec![text(4)],
        borrowed: &foreign,
        marker: PhantomData,
        parent: Weak::new(),
        map: HashMap::from([(1, text(5))]),
    });
}

#[test]
fn an_unsized_tail() {
    #[derive(HeapSize)]
    struct Tagged<T: ?Sized>(u8, T);
    assert_exact(|| Box::new(Tagged(1, [text(1), text(2)])) as Box<Tagged<[String]>>);
}

#[test]
fn recursive_types() {
    #[derive(HeapSize)]
    enum Tree<T> {
        Leaf(T),
        Pair(Box<Self>, Arc<Tree<T>>),
        Many(Forest<T>),
    }
    #[derive(HeapSize)]
    struct Forest<T>(Vec<Tree<T>>);
    fn grow(depth: usize) -> Tree<String> {
        match depth {
            0 => Tree::Leaf(text(1)),
            1 | 3 => Tree::Many(Forest(vec![grow(depth - 1), grow(0)])),
            _ => Tree::Pair(Box::new(grow(depth - 1)), Arc::new(grow(depth - 2))),
        }
    }
    assert_exact(|| grow(8));
}

#[test]
fn a_type_that_a_macro_writes() {
    macro_rules! wrapper {
        ($name:ident<$parameter:ident>, $field:ident: $kind:ty, $measure:path) => {
            #[derive(HeapSize)]
            struct $name<$parameter> {
                $field: $kind,
                #[heap_size(with = $measure)]
                foreign: Foreign,
            }
        };
    }
    wrapper!(Wrapper<T>, inner: Vec<T>, Foreign::measure);
    assert_exact(|| Wrapper { inner: vec![text(1)], foreign: Foreign(vec![0; 9]) });
}

#[test]
fn a_cache_charges_what_the_derive_reports() {
    #[derive(HeapSize)]
    struct Page(Vec<u8>);
    let cache = Cache::builder().shards(1).build().unwrap();
    let used_with = |bytes| {
        cache.insert(1u64, Page(vec![0; bytes])).unwrap();
        cache.stats().used_memory
    };
    assert_eq!(used_with(4000) - used_with(0), 4096);
}
