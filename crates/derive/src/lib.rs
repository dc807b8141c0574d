//! `#[derive(HeapSize)]`. Use it through the `plimsoll` crate, which re-exports it.

mod bounds;
mod rule;

use bounds::Bounds;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use rule::Rule;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Ident, parse_macro_input};

/// Implements `HeapSize` for a struct or an enum, as the sum of what its fields own.
///
/// | On a field | Effect |
/// |---|---|
/// | `#[heap_size(skip)]` | It is charged nothing. |
/// | `#[heap_size(with = path)]` | It is measured by `path`, a `fn(&Field, &mut Sizer)`. |
///
/// A type parameter must implement `HeapSize` if a field with neither attribute holds it.
#[proc_macro_derive(HeapSize, attributes(heap_size))]
pub fn derive_heap_size(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let mut expansion = Expansion {
        sizer: Ident::new("__sizer", Span::mixed_site()),
        bounds: Bounds::new(&input.generics),
        errors: Vec::new(),
    };
    let arms = expansion.arms(&input);
    let Expansion { sizer, bounds, errors } = expansion;
    let errors = errors.into_iter().map(Error::into_compile_error);
    let (name, generics) = (&input.ident, bounds.into_generics());
    let (parameters, arguments, conditions) = generics.split_for_impl();
    // The impl stands beside any errors, so that its absence causes no more of them.
    quote! {
        #(#errors)*
        #[automatically_derived]
        #[allow(deprecated)]
        impl #parameters ::plimsoll::HeapSize for #name #arguments #conditions {
            #[inline]
            fn heap_size(&self, #sizer: &mut ::plimsoll::Sizer) {
                match *self { #(#arms)* }
            }
        }
    }
    .into()
}

struct Expansion<'a> {
    sizer: Ident,
    bounds: Bounds<'a>,
    errors: Vec<Error>,
}

impl Expansion<'_> {
    fn arms(&mut self, input: &DeriveInput) -> Vec<TokenStream> {
        self.errors.extend(rule::misplaced(&input.attrs));
        match &input.data {
            Data::Struct(data) => vec![self.arm(quote!(Self), &data.fields)],
            Data::Enum(data) => (data.variants.iter())
                .map(|variant| {
                    self.errors.extend(rule::misplaced(&variant.attrs));
                    let name = &variant.ident;
                    self.arm(quote!(Self::#name), &variant.fields)
                })
                .collect(),
            Data::Union(data) => {
                let problem = "a union does not say which field it holds: implement `HeapSize` yourself";
                self.errors.push(Error::new(data.union_token.span, problem));
                vec![quote!(_ => {})]
            }
        }
    }

    fn arm(&mut self, constructor: TokenStream, fields: &Fields) -> TokenStream {
        let (sizer, mut patterns, mut calls) = (&self.sizer, Vec::new(), Vec::new());
        for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
            let kind = &field.ty;
            // These spans make the compiler's own errors point at the field, not at the derive.
            let binding = format_ident!("__field{index}", span = Span::mixed_site().located_at(kind.span()));
            calls.push(match Rule::of(field) {
                Ok(Rule::Measure) => {
                    self.bounds.require(kind);
                    quote!(<#kind as ::plimsoll::HeapSize>::heap_size(#binding, #sizer);)
                }
                Ok(Rule::With(path)) => quote_spanned!(path.span()=> let () = #path(#binding, #sizer);),
                Ok(Rule::Skip) => continue,
                Err(error) => {
                    self.errors.push(error);
                    continue;
                }
            });
            patterns.push(quote!(#member: ref #binding));
        }
        quote!(#constructor { #(#patterns,)* .. } => { #(#calls)* })
    }
}
