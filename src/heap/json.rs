//! `HeapSize` for `serde_json`.
//!
//! Any crate in the program can turn on features that change its types, and `cfg` cannot see
//! another crate's features. The types' sizes tell.

use super::collections::{b_tree_nodes, full_capacity, indexed_table, slots_for};
use super::{HeapSize, Sizer};
use serde_json::{Map, Number, Value};
use std::collections::BTreeMap;

const PRESERVES_ORDER: bool = size_of::<Map<String, Value>>() != size_of::<BTreeMap<String, Value>>();
const NUMBERS_ARE_TEXT: bool = size_of::<Number>() == size_of::<String>();

impl HeapSize for Value {
    fn heap_size(&self, sizer: &mut Sizer) {
        match self {
            Self::Null | Self::Bool(_) => {}
            Self::Number(number) => number.heap_size(sizer),
            Self::String(text) => text.heap_size(sizer),
            Self::Array(items) => items.heap_size(sizer),
            Self::Object(map) => map.heap_size(sizer),
        }
    }
}

/// Under `arbitrary_precision` it is charged the length of its text, as its capacity is hidden.
impl HeapSize for Number {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        if NUMBERS_ARE_TEXT {
            sizer.allocation(self.to_string().len());
        }
    }
}

/// Under `preserve_order` its capacity is hidden, and is taken to be what parsing would leave.
impl HeapSize for Map<String, Value> {
    fn heap_size(&self, sizer: &mut Sizer) {
        if !PRESERVES_ORDER {
            b_tree_nodes::<String, Value>(self.keys(), sizer);
        } else if !self.is_empty() {
            indexed_table::<String, Value>(full_capacity(slots_for(self.len())), self.keys().next(), sizer);
        }
        sizer.items(self.keys());
        sizer.items(self.values());
    }
}
