//! What a command line would run, read with tree-sitter's grammar for bash.
//!
//! The grammar was made for editors, and in a few corners it reads a line otherwise than bash does. So only a short
//! list of constructs counts as plain, and the text between them is checked to be what bash takes for white space.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::command::LAUNCHERS;

/// A line that is past one of these counts as one that cannot be parsed.
const MAX_BYTES: usize = 256 << 10;
const MAX_TIME: Duration = Duration::from_secs(5);
const MAX_SHELLS: usize = 8;

const SHELLS: [&str; 5] = ["sh", "bash", "zsh", "dash", "ksh"];
/// Constructs that only say which of their commands run, and when.
const SEQUENCES: [&str; 10] = [
    "program",
    "list",
    "pipeline",
    "subshell",
    "negated_command",
    "if_statement",
    "elif_clause",
    "else_clause",
    "while_statement",
    "do_group",
];
/// The other constructs that may go on past the end of a line.
const BLOCKS: [&str; 12] = [
    "array",
    "c_style_for_statement",
    "case_item",
    "case_statement",
    "command_substitution",
    "compound_statement",
    "for_statement",
    "function_definition",
    "heredoc_body",
    "heredoc_redirect",
    "process_substitution",
    "string",
];
/// The parts of a word that nothing is substituted into.
const LITERALS: [&str; 10] = [
    "command_name",
    "concatenation",
    "number",
    "string",
    "variable_assignment",
    "variable_name",
    "\"",
    "=",
    "==",
    "=~",
];

pub(super) struct Line {
    /// Wherever they stand, in substitutions too.
    pub commands: Vec<Command>,
    /// The files of its redirections.
    pub writes: Vec<Word>,
    pub reads: Vec<Word>,
    /// Whether it does nothing but run those commands with those words.
    pub is_plain: bool,
    /// Whether it may run others.
    pub hides_commands: bool,
    /// Whether it changes its folder, so that relative paths may start anywhere.
    pub moves: bool,
}

pub(super) struct Command {
    pub words: Vec<Word>,
    /// Whether it is a shell that only runs a script, whose commands are listed too.
    pub is_wrapper: bool,
}

#[derive(Clone)]
pub(super) struct Word {
    /// Without its quotes.
    pub text: String,
    /// Whether the program gets just that text, with nothing expanded.
    pub is_sure: bool,
}

impl Word {
    pub fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// The name of the program that it would start where case is ignored, and an ending may be left out.
    pub fn loose_program(&self) -> String {
        let name = self.program().to_ascii_lowercase();
        [".exe", ".cmd", ".bat"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name).to_owned()
    }

    pub fn is_assignment(&self) -> bool {
        let is_name = |name: &str| name.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
        self.text.split_once('=').is_some_and(|(name, _)| is_name(name))
    }
}

pub(super) fn read(text: &str) -> Line {
    let (commands, writes, reads) = Default::default();
    let line = Line { commands, writes, reads, is_plain: true, hides_commands: false, moves: false };
    let mut reader = Reader { line, deadline: Instant::now() + MAX_TIME, room: MAX_SHELLS * MAX_BYTES, depth: 0 };
    reader.script(text);
    reader.doubt(cfg!(windows) && differs_on_windows(text));
    reader.line
}

/// Whether cmd or PowerShell, which is what an agent has there, may find other commands in `text` than bash does.
pub(super) fn differs_on_windows(text: &str) -> bool {
    // To one of them these hide an operator, and to another they do not.
    let hides = text.contains(['\'', '#', '‘', '’', '‚', '‛', '“', '”', '„']);
    text.contains(['\\', '^', '%', '`']) || (hides && text.contains(['&', '|', '<', '>', ';', '(', '\n']))
}

struct Reader {
    line: Line,
    deadline: Instant,
    /// How many more bytes may be parsed, over all the scripts in the line.
    room: usize,
    /// How many shells the current script is inside of.
    depth: usize,
}

impl Reader {
    fn parse(&mut self, text: &str) -> Option<Tree> {
        self.room = self.room.checked_sub(text.len()).filter(|_| text.len() <= MAX_BYTES && self.depth < MAX_SHELLS)?;
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let mut in_time = |_: &ParseState| match Instant::now() < self.deadline {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        let options = ParseOptions::new().progress_callback(&mut in_time);
        parser.parse_with_options(&mut |at, _| text.as_bytes().get(at..).unwrap_or_default(), None, Some(options))
    }

    fn script(&mut self, text: &str) {
        let Some(tree) = self.parse(text) else { return self.doubt(true) };
        let root = tree.root_node();
        let around = [&text[..root.start_byte().min(text.len())], text.get(root.end_byte()..).unwrap_or_default()];
        self.doubt(root.has_error() || around.iter().any(|gap| !gap.trim_ascii().is_empty()));
        self.doubt(text.contains(|char: char| char.is_control() && !matches!(char, '\n' | '\t')));
        self.depth += 1;
        // A stack of our own, since a line may nest as deeply as it is long.
        let mut stack = vec![root];
        while let Some(node) = stack.pop() {
            let children: Vec<_> = node.children(&mut node.walk()).collect();
            self.visit(node, &children, text);
            stack.extend(children.into_iter().rev().filter(Node::is_named));
        }
        self.depth -= 1;
    }

    fn doubt(&mut self, is_doubtful: bool) {
        self.line.hides_commands |= is_doubtful;
    }

    fn visit(&mut self, node: Node<'_>, children: &[Node<'_>], text: &str) {
        let is_assignment = |child: &Node<'_>| child.kind() == "variable_assignment";
        self.doubt(overruns(node, children, text));
        match node.kind() {
            "command" => {
                self.doubt(!is_spaced(node, children, text, false));
                let parts = children.iter().filter(|child| !child.kind().ends_with("_redirect"));
                let words = parts.map(|child| self.word(*child, text)).collect();
                self.command(words);
            }
            "file_redirect" => {
                self.doubt(!is_spaced(node, children, text, false));
                self.redirection(children, text);
            }
            kind if kind == "redirected_statement" || SEQUENCES.contains(&kind) => {
                self.doubt(!is_spaced(node, children, text, kind != "redirected_statement"));
                // A variable such as PATH changes what the commands after it mean.
                self.line.is_plain &= !children.iter().any(is_assignment);
            }
            // The grammar does not look for commands between the backticks in one.
            "heredoc_redirect" => {
                let of_kind = |kind| children.iter().find(|child| child.kind() == kind).map(|it| source(*it, text));
                let is_quoted = of_kind("heredoc_start").is_some_and(|start| start.contains(['\'', '"', '\\']));
                self.doubt(!is_quoted && of_kind("heredoc_body").is_some_and(|body| body.contains('`')));
                self.line.is_plain = false;
            }
            // `word` judges these.
            "word" | "raw_string" | "string_content" | "brace_expression" | "simple_expansion" => {}
            "special_variable_name" | "file_descriptor" | "comment" => {}
            kind => self.line.is_plain &= LITERALS.contains(&kind),
        }
    }

    fn word(&mut self, node: Node<'_>, text: &str) -> Word {
        let (mut stack, mut is_sure) = (vec![node], true);
        while let Some(part) = stack.pop() {
            let own = source(part, text);
            match part.kind() {
                "raw_string" => {}
                "string_content" => self.doubt(has_bare(own, "$`")),
                "word" => {
                    self.doubt(has_bare(own, "$` \t\n;&|<>()'\""));
                    is_sure &= !has_bare(own, "*?[{") && !own.starts_with('~');
                }
                // At the end of a quotation it is only itself.
                "$" if text.get(part.end_byte()..node.end_byte()) == Some("\"") => {}
                "simple_expansion" if own == "$?" => is_sure = false,
                "brace_expression" => is_sure = false,
                kind if LITERALS.contains(&kind) => stack.extend(part.children(&mut part.walk())),
                _ => {
                    self.line.is_plain = false;
                    // The start tells an assignment from a program. All of each nested word would take quadratic room.
                    let start = source(node, text).chars().take(100).collect();
                    return Word { text: start, is_sure: false };
                }
            }
        }
        let unquoted = shlex::split(source(node, text)).and_then(|words| <[String; 1]>::try_from(words).ok());
        self.doubt(unquoted.is_none());
        Word { text: unquoted.map(|[word]| word).unwrap_or_default(), is_sure }
    }

    fn redirection(&mut self, children: &[Node<'_>], text: &str) {
        let parts: Vec<_> = children.iter().filter(|child| child.kind() != "file_descriptor").collect();
        let (operator, target) = match parts[..] {
            [operator, target] => (operator.kind(), self.word(*target, text)),
            [operator] if operator.kind().ends_with('-') => return,
            // The grammar takes the words after the file for more files. They are arguments of the command.
            _ => return self.doubt(true),
        };
        let is_descriptor = operator.ends_with('&') && target.text.bytes().all(|byte| byte.is_ascii_digit());
        if target.is_sure && (is_descriptor || ["/dev/null", "/dev/stdout", "/dev/stderr"].contains(&&*target.text)) {
            return;
        }
        // To bash these are connections.
        self.line.is_plain &= target.is_sure && !["/dev/tcp/", "/dev/udp/"].iter().any(|net| target.text.contains(net));
        if operator == "<" { self.line.reads.push(target) } else { self.line.writes.push(target) }
    }

    fn command(&mut self, words: Vec<Word>) {
        let start = words.iter().position(|word| !word.is_assignment()).unwrap_or(words.len());
        let mut run = &words[start..];
        let program = run.first().map_or("", Word::program);
        self.line.moves |= ["cd", "pushd", "popd"].contains(&program) || LAUNCHERS.contains(&program);
        if LAUNCHERS.contains(&program) {
            let interprets = |word: &Word| word.text == "eval" || SHELLS.contains(&word.program());
            run = &run[run.iter().position(interprets).unwrap_or(run.len())..];
        }
        let mut is_wrapper = false;
        match run {
            [eval, script @ ..] if eval.text == "eval" => {
                self.line.is_plain = false;
                self.doubt(script.iter().any(|word| !word.is_sure));
                self.script(&Vec::from_iter(script.iter().map(|word| &*word.text)).join(" "));
            }
            [shell, arguments @ ..] if SHELLS.contains(&shell.program()) => {
                // `./bash` may be any program.
                let is_real = ["", "/bin/", "/usr/bin/"].contains(&shell.text.trim_end_matches(shell.program()));
                is_wrapper = self.shell(arguments) && is_real && run.len() == words.len();
            }
            _ => {}
        }
        self.line.commands.push(Command { words, is_wrapper });
    }

    /// Reads the script that a shell is given, and says whether running it is all that the shell does.
    fn shell(&mut self, arguments: &[Word]) -> bool {
        let takes_value = |word: &Word| ["-o", "-O", "+o", "+O", "-eo", "-euo"].contains(&&*word.text);
        let is_option = |at: &usize| {
            arguments[*at].text.starts_with(['-', '+']) || arguments[..*at].last().is_some_and(takes_value)
        };
        let (options, operands) = arguments.split_at((0..arguments.len()).take_while(is_option).count());
        let letters = || options.iter().filter(|word| !word.text.starts_with("--")).map(|word| &word.text);
        let has = |letter: char| letters().any(|word| word.starts_with('-') && word.contains(letter));
        match operands {
            [script, more @ ..] if has('c') && script.is_sure => {
                self.script(&script.text);
                let is_harmless = |word: &Word| word.text.chars().all(|letter| "-celux".contains(letter));
                more.is_empty() && options.iter().all(is_harmless)
            }
            // A file is a program like any other. Otherwise the script comes from a variable or from its input.
            _ => {
                self.doubt(has('c') || has('s') || operands.is_empty());
                false
            }
        }
    }
}

fn source<'a>(node: Node<'_>, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

/// Whether `text` has one of `special` with no backslash before it.
fn has_bare(text: &str, special: &str) -> bool {
    let mut is_escaped = false;
    text.chars().any(|char| {
        let is_bare = !is_escaped;
        is_escaped = is_bare && char == '\\';
        is_bare && special.contains(char)
    })
}

/// Whether bash would part the `children` of `node` where the grammar did. Only a sequence may span lines.
fn is_spaced(node: Node<'_>, children: &[Node<'_>], text: &str, spans_lines: bool) -> bool {
    children.windows(2).all(|pair| {
        let gap = gap(pair, text);
        let is_operator = |child: &Node<'_>| !child.is_named() || child.kind().ends_with("_redirect");
        let may_touch = node.kind() == "file_redirect" || (pair.iter().any(is_operator) && pair[1].kind() != "comment");
        (may_touch || !gap.is_empty()) && gap.chars().all(|char| " \t".contains(char) || (spans_lines && char == '\n'))
    })
}

/// Whether `node` goes on past white space at which bash ends it, and so may have swallowed the next command.
fn overruns(node: Node<'_>, children: &[Node<'_>], text: &str) -> bool {
    let ends: &[char] = match node.kind() {
        kind if SEQUENCES.contains(&kind) || BLOCKS.contains(&kind) => return false,
        "concatenation" | "simple_expansion" | "variable_assignment" => &[' ', '\t', '\n'],
        _ => &['\n'],
    };
    children.windows(2).any(|pair| gap(pair, text).contains(ends))
}

/// What stands between a `pair` of nodes, once lines are joined at their backslashes.
fn gap(pair: &[Node<'_>], text: &str) -> String {
    text.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or("?").replace("\\\n", "")
}
