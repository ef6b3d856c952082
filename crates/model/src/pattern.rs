//! Wildcards (`*`, `?`, `[a-z]`) and the boolean expressions (`|`, `&`, `!`, brackets) that join them.

/// How deep brackets and negations may nest.
pub const MAX_DEPTH: usize = 64;

/// Wildcards, joined by `!`, `&` and `|`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    Wildcard(String),
    Not(Box<Pattern>),
    All(Vec<Pattern>),
    Any(Vec<Pattern>),
}

/// Text that is no [`Pattern`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{text}\" is not a valid expression: {problem}")]
pub struct BadPattern {
    text: String,
    problem: String,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, BadPattern> {
        let mut parser = Parser { rest: text };
        let pattern = parser.any(0).and_then(|pattern| match parser.rest.trim() {
            "" => Ok(pattern),
            rest => Err(format!("\"{rest}\" is left over")),
        });
        pattern.map_err(|problem| BadPattern { text: text.into(), problem })
    }

    /// Text that is no valid expression stands for itself.
    pub fn lenient(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|_| Self::Wildcard(text.into()))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.holds(&|pattern| wildcard(pattern, text))
    }

    pub fn matches_any_case(&self, text: &str) -> bool {
        self.holds(&|pattern| wildcard_by(pattern, text, |c| c.to_ascii_lowercase()))
    }

    /// Evaluates the expression, with `test` deciding each wildcard.
    pub fn holds(&self, test: &dyn Fn(&str) -> bool) -> bool {
        match self {
            Self::Wildcard(pattern) => test(pattern),
            Self::Not(inner) => !inner.holds(test),
            Self::All(parts) => parts.iter().all(|part| part.holds(test)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(test)),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn eat(&mut self, token: char) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn any(&mut self, depth: usize) -> Result<Pattern, String> {
        self.joined('|', Pattern::Any, |parser| parser.joined('&', Pattern::All, |parser| parser.term(depth)))
    }

    fn joined(
        &mut self,
        operator: char,
        join: fn(Vec<Pattern>) -> Pattern,
        part: impl Fn(&mut Self) -> Result<Pattern, String>,
    ) -> Result<Pattern, String> {
        let mut parts = vec![part(self)?];
        while self.eat(operator) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn term(&mut self, depth: usize) -> Result<Pattern, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it nests deeper than the limit of {MAX_DEPTH}"));
        }
        if self.eat('!') {
            return Ok(Pattern::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.eat('(') {
            let inner = self.any(depth + 1)?;
            return if self.eat(')') { Ok(inner) } else { Err("a bracket is not closed".into()) };
        }
        let (word, rest) = self.rest.split_at(self.rest.find(['|', '&', '(', ')']).unwrap_or(self.rest.len()));
        self.rest = rest;
        match word.trim() {
            "" => Err("an operator has nothing beside it".into()),
            word => Ok(Pattern::Wildcard(word.into())),
        }
    }
}

/// Whether a name is one of these, or matches one as a wildcard.
pub fn any_matches(patterns: &[crate::Name], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern == name || wildcard(pattern, name))
}

/// Whether `text` can match only itself.
pub fn is_literal(text: &str) -> bool {
    !text.contains(['*', '?', '[', '|', '&', '!', '('])
}

pub fn wildcard(pattern: &str, text: &str) -> bool {
    wildcard_by(pattern, text, |c| c)
}

/// Backtracks only to the latest `*`, so no pattern takes more than quadratic time.
fn wildcard_by(mut pattern: &str, mut text: &str, fold: fn(char) -> char) -> bool {
    let mut star: Option<(&str, &str)> = None;
    while let Some(next) = text.chars().next() {
        if let Some(after) = pattern.strip_prefix('*') {
            (pattern, star) = (after, Some((after, text)));
        } else if let Some(after) = match_one(pattern, fold(next), fold) {
            (pattern, text) = (after, &text[next.len_utf8()..]);
        } else if let Some((after, swallowed)) = star {
            (pattern, text) = (after, &swallowed[swallowed.chars().next().map_or(0, char::len_utf8)..]);
            star = Some((pattern, text));
        } else {
            return false;
        }
    }
    pattern.bytes().all(|byte| byte == b'*')
}

/// The rest of `pattern`, if its first element matches `wanted`.
fn match_one(pattern: &str, wanted: char, fold: fn(char) -> char) -> Option<&str> {
    if let Some((class, rest)) = pattern.strip_prefix('[').and_then(|open| open.split_once(']')) {
        let members = class.strip_prefix(['!', '^']);
        let chars: Vec<char> = members.unwrap_or(class).chars().map(fold).collect();
        let mut left = &chars[..];
        let mut found = false;
        while !left.is_empty() {
            let (low, high, length) =
                if let [low, '-', high, ..] = *left { (low, high, 3) } else { (left[0], left[0], 1) };
            found |= (low..=high).contains(&wanted);
            left = &left[length..];
        }
        return (found != members.is_some()).then_some(rest);
    }
    let mut chars = pattern.chars();
    chars.next().filter(|&c| c == '?' || fold(c) == wanted).map(|_| chars.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_join_wildcards() {
        let picks = |text| {
            let pattern = Pattern::parse(text).unwrap();
            ["rocky8", "rocky9", "debian12"].into_iter().filter(|name| pattern.matches(name)).collect::<Vec<_>>()
        };
        assert_eq!(picks("*[28]"), ["rocky8", "debian12"]);
        assert_eq!(picks("rocky*&!*8"), ["rocky9"]);
        assert_eq!(picks("!(rocky8|deb*)"), ["rocky9"]);
        assert_eq!(picks("r?cky[!0-8]"), ["rocky9"]);
        assert!(Pattern::lenient("INT*").matches_any_case("Intel"));
    }

    #[test]
    fn broken_and_bottomless_expressions_are_refused() {
        for text in ["a|", "(a", "a)", "", &"(".repeat(100_000)] {
            assert!(Pattern::parse(text).is_err());
        }
    }
}
