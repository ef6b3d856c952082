//! The options of a command. Scanners, help, man pages and completions all read the same declaration.

/// One option of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flag {
    /// With its dashes.
    pub name: &'static str,
    /// The words that follow it. Only this decides how a command line is split.
    pub takes: &'static [Operand],
    /// What the help calls those words.
    pub operand: &'static str,
    pub help: &'static str,
}

/// One place after a flag, and the words that may fill it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The next word, even if it starts with a dash.
    Any,
    /// The next word, which picks something by name. An empty one, from an unset variable, would pick all or none.
    Name,
    /// `y` or `n`, which may be joined to a flag of one letter.
    YesOrNo,
    /// The next word, which must not be a flag.
    Required,
    /// The next word, unless it is a flag.
    Optional,
    /// The next word, if it is one of these.
    Keyword(&'static [&'static str]),
    /// All words up to the next flag.
    Rest,
}

impl Flag {
    pub const fn new(name: &'static str, takes: &'static [Operand], operand: &'static str, help: &'static str) -> Self {
        Self { name, takes, operand, help }
    }

    /// A flag that takes nothing.
    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self::new(name, &[], "", help)
    }

    /// A flag that takes [`Operand::Any`].
    pub const fn value(name: &'static str, operand: &'static str, help: &'static str) -> Self {
        Self::new(name, &[Operand::Any], operand, help)
    }
}

/// What a command says of its own use.
#[derive(Clone, Copy, Debug)]
pub struct Help {
    /// Starts with the command's name.
    pub synopsis: &'static str,
    pub flags: fn() -> Vec<Flag>,
}
