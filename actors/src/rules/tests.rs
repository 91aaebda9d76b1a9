use serde_json::{Value, json};

use super::{Ruling::*, *};

fn verdict(own: &Value, narrowed: &[Value], request: &str) -> Verdict {
    let rules = |json: &Value| serde_json::from_value::<Rules>(json.clone()).unwrap();
    fuzz::verdict(rules(own), narrowed.iter().map(rules).collect(), request)
}

fn check(rules: &Value, table: &[(Ruling, &[&str])]) {
    let cases = table.iter().flat_map(|(ruling, requests)| requests.iter().map(move |request| (*ruling, *request)));
    let wrong = cases.map(|(ruling, request)| (ruling, request, verdict(rules, &[], request)));
    let wrong: Vec<_> =
        wrong.filter(|(ruling, _, verdict)| verdict.ruling != *ruling).map(|it| format!("{it:?}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn check_lines(rules: &Value, table: &[(Ruling, &[&str])]) {
    for (ruling, lines) in table {
        let holds = |line: &&&str| *ruling != Allow || !(cfg!(windows) && super::shell::differs_on_windows(line));
        let requests: Vec<_> = lines.iter().filter(holds).map(|line| format!("execute {line}")).collect();
        check(rules, &[(*ruling, &Vec::from_iter(requests.iter().map(String::as_str)))]);
    }
}

#[test]
fn a_pattern_allows_only_a_line_whose_every_part_it_names() {
    let allow =
        ["execute(cargo test *)", "execute(ls)", "execute(echo *)", "execute(cd *)", "execute(CI=1 npm run test:*)"];
    let rules =
        json!({"default": "ask", "allow": ([&allow[..], &["edit(src/**)"]].concat()), "deny": ["edit(src/lock)"]});
    let allowed = [
        "cargo test",
        "  cargo   'test' \"a b\" -- --nocapture # why\n",
        "cargo test \\\n  --all 2>&1 | echo *.rs {a,b} >/dev/null",
        "cargo test&&ls||(ls;echo $?) &",
        "ls\nls",
        "if ls; then echo 'a; rm $(x)' \"\\$b\" \"c$\"; fi",
        "bash -lc 'cargo test && ls'",
        "/bin/sh -e -c \"bash -c 'ls'\"",
        "echo a > src/a 2>> ./src/b < notes",
        "CI=1 npm run test:unit",
    ];
    let asked = [
        "",
        "cargo",
        "cargo testing",
        "ls -l",
        "./cargo test",
        "cargo test; rm x",
        "cargo test | sh",
        "cargo test & rm x",
        "cargo test\nrm x",
        "bash -c 'ls; rm x'",
        "./bash -c ls",
        "bash --rcfile x -ic ls",
        "BASH_ENV=x bash -c ls",
        "env bash -c ls",
        "bash -c \"$X\"",
        "eval ls",
        "LD_PRELOAD=x cargo test",
        "PATH=. ; ls",
        "export PATH=.; ls",
        "ls() { echo; }; ls",
        "for PATH in .; do ls; done",
        "echo $(ls)",
        "echo \"`ls`\"",
        "echo $HOME",
        "echo ${x:-y}",
        "echo $((1))",
        "echo $'a'",
        "echo <(ls)",
        "echo 10#$(ls)",
        "echo > notes",
        "echo >& notes",
        "echo > src/../notes",
        "echo > src/$x",
        "echo > src/*",
        "cd /etc && echo > src/a",
        "ls > src/a -l",
        "echo < /dev/tcp/host/80",
        "echo <<E\n`rm x`\nE",
        "echo 'open",
        "echo a &&",
        // The grammar reads each of these otherwise than bash.
        "echo\n\\rm x",
        "echo\n\\\nrm x",
        "echo a\\\n#;rm x",
        "cargo\\\ntest",
        "ls\rls",
    ];
    check_lines(&rules, &[(Allow, &allowed), (Ask, &asked), (Deny, &["echo > src/lock"])]);
    let deep = format!("{}ls{}", "( ".repeat(50_000), " )".repeat(50_000));
    check_lines(&rules, &[(Ask, &[&"ls;".repeat(100_000)])]);
    assert_ne!(verdict(&rules, &[], &format!("execute {deep}")).ruling, Deny);
}

#[test]
fn a_denied_command_is_found_wherever_it_stands_and_a_doubt_is_asked() {
    let rules = json!({"default": "allow", "deny": ["execute(git push *)", "execute(rm -rf *)", "read(.env)"]});
    let denied = [
        "git push",
        "ls && git push origin main",
        "ls | g'it' \"push\"",
        "\\git push",
        "/usr/bin/git -C . -c a=b --no-pager push",
        "GIT.exe push",
        "A=1 sudo -u me timeout 5 git push",
        "A=$(ls) git push",
        "echo $(git push)",
        "for a in b; do git push $a; done",
        "bash -o pipefail -c 'ls; git push'",
        "env sh -c 'git push'",
        "eval git push",
        "rm x -rf",
        "cat < .env",
    ];
    let doubted =
        ["git $X", "$(echo git) push", "git pu\\\nsh", "git > x push", "echo git push | sh", "git pus?", "git 'push"];
    let allowed =
        ["git status", "git log --grep push", "echo git push", "echo $(date) $HOME > x", "A=$B git add *", "sh x.sh"];
    check_lines(&rules, &[(Deny, &denied), (Ask, &doubted), (Allow, &allowed)]);
    check(&rules, &[(Deny, &["other git push"]), (Ask, &["execute", "read", "read ~/x"]), (Allow, &["search"])]);
}

#[test]
fn a_command_that_the_grammar_takes_for_the_end_of_another_is_not_allowed() {
    let rules = json!({"default": "allow", "deny": ["execute(reboot *)"]});
    let swallowed = [
        "a=$ reboot",
        "a=$\nreboot",
        "a=\\\n reboot",
        "export a=\\\n\nreboot",
        ">$\nreboot",
        "echo $\\\n\nreboot",
        "cat <<< \\\n\nreboot",
        "echo a ``\nreboot",
    ];
    let whole = ["a= ls", "a=$b\nls", "echo \"a\n$b\"", "for a in b\ndo ls\ndone", "f() {\nls\n}", "cat <<E\n$a\nb\nE"];
    check_lines(&rules, &[(Ask, &swallowed), (Allow, &whole)]);
}

#[test]
fn files_tools_and_addresses_are_named_by_their_own_patterns() {
    let rules = json!({
        "default": "deny",
        "allow": ["read", "search(**)", "edit(src/**)", "edit(*.md)", "delete(/var/scratch)", "tool(fs__read_*)", "fetch(https://*.rs/**)"],
        "ask": ["edit(src/main.rs)", "execute(git commit *)"],
        "deny": ["read(.env)", "read(**/*.pem)", "edit(/var/scratch/kept/)", "tool(fs__read_secret)"],
    });
    let allowed = [
        "read",
        "read /etc/hosts,sub/.env",
        "search .",
        "edit src/a/b.rs,/no/such/project/README.md",
        "edit docs/../src/a",
        "delete /var/scratch/a",
        "tool fs__read_file",
        "fetch https://DOCS.rs/serde?a=b",
    ];
    let denied = [
        "read ./sub/../.env",
        "read /elsewhere/key.pem",
        "search .env",
        "search ..",
        "edit",
        "edit src/../a",
        "edit src/a,b",
        "edit docs/a.md",
        "edit /no/such/project-2/src/a",
        "delete src/a",
        "delete /var/scratch/kept/a",
        "tool fs__read_secret",
        "tool fs__write",
        "fetch https://docs.rs@other.test/",
        "fetch https://other.test#.rs/",
        "execute git commit && rm x",
    ];
    // A rule that restricts reading by name leaves a reading of no known file in doubt.
    check(
        &rules,
        &[(Allow, &allowed[1..]), (Deny, &denied), (Ask, &[allowed[0], "edit src/main.rs", "execute git commit"])],
    );
}

#[test]
fn a_callers_rules_take_away_and_the_verdict_names_its_rule() {
    let own = json!({"default": "ask", "allow": ["edit", "execute(a)", "execute(b)"], "deny": ["execute(c)"]});
    for (narrowed, request, ruling, rule) in [
        (json!("allow"), "execute a | b", Allow, Some("execute(a), execute(b)")),
        (json!({"allow": ["execute"]}), "execute c", Deny, Some("execute(c)")),
        (json!({"allow": ["execute"]}), "execute d", Ask, Some("default")),
        (json!({"allow": ["read"]}), "edit a", Ask, Some("default")),
        (json!({"deny": ["edit"]}), "move a", Deny, Some("edit")),
        (json!({"deny": ["edit"]}), "execute a", Allow, Some("execute(a)")),
        (json!("deny"), "edit a", Deny, None),
    ] {
        let verdict = verdict(&own, &[narrowed], request);
        assert_eq!((verdict.ruling, verdict.rule.as_deref()), (ruling, rule), "{request}");
    }
}

#[test]
fn a_line_that_the_shells_of_windows_would_split_otherwise_is_told_from_one_that_all_read_alike() {
    for line in
        ["echo 'a & del x'", r"echo \; del x", "echo a # & del x", "echo %X%", r"c\argo test", "echo \"a” ; del x “\""]
    {
        assert!(super::shell::differs_on_windows(line), "{line}");
    }
    for line in ["cargo test && git status", "git commit -m 'a b'", "grep \"a|b\" src > out"] {
        assert!(!super::shell::differs_on_windows(line), "{line}");
    }
}

#[cfg(windows)]
#[test]
fn a_rule_holds_for_every_name_that_windows_has_for_a_file() {
    let deny = ["edit(.git/**)", r"edit(C:\keys)", "edit(/etc)", r"edit(\\server\share)"];
    let denied = [r"edit .GIT\config", "edit c:/Keys/a", r"edit D:\etc\a", r"edit \\server\share\a"];
    let asked = ["edit .git./config", "edit .git::$INDEX_ALLOCATION/config", r"edit C:\keys \a"];
    check(&json!({"default": "allow", "deny": deny}), &[(Deny, &denied), (Ask, &asked), (Allow, &[r"edit src\a"])]);
    check_lines(&json!({"default": "ask", "allow": ["execute(echo *)"]}), &[(Ask, &["echo 'a & del x'"])]);
}
