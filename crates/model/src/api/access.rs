//! Tokens, by which a request over HTTP stands for a caller. The master never sees a secret being made, and keeps
//! only its hash.

use serde::{Deserialize, Serialize};

use super::Caller;
use crate::job::Owner;
use crate::{Name, Span, Timestamp};

/// SHA-256 of a secret, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TokenHash(pub Name);

impl TokenHash {
    pub const DIGITS: usize = 64;

    /// What people call the token by.
    pub fn id(&self) -> &str {
        self.0.get(..12).unwrap_or(&self.0)
    }
}

/// A right to use the web server as some user, until a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub hash: TokenHash,
    pub purpose: Purpose,
    pub label: Name,
    /// Who asked for it, and where. It has the rights that they have there, at the time of each use.
    pub caller: Caller,
    pub made: Timestamp,
    pub expires: Timestamp,
}

/// What a token may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Api,
    /// Good for nothing but being traded, once, for a session.
    SignIn,
    Session,
}

impl Purpose {
    pub const fn longest_life(self) -> Span {
        Span::from_seconds(match self {
            Self::Api => 366 * 86_400,
            Self::SignIn => 600,
            Self::Session => 12 * 3600,
        })
    }
}

/// Each is answered with the tokens that it concerned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Access {
    Grant {
        hash: TokenHash,
        purpose: Purpose,
        label: Name,
        life: Span,
    },
    /// The caller's own, or for a manager everyone's.
    List,
    Revoke {
        id: Name,
    },
    /// Asks whose token this is. It cannot be decoded, so it comes only from within the master, as do the next two.
    #[serde(skip)]
    Present(TokenHash),
    #[serde(skip)]
    Trade {
        sign_in: TokenHash,
        session: TokenHash,
    },
    /// Revokes every token of an account that no longer exists.
    #[serde(skip)]
    EndAccount(Owner),
}
