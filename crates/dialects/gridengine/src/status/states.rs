//! The job states that `qstat -s` names.

use anyhow::{Result, bail};

/// A set of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct States(u16);

impl States {
    pub const PENDING: Self = Self(1);
    pub const RUNNING: Self = Self(1 << 1);
    pub const SUSPENDED: Self = Self(1 << 2);
    pub const FINISHED: Self = Self(1 << 3);
    pub const USER_HOLD: Self = Self(1 << 4);
    pub const OPERATOR_HOLD: Self = Self(1 << 5);
    pub const SYSTEM_HOLD: Self = Self(1 << 6);
    pub const TASK_DEPENDENCY: Self = Self(1 << 7);
    pub const DEPENDENCY: Self = Self(1 << 8);
    pub const START_TIME: Self = Self(1 << 9);
    const ANY_HOLD: Self = Self(0b11_1111 << 4);
    const UNFINISHED: Self = Self(0b111);

    /// Longer words come before those that they begin with.
    const WORDS: [(&str, Self); 12] = [
        ("hu", Self::USER_HOLD),
        ("ho", Self::OPERATOR_HOLD),
        ("hs", Self::SYSTEM_HOLD),
        ("hd", Self::TASK_DEPENDENCY),
        ("hj", Self::DEPENDENCY),
        ("ha", Self::START_TIME),
        ("h", Self::ANY_HOLD),
        ("p", Self::PENDING),
        ("r", Self::RUNNING),
        ("s", Self::SUSPENDED),
        ("z", Self::FINISHED),
        ("a", Self::UNFINISHED),
    ];

    pub fn parse(text: &str) -> Result<Self> {
        let mut states = 0;
        let mut rest = text;
        while !rest.is_empty() {
            let Some((word, state)) = Self::WORDS.iter().find(|(word, _)| rest.starts_with(word)) else {
                bail!("-s: \"{rest}\" is none of the states p, r, s, z, hu, ho, hs, hd, hj, ha, h and a");
            };
            (states, rest) = (states | state.0, &rest[word.len()..]);
        }
        Ok(Self(states))
    }

    pub fn has(self, state: Self) -> bool {
        self.0 & state.0 != 0
    }
}

impl Default for States {
    fn default() -> Self {
        Self::UNFINISHED
    }
}
