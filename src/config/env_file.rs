//! Files of `NAME=value` lines.
//!
//! They are read as editors and Node read them. dotenvy reads them as a shell would, which takes the quotes out of JSON
//! and cuts a password at its `$`.

use indexmap::IndexMap;

use crate::{Error, Result};

/// The variables in a file's text. Nothing in a value is expanded.
pub(crate) fn parse(source: &str) -> Result<IndexMap<String, String>> {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut rest) = (IndexMap::new(), source.trim_start());
    while !rest.is_empty() {
        let after = if rest.starts_with('#') {
            first_line(rest).1
        } else {
            // The line itself may hold a key.
            let (name, value, after) = entry(rest).map_err(|fault| {
                let line = source[..source.len() - rest.len()].matches('\n').count() + 1;
                Error::config(format!("line {line} {fault}"))
            })?;
            variables.insert(name.to_owned(), value);
            after
        };
        rest = after.trim_start();
    }
    Ok(variables)
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name and the value that `text` starts with, and what follows them.
fn entry(text: &str) -> Result<(&str, String, &str), &'static str> {
    let is_name = |name: &str| {
        name.starts_with(|char: char| char.is_ascii_alphabetic() || char == '_')
            && name.chars().all(|char| char.is_ascii_alphanumeric() || matches!(char, '_' | '.'))
    };
    let pair = text.strip_prefix("export ").unwrap_or(text).split_once('=');
    let pair = pair.map(|(name, rest)| (name.trim_matches([' ', '\t']), rest)).filter(|(name, _)| is_name(name));
    let (name, rest) = pair.ok_or("is not NAME=value, with a name of letters, digits and underscores")?;
    let start = rest.trim_start_matches([' ', '\t']);
    let Some(quote) = start.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let (line, after) = first_line(rest);
        let comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
        return Ok((name, line[..comment.unwrap_or(line.len())].trim().to_owned(), after));
    };
    let (value, rest) = quoted(&start[1..], quote).ok_or("has a quote that is never closed")?;
    match first_line(rest) {
        (more, after) if more.trim().is_empty() || more.trim().starts_with('#') => Ok((name, value, after)),
        _ => Err("has more after its closing quote"),
    }
}

/// What comes before the closing `quote`, and what follows it.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            char if char == quote => return Some((value, chars.as_str())),
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            char => value.push(char),
        }
    }
}

/// Sets in this process those of `variables` that it does not have, and gives their names. No other thread may run yet.
#[cfg(feature = "cli")]
pub(crate) fn export(mut variables: IndexMap<String, String>) -> Result<Vec<String>> {
    variables.retain(|name, _| std::env::var_os(name).is_none());
    let quoted = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('\n', r"\n");
    let lines: String = variables.iter().map(|(name, value)| format!("{name}=\"{}\"\n", quoted(value))).collect();
    // `set_var` is unsafe, so dotenvy is made to call it.
    dotenvy::from_read(lines.as_bytes())
        .map_err(|_| Error::internal("the variables of --env-file could not be set"))?;
    Ok(variables.into_keys().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_they_are_written() {
        for (file, value) in [
            ("# keys\r\n\r\nexport A=pa$word # old\r\n", "pa$word"),
            ("A=1\rB=2\rA = two words ", "two words"),
            ("A=\"two\nlines\\n\\\"#\" # said", "two\nlines\n\"#"),
            (r"A=C:\Users\new", r"C:\Users\new"),
            (r"A='C:\new x'", r"C:\new x"),
            (r#"A={"it's": "a#b"}"#, r#"{"it's": "a#b"}"#),
            ("A=${B}==", "${B}=="),
            ("A= # none\nB=1", ""),
        ] {
            assert_eq!(parse(file).unwrap()["A"], value, "{file}");
        }
    }

    #[test]
    fn a_bad_line_is_placed_and_not_repeated() {
        for line in ["secret\nB=1", "my secret=1", "B=\"secret", "B='a' secret"] {
            let message = parse(&format!("A=1\n\n{line}")).unwrap_err().to_string();
            assert!(message.starts_with("line 3 ") && !message.contains("secret"), "{message}");
        }
    }
}
