//! Storing the variables that one user's jobs have in common once, although each job has a few of its own.
//!
//! The shared part holds only what every job that uses it has, so no job's variables outlive it in another's.

use std::collections::HashMap;

use model::Bytes;
use model::job::{Environment, Variable};
use serde::{Deserialize, Serialize};

/// A smaller environment is always stored whole.
const MIN_BYTES: usize = 1024;
/// A job's own variables may be at most this part of all, or its environment is stored whole.
const OWN_PART: usize = 4;
const MAX_USERS: usize = 256;

/// What a job's environment has besides the shared part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnVariables {
    /// Each with its position among all.
    variables: Vec<(u32, Variable)>,
    pub(crate) origin: Vec<Variable>,
}

impl OwnVariables {
    pub(crate) fn added_to(self, shared: Environment) -> Environment {
        let mut variables = Vec::with_capacity(shared.variables.len() + self.variables.len());
        let mut rest = shared.variables.into_iter();
        for (position, own) in self.variables {
            variables.extend(rest.by_ref().take((position as usize).saturating_sub(variables.len())));
            variables.push(own);
        }
        variables.extend(rest);
        Environment { variables, origin: self.origin, ..shared }
    }
}

/// The variables that the latest jobs have had in common, by the home directory that they came from.
#[derive(Default)]
pub(crate) struct SharedVariables(HashMap<Option<Bytes>, Vec<Variable>>);

fn size(variable: &Variable) -> usize {
    variable.name.len() + variable.value.len()
}

impl SharedVariables {
    /// Nothing if the environment is better stored whole.
    pub fn split(&mut self, environment: &Environment) -> Option<(Environment, OwnVariables)> {
        let all_bytes: usize = environment.variables.iter().map(size).sum();
        if all_bytes < MIN_BYTES {
            return None;
        }
        if self.0.len() >= MAX_USERS {
            self.0.clear();
        }
        let known = self.0.entry(Variable::find(&environment.origin, "HOME").cloned()).or_default();
        let values: HashMap<&Bytes, &Bytes> = known.iter().map(|variable| (&variable.name, &variable.value)).collect();
        let mut shared = Vec::new();
        let mut own = Vec::new();
        for (position, variable) in (0..).zip(&environment.variables) {
            if values.get(&variable.name) == Some(&&variable.value) {
                shared.push(variable.clone());
            } else {
                own.push((position, variable.clone()));
            }
        }
        if own.iter().map(|(_, variable)| size(variable)).sum::<usize>() > all_bytes / OWN_PART {
            known.clone_from(&environment.variables);
            return None;
        }
        if shared.len() < known.len() {
            known.clone_from(&shared);
        }
        let shared =
            Environment { variables: shared, origin: Vec::new(), variables_dropped: environment.variables_dropped };
        Some((shared, OwnVariables { variables: own, origin: environment.origin.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(directory: &str, secret: &str) -> Environment {
        let mut variables: Vec<_> =
            (0..40).map(|number| Variable::new(format!("V{number}"), "x".repeat(100))).collect();
        variables.insert(0, Variable::new("SECRET", secret));
        variables.insert(7, Variable::new("PWD", directory));
        Environment { variables, origin: vec![Variable::new("WORKDIR", directory)], variables_dropped: false }
    }

    #[test]
    fn jobs_share_only_what_they_all_have_and_each_reads_back_as_it_was() {
        let mut common = SharedVariables::default();
        assert_eq!(common.split(&environment("/a", "one")), None);
        let mut parts = Vec::new();
        for whole in [environment("/b", "two"), environment("/c", "three"), environment("/b", "two")] {
            let (shared, own) = common.split(&whole).unwrap();
            assert_eq!(own.added_to(shared.clone()), whole);
            parts.push(shared);
        }
        assert!(parts.iter().all(|shared| *shared == parts[0] && shared.variables.len() == 40));
    }
}
