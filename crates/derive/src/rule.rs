//! The `#[heap_size(...)]` attribute.

use syn::{Attribute, Error, ExprPath, Field, LitStr, Result};

/// How one field is measured.
pub(crate) enum Rule {
    Measure,
    Skip,
    With(ExprPath),
}

impl Rule {
    pub(crate) fn of(field: &Field) -> Result<Self> {
        let mut rule = Self::Measure;
        for attribute in ours(&field.attrs) {
            attribute.parse_nested_meta(|option| {
                let given = if option.path.is_ident("skip") {
                    Self::Skip
                } else if option.path.is_ident("with") {
                    let value = option.value().map_err(|_| option.error("name a function: `with = path`"))?;
                    if value.peek(LitStr) {
                        return Err(value.error("write the function's path without quotes"));
                    }
                    Self::With(value.parse()?)
                } else {
                    return Err(option.error("unknown option: expected `skip` or `with = path`"));
                };
                match std::mem::replace(&mut rule, given) {
                    Self::Measure => Ok(()),
                    _ => Err(option.error("a field takes only one of `skip` and `with`")),
                }
            })?;
        }
        Ok(rule)
    }
}

/// Errors for our attribute on a type or a variant, where it would be silently ignored.
pub(crate) fn misplaced(attributes: &[Attribute]) -> impl Iterator<Item = Error> {
    ours(attributes).map(|attribute| Error::new_spanned(attribute, "`#[heap_size]` belongs on a field"))
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("heap_size"))
}
