//! `gridmill manual`: man pages and completions for a package, made from what the commands themselves declare.

mod page;
mod shells;

use std::path::Path;

use anyhow::Context;
use cell::files::make_directory;
use clap_complete::Shell;

use page::Page;

/// clap's completions would offer the hidden commands too.
fn without_hidden(own: &clap::Command) -> clap::Command {
    let shown = own.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let about = own.get_about().cloned().unwrap_or_default();
    clap::Command::new("gridmill").version(wire::VERSION).about(about).subcommand_required(true).subcommands(shown)
}

fn write_pages(command: &clap::Command, directory: &Path) -> std::io::Result<()> {
    clap_mangen::Man::new(command.clone()).source(format!("Gridmill {}", wire::VERSION)).generate_to(directory)?;
    for command in command.get_subcommands() {
        write_pages(command, directory)?;
    }
    Ok(())
}

pub fn write(own: &clap::Command, share: &Path) -> anyhow::Result<()> {
    let mut own = without_hidden(own).disable_help_subcommand(true);
    own.build();
    let save = |path: &str, text: &[u8]| {
        let path = share.join(path);
        make_directory(path.parent().unwrap_or(share), 0o755)?;
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    };
    let pages = share.join("man/man1");
    make_directory(&pages, 0o755)?;
    write_pages(&own, &pages)?;
    for (shell, path) in [
        (Shell::Bash, "bash-completion/completions/gridmill"),
        (Shell::Zsh, "zsh/vendor-completions/_gridmill"),
        (Shell::Fish, "fish/vendor_completions.d/gridmill.fish"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut own, "gridmill", &mut script);
        save(path, &script)?;
    }

    for &dialect in crate::dialects::ALL {
        let directory = crate::cell::env::manual_directory(dialect);
        let pages = Page::all(dialect);
        for page in &pages {
            save(&format!("{directory}/man/man1/{}.1", page.name), page.roff(dialect).as_bytes())?;
        }
        for (shell, script) in shells::SCRIPTS {
            let text: String = pages.iter().map(script).collect();
            save(&format!("{directory}/completions.{shell}"), text.as_bytes())?;
        }
    }
    Ok(())
}
