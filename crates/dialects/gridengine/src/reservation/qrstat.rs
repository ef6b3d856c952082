//! `qrstat`: reservations as a table, in detail, or as XML.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, bail};
use bstr::{BStr, ByteSlice};
use cell::Cell;
use client::Client;
use frontend::clock;
use frontend::flag::Help;
use itertools::join;
use model::api::{QueueCondition, Status, StatusQuery};
use model::job::Shape;
use model::reservation::Reservation;
use model::{Name, ReservationId, Timestamp};

use super::is_owned_by;
use crate::defaults;
use crate::options::{notation, split_words};
use crate::report::DEFAULT_ACCOUNT;
use crate::report::arguments::XML;
use crate::report::xml::{DECLARATION, escaped};
use crate::usage::{self, Flag, HELP};
use crate::users::user_name;
use crate::words::{self, Word};

const FLAGS: &[Flag] = &[
    Flag::value("-ar", "id,...", "show these reservations in detail"),
    Flag::switch("-explain", "say why a reservation is in error"),
    HELP,
    Flag::value("-u", "user,...", "list these users' reservations; \"*\" is everyone"),
    XML,
];

#[derive(Default)]
struct Options {
    ids: Vec<ReservationId>,
    users: Vec<Name>,
    explain: bool,
    xml: bool,
    help: bool,
}

impl Options {
    fn read(&mut self, arguments: &[OsString]) -> Result<()> {
        let mut users = Vec::new();
        for word in words::split(arguments, FLAGS)? {
            match word {
                Word::Flag("-ar", ids) => {
                    for id in notation::names(BStr::new(ids)).context("-ar")? {
                        self.ids.push(ReservationId(id.parse().with_context(|| format!("-ar: \"{id}\" is no id"))?));
                    }
                }
                Word::Flag("-u", names) => (notation::NAMES.read)(&mut users, BStr::new(names)).context("-u")?,
                Word::Flag("-explain", _) => self.explain = true,
                Word::Flag("-xml", _) => self.xml = true,
                Word::Flag(..) => self.help = true,
                Word::Operand(word) => bail!("\"{word}\" is not an option; -ar names a reservation"),
            }
        }
        if !users.is_empty() {
            self.users = users.into_iter().map(|user| if user == "$user" { user_name() } else { user }).collect();
        }
        Ok(())
    }

    fn read_file(&mut self, text: &[u8]) -> Result<()> {
        let lines: Vec<_> = text.lines().map(split_words).collect::<Result<_>>()?;
        self.read(&lines.concat().into_iter().map(|word| OsString::from_vec(word.into())).collect::<Vec<_>>())
    }
}

pub const USAGE: Help = Help { synopsis: "qrstat [options]", flags: || FLAGS.to_vec() };

pub fn qrstat(arguments: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let cell = Cell::locate()?;
    let mut options = Options { users: vec![user_name()], ..Options::default() };
    for path in defaults::paths(&cell, "sge_qrstat", None) {
        options.read_file(&defaults::read(&path)?).with_context(|| path.display().to_string())?;
    }
    options.read(arguments)?;
    if options.help {
        return usage::help(out, &USAGE);
    }

    let mut client = Client::connect_to(cell)?.with_exact_text(options.xml);
    let detailed = !options.ids.is_empty();
    let mut reservations = client.reservations()?;
    reservations.retain(|it| if detailed { options.ids.contains(&it.id) } else { is_owned_by(it, &options.users) });
    if detailed && reservations.is_empty() {
        writeln!(out, "Following advance reservations do not exist:\n{}", join(&options.ids, ","))?;
        return Ok(1);
    }
    let status = client.status(StatusQuery { queues: !reservations.is_empty(), ..StatusQuery::default() })?;
    let layout = if options.xml { "%Y-%m-%dT%H:%M:%S" } else { "%m/%d/%Y %H:%M:%S" };
    let describe = |reservation: &Reservation| {
        let troubles = troubles(reservation, &status);
        let summary = summary(reservation, state(reservation, status.now, !troubles.is_empty()), layout);
        let mut more = if detailed { details(reservation, layout) } else { Vec::new() };
        if options.explain || detailed {
            more.extend(troubles.into_iter().map(|trouble| Field::plain("message", trouble)));
        }
        ReservationFields { summary, more }
    };
    let described: Vec<_> = reservations.iter().map(|reservation| describe(reservation)).collect();
    match (options.xml, detailed) {
        (true, _) => write_xml(out, &described)?,
        (false, true) => write_details(out, &described)?,
        (false, false) => write_table(out, &described)?,
    }
    Ok(0)
}

/// What is said of one reservation.
struct ReservationFields {
    /// The columns of the table.
    summary: [Field; 7],
    more: Vec<Field>,
}

impl ReservationFields {
    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.summary.iter().chain(&self.more)
    }
}

struct Field {
    name: &'static str,
    text: String,
    /// The child elements that take the text's place in XML.
    elements: Vec<String>,
}

impl Field {
    fn plain(name: &'static str, value: impl ToString) -> Self {
        Self { name, text: value.to_string(), elements: Vec::new() }
    }

    fn list<T>(name: &'static str, items: &[T], text: impl Fn(&T) -> String, element: impl Fn(&T) -> String) -> Self {
        Self { name, text: join(items.iter().map(text), ","), elements: items.iter().map(element).collect() }
    }
}

fn troubles(reservation: &Reservation, status: &Status) -> Vec<String> {
    let reserved =
        |instance: &model::QueueInstance| reservation.allocation.parts.iter().any(|part| part.instance == *instance);
    let queues = status.queues.iter().filter(|queue| reserved(&queue.instance));
    let conditions = queues.flat_map(|queue| queue.conditions.iter().map(move |condition| (queue, condition)));
    let worded = conditions.filter_map(|(queue, condition)| {
        let state = match condition {
            QueueCondition::Unknown => "unknown",
            QueueCondition::Disabled => "disabled",
            QueueCondition::Suspended => "suspended",
            QueueCondition::Error(_) => "error",
            _ => return None,
        };
        Some(format!("reserved queue {} is {state}", queue.instance))
    });
    worded.collect()
}

fn state(reservation: &Reservation, now: Timestamp, is_troubled: bool) -> char {
    let has_started = reservation.spec.start <= now;
    match (has_started, is_troubled) {
        (false, false) => 'w',
        (false, true) => 'W',
        (true, false) => 'r',
        (true, true) => 'E',
    }
}

fn summary(reservation: &Reservation, state: char, layout: &str) -> [Field; 7] {
    let spec = &reservation.spec;
    [
        Field::plain("id", reservation.id),
        Field::plain("name", spec.name.as_deref().unwrap_or_default()),
        Field::plain("owner", &reservation.owner.user),
        Field::plain("state", state),
        Field::plain("start_time", clock::local(spec.start).strftime(layout)),
        Field::plain("end_time", clock::local(spec.end).strftime(layout)),
        Field::plain("duration", spec.end - spec.start),
    ]
}

/// Those that have a value.
fn details(reservation: &Reservation, layout: &str) -> Vec<Field> {
    let spec = &reservation.spec;
    let resources = &reservation.spec.resources;
    let acl = |name, users| Field::list(name, users, Name::to_string, |it| format!("<acl user=\"{}\"/>", escaped(it)));
    let pe = match &resources.shape {
        Shape::Serial | Shape::Hosts(_) | Shape::Chunks { .. } => None,
        Shape::Parallel { pe, slots } => {
            Some((reservation.allocation.pe.as_ref().unwrap_or(pe), notation::show_slots(slots)))
        }
    };
    let details = [
        Field::plain("submission_time", clock::local(reservation.submitted).strftime(layout)),
        Field::plain("group", &reservation.owner.group),
        Field::plain("account", spec.account.as_deref().unwrap_or(DEFAULT_ACCOUNT)),
        Field::list("resource_list", &resources.hard, ToString::to_string, |it| {
            format!("<resource name=\"{}\" type=\"{}\"/>", escaped(&it.name), escaped(&it.value))
        }),
        Field::list(
            "granted_slots_list",
            &reservation.allocation.parts,
            |it| format!("{}={}", it.instance, it.slots),
            |it| format!("<granted_slots queue_instance=\"{}\" slots=\"{}\"/>", escaped(&it.instance), it.slots),
        ),
        Field::list(
            "granted_parallel_environment",
            pe.as_slice(),
            |(pe, slots)| format!("{pe} slots {slots}"),
            |(pe, slots)| format!("<parallel_environment>{}</parallel_environment><slots>{slots}</slots>", escaped(pe)),
        ),
        Field::plain("master hard queue_list", join(&resources.master_queues, ",")),
        Field::plain("checkpoint_name", join(&resources.checkpoint, ",")),
        Field::plain("mail_options", (notation::MAIL.show)(&spec.mail)),
        Field::list("mail_list", &spec.mail.to, Name::to_string, |address| {
            let (user, host) = address.split_once('@').unwrap_or((address, "NONE"));
            format!("<mail user=\"{}\" host=\"{}\"/>", escaped(user), escaped(host))
        }),
        acl("acl_list", &spec.users),
        acl("xacl_list", &spec.barred_users),
    ];
    details.into_iter().filter(|field| !field.text.is_empty()).collect()
}

fn write_table(out: &mut dyn Write, reservations: &[ReservationFields]) -> io::Result<()> {
    if !reservations.is_empty() {
        writeln!(out, "ar-id   name       owner        state start at             end at               duration")?;
        writeln!(out, "{:-<90}", "")?;
    }
    for sheet in reservations {
        let [id, name, owner, state, start, end, duration] = sheet.summary.each_ref().map(|field| &field.text);
        writeln!(out, "{id:>7} {name:<10.10} {owner:<12.12} {state:<5} {start}  {end}  {duration}")?;
        for trouble in &sheet.more {
            writeln!(out, "       {}", trouble.text)?;
        }
    }
    Ok(())
}

fn write_details(out: &mut dyn Write, reservations: &[ReservationFields]) -> io::Result<()> {
    for sheet in reservations.iter() {
        writeln!(out, "{:-<80}", "")?;
        for field in sheet.fields() {
            writeln!(out, "{:<30} {}", field.name, field.text)?;
        }
    }
    Ok(())
}

fn write_xml(out: &mut dyn Write, reservations: &[ReservationFields]) -> io::Result<()> {
    writeln!(out, "{DECLARATION}\n<qrstat>")?;
    for sheet in reservations {
        writeln!(out, "   <ar_summary>")?;
        for Field { name, text, elements } in sheet.fields() {
            let name = name.replace(' ', "_");
            if elements.is_empty() {
                writeln!(out, "      <{name}>{}</{name}>", escaped(text))?;
            } else {
                writeln!(out, "      <{name}>\n         {}\n      </{name}>", elements.join("\n         "))?;
            }
        }
        writeln!(out, "   </ar_summary>")?;
    }
    writeln!(out, "</qrstat>")
}
