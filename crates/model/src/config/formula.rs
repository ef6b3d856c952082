//! Weighted sums of a host's values.

use serde::{Deserialize, Serialize};

use super::{Problem, Typed, rules};
use crate::Name;

/// A weighted sum of a host's values, such as `np_load_avg+slots*0.1`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Formula(pub Vec<Term>);

/// One summand of a [`Formula`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub weight: f64,
    /// A name or a shortcut, without `$`. Nothing for a constant.
    pub complex: Option<Name>,
}

impl Formula {
    /// Nothing if a value is unknown.
    pub fn evaluate(&self, value: impl Fn(&Name) -> Option<f64>) -> Option<f64> {
        self.0.iter().map(|term| Some(term.weight * term.complex.as_ref().map_or(Some(1.0), &value)?)).sum()
    }
}

impl Typed for Formula {
    fn parse(text: &str) -> Result<Self, Problem> {
        let malformed = || format!("\"{text}\" is not a sum such as np_load_avg+slots*0.1");
        let signed = text.replace('-', "+-");
        let terms = signed.strip_prefix('+').unwrap_or(&signed).split('+');
        terms.map(|term| Term::parse(term).ok_or_else(malformed)).collect::<Result<_, _>>().map(Self)
    }

    fn names(&self) -> Vec<&Name> {
        self.0.iter().filter_map(|term| term.complex.as_ref()).collect()
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (weight, product) = text.strip_prefix('-').map_or((1.0, text), |product| (-1.0, product));
        let mut term = Self { weight, complex: None };
        for factor in product.split('*').map(str::trim) {
            let name = factor.strip_prefix('$').unwrap_or(factor);
            match factor.parse::<f64>() {
                Ok(number) => term.weight *= number,
                Err(_) if term.complex.is_none() && rules::object_name(name).is_ok() => {
                    term.complex = Some(name.into())
                }
                Err(_) => return None,
            }
        }
        term.weight.is_finite().then_some(term)
    }
}
