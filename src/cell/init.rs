//! `gridmill init`: making a cell, and the files in it that lead to this binary.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, bail};
use cell::files::{link, make_directory, replace};
use cell::{Cell, Manifest};
use frontend::dialect;
use gridengine::jsv::SHELL_LIBRARY;
use model::config::{Config, is_address};
use nix::unistd::{getegid, geteuid};

use super::env::Shell;

const DRMAA_HEADER: (&str, &str) = ("include/drmaa.h", include_str!("../../crates/drmaa/include/drmaa.h"));
const GETHOSTNAME: &str = r#"#!/bin/sh
case $* in
-name | -aname) uname -n | sed '/^[0-9.]*$/!s/[.].*//' | tr '[:upper:]' '[:lower:]' ;;
*) echo "gethostname: only -name and -aname are offered" >&2; exit 1 ;;
esac
"#;

/// The command line of `gridmill init`.
#[derive(clap::Args)]
pub struct Arguments {
    /// The master's host, by a name at which the other hosts reach it
    #[arg(long, value_name = "HOST")]
    pub master: String,
    /// The master's TCP port [default: a free one, picked at its first start and kept]
    #[arg(long)]
    pub port: Option<u16>,
    /// The address on which the master listens
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::UNSPECIFIED.into())]
    pub listen: IpAddr,
    /// Where the state is kept, as sqlite:PATH on a local disk or postgres://USER@HOST/DATABASE [default: in the cell]
    #[arg(long, value_name = "URL")]
    pub store: Option<String>,
}

pub fn run(cell: &Cell, arguments: &Arguments) -> anyhow::Result<()> {
    let root = cell.root().display();
    if cell.exists() || cell.private().exists() {
        bail!("there is already a cell in {root}");
    }
    let master = host_name(&arguments.master)?;
    if is_address(&master) && master != cell::host_name()? {
        bail!("\"{master}\" is no host name; give the name that \"hostname\" prints there");
    }
    let store = arguments.store.as_deref().map(str::parse::<store::Location>).transpose()?;
    let founder = wire::accounts::look_up(geteuid().as_raw(), getegid().as_raw())
        .context("a cluster knows its users by name, so a container needs you in /etc/passwd and /etc/group")?
        .user;
    make_directory(cell.root(), 0o755).context("set GRIDMILL_ROOT to a directory that you may write")?;
    let manifest = Manifest {
        id: cell::random_id()?,
        master: master.clone(),
        address: if arguments.listen.is_loopback() { arguments.listen.to_string() } else { arguments.master.clone() },
        listen: arguments.listen,
        port: arguments.port.unwrap_or(0),
        failover: store.as_ref().is_some_and(store::Location::is_shared),
        standbys: Vec::new(),
    };
    master::initialise(cell, &manifest.id, store.as_ref(), &Config::new_cell(&master, &founder))?;

    make_directory(&cell.common(""), 0o755)?;
    replace(&cell.common("act_qmaster"), format!("{master}\n").as_bytes(), 0o644)?;
    replace(
        &cell.common("sge_request"),
        b"# Options here apply to every job of this cell, as if they came first on its command line.\n",
        0o644,
    )?;
    install(cell)?;
    // Written last: until it is there, this is no cell.
    Ok(manifest.write(cell)?)
}

pub fn host_name(given: &str) -> anyhow::Result<model::Name> {
    let name = model::config::short_host_name(given);
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if name.is_empty() || !(is_plain || is_address(&name)) {
        bail!("\"{given}\" is no host name; give the name that \"hostname\" prints there");
    }
    Ok(name)
}

/// Points the cell's commands and its settings files at this binary. The master repeats it, so an upgrade adds its own.
pub fn install(cell: &Cell) -> anyhow::Result<()> {
    let binary = std::env::current_exe()?;
    let quick = Some(binary.with_file_name("gridmill-commands")).filter(|quick| quick.exists());
    for dialect in dialect::all() {
        let commands = dialect.links(cell);
        make_directory(&commands, 0o755)?;
        for name in dialect.commands().iter().map(|command| command.name).chain(["gridmill"]) {
            let target = match &quick {
                Some(quick) if name != "gridmill" => quick,
                _ => &binary,
            };
            link(target, &commands.join(name))
                .with_context(|| format!("cannot link {name} in {}", commands.display()))?;
        }
    }
    if let Some(library) = super::env::drmaa_library()? {
        let directory = cell.root().join("lib").join(cell::ARCH);
        make_directory(&directory, 0o755)?;
        // The linker asks for the first name, and the loader for the second.
        for name in ["libdrmaa.so", "libdrmaa.so.1.0"] {
            link(&library, &directory.join(name))
                .with_context(|| format!("cannot link {name} in {}", directory.display()))?;
        }
    }
    let root = cell.root();
    let arch = cell::ARCH;
    let files = [
        (cell.common("settings.sh"), super::env::exports(cell, dialect::first(), Shell::Posix)?, 0o644),
        (cell.common("settings.csh"), super::env::exports(cell, dialect::first(), Shell::Csh)?, 0o644),
        (root.join(SHELL_LIBRARY.0), SHELL_LIBRARY.1.into(), 0o644),
        (root.join(DRMAA_HEADER.0), DRMAA_HEADER.1.into(), 0o644),
        // Load sensors and start-up scripts find the commands and their host's name with these two.
        (root.join("util/arch"), format!("#!/bin/sh\necho {arch}\n").into(), 0o755),
        (root.join(format!("utilbin/{arch}/gethostname")), GETHOSTNAME.into(), 0o755),
    ];
    for (path, text, mode) in files {
        path.parent().map_or(Ok(()), |directory| make_directory(directory, 0o755))?;
        if !std::fs::read(&path).is_ok_and(|old| old == text) {
            replace(&path, &text, mode)?;
        }
    }
    Ok(())
}
