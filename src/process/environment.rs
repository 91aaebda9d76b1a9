//! Which variables a child inherits.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    io,
};

use crate::{platform::shell::variable_key, wire::Secrets};

/// An agent that finds one of these bills it, even when its user has logged in with a subscription.
const PROVIDER_KEYS: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "CODEX_API_KEY",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_AI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "XAI_API_KEY",
];

const OWN_SECRETS: &[&str] = &["CALLBOARD_STORE", "CALLBOARD_TOKEN"];

/// Set by the agent that started us. An agent that sees its own marker may refuse to start.
const NESTING_MARKERS: &[&str] = &[
    "CALLBOARD_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_THREAD_ID",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "GEMINI_CLI_NO_RELAUNCH",
    "OPENCODE",
];

/// Whether an agent's shell started this process. An editor sets the port in the user's own terminal too.
#[cfg(feature = "cli")]
pub(crate) fn is_under_agent() -> bool {
    NESTING_MARKERS.iter().any(|name| *name != "CLAUDE_CODE_SSE_PORT" && std::env::var_os(name).is_some())
}

/// Git sets these for its hooks. With one of them, git would work on that repository from any folder, a copy too.
const GIT_PLACES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];

/// A config may use these in a header or an address, which does not make them secrets.
pub(super) const NEVER_SECRET: &[&str] = &["HOME", "HOSTNAME", "LOGNAME", "PATH", "USER", "USERNAME"];

/// Counts the Callboards above a process. A worker may be Callboard itself, or may be set up to use it, and without
/// a limit such a loop fills the machine with processes.
const DEPTH: &str = "CALLBOARD_DEPTH";
const MAX_DEPTH: u32 = 5;

/// All that a child with a clean environment inherits: who and where the user is, how to reach the network, and where
/// toolchains and agents are kept. A final `*` stands for any ending.
const HARMLESS: &str = "\
    PATH HOME USER LOGNAME SHELL TERM COLORTERM NO_COLOR LANG LANGUAGE LC_* TZ TMPDIR CALLBOARD_DEPTH \
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME \
    APPDATA COMSPEC LOCALAPPDATA PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR \
    HOMEDRIVE HOMEPATH NUMBER_OF_PROCESSORS OS PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES(X86) PROGRAMW6432 \
    ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_DIR \
    SSL_CERT_FILE ASDF_DATA_DIR CARGO_HOME CONDA_PREFIX DOTNET_ROOT GOPATH GOROOT JAVA_HOME LD_LIBRARY_PATH \
    MISE_DATA_DIR NVM_DIR PKG_CONFIG_PATH PYENV_ROOT RUSTUP_HOME RUSTUP_TOOLCHAIN VIRTUAL_ENV VOLTA_HOME \
    CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME";

/// Case is ignored: Windows does so, and the proxy variables go by both.
pub(super) fn is_harmless(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    HARMLESS.split(' ').any(|known| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start)))
}

pub(super) fn for_child(
    inherited: impl Iterator<Item = (OsString, OsString)>,
    named: &BTreeMap<String, String>,
    withheld: &[&str],
) -> io::Result<Vec<(OsString, OsString)>> {
    // Each keeps its spelling, and is found by its key.
    let entry = |name: OsString, value: OsString| (variable_key(&name), (name, value));
    let mut env: BTreeMap<_, _> = inherited.map(|(name, value)| entry(name, value)).collect();
    for name in [PROVIDER_KEYS, OWN_SECRETS, NESTING_MARKERS, GIT_PLACES, withheld].concat() {
        env.remove(&variable_key(name));
    }
    let depth = env.get(OsStr::new(DEPTH)).and_then(|(_, depth)| depth.to_str()?.parse::<u32>().ok()).unwrap_or(0);
    if depth >= MAX_DEPTH {
        return Err(io::Error::other(format!(
            "Callboard is already nested {depth} deep; look for a worker or MCP server that starts Callboard in a loop"
        )));
    }
    env.extend([entry(DEPTH.into(), (depth + 1).to_string().into())]);
    env.extend(named.iter().map(|(name, value)| entry(name.into(), value.into())));
    Ok(env.into_values().collect())
}

/// The values to mask in a child's output.
pub(super) fn secret_values(named: &BTreeMap<String, String>, secrets: impl Iterator<Item = String>) -> Secrets {
    let sounds_secret = |name: &str| {
        let name = name.to_ascii_uppercase();
        ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"].iter().any(|word| name.contains(word))
    };
    let named = named.iter().filter(|(name, _)| sounds_secret(name)).map(|(_, value)| value.clone());
    Secrets::new(named.chain(secrets), Secrets::SUSPECT_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn child(inherited: &[(&str, &str)], named: &[(&str, &str)]) -> io::Result<Vec<String>> {
        let inherited = inherited.iter().map(|(name, value)| (name.into(), value.into()));
        let named = named.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let env = for_child(inherited, &named, &["TEAM_LLM"])?;
        Ok(env.iter().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect())
    }

    #[test]
    fn keys_secrets_and_markers_reach_a_child_only_when_named() {
        let inherited = [
            ("ANTHROPIC_API_KEY", "a"),
            ("CALLBOARD_TOKEN", "t"),
            ("CLAUDECODE", "1"),
            ("GEMINI_API_KEY", "g"),
            ("GIT_DIR", ".git"),
            ("HOME", "x"),
            ("TEAM_LLM", "from-the-config"),
        ];
        let env = child(&inherited, &[("GEMINI_API_KEY", "named")]).unwrap();
        assert_eq!(env, ["CALLBOARD_DEPTH=1", "GEMINI_API_KEY=named", "HOME=x"]);
    }

    #[test]
    fn names_are_compared_as_the_system_compares_them() {
        let env = child(&[("Path", "inherited"), ("Team_Llm", "secret")], &[("PATH", "named")]).unwrap();
        let apart: &[&str] = if cfg!(windows) { &[] } else { &["Path=inherited", "Team_Llm=secret"] };
        assert_eq!(env, [&["CALLBOARD_DEPTH=1", "PATH=named"], apart].concat());
    }

    #[test]
    fn nesting_has_a_limit() {
        assert_eq!(child(&[(DEPTH, "4")], &[]).unwrap(), ["CALLBOARD_DEPTH=5"]);
        assert!(child(&[(DEPTH, "5")], &[]).unwrap_err().to_string().contains("in a loop"));
    }
}
