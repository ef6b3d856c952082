//! The amounts in which the classes of a group differ. Where a request does not fit, none with larger sizes does.

use std::sync::Arc;

use model::config::{Policy, Relation};
use model::exec::LimitKind;
use model::resource::ResourceRequest;
use model::{Amount, Value, ValueType};
use smallvec::SmallVec;

use crate::ids::ComplexId;
use crate::request::{CompiledRequest, Constraint};
use crate::site::tables::Site;
use crate::task::{ClassKey, UNBOUNDED};

/// Any further amounts of a request must be equal within its group.
const MAX_SIZES: usize = 4;

/// In whole bytes, seconds or units. Those that a group does not use are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sizes(pub [u64; MAX_SIZES]);

impl Sizes {
    /// The lesser of each.
    pub fn least(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].min(other.0[at])))
    }

    /// Whether each is at least as large.
    pub fn covers(self, other: Self) -> bool {
        self.least(other) == other
    }
}

/// What a group's sizes are amounts of.
#[derive(Clone, Debug, Default)]
pub(crate) struct SizedResources {
    complexes: SmallVec<[ComplexId; MAX_SIZES]>,
    /// The one that sets the run time, if one of them does.
    time_limit: Option<ComplexId>,
}

impl SizedResources {
    /// Picks the amounts of a request that decide only whether it fits, and neither its priority nor its shape.
    pub fn of(request: &CompiledRequest, site: &Site) -> (Self, Sizes) {
        let asked = &request.key.request;
        let mut sized = Self::default();
        let mut sizes = Sizes::default();
        if request.has_parts() || asked.reservation.is_some() {
            return (sized, sizes);
        }
        let time_limit = LimitKind::RunTime.complex(asked.run_time_limit(true).is_some());
        let time_limit = time_limit.and_then(|name| site.complex_id(name));
        let time_sets_priority = site.settings.policy == Policy::ShortFirst;
        for constraint in &request.hard {
            let is_time_limit = Some(constraint.complex) == time_limit;
            if let Some(size) = size_of(constraint, asked, site)
                && sized.complexes.len() < MAX_SIZES
                && !(is_time_limit && time_sets_priority)
            {
                sizes.0[sized.complexes.len()] = size;
                sized.complexes.push(constraint.complex);
                if is_time_limit {
                    sized.time_limit = time_limit;
                }
            }
        }
        (sized, sizes)
    }

    /// The key that all classes of the group have in common: that of a class with every size 1.
    pub fn common_key(&self, key: &ClassKey, site: &Site) -> ClassKey {
        let mut key = key.clone();
        for &complex in &self.complexes {
            for requirement in &mut Arc::make_mut(&mut key.request).hard {
                if requirement.resource == site.complexes[complex].name {
                    requirement.value = Value::Number(Amount::ONE);
                }
            }
        }
        key
    }

    /// Gives a request of the group other sizes.
    pub fn resize(&self, request: &mut CompiledRequest, sizes: Sizes) {
        for (&complex, size) in self.complexes.iter().zip(sizes.0) {
            let amount = Amount::whole(size);
            for constraint in request.hard.iter_mut().filter(|constraint| constraint.complex == complex) {
                constraint.value = Value::Number(amount);
            }
            for need in request.needs.iter_mut().filter(|need| need.complex == complex) {
                need.each = amount;
            }
            if Some(complex) == self.time_limit {
                request.run_time = amount.to_span().min(UNBOUNDED);
            }
        }
    }
}

/// A constraint's amount, if less of it is always easier to meet and adds nothing to a job's urgency.
fn size_of(constraint: &Constraint, asked: &ResourceRequest, site: &Site) -> Option<u64> {
    let complex = &site.complexes[constraint.complex];
    let amount = constraint.value.number()?;
    let is_plain = complex.relation == Relation::AtMost && complex.urgency == 0.0 && complex.kind != ValueType::Map;
    let is_whole = amount > Amount::ZERO && Amount::whole(amount.to_u64()) == amount;
    let is_asked_once = asked.hard.iter().filter(|requirement| requirement.resource == complex.name).count() == 1;
    if is_plain && is_whole && is_asked_once { Some(amount.to_u64()) } else { None }
}
