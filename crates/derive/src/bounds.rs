//! Which type parameters must implement `HeapSize`.
//!
//! Bounds go on parameters and their associated types. Bounds on whole field types would send the
//! compiler round in circles for a recursive type.

use syn::visit::{self, Visit};
use syn::{GenericArgument, Generics, Ident, PathArguments, PathSegment, Type, TypePath, parse_quote};

/// The types that never measure some of their type arguments, and how many they do measure.
const MEASURED_ARGUMENTS: [(&str, usize); 6] =
    [("PhantomData", 0), ("Weak", 0), ("HashSet", 1), ("HashMap", 2), ("IndexSet", 1), ("IndexMap", 2)];

pub(crate) struct Bounds<'a> {
    generics: &'a Generics,
    measured: Vec<TypePath>,
}

impl<'a> Bounds<'a> {
    pub(crate) fn new(generics: &'a Generics) -> Self {
        Self { generics, measured: Vec::new() }
    }

    /// Adds what it takes to measure a field of this type.
    pub(crate) fn require(&mut self, field: &Type) {
        self.visit_type(field);
    }

    pub(crate) fn into_generics(self) -> Generics {
        let mut generics = self.generics.clone();
        for kind in self.measured {
            generics.make_where_clause().predicates.push(parse_quote!(#kind: ::plimsoll::HeapSize));
        }
        generics
    }

    /// Whether this is `T`, `T::Item` or `<T as Trait>::Item`.
    fn starts_at_parameter(&self, kind: &TypePath) -> bool {
        match &kind.qself {
            Some(owner) => matches!(&*owner.ty, Type::Path(owner) if self.starts_at_parameter(owner)),
            None => {
                let is_first = |name: &Ident| kind.path.segments.first().is_some_and(|first| first.ident == *name);
                kind.path.leading_colon.is_none() && self.generics.type_params().any(|own| is_first(&own.ident))
            }
        }
    }
}

impl<'ast> Visit<'ast> for Bounds<'_> {
    fn visit_type(&mut self, kind: &'ast Type) {
        match kind {
            Type::Path(path) if self.starts_at_parameter(path) => self.measured.push(path.clone()),
            Type::Reference(_) => {}
            _ => visit::visit_type(self, kind),
        }
    }

    fn visit_path_segment(&mut self, segment: &'ast PathSegment) {
        let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return };
        let known = MEASURED_ARGUMENTS.iter().find(|(name, _)| segment.ident == name);
        let types = arguments.args.iter().filter_map(|argument| match argument {
            GenericArgument::Type(kind) => Some(kind),
            _ => None,
        });
        types.take(known.map_or(usize::MAX, |&(_, count)| count)).for_each(|kind| self.visit_type(kind));
    }
}
