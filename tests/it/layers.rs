//! Imports point one way. Code under `#[cfg(test)]` may name anything.

mod source;

use std::path::Path;

use source::Source;

/// What the modules of one crate may name.
struct Rules {
    /// A module, with "" for the root, and all its children from the top layer down. A child may name only those in
    /// layers below its own, so there can be no ring.
    layers: &'static [(&'static str, &'static [&'static [&'static str]])],
    /// A top-level module, another below it, and the only items of that one which it may name.
    walls: &'static [(&'static str, &'static str, &'static [&'static str])],
}

const CALLBOARD: Rules = Rules {
    layers: &[(
        "",
        &[
            &["fuzz"],
            &["cli"],
            &["acp_server", "http"],
            &["mcp"],
            &["api"],
            &["setup"],
            &["builtins", "specialists", "workspaces"],
            &["copies", "host", "notify", "providers", "store", "workers", "workflows"],
            &["config", "sandbox"],
            &["git"],
            &["process"],
            &["permissions", "platform", "wire"],
        ],
    )],
    walls: &[],
};

const ACTORS: Rules = Rules {
    layers: &[
        ("", &[&["fuzz"], &["runtime"], &["agents"], &["kernel"], &["rules", "supervision", "traces"], &["values"]]),
        ("agents", &[&["flow"], &["tool_server", "worker"], &["link", "model", "workspace"], &["receipt"]]),
    ],
    walls: &[(
        "agents",
        "kernel",
        &[
            "Agent",
            "AgentInfo",
            "AgentStatus",
            "ECHO",
            "Footing",
            "Hooks",
            "Labels",
            "Layer",
            "PermissionRequest",
            "ProviderInfo",
            "Reply",
            "Sequel",
            "Steering",
            "Through",
            "Turn",
            "TurnView",
        ],
    )],
};

#[test]
fn the_imports_of_the_actors_point_downwards_and_agents_know_only_their_turn() {
    ACTORS.check("actors/src");
}

#[test]
fn the_imports_of_callboard_point_downwards() {
    CALLBOARD.check("src");
}

impl Rules {
    fn check(&self, folder: &str) {
        let faults = self.faults(&Source::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)));
        assert!(faults.is_empty(), "in {folder}:\n{}", faults.join("\n"));
    }

    fn faults(&self, source: &Source) -> Vec<String> {
        let mut faults = Vec::new();
        for (parent, layers) in self.layers {
            faults.extend(order_faults(source, parent, layers));
        }
        for (from, to, allowed) in self.walls {
            for (module, path) in source.paths().filter(|(module, _)| module.first().is_some_and(|top| top == from)) {
                let path = source.resolve(&[], path).unwrap_or_default();
                if path.first().is_some_and(|top| top == to) && !path.iter().any(|name| allowed.contains(&&**name)) {
                    faults.push(format!("{} names {}, which is behind the wall", module.join("::"), path.join("::")));
                }
            }
        }
        faults
    }
}

fn order_faults(source: &Source, parent: &str, layers: &[&[&str]]) -> Vec<String> {
    let parent: Vec<String> = parent.split_terminator("::").map(str::to_owned).collect();
    let child = |path: &[String]| path.strip_prefix(&*parent)?.first().cloned();
    let layer = |name: &str| layers.iter().position(|layer| layer.contains(&name));
    let (children, mut faults) = (source.children(&parent), Vec::new());
    faults.extend(children.iter().filter(|name| layer(name).is_none()).map(|name| format!("{name} is in no layer")));
    let gone = layers.concat().into_iter().filter(|name| !children.contains(name));
    faults.extend(gone.map(|name| format!("{name} is in a layer, and is no module")));
    for (module, path) in source.paths() {
        let Some(from) = child(module) else { continue };
        let module = module.join("::");
        let Some(path) = source.resolve(&[], path).and_then(|path| source.resolve(&parent, &path)) else {
            faults.push(format!("{module} names {}, which cannot be traced to one module", path.join("::")));
            continue;
        };
        if child(&path).is_some_and(|to| to != from && layer(&to).is_some_and(|to| Some(to) <= layer(&from))) {
            faults.push(format!("{module} names {}, which is not below it", path.join("::")));
        }
    }
    faults
}

#[test]
fn a_wrong_import_is_found_however_it_is_written() {
    const RULES: Rules = Rules {
        layers: &[("", &[&["top"], &["low", "side"], &["base"]]), ("low", &[&["a"], &["b"]])],
        walls: &[("low", "base", &["Open"])],
    };
    let faults = |root: &str, code: &str| {
        let folder = tempfile::tempdir().unwrap();
        let lib = "mod top { pub struct T; pub struct G; } mod side {} mod base {} mod low { mod a {} mod b; }
                   use top as alias; pub use alias::T as Named; pub use top::*; pub use std::fmt;";
        std::fs::create_dir(folder.path().join("low")).unwrap();
        std::fs::write(folder.path().join("lib.rs"), format!("{lib}{root}")).unwrap();
        std::fs::write(folder.path().join("low/b.rs"), code).unwrap();
        RULES.faults(&Source::read(folder.path())).join("; ")
    };
    assert_eq!(faults("", "use crate::{base::Open, fmt}; #[cfg(test)] mod tests { use crate::top; }"), "");
    assert_eq!(faults("mod new {}", ""), "new is in no layer");
    for (code, fault) in [
        ("use crate::{fmt, top::{self, T as U}};", "names top::T, which is not below"),
        ("fn f() { super::super::side::f() }", "names side::f, which is not below"),
        ("mod inner { type T = Vec<super::super::a::A>; }", "names low::a::A, which is not below"),
        ("fn f() { assert!(g(crate::top::f())) }", "names top::f, which is not below"),
        ("use crate::Named;", "names top::T, which is not below"),
        ("use crate::G;", "names top::G, which is not below"),
        ("use crate::*;", "cannot be traced"),
        ("use crate::base::Shut;", "names base::Shut, which is behind the wall"),
        ("use crate::base;", "names base, which is behind the wall"),
    ] {
        assert!(faults("", code).contains(fault), "{code}: {}", faults("", code));
    }
}
