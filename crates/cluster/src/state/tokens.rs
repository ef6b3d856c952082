//! The tokens by which users reach the web server. Only their hashes are known here.

use std::collections::BTreeMap;

use model::api::{Purpose, Refusal, Token, TokenHash};
use model::change::Change;
use model::{Span, Timestamp};

use crate::boundary::Batch;

/// Keeps a script that runs wild from filling the master's memory.
const TOKENS_PER_USER: usize = 1000;
const LABEL_BYTES: usize = 200;

pub struct Tokens(BTreeMap<TokenHash, Token>);

impl Tokens {
    pub fn unexpired(&self, now: Timestamp) -> impl Iterator<Item = &Token> {
        self.0.values().filter(move |token| token.expires > now)
    }

    /// A token that requests may be made with.
    pub fn for_request(&self, hash: &TokenHash, now: Timestamp) -> Result<Token, Refusal> {
        match self.0.get(hash) {
            Some(token) if token.expires > now && token.purpose != Purpose::SignIn => Ok(token.clone()),
            _ => Err(Refusal::Denied("this token is unknown, has expired or has been revoked".into())),
        }
    }

    /// A token that may be traded for a session.
    pub fn for_sign_in(&self, hash: &TokenHash, now: Timestamp) -> Result<Token, Refusal> {
        match self.0.get(hash) {
            Some(token) if token.expires > now && token.purpose == Purpose::SignIn => Ok(token.clone()),
            _ => Err(Refusal::Denied("this link has been used or has expired; \"gridmill web\" prints another".into())),
        }
    }

    /// Adds a token that is made now.
    pub fn grant(&mut self, token: Token, batch: &mut Batch) -> Result<Token, Refusal> {
        self.check_new(&token).map_err(Refusal::Invalid)?;
        self.revoke_where(batch, |old| old.expires <= token.made);
        self.0.insert(token.hash.clone(), token.clone());
        batch.store(Change::Token(token.hash.clone(), Some(Box::new(token.clone()))));
        Ok(token)
    }

    fn check_new(&self, token: &Token) -> Result<(), String> {
        let Token { hash, purpose, label, caller, made, expires } = token;
        let is_hash = hash.0.len() == TokenHash::DIGITS && hash.0.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_hash || self.0.keys().any(|known| known.id() == hash.id()) {
            return Err("a token needs a SHA-256 hash of its own".into());
        }
        let life = *expires - *made;
        if life <= Span::ZERO || life > purpose.longest_life() {
            let days = purpose.longest_life().seconds() / 86_400;
            return Err(format!("a token lasts for more than no time, and {days} days at most"));
        }
        if label.len() > LABEL_BYTES || label.chars().any(char::is_control) {
            return Err(format!("a token's label has at most {LABEL_BYTES} bytes, and no control character"));
        }
        let held = self.unexpired(*made).filter(|other| other.caller.owner.is_same_account(&caller.owner)).count();
        if held >= TOKENS_PER_USER {
            let user = &caller.owner.user;
            return Err(format!("{user} has {TOKENS_PER_USER} tokens; \"gridmill token revoke\" ends one"));
        }
        Ok(())
    }

    pub fn all(&self) -> impl Iterator<Item = &Token> {
        self.0.values()
    }

    /// For a change that the store has already.
    pub fn set(&mut self, hash: TokenHash, token: Option<Token>) {
        match token {
            Some(token) => self.0.insert(hash, token),
            None => self.0.remove(&hash),
        };
    }

    pub fn revoke(&mut self, hash: &TokenHash, batch: &mut Batch) {
        self.0.remove(hash);
        batch.store(Change::Token(hash.clone(), None));
    }

    pub fn revoke_where(&mut self, batch: &mut Batch, is_chosen: impl Fn(&Token) -> bool) {
        let chosen: Vec<_> = self.0.values().filter(|token| is_chosen(token)).map(|token| token.hash.clone()).collect();
        for hash in &chosen {
            self.revoke(hash, batch);
        }
    }
}

impl FromIterator<Token> for Tokens {
    fn from_iter<I: IntoIterator<Item = Token>>(tokens: I) -> Self {
        Self(tokens.into_iter().map(|token| (token.hash.clone(), token)).collect())
    }
}
