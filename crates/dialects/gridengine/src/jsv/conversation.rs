//! The protocol for one job, without the process: a verifier's lines go in, and the lines to send it come out.

use anyhow::{Result, bail};
use bstr::ByteSlice;
use model::job::Variable;

use super::parameters::{self, Origin, Parameters};
use crate::options::{ParsedJob, notation};

/// What a verifier made of a job.
pub enum Verdict {
    Accepted,
    Corrected,
    Rejected(String),
}

/// What has been sent to a verifier about one job, and what it has answered.
pub struct Conversation {
    sent: Parameters,
    corrected: Parameters,
    variables: Vec<Variable>,
    started: bool,
    wants_environment: bool,
}

/// A newline in a user's text is spelled out, or it could pass for a line of the protocol.
pub(super) fn say(unsent: &mut Vec<u8>, words: &[&[u8]]) {
    unsent.extend(bstr::join(" ", words).replace("\n", "\\n").replace("\r", "\\r"));
    unsent.push(b'\n');
}

impl Conversation {
    pub fn open(parsed: &ParsedJob, origin: &Origin, unsent: &mut Vec<u8>) -> Self {
        say(unsent, &[b"START"]);
        let sent = parameters::of(parsed, origin);
        let variables = parsed.job.payload.environment.variables.clone();
        Self { corrected: sent.clone(), sent, variables, started: false, wants_environment: false }
    }

    /// The verdict, if the line gives one.
    pub fn hear(&mut self, line: &[u8], unsent: &mut Vec<u8>, log: &mut dyn FnMut(&str)) -> Result<Option<Verdict>> {
        let (command, rest) = first_word(line);
        let (key, value) = first_word(rest);
        match (command, self.started) {
            (b"", _) => {}
            (b"LOG", _) => log(&value.to_str_lossy()),
            (b"ERROR", _) => bail!("it reports an error: {}", rest.as_bstr()),
            (b"SEND", false) if key == b"ENV" => self.wants_environment = true,
            (b"STARTED", false) => {
                for (name, value) in &self.sent {
                    say(unsent, &[b"PARAM", name.as_bytes(), value]);
                }
                let shown = if self.wants_environment { &self.variables[..] } else { &[] }.iter();
                for variable in shown {
                    say(unsent, &[b"ENV", b"ADD", &variable.name, &variable.value]);
                }
                say(unsent, &[b"BEGIN"]);
                self.started = true;
            }
            (b"PARAM", true) if value.is_empty() => drop(self.corrected.remove(&*key.to_str_lossy())),
            (b"PARAM", true) => drop(self.corrected.insert(key.to_str_lossy().into(), value.into())),
            (b"ENV", true) => match (key, first_word(value)) {
                (b"ADD" | b"MOD", (name @ [_, ..], value)) => notation::set_variable(&mut self.variables, name, value),
                (b"DEL", (name, _)) => self.variables.retain(|variable| variable.name != name),
                _ => bail!("it said {:?}, which is no change to the environment", line.as_bstr()),
            },
            (b"RESULT", true) => return verdict(if key == b"STATE" { value } else { rest }).map(Some),
            _ => bail!("it said {:?}, which the protocol does not allow there", line.as_bstr()),
        }
        Ok(None)
    }

    /// As in Grid Engine, whatever its manual says, an acceptance keeps the changes too.
    pub fn conclude(self, verdict: Verdict, parsed: &mut ParsedJob) -> Result<Verdict> {
        let is_changed = self.corrected != self.sent || self.variables != parsed.job.payload.environment.variables;
        match verdict {
            Verdict::Rejected(_) => Ok(verdict),
            Verdict::Accepted if !is_changed => Ok(verdict),
            Verdict::Accepted | Verdict::Corrected => {
                parsed.job.payload.environment.variables = self.variables;
                parameters::apply(parsed, &self.sent, &self.corrected).map(|()| Verdict::Corrected)
            }
        }
    }
}

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_once_str(" ").map_or((text, b""), |(word, rest)| (word, rest.trim_ascii_start()))
}

fn verdict(result: &[u8]) -> Result<Verdict> {
    let (state, message) = first_word(result);
    Ok(match state {
        b"ACCEPT" => Verdict::Accepted,
        b"CORRECT" => Verdict::Corrected,
        b"REJECT" | b"REJECT_WAIT" if message.is_empty() => Verdict::Rejected("rejected by a JSV".into()),
        b"REJECT" | b"REJECT_WAIT" => Verdict::Rejected(message.to_str_lossy().into()),
        _ => bail!("its result {:?} is none of ACCEPT, CORRECT, REJECT and REJECT_WAIT", state.as_bstr()),
    })
}
