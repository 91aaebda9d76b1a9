//! Command lines, and the shells that read them.

use std::{collections::BTreeMap, ffi::OsString, io, path::Path, process::Command};

/// The words that have the system's shell run `line`.
pub(crate) fn system(line: &str) -> [&str; 3] {
    if cfg!(windows) { ["cmd", "/C", line] } else { ["sh", "-c", line] }
}

/// The variable that carries a line to bash on Windows, where bash would take an argument's backslashes for its own.
const LINE: &str = "CALLBOARD_LINE";

/// The words, and the variables, that have bash run `line`. On Unix `sh` will do. On Windows nothing else reads a
/// line as the permission rules have, and the `bash` on `PATH` is often WSL's, so it is the one that comes with Git.
pub(crate) fn bash(line: &str) -> io::Result<([String; 3], BTreeMap<String, String>)> {
    if cfg!(unix) {
        let shell = if which::which("bash").is_ok() { "bash" } else { "sh" };
        return Ok(([shell, "-c", line].map(str::to_owned), BTreeMap::new()));
    }
    let git = which::which("git").unwrap_or_default();
    let bash = git.ancestors().skip(2).take(2).map(|top| top.join(r"bin\bash.exe")).find(|bash| bash.is_file());
    let bash =
        bash.ok_or_else(|| io::Error::other("commands need the bash of Git for Windows; put its git on PATH"))?;
    let words = [bash.display().to_string(), "-c".to_owned(), format!("eval \"${LINE}\"")];
    Ok((words, [(LINE.to_owned(), line.to_owned())].into()))
}

/// A command with these arguments, and only these variables.
pub(super) fn command(program: &Path, args: &[OsString], env: &[(OsString, OsString)]) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(env.iter().cloned());
    #[cfg(windows)]
    {
        use std::os::windows::process::CommandExt;

        let is = |part: Option<&std::ffi::OsStr>, name: &str| part.is_some_and(|part| part.eq_ignore_ascii_case(name));
        // std quotes a batch file's arguments for cmd, and refuses those that it cannot. But the ones that npm writes
        // start `node`, which cmd would look for in the working folder first, where an agent can write.
        if is(program.extension(), "cmd") || is(program.extension(), "bat") {
            command.env("NoDefaultCurrentDirectoryInExePath", "1");
        }
        // cmd does not know the `\"` of other programs. With /S it takes what is between the outer quotes as it stands.
        if let [flag, line] = args
            && is(program.file_stem(), "cmd")
            && flag.eq_ignore_ascii_case("/C")
            && !Path::new(line).is_file()
        {
            command.raw_arg(format!("/D /S /C \"{}\"", line.display()));
            return command;
        }
    }
    command.args(args);
    command
}

/// A variable's name as the system compares it.
pub(crate) fn variable_key(name: impl AsRef<std::ffi::OsStr>) -> OsString {
    if cfg!(windows) { name.as_ref().to_ascii_uppercase() } else { name.as_ref().to_owned() }
}

/// A command for a person to paste: into a POSIX shell, or on Windows into PowerShell.
#[cfg(feature = "cli")]
pub(crate) fn typed<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    typed_for(cfg!(windows), words)
}

#[cfg(feature = "cli")]
fn typed_for<'a>(is_powershell: bool, words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = |word: &str| match word {
        // PowerShell would keep a bare `--` for itself.
        _ if !matches!(word, "" | "--") && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') => {
            word.to_owned()
        }
        // It takes typographic quotes for plain ones.
        _ if is_powershell => {
            let doubled = |it: char| std::iter::repeat_n(it, 1 + usize::from("'‘’‚‛".contains(it)));
            format!("'{}'", String::from_iter(word.chars().flat_map(doubled)))
        }
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    };
    let line = Vec::from_iter(words.into_iter().map(quoted)).join(" ");
    if is_powershell && line.starts_with('\'') { format!("& {line}") } else { line }
}

/// The program that opens an address in the user's browser, if there is a screen for one.
#[cfg(feature = "cli")]
pub(crate) fn browser() -> Option<Command> {
    let is_set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    match is_set("BROWSER") {
        Some(browser) => Some(Command::new(browser)),
        None if cfg!(target_os = "macos") => Some(Command::new("open")),
        None if cfg!(windows) => {
            let mut command = Command::new("rundll32");
            command.arg("url.dll,FileProtocolHandler");
            Some(command)
        }
        // With no display it would start a text browser on this terminal.
        None => is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).map(|_| Command::new("xdg-open")),
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;

    #[test]
    fn words_are_quoted_for_the_shell_that_they_are_pasted_into() {
        let words = [r"C:\O'Neil’s $x\callboard", "serve", "--", ""];
        assert_eq!(typed_for(true, words), r"& 'C:\O''Neil’’s $x\callboard' serve '--' ''");
        assert_eq!(typed_for(false, words), r"'C:\O'\''Neil’s $x\callboard' serve '--' ''");
    }
}
