//! The directives of a job's script.

use anyhow::Result;
pub use frontend::script::{STDIN, Script};

use crate::GridEngine;
use crate::options::{Given, Tool, read_lines};

pub const DIRECTIVE_PREFIX: &str = "#$";

pub fn directives(script: &mut Script, tool: Tool, prefix: &[u8]) -> Result<Vec<Given>> {
    let mut directives = Vec::new();
    if prefix.is_empty() {
        return Ok(directives);
    }
    for (_, found) in read_lines(tool, tool != Tool::Qsub, &script.path, &script.text, prefix) {
        directives.extend(found?);
    }
    if directives.is_empty() {
        script.warnings.extend(script.foreign_directives(&GridEngine));
    }
    Ok(directives)
}
