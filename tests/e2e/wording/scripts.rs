//! What is said of a job's script as it is read.

use std::path::Path;

use frontend::Dialect;
use frontend::script::Script;
use gridengine::GridEngine;
use model::Bytes;
use torque::Torque;

fn cleaned(text: &[u8]) -> (Bytes, usize) {
    let script = Script::new(&GridEngine, Path::new("job.sh"), text.to_vec()).unwrap();
    (script.text, script.warnings.len())
}

#[test]
fn foreign_line_ends_and_marks_are_mended_with_a_warning() {
    for text in ["a\r\nb\r\n", "a\r\nb\n", "a\rb\r", "\u{feff}a\nb\n"] {
        assert_eq!(cleaned(text.as_bytes()), ("a\nb\n".into(), 1), "{text:?}");
    }
}

#[test]
fn carriage_returns_that_are_data_stay() {
    for text in [&b"a\nb\nprintf 'x\r\n'\n"[..], b"tail\nexit\n\0\r\n\r\n\r\n\r\n"] {
        assert_eq!(cleaned(text), (text.into(), 0));
    }
}

#[test]
fn what_is_no_script_is_refused_with_the_cause() {
    for (text, cause) in [(&b"\x7fELF\x02"[..], "-b y"), (b"\xff\xfe#\0", "UTF-16"), (b"", "empty")] {
        let error = Script::new(&GridEngine, Path::new("job.sh"), text.to_vec()).err().unwrap().to_string();
        assert!(error.contains(cause) && error.contains("job.sh"), "{error}");
    }
}

#[test]
fn a_script_of_the_other_dialect_is_told_how_to_switch() {
    super::register();
    let warning = |text: &str, reader: &dyn Dialect| {
        Script::new(&GridEngine, Path::new("job.sh"), text.into()).unwrap().foreign_directives(reader)
    };
    assert!(warning("#PBS -l nodes=1\n", &GridEngine).unwrap().contains("gridmill env --torque)"));
    assert!(warning("#$ -cwd\n", &Torque).unwrap().contains("gridmill env)"));
    assert_eq!(warning("#$Id: notes\n#PBS -V\n", &Torque), None);
}
