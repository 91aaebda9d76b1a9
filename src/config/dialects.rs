//! Other programs' lists of MCP servers.
//!
//! Each entry is rewritten into Callboard's own form, and only then expanded and checked, so that nothing in the
//! other program's own keys can get in the way.

use std::path::Path;

use serde_json::Value;

use super::{expand, servers::ServerConfig, text};
use crate::{Config, Error, JsonObject, Result};

/// Where a file may keep its servers. The last two are in VS Code's `settings.json`.
const LISTS: [&str; 4] = ["/mcpServers", "/servers", "/mcp/servers", "/mcp.servers"];

/// Each of our keys, with its names elsewhere in order of preference.
const KEYS: [(&str, &[&str]); 11] = [
    ("type", &["type", "transport", "transportType"]),
    ("command", &["command"]),
    ("args", &["args"]),
    ("env", &["env"]),
    ("cwd", &["cwd"]),
    ("url", &["httpUrl", "url", "serverUrl", "end_point"]),
    ("headers", &["headers"]),
    ("prefix_tools", &["prefix_tools", "prefixTools"]),
    ("handshake", &["handshake"]),
    ("startTimeoutMs", &["startTimeoutMs"]),
    ("callTimeoutMs", &["callTimeoutMs"]),
];

/// Ignored like every foreign key, but the user would expect them to apply.
const MISSED: [&str; 4] = ["envFile", "disabledTools", "excludeTools", "includeTools"];

impl Config {
    /// Adds the MCP servers that another program's config file lists: Claude's, Cursor's, Kiro's, Gemini CLI's or
    /// VS Code's, or a plain list. Keys that belong to that program are ignored.
    pub fn add_mcp_config(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.read_mcp_config(path.as_ref())?.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }

    /// As [`Config::add_mcp_config`], and gives the warnings.
    pub(crate) fn read_mcp_config(&mut self, path: &Path) -> Result<Vec<String>> {
        let warnings = self.files.clone().read(path, |source| self.add_servers(&text::parse(source)?, path))?;
        self.mcp_paths.push(path.to_owned());
        Ok(warnings.iter().map(|warning| format!("{}: {warning}", path.display())).collect())
    }

    fn add_servers(&mut self, file: &Value, path: &Path) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let lookup = |name: &str| editor_variable(name, path).or_else(|| std::env::var(name).ok());
        for Entry { place, name, fields } in entries(file)? {
            let in_entry = |error: Error| error.map_message(|cause| format!("{place}.{cause}"));
            if is_disabled(fields).map_err(in_entry)? {
                self.mcp_servers.entry(name).or_insert(ServerConfig { disabled: true, ..ServerConfig::default() });
                continue;
            }
            let mut own = own_form(fields, &lookup);
            self.secret_variables.extend(expand::tree(&mut own, &lookup).map_err(in_entry)?);
            let mut server: ServerConfig = text::typed(&own).map_err(in_entry)?;
            server.transport().map_err(|fault| Error::config(format!("{place}{fault}")))?;
            server.disabled = reads_this_file(&server, path);
            for key in MISSED.into_iter().filter(|key| fields.get(*key).is_some_and(is_given)) {
                warnings.push(format!("{place}.{key} belongs to another program, and has no effect here"));
            }
            match self.mcp_servers.get(&name).filter(|known| !known.disabled) {
                Some(_) if server.disabled => {}
                Some(known) if !known.is_same_server(&server) => {
                    return Err(Error::config(format!("{place}: another MCP server is named {name:?}; rename one")));
                }
                _ => drop(self.mcp_servers.insert(name, server)),
            }
        }
        Ok(warnings)
    }
}

struct Entry<'a> {
    place: String,
    name: String,
    fields: &'a JsonObject,
}

fn entries(file: &Value) -> Result<Vec<Entry<'_>>> {
    let lists: Vec<(String, &Value)> = match file {
        Value::Array(_) => vec![(String::new(), file)],
        _ => LISTS.iter().filter_map(|at| Some((at[1..].replace('/', "."), file.pointer(at)?))).collect(),
    };
    if lists.is_empty() {
        return Err(Error::config("it lists no MCP servers; they belong under \"mcpServers\" or \"servers\""));
    }
    let mut entries = Vec::new();
    for (at, list) in lists {
        let found: Vec<(String, Option<&str>, &Value)> = match list {
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (format!("{at}[{index}]"), item["name"].as_str(), item))
                .collect(),
            Value::Object(named) => {
                let named = named.iter().filter(|(name, _)| !text::is_remark(name));
                named.map(|(name, item)| (format!("{at}.{name}"), Some(name.as_str()), item)).collect()
            }
            Value::Null => Vec::new(),
            _ => return Err(Error::config(format!("{at} must hold servers, by name or in a list"))),
        };
        for (place, name, item) in found {
            let fault = |fault: &str| Error::config(format!("{place} {fault}"));
            let fields = item.as_object().ok_or_else(|| fault("must be an object with a command or a url"))?;
            let name = name.filter(|name| !name.trim().is_empty()).ok_or_else(|| fault("needs a \"name\""))?.to_owned();
            entries.push(Entry { place, name, fields });
        }
    }
    Ok(entries)
}

fn is_disabled(fields: &JsonObject) -> Result<bool> {
    let switch = |key: &str| match fields.get(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Bool(on)) => Ok(Some(*on)),
        Some(_) => Err(Error::config(format!("{key} must be true or false, with no quotes"))),
    };
    Ok(switch("disabled")? == Some(true) || switch("enabled")? == Some(false))
}

/// Programs that write these files fill unused keys with nulls and empty values.
fn is_given(value: &Value) -> bool {
    !value.is_null() && value != "" && value.as_array().is_none_or(|items| !items.is_empty())
}

fn own_form(fields: &JsonObject, lookup: expand::Lookup) -> Value {
    let connection = fields.get("connection").and_then(Value::as_object);
    let find =
        |name: &&str| connection.into_iter().chain([fields]).find_map(|at| at.get(*name).filter(|v| is_given(v)));
    let mut own: JsonObject = KEYS
        .iter()
        .filter_map(|(key, names)| Some(((*key).to_owned(), names.iter().find_map(find)?.clone())))
        .collect();

    if let Some(Value::String(kind)) = own.get_mut("type") {
        *kind = kind.trim().to_lowercase();
        let unused = if kind == "stdio" { "url" } else { "command" };
        own.remove(unused);
    }
    if let Some(Value::Array(args)) = own.get_mut("args") {
        args.iter_mut().for_each(as_text);
    }
    for key in ["env", "headers"] {
        if let Some(Value::Object(values)) = own.get_mut(key) {
            values.retain(|_, value| !value.is_null());
            for value in values.values_mut() {
                as_text(value);
                brace_variable(value, lookup);
            }
        }
    }
    own.into()
}

/// A port or a switch is often written without quotes.
fn as_text(value: &mut Value) {
    if value.is_number() || value.is_boolean() {
        *value = value.to_string().into();
    }
}

/// Gemini CLI also expands `$TOKEN` and `Bearer $TOKEN`. A password that starts with `$` names no variable, and stays.
fn brace_variable(value: &mut Value, lookup: expand::Lookup) {
    if let Some((before, name)) = value.as_str().and_then(|text| text.split_once('$'))
        && (before.is_empty() || before.ends_with(' '))
        && expand::is_name(name)
        && lookup(name).is_some()
    {
        *value = format!("{before}${{{name}}}").into();
    }
}

/// The variables that VS Code and Cursor define. A file in the project's `.vscode` or `.cursor` marks the workspace.
fn editor_variable(name: &str, file: &Path) -> Option<String> {
    let workspace = || {
        let folder = std::path::absolute(file).ok()?.parent()?.to_owned();
        let is_settings = folder.ends_with(".vscode") || folder.ends_with(".cursor");
        let project = folder.parent().filter(|project| is_settings && Some(*project) != dirs::home_dir().as_deref());
        project.map(Path::to_owned).or_else(|| std::env::current_dir().ok())
    };
    let path = match name {
        "workspaceFolder" => workspace()?,
        "workspaceFolderBasename" => workspace()?.file_name()?.into(),
        "userHome" => dirs::home_dir()?,
        "pathSeparator" => std::path::MAIN_SEPARATOR_STR.into(),
        _ => return None,
    };
    path.into_os_string().into_string().ok()
}

/// A client's file that is passed to Callboard usually lists that same Callboard, which must not host itself.
fn reads_this_file(server: &ServerConfig, file: &Path) -> bool {
    let apart = server.args.windows(2).filter(|pair| pair[0] == "--mcp-config").map(|pair| pair[1].as_str());
    let joined = server.args.iter().filter_map(|arg| arg.strip_prefix("--mcp-config="));
    let real = |path: &Path| path.canonicalize().ok();
    real(file).is_some_and(|file| apart.chain(joined).any(|named| real(named.as_ref()).as_ref() == Some(&file)))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    /// Each server that is on, as one line.
    fn read(bytes: impl AsRef<[u8]>) -> Result<String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".vscode/mcp.json");
        std::fs::create_dir(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        let mut config = Config::default();
        config.add_mcp_config(&path)?;
        let lines = config.mcp_servers.iter().filter(|(_, server)| !server.disabled).map(|(name, server)| {
            let pairs = server.env.iter().chain(&server.headers);
            let words = [name.clone(), format!("{:?}", server.transport().unwrap())].into_iter();
            let words = words.chain(server.command.iter().chain(&server.url).chain(&server.args).cloned());
            let words = words.chain(pairs.map(|(name, value)| format!("{name}={}", value.expose_secret())));
            words.chain(server.prefix_tools.then(|| "prefixed".into())).collect::<Vec<_>>().join(" ")
        });
        Ok(lines.collect::<Vec<_>>().join("; ").replace(folder.path().to_str().unwrap(), "PROJECT"))
    }

    #[test]
    fn every_dialect_is_read() {
        for (file, servers) in [
            (
                r#"[{"name":"a","transport":"stdio","command":"x","args":["1"],"url":null,"prefix_tools":true}]"#,
                "a Stdio x 1 prefixed",
            ),
            (
                r#"{"servers":[{"name":"a","transport":"http","command":"","url":"http://h","headers":{"k":"v"}}]}"#,
                "a Http http://h k=v",
            ),
            (
                r#"{"theme":"${x:y}","mcpServers":{"a":{"command":"x","autoApprove":["${no}"],"timeout":5}}}"#,
                "a Stdio x",
            ),
            (
                r#"{"mcpServers":{"a":{"httpUrl":"http://h"},"b":{"serverUrl":"http://i"}}}"#,
                "a Http http://h; b Http http://i",
            ),
            (r#"{"mcpServers":{"a":{"type":"streamableHttp","url":"http://h"},"//":"note"}}"#, "a Http http://h"),
            (
                r#"{"mcpServers":{"a":{"command":"x","args":[80],"env":{"P":1,"D":true,"N":null,"S":"$ecret"}}}}"#,
                "a Stdio x 80 P=1 D=true S=$ecret",
            ),
            (
                r#"{"mcpServers":{"a":{"url":"http://h","headers":{"k":"Bearer $workspaceFolder"}}}}"#,
                "a Http http://h k=Bearer PROJECT",
            ),
            (r#"{"mcpServers":{"a":{"command":"${UNSET_VARIABLE}","disabled":true},"b":{"enabled":false}}}"#, ""),
            (
                r#"{"inputs":[],"servers":{"a":{"type":"stdio","command":"x","args":["${workspaceFolder}"],},}} // end"#,
                "a Stdio x PROJECT",
            ),
            (r#"{"mcp":{"servers":{"a":{"type":"sse","url":"http://h"}}}}"#, "a Sse http://h"),
            (r#"{"mcpServers":{"a":{"connection":{"type":"sse","end_point":"http://h"}}}}"#, "a Sse http://h"),
            (r#"{"mcpServers":{"a":{"connection":{"type":"stdio","command":"x","args":["1"]}}}}"#, "a Stdio x 1"),
            (r#"[{"name":"a","command":"x"},{"name":"a","command":"x"}]"#, "a Stdio x"),
            (
                r#"{"servers":{"me":{"command":"callboard","args":["--mcp-config","${workspaceFolder}/.vscode/mcp.json"]}}}"#,
                "",
            ),
        ] {
            assert_eq!(read(file).unwrap(), servers, "{file}");
        }
    }

    #[test]
    fn files_saved_on_windows_are_read() {
        let text = "\u{feff}{\r\n\"mcpServers\": {\"é\": {\"command\": \"C:\\\\José\\\\x.exe\"}}\r\n}";
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(read(bytes).unwrap(), r"é Stdio C:\José\x.exe");
        }
    }

    #[test]
    fn a_file_that_cannot_be_used_is_explained() {
        let cases: [(&[u8], &str); 11] = [
            (b"", "it lists no MCP servers"),
            (br#"{"a":{"command":"x"}}"#, "they belong under \"mcpServers\""),
            (br#"[{"command":"x"}]"#, "[0] needs a \"name\""),
            (br#"{"mcpServers":{"a":{"cmd":"x"}}}"#, "mcpServers.a needs a command"),
            (
                br#"{"mcpServers":{"a":{"command":"x","disabled":"true"}}}"#,
                "mcpServers.a.disabled must be true or false",
            ),
            (br#"{"mcpServers":{"a":{"type":"ws","url":"ws://h"}}}"#, "mcpServers.a.type: unknown variant `ws`"),
            (
                br#"{"servers":{"a":{"command":"x","env":{"K":"${input:key}"}}}}"#,
                "servers.a.env.K: ${input:key} is a question",
            ),
            (br#"[{"name":"a","command":"x"},{"name":"a","command":"y"}]"#, "another MCP server is named \"a\""),
            (b"{\"mcpServers\":{},\n\"mcpServers\":{}}", "line 2: \"mcpServers\" is given twice"),
            (br#"{"mcpServers":{"a":{"command":"C:\Users\x"}}}"#, "write each backslash twice"),
            (b"{\"mcpServers\":{\"a\":{\"command\":\"Jos\xe9\"}}}", "save it as UTF-8"),
        ];
        for (file, cause) in cases {
            let message = read(file).unwrap_err().to_string();
            assert!(message.contains("mcp.json: ") && message.contains(cause), "{message}");
        }
    }
}
