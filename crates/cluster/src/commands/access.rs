//! Granting, checking and revoking tokens.

use model::api::{Access, Caller, Purpose, Refusal, Token};

use crate::cluster::Cluster;

impl Cluster {
    pub(crate) fn access(&mut self, caller: &Caller, access: Access) -> Result<Vec<Token>, Refusal> {
        let now = self.now;
        match access {
            Access::Grant { hash, purpose, label, life } => {
                let token = Token { hash, purpose, label, caller: caller.clone(), made: now, expires: now + life };
                Ok(vec![self.tokens.grant(token, &mut self.batch)?])
            }
            Access::List => {
                let mut tokens: Vec<Token> = self.tokens_seen_by(caller).cloned().collect();
                tokens.sort_by_key(|token| token.made);
                Ok(tokens)
            }
            Access::Revoke { id } => {
                let Some(token) = self.tokens_seen_by(caller).find(|token| token.hash.id() == id).cloned() else {
                    return Err(Refusal::unknown("token", &id, []));
                };
                self.tokens.revoke(&token.hash, &mut self.batch);
                Ok(vec![token])
            }
            Access::Present(hash) => Ok(vec![self.tokens.for_request(&hash, now)?]),
            Access::EndAccount(owner) => {
                self.tokens.revoke_where(&mut self.batch, |token| token.caller.owner.is_same_account(&owner));
                Ok(Vec::new())
            }
            Access::Trade { sign_in, session } => {
                let link = self.tokens.for_sign_in(&sign_in, now)?;
                self.tokens.revoke(&sign_in, &mut self.batch);
                let expires = now + Purpose::Session.longest_life();
                let token = Token { hash: session, purpose: Purpose::Session, made: now, expires, ..link };
                Ok(vec![self.tokens.grant(token, &mut self.batch)?])
            }
        }
    }

    fn tokens_seen_by(&self, caller: &Caller) -> impl Iterator<Item = &Token> {
        let is_manager = self.rights(caller).is_manager();
        // A user of one name on a host that is not trusted with their jobs is not trusted with their tokens either.
        let is_trusted = self.rights(caller).require_submit_host().is_ok();
        self.tokens.unexpired(self.now).filter(move |token| {
            let is_own = token.caller.owner.is_same_account(&caller.owner);
            is_manager || (is_own && (is_trusted || token.caller.host == caller.host))
        })
    }
}
