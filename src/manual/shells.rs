//! Completions for the dialects' commands. clap cannot make them, since it knows no long flag with one dash.

use frontend::flag::Flag;

use super::page::Page;

type Script = fn(&Page) -> String;

pub const SCRIPTS: [(&str, Script); 3] = [("bash", bash), ("zsh", zsh), ("fish", fish)];

/// All three shells read this alike, as long as the text has no backslash.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn bash(Page { name, options, .. }: &Page) -> String {
    let flags = quoted(&options.iter().map(|option| option.name).collect::<Vec<_>>().join(" "));
    format!(
        "_gridmill_{name}() {{ [[ $2 != -* ]] || COMPREPLY=($(compgen -W {flags} -- \"$2\")); }}\n\
         complete -o default -F _gridmill_{name} {name}\n"
    )
}

fn zsh(Page { name, options, .. }: &Page) -> String {
    let described = |option: &Flag| quoted(&format!("{}:{}", option.name, option.help));
    let flags = options.iter().map(described).collect::<Vec<_>>().join(" ");
    format!(
        "_gridmill_{name}() {{\n  local -a flags=({flags})\n  \
         if [[ $PREFIX == -* ]]; then _describe -o option flags; else _files; fi\n}}\n\
         (( ! $+functions[compdef] )) || compdef _gridmill_{name} {name}\n"
    )
}

fn fish(Page { name, options, .. }: &Page) -> String {
    let line = |option: &Flag| {
        let (kind, flag) = option.name.strip_prefix("--").map_or(("-o", &option.name[1..]), |long| ("-l", long));
        format!("complete -c {name} {kind} {} -d {}\n", quoted(flag), quoted(option.help))
    };
    std::iter::once(format!("complete -c {name} -e\n")).chain(options.iter().map(line)).collect()
}
