use secrecy::ExposeSecret;

use super::*;

/// Each server that is on as one line, and the warnings, from a file at `place` in a project.
fn import(place: &str, bytes: impl AsRef<[u8]>) -> Result<(String, String)> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(place);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    std::fs::write(folder.path().join("keys"), "A=from-file\nB=${b}\n").unwrap();
    let mut config = Config::default();
    let warnings = config.read_mcp_config(&path)?.join("\n");
    let lines = config.mcp_servers.iter().filter(|(_, server)| !server.disabled).map(|(name, server)| {
        let mut words = vec![name.clone(), format!("{:?}", server.transport().unwrap())];
        words.extend(
            server.command.iter().chain(&server.url).chain(&server.args).chain(&server.headers_helper).cloned(),
        );
        let pairs = server.env.iter().chain(&server.headers);
        words.extend(pairs.map(|(name, value)| format!("{name}={}", value.expose_secret())));
        words.extend(server.prefix_tools.then(|| "prefixed".into()));
        words.extend(server.include_tools.iter().map(|names| format!("+[{}]", names.join(","))));
        words.extend(server.exclude_tools.iter().map(|name| format!("-{name}")));
        words.extend(server.start_timeout_ms.map(|ms| format!("{ms}ms")));
        words.extend(
            server.oauth.client_id.iter().chain(&server.oauth.scopes).chain(&server.oauth.redirect_uri).cloned(),
        );
        words.join(" ")
    });
    let lines = lines.collect::<Vec<_>>().join("; ").replace(folder.path().to_str().unwrap(), "PROJECT");
    // Cargo sets this variable for tests.
    Ok((lines.replace(env!("CARGO_MANIFEST_DIR"), "SET"), warnings))
}

fn read(bytes: impl AsRef<[u8]>) -> Result<String> {
    import(".vscode/mcp.json", bytes).map(|(servers, _)| servers)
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
        (r#"{"theme":"${x:y}","mcpServers":{"a":{"command":"x","autoApprove":["${no}"],"timeout":5}}}"#, "a Stdio x"),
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
fn each_programs_file_is_read_as_its_owner_meant() {
    let codex = r#"
        model = "m"
        [mcp_servers.a]
        command = "x"
        args = ["${literal}"]
        env_vars = ["CARGO_MANIFEST_DIR", "UNSET_VARIABLE"]
        enabled_tools = ["one"]
        disabled_tools = ["two"]
        startup_timeout_sec = 1.5
        [mcp_servers.b]
        url = "http://h"
        bearer_token_env_var = "CARGO_MANIFEST_DIR"
        http_headers = { k = "v" }
        scopes = ["read"]
        [mcp_servers.c]
        command = "x"
        enabled = false"#;
    let opencode = r#"{"tools": {"a_drop*": false, "b*": false, "write": false}, "permission": {"a_rm": "deny"}, "mcp": {
        "a": {"type": "local", "command": ["x", "{env:CARGO_MANIFEST_DIR}"], "environment": {"K": "{file:keys}"}},
        "b": {"type": "remote", "url": "http://h", "oauth": {"clientId": "me", "scope": "r w"}},
        "c": {"enabled": false}}}"#;
    let gemini = r#"{"mcp": {"allowed": ["a", "b"], "excluded": ["b"]}, "mcpServers": {
        "a": {"command": "x", "args": ["--at=$CARGO_MANIFEST_DIR/db"], "includeTools": ["get(id)"], "trust": true},
        "b": {"command": "x"}, "c": {"command": "x"}}}"#;
    let zed = r#"{"context_servers": {"a": {"command": {"path": "x", "args": ["1"], "env": null}, "settings": {}},
        "b": {"source": "custom", "command": "y", "args": []}}}"#;
    let claude = r#"{"a": {"type": "http", "url": "http://h", "headersHelper": "${CLAUDE_PROJECT_DIR}/sign $HOME",
        "oauth": {"clientId": "me", "callbackPort": 8}}}"#;
    let others = r#"{"mcpServers": {
        "a": {"command": "x", "envFile": "keys", "env": {"A": "own"}, "disabledTools": ["rm"], "includeTools": []},
        "b": {"command": "x", "args": ["Key:${OWN_KEY}", "-c", "echo $CARGO_MANIFEST_DIR"], "env": {"OWN_KEY": "k"}},
        "c": {"type": "local", "command": "x", "tools": ["*"]}}}"#;
    for (place, file, servers) in [
        (
            ".codex/config.toml",
            codex,
            "a Stdio x ${literal} CARGO_MANIFEST_DIR=SET +[one] -two 1500ms; b Http http://h k=v Authorization=Bearer SET read",
        ),
        ("opencode.json", opencode, "a Stdio x SET K=A=from-file\nB=${b} -drop* -rm; b Http http://h -* me r w"),
        (".gemini/settings.json", gemini, "a Stdio x --at=SET/db +[get]"),
        (".zed/settings.json", zed, "a Stdio x 1; b Stdio y"),
        (".mcp.json", claude, "a Http http://h PROJECT/sign $HOME me http://localhost:8/callback"),
        (
            ".cursor/mcp.json",
            others,
            "a Stdio x A=own B=${b} +[] -rm; b Stdio x Key:${OWN_KEY} -c echo $CARGO_MANIFEST_DIR OWN_KEY=k; c Stdio x +[*]",
        ),
    ] {
        assert_eq!(import(place, file).unwrap(), (servers.to_owned(), String::new()), "{place}");
    }
}

#[test]
fn a_project_s_server_starts_in_the_project_and_a_tilde_is_the_home_folder() {
    let (project, mut config) = (tempfile::tempdir().unwrap(), Config::default());
    let path = project.path().join(".mcp.json");
    std::fs::write(&path, r#"{"mcpServers": {"a": {"command": "~/bin/srv", "cwd": "sub"}}}"#).unwrap();
    config.add_mcp_config(&path).unwrap();
    let ServerConfig { command, cwd, .. } = &config.mcp_servers["a"];
    assert_eq!(Path::new(command.as_ref().unwrap()), std::env::home_dir().unwrap().join("bin/srv"));
    assert_eq!(*cwd, Some(project.path().join("sub")));
}

#[test]
fn claude_codes_own_file_adds_the_servers_of_this_folder_alone() {
    let server = serde_json::json!({"command": "x"});
    let here = serde_json::json!({"mcpServers": {"local": server}, "disabledMcpServers": ["off"]});
    let projects =
        serde_json::json!({env!("CARGO_MANIFEST_DIR"): here, "/elsewhere": {"mcpServers": {"other": server}}});
    let file = serde_json::json!({"mcpServers": {"user": server, "off": server}, "projects": projects});
    assert_eq!(import(".claude.json", file.to_string()).unwrap().0, "local Stdio x; user Stdio x");
}

#[test]
fn an_entry_that_cannot_be_used_costs_only_itself() {
    for (entry, cause) in [
        (r#""x""#, "servers.a must be an object"),
        (r#"{"cmd":"x"}"#, "servers.a needs a command"),
        (r#"{"command":"x","disabled":"true"}"#, "servers.a.disabled must be true or false"),
        (r#"{"type":"ws","url":"ws://h"}"#, "servers.a.type: unknown variant `ws`"),
        (r#"{"url":"localhost:1"}"#, "servers.a.url must be an address"),
        (r#"{"url":"http://h","headers":{"a b":"c"}}"#, "servers.a.headers has a name"),
        (r#"{"command":"x","env":{"K":"${input:key}"}}"#, "servers.a.env.K: ${input:key} is a question"),
        (r#"{"command":"x","args":["${UNSET_VARIABLE}"]}"#, "UNSET_VARIABLE is not set"),
        (r#"{"command":"x","envFile":"gone"}"#, "servers.a.envFile: "),
        (r#"{"command":"x","disabledTools":"rm"}"#, "disabledTools must be a list"),
        (r#"{"command":"x","sandboxEnabled":true}"#, "sandboxEnabled confines the server"),
        (r#"{"source":"extension","settings":{}}"#, "only Zed can start"),
    ] {
        let (servers, warnings) =
            import("mcp.json", format!(r#"{{"servers":{{"a":{entry},"b":{{"command":"x"}}}}}}"#)).unwrap();
        assert!(
            servers == "b Stdio x" && warnings.contains("\"a\" is left out") && warnings.contains(cause),
            "{warnings}"
        );
    }
}

#[test]
fn what_is_not_honoured_draws_a_warning() {
    for (file, servers, words) in [
        (r#"[{"command":"y"},{"name":"a","command":"x"}]"#, "a Stdio x", "[0] needs a \"name\""),
        (r#"[{"name":"a","command":"x"},{"name":"a","command":"y"}]"#, "a Stdio x", "another MCP server is named"),
        ("{\"a\":{\"command\":\"y\"},\n\"a\":{\"command\":\"x\"}}", "a Stdio x", "line 2: \"a\" is given twice"),
        (r#"{"a":{"command":"x","args":["$UNSET_DB"]}}"#, "a Stdio x $UNSET_DB", "a.args[0] has a $NAME"),
        (r#"{"a":{"command":"x","runAs":"root"}}"#, "a Stdio x", "a.runAs belongs to another program"),
        (r#"{"a":{"url":"http://h","oauth":{"tokenUrl":"t"}}}"#, "a Http http://h", "a.oauth.tokenUrl belongs"),
    ] {
        let (read, warnings) = import("mcp.json", file).unwrap();
        assert!(read == servers && warnings.contains(words), "{read}: {warnings}");
    }
}

#[test]
fn a_file_that_cannot_be_used_is_explained() {
    let cases: [(&str, &[u8], &str); 5] = [
        ("mcp.json", b"", "it lists no MCP servers"),
        ("mcp.json", br#"{"theme":{"name":"x"}}"#, "they belong under \"mcpServers\""),
        ("mcp.json", br#"{"mcpServers":{"a":{"command":"C:\Users\x"}}}"#, "write each backslash twice"),
        ("mcp.json", b"{\"mcpServers\":{\"a\":{\"command\":\"Jos\xe9\"}}}", "save it as UTF-8"),
        ("config.toml", b"a = 1\nkey = very-secret", "on line 2"),
    ];
    for (place, file, cause) in cases {
        let message = import(place, file).unwrap_err().to_string();
        assert!(message.contains(place) && message.contains(cause) && !message.contains("secret"), "{message}");
    }
}
