//! Granting, checking and revoking tokens.

use model::api::{Access, Caller, Purpose, Refusal, Token, TokenHash};
use model::change::Change;
use model::{Name, Span};

use crate::{Cluster, invalid};

/// Keeps a script that runs wild from filling the master's memory.
const TOKENS_PER_USER: usize = 1000;
const LABEL_BYTES: usize = 200;

impl Cluster {
    pub(crate) fn access(&mut self, caller: &Caller, access: Access) -> Result<Vec<Token>, Refusal> {
        Ok(match access {
            Access::Grant { hash, purpose, label, life } => vec![self.grant(caller, hash, purpose, label, life)?],
            Access::List => {
                let mut tokens: Vec<Token> = self.tokens_seen_by(caller).cloned().collect();
                tokens.sort_by_key(|token| token.made);
                tokens
            }
            Access::Revoke { id } => {
                let token = self.tokens_seen_by(caller).find(|token| token.hash.id() == id).cloned();
                let token = token.ok_or(Refusal::Unknown { what: "token".into(), name: id, nearest: None })?;
                self.drop_token(&token.hash);
                vec![token]
            }
            Access::Present(hash) => vec![self.valid_token(&hash, false)?],
            Access::EndAccount(owner) => {
                self.drop_tokens(|token| token.caller.owner.is_same_account(&owner));
                Vec::new()
            }
            Access::Trade { sign_in, session } => {
                let Token { caller, label, .. } = self.valid_token(&sign_in, true)?;
                self.drop_token(&sign_in);
                vec![self.grant(&caller, session, Purpose::Session, label, Purpose::Session.longest_life())?]
            }
        })
    }

    fn tokens_seen_by(&self, caller: &Caller) -> impl Iterator<Item = &Token> {
        let is_manager = self.is_manager(caller);
        // A user of one name on a host that is not trusted with their jobs is not trusted with their tokens either.
        let is_trusted = self.require_submit_host(caller).is_ok();
        self.tokens.values().filter(move |token| {
            let is_own =
                token.caller.owner.is_same_account(&caller.owner) && (is_trusted || token.caller.host == caller.host);
            token.expires > self.now && (is_own || is_manager)
        })
    }

    fn valid_token(&self, hash: &TokenHash, signs_in: bool) -> Result<Token, Refusal> {
        let is_good = |token: &&Token| token.expires > self.now && (token.purpose == Purpose::SignIn) == signs_in;
        let why = match signs_in {
            true => "this link has been used or has expired; \"gridmill web\" prints another",
            false => "this token is unknown, has expired or has been revoked",
        };
        self.tokens.get(hash).filter(is_good).cloned().ok_or_else(|| Refusal::Denied(why.into()))
    }

    fn grant(
        &mut self,
        caller: &Caller,
        hash: TokenHash,
        purpose: Purpose,
        label: Name,
        life: Span,
    ) -> Result<Token, Refusal> {
        let (user, longest) = (&caller.owner.user, purpose.longest_life());
        let is_hash = hash.0.len() == TokenHash::DIGITS && hash.0.bytes().all(|byte| byte.is_ascii_hexdigit());
        let held = self
            .tokens
            .values()
            .filter(|token| token.caller.owner.is_same_account(&caller.owner) && token.expires > self.now);
        if !is_hash || self.tokens.keys().any(|known| known.id() == hash.id()) {
            return invalid("a token needs a SHA-256 hash of its own");
        } else if life <= Span::ZERO || life > longest {
            return invalid(format!(
                "a token lasts for more than no time, and {} days at most",
                longest.seconds() / 86_400
            ));
        } else if label.len() > LABEL_BYTES || label.chars().any(char::is_control) {
            return invalid(format!("a token's label has at most {LABEL_BYTES} bytes, and no control character"));
        } else if held.count() >= TOKENS_PER_USER {
            return invalid(format!("{user} has {TOKENS_PER_USER} tokens; \"gridmill token revoke\" ends one"));
        }
        let now = self.now;
        self.drop_tokens(|token| token.expires <= now);
        let token = Token { hash, purpose, label, caller: caller.clone(), made: self.now, expires: self.now + life };
        self.tokens.insert(token.hash.clone(), token.clone());
        self.change(Change::Token(token.hash.clone(), Some(Box::new(token.clone()))));
        Ok(token)
    }

    pub(crate) fn drop_tokens(&mut self, is_void: impl Fn(&Token) -> bool) {
        let void: Vec<_> =
            self.tokens.values().filter(|token| is_void(token)).map(|token| token.hash.clone()).collect();
        void.iter().for_each(|hash| self.drop_token(hash));
    }

    fn drop_token(&mut self, hash: &TokenHash) {
        self.tokens.remove(hash);
        self.change(Change::Token(hash.clone(), None));
    }
}
