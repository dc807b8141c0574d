//! `HeapSize` for the `url` crate.

use super::{HeapSize, Sizer};
use url::{Host, Origin, Url};

/// Charged the length of its text, as its capacity is hidden. One that was edited, joined or rewritten by the
/// parser may hold more; a clone does not.
impl HeapSize for Url {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        let text = self.as_str();
        // SAFETY: the text begins a `String` that the URL owns.
        unsafe { sizer.allocation_at(text.as_ptr(), text.len()) };
    }
}

impl<S: HeapSize> HeapSize for Host<S> {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        if let Self::Domain(domain) = self {
            domain.heap_size(sizer);
        }
    }
}

impl HeapSize for Origin {
    fn heap_size(&self, sizer: &mut Sizer) {
        if let Self::Tuple(scheme, host, _) = self {
            scheme.heap_size(sizer);
            host.heap_size(sizer);
        }
    }
}
