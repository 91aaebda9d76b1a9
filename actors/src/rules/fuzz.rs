//! What holds for any rules and any request. Commands and paths are judged, and never run or opened.

use serde_json::json;

use super::{Policy, Ruling, Verdict};
use crate::{Permission, PermissionPolicy, Rule, Rules};

/// A request is `KIND DETAIL`, where paths are parted by commas.
pub(super) fn verdict(own: Rules, narrowed: Vec<Rules>, request: &str) -> Verdict {
    let policy = Policy { own: own.into(), narrowed, folder: "/no/such/project".into(), confinement: None };
    let (kind, detail) = request.split_once(' ').map_or((request, None), |(kind, detail)| (kind, Some(detail.into())));
    let mut request = Permission::new("", kind);
    match kind {
        "execute" | "other" => (request.command, request.detail) = (detail, json!({"cwd": "."})),
        "tool" => request = Permission { tool: detail, ..Permission::new("", "other") },
        "fetch" => request.detail = json!({"url": detail}),
        _ => request.paths = detail.iter().flat_map(|paths: &String| paths.split(',')).map(Into::into).collect(),
    }
    policy.verdict(&request)
}

/// Reads lines such as `deny edit(src/**)` and `default ask`, and passes over any other.
fn rules(lines: &str) -> Rules {
    let mut rules = Rules::default();
    for (word, text) in lines.lines().filter_map(|line| line.split_once(' ')) {
        let list = match word {
            "allow" => &mut rules.allow,
            "ask" => &mut rules.ask,
            "deny" => &mut rules.deny,
            "default" => {
                rules.default = serde_json::from_value(text.into()).ok();
                continue;
            }
            _ => continue,
        };
        list.extend(text.parse::<Rule>());
    }
    rules
}

/// `text` has the agent's rules, then after `caller:` those of a caller, and after a blank line the request.
pub(crate) fn policy(text: &str) {
    let Some((sets, request)) = text.split_once("\n\n") else { return };
    let request = request.trim_end();
    let (own, callers) = sets.split_once("caller:").unwrap_or((sets, ""));
    let (own, callers) = (rules(own), rules(callers));
    let ruling = |rules: &Rules| verdict(rules.clone(), Vec::new(), request).ruling;

    let (alone, narrowed) = (ruling(&own), verdict(own.clone(), vec![callers.clone()], request).ruling);
    assert_eq!(narrowed, alone.max(ruling(&callers)), "the stricter of the agent and its caller does not win");
    let denying_more = Rules { deny: [&callers.deny[..], &own.deny].concat(), ..own.clone() };
    assert!(ruling(&denying_more) >= alone, "a denial loosens");

    for rule in own.allow.iter().chain(own.restrictions()).take(4) {
        assert_eq!(rule.to_string().parse().as_ref(), Ok(rule));
        if ruling(&Rules { allow: vec![rule.clone()], ..PermissionPolicy::Deny.into() }) == Ruling::Allow {
            let denying = Rules { deny: vec![rule.clone()], ..PermissionPolicy::Allow.into() };
            assert_ne!(ruling(&denying), Ruling::Allow, "{rule} can allow what it cannot deny");
        }
    }
}

/// No `line` carries a forbidden command past a list of what is allowed, or past a denial.
pub(crate) fn command_line(line: &str) {
    let listing = rules("allow execute(echo *)\nallow execute(cd *)\nallow execute(ls)");
    let denying = rules("deny execute(forbidden *)");
    let ruling = |rules: &Rules, line: &str| verdict(rules.clone(), Vec::new(), &format!("execute {line}")).ruling;
    let is_stopped = |rules: &Rules, line: String| assert_ne!(ruling(rules, &line), Ruling::Allow, "{line:?}");

    // The first line feed may be taken by a backslash.
    let followed = format!("{line}\n\nforbidden");
    if ruling(&listing, line) == Ruling::Allow {
        let is_quoted = line.contains(['\'', '\\', '#']);
        assert!(is_quoted || !(line.contains('`') || line.contains("$(")), "a substitution is allowed");
        is_stopped(&listing, followed.clone());
        if !line.contains('#') && !line.ends_with('\\') {
            is_stopped(&listing, format!("{line}; forbidden"));
        }
    }

    is_stopped(&denying, format!("forbidden\n{line}"));
    // It could be the end of a here-document.
    if !line.contains("<<") {
        is_stopped(&denying, followed);
    }
    if let (Ruling::Deny, Ok(script)) = (ruling(&denying, line), shlex::try_quote(line)) {
        is_stopped(&denying, format!("bash -c {script}"));
    }
}
