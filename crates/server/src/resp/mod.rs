//! The wire format: requests in, replies out.

mod reply;
mod request;
pub(crate) mod words;

pub(crate) use reply::Reply;
pub(crate) use request::{Parser, RequestLimits};

/// A command's name and its arguments.
pub(crate) type Args<'a> = &'a [&'a [u8]];
pub(crate) type ArgList<'a> = smallvec::SmallVec<[&'a [u8]; 8]>;
