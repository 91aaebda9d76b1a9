//! A request taken apart into the things that rules can name.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use super::{
    paths::{Place, resolve, tidy},
    shell::{self, Word},
};
use crate::{Permission, digest, headline};

/// Where agents name the folder that a command runs in.
const FOLDER_FIELDS: [&str; 3] = ["cwd", "workdir", "dir_path"];
/// How much of a command or a path a verdict repeats.
const SHOWN_CHARS: usize = 200;

pub(super) struct Acts {
    /// There is always one that must be allowed.
    pub all: Vec<Act>,
    /// The names under which an approval is remembered. A later request needs all of its own.
    pub grants: Vec<String>,
}

pub(super) struct Act {
    pub kind: String,
    pub subject: Subject,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Main,
    /// A command's writing to a file. Whoever may run any command may do that.
    Redirection,
    /// It needs no rule of its own, but one may forbid it.
    Aside,
}

pub(super) enum Subject {
    Command(Vec<Word>),
    File {
        real: Place,
        named: Place,
    },
    Tool(String),
    Address(String),
    /// What a line does besides its commands, such as a substitution. No pattern names it.
    Syntax,
    /// It could be anything.
    Unknown,
}

impl Acts {
    pub fn of(request: &Permission, folder: &Path) -> Self {
        let folder = Folder { real: resolve(folder).unwrap_or_else(|| folder.to_owned()), named: tidy(folder) };
        let mut acts = Self { all: Vec::new(), grants: Vec::new() };
        let kind = request.kind.as_str();
        let files = || request.paths.iter().map(|path| folder.file(&folder.named, path));
        match (&request.tool, &request.command) {
            (Some(tool), _) => {
                acts.add(kind, Subject::Tool(tool.clone()), Role::Main);
                acts.grant(&("tool", tool));
            }
            (None, Some(line)) if matches!(kind, "execute" | "other") => acts.add_line(request, line, &folder),
            _ if kind == "execute" => {}
            _ if kind == "fetch" => {
                let address = request.detail["url"].as_str().and_then(address);
                acts.add(kind, address.map_or(Subject::Unknown, Subject::Address), Role::Main);
            }
            _ => {
                let files: Vec<_> = files().collect();
                let real = |file: &Subject| match file {
                    Subject::File { real, .. } => Some(real.absolute.to_string_lossy().into_owned()),
                    _ => None,
                };
                let known: Option<Vec<_>> = files.iter().map(real).collect();
                known.iter().flatten().for_each(|path| acts.grant(&(kind, path)));
                files.into_iter().for_each(|file| acts.add(kind, file, Role::Main));
            }
        }
        if !acts.all.iter().any(|act| act.role == Role::Main) {
            acts.add(kind, Subject::Unknown, Role::Main);
        }
        // Whatever it is called, it changes files.
        if request.diff.is_some() && !matches!(kind, "edit" | "delete" | "move") {
            files().for_each(|file| acts.add("edit", file, Role::Aside));
        }
        acts
    }

    fn add_line(&mut self, request: &Permission, text: &str, folder: &Folder) {
        let named = FOLDER_FIELDS.into_iter().find_map(|field| request.detail[field].as_str());
        let (start, line) = (folder.named.join(named.unwrap_or_default()), shell::read(text));
        self.grant(&(&request.kind, text, tidy(&start).to_string_lossy()));
        // No rule for commands allows another kind of request that carries one, but they all restrict it.
        let or_aside = |role| if request.kind == "execute" { role } else { Role::Aside };
        let file = |word: &Word| match word.is_sure && (!line.moves || word.text.starts_with('/')) {
            true => folder.file(&start, &word.text),
            false => Subject::Unknown,
        };
        line.writes.iter().for_each(|word| self.add("edit", file(word), or_aside(Role::Redirection)));
        // Gemini sends no input, and so does not say in which folder the command runs.
        if request.detail.is_null() && line.writes.iter().any(|word| !word.text.starts_with('/')) {
            self.add("edit", Subject::Unknown, or_aside(Role::Redirection));
        }
        line.reads.iter().for_each(|word| self.add("read", file(word), Role::Aside));
        for command in line.commands {
            let role = if command.is_wrapper { Role::Aside } else { or_aside(Role::Main) };
            self.add("execute", Subject::Command(command.words), role);
        }
        if line.hides_commands {
            self.add("execute", Subject::Unknown, or_aside(Role::Main));
        } else if !line.is_plain {
            self.add("execute", Subject::Syntax, or_aside(Role::Main));
        }
    }

    fn add(&mut self, kind: &str, subject: Subject, role: Role) {
        self.all.push(Act { kind: kind.to_owned(), subject, role });
    }

    /// The names are stored, so what goes into one can never change.
    fn grant(&mut self, what: &impl serde::Serialize) {
        self.grants.push(format!("granted:{}", digest(what).simple()));
    }
}

/// The session's folder.
struct Folder {
    real: PathBuf,
    named: PathBuf,
}

impl Folder {
    fn file(&self, start: &Path, path: &str) -> Subject {
        // Some agents expand a tilde and some do not.
        let real = resolve(&start.join(path)).filter(|_| !path.is_empty() && !path.starts_with('~'));
        let place = |absolute: PathBuf, folder: &Path| Place {
            inside: absolute.strip_prefix(folder).ok().map(Path::to_owned),
            absolute,
        };
        real.map_or(Subject::Unknown, |real| Subject::File {
            real: place(real, &self.real),
            named: place(tidy(&start.join(path)), &self.named),
        })
    }
}

/// Only where it leads, so that nothing in a user name or a query can pass for the host.
fn address(text: &str) -> Option<String> {
    let url = url::Url::parse(text).ok()?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}://{}{port}{}", url.scheme(), url.host_str()?.trim_end_matches('.'), url.path()))
}

impl fmt::Display for Act {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, what) = match &self.subject {
            Subject::Command(words) => (&*self.kind, Vec::from_iter(words.iter().map(|word| &*word.text)).join(" ")),
            Subject::File { real, .. } => {
                (&*self.kind, real.inside.as_ref().unwrap_or(&real.absolute).display().to_string())
            }
            Subject::Tool(name) => ("tool", name.clone()),
            Subject::Address(address) => ("fetch", address.clone()),
            Subject::Syntax => return f.write_str("a command line with a substitution or other syntax"),
            Subject::Unknown => return write!(f, "a request of the kind {} whose target cannot be told", self.kind),
        };
        write!(f, "{kind}({})", headline(&what, SHOWN_CHARS))
    }
}
