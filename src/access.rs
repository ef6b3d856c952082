//! `gridmill web` and `gridmill token`. They ask through the agent, so it is the kernel that says whose a token is.

use std::io::Write;

use anyhow::{Context, Result, bail};
use client::Client;
use frontend::command::{complain, warn};
use frontend::json::{self, Time};
use frontend::{clock, secret};
use model::api::{Access, Purpose, Token, WebState};
use model::{Name, Span};
use serde::Serialize;

/// The subcommands of `gridmill token`.
#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token with your rights on this host, and print it; it is shown only this once
    New {
        /// What it is for
        #[arg(default_value = "")]
        label: String,
        /// How long it lasts: a number, then s, m, h or d
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = life)]
        expires_in: Span,
    },
    /// List your tokens and browser sessions; a manager sees everyone's
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End tokens or sessions at once
    Revoke {
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

#[derive(Serialize)]
struct Listed<'a> {
    id: &'a str,
    kind: &'static str,
    user: &'a str,
    host: &'a str,
    label: &'a str,
    made: Time,
    expires: Time,
}

fn life(text: &str) -> Result<Span, &'static str> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
    let seconds = |(letter, unit): (char, i64)| Some(i64::from(text.strip_suffix(letter)?.parse::<u32>().ok()?) * unit);
    units.into_iter().find_map(seconds).map(Span::from_seconds).ok_or("write a number, then s, m, h or d")
}

/// Returns the secret.
fn grant(client: &mut Client, purpose: Purpose, label: Name, life: Span) -> Result<(String, Token)> {
    let secret = secret::generate()?;
    let token = client.access(Access::Grant { hash: secret::hash(&secret), purpose, label, life })?.pop();
    Ok((secret, token.context("the master granted no token")?))
}

pub fn sign_in(out: &mut dyn Write) -> Result<()> {
    let mut client = Client::connect()?;
    let vitals = client.overview(false)?.vitals;
    let url = match vitals.web {
        WebState::Off if vitals.web_is_out_of_reach => bail!(
            "the pages are served only on the master's own host; run \"gridmill web\" there, or have a manager set \
             WEB_ADDRESS, WEB_CERTIFICATE and WEB_KEY in qmaster_params"
        ),
        WebState::Serving { url } => url,
        WebState::Failed(why) => bail!("the master serves no pages: {why}"),
        WebState::Off => bail!("the master serves no pages; WEB_ADDRESS in qmaster_params turns them on"),
    };
    let life = Purpose::SignIn.longest_life();
    let (secret, token) = grant(&mut client, Purpose::SignIn, Name::default(), life)?;
    // A browser sends no fragment to any server, so the secret reaches no log.
    writeln!(out, "{url}/#/sign-in/{secret}")?;
    out.flush()?;
    complain(format_args!(
        "This link signs {} in, once, within {} minutes.",
        token.caller.owner.user,
        life.seconds() / 60
    ));
    if let Some(warning) = vitals.web_warning {
        warn(warning);
    }
    if let Some(port) = url.strip_prefix("http://127.0.0.1:") {
        // Only root could open the near end of a tunnel on a privileged port.
        let near = if port.len() < 4 { format!("8{port:0>3}") } else { port.into() };
        complain(format_args!(
            "From a machine of your own, first run \"ssh -N -L {near}:127.0.0.1:{port} MASTER\", and use port {near} in the link."
        ));
    }
    Ok(())
}

pub fn token(command: TokenCommand, out: &mut dyn Write) -> Result<()> {
    let mut client = Client::connect()?;
    match command {
        TokenCommand::New { label, expires_in } => {
            let (secret, token) = grant(&mut client, Purpose::Api, label.into(), expires_in)?;
            writeln!(out, "{secret}")?;
            out.flush()?;
            complain(format_args!("Token {} lasts until {}.", token.hash.id(), clock::show(token.expires)));
        }
        TokenCommand::List { json } => list(&client.with_exact_text(json).access(Access::List)?, json, out)?,
        TokenCommand::Revoke { ids } => {
            // One that is refused does not spare the rest.
            let revoked: Vec<_> = ids.iter().map(|id| client.access(Access::Revoke { id: id.into() })).collect();
            for outcome in revoked {
                outcome?;
            }
        }
    }
    Ok(())
}

fn list(tokens: &[Token], as_json: bool, out: &mut dyn Write) -> std::io::Result<()> {
    let rows = tokens.iter().map(|token| Listed {
        id: token.hash.id(),
        kind: match token.purpose {
            Purpose::Api => "api",
            Purpose::SignIn => "link",
            Purpose::Session => "session",
        },
        user: &token.caller.owner.user,
        host: &token.caller.host,
        label: &token.label,
        made: Time(token.made),
        expires: Time(token.expires),
    });
    if as_json {
        let mut list = json::List::open(out, "tokens")?;
        for row in rows {
            list.push(&row)?;
        }
        return list.close();
    }
    writeln!(out, "{:<12}  {:<7}  {:<24}  {:<19}  label", "id", "kind", "user", "expires")?;
    for Listed { id, kind, user, host, label, expires, .. } in rows {
        let caller = format!("{user}@{host}");
        let expires = clock::show(expires.0);
        writeln!(out, "{}", format!("{id}  {kind:<7}  {caller:<24}  {expires}  {label}").trim_end())?;
    }
    Ok(())
}
