//! The modules of a crate, and the paths within the crate that each one names.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use proc_macro2::{TokenStream, TokenTree};
use syn::{Item, UseTree, visit::Visit};

/// A path from the crate's root. That of a glob ends in `*`.
type Names = Vec<String>;

pub struct Source {
    folder: PathBuf,
    modules: BTreeMap<Names, Module>,
    /// The module that is being read.
    here: Names,
}

#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in, and its path as written.
    imported: Vec<(String, Names)>,
    named: BTreeSet<Names>,
}

impl Source {
    pub fn read(folder: &Path) -> Self {
        let mut source = Self { folder: folder.to_owned(), modules: BTreeMap::new(), here: Names::new() };
        source.read_file(&folder.join("lib.rs"));
        source
    }

    pub fn children(&self, parent: &[String]) -> Vec<&str> {
        let splits = self.modules.keys().filter_map(|module| module.split_last());
        splits.filter(|(_, above)| *above == parent).map(|(name, _)| name.as_str()).collect()
    }

    /// Each module, with each path that it names.
    pub fn paths(&self) -> impl Iterator<Item = (&Names, &Names)> {
        self.modules.iter().flat_map(|(place, module)| module.named.iter().map(move |path| (place, path)))
    }

    /// Follows `path` through what `parent` re-exports. It is empty if it leaves the crate, and `None` if it could
    /// mean several of `parent`'s children, or nothing.
    pub fn resolve(&self, parent: &[String], path: &[String]) -> Option<Names> {
        let Some(inside) = path.strip_prefix(parent) else { return Some(path.to_vec()) };
        let Some((name, rest)) = inside.split_first() else { return Some(path.to_vec()) };
        let module = &self.modules[parent];
        if module.defined.contains(name) {
            return Some(path.to_vec());
        }
        let written = module.imported.iter().find(|(imported, _)| imported == name && name != "*");
        let target = match written {
            Some((_, written)) => self.absolute(parent, written),
            None => [self.globs(parent).find(|from| self.offers(from, name))?, vec![name.clone()]].concat(),
        };
        if target.is_empty() { Some(target) } else { self.resolve(parent, &[&target, rest].concat()) }
    }

    /// The modules that `place` imports everything from.
    fn globs(&self, place: &[String]) -> impl Iterator<Item = Names> {
        let globs = self.modules[place].imported.iter().filter(|(name, _)| name == "*");
        let from = globs.map(move |(_, written)| self.absolute(place, &written[..written.len() - 1]));
        from.filter(|from| !from.is_empty() && self.modules.contains_key(from))
    }

    fn offers(&self, place: &[String], name: &str) -> bool {
        let module = &self.modules[place];
        module.defined.contains(name)
            || module.imported.iter().any(|(imported, _)| imported == name && name != "*")
            || self.globs(place).any(|from| from.len() > place.len() && self.offers(&from, name))
    }

    /// A path that is `written` in `place`, from the root. It is empty if it starts at another crate.
    fn absolute(&self, place: &[String], written: &[String]) -> Names {
        let module = &self.modules[place];
        let is_local = |first: &String| {
            module.defined.contains(first)
                || module.imported.iter().any(|(name, path)| name == first && path[0] != *first)
        };
        if is_rooted(written) || written.first().is_some_and(is_local) { joined(place, written) } else { Names::new() }
    }

    fn read_file(&mut self, file: &Path) {
        self.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
    }

    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.here.clone()).or_default()
    }

    fn note(&mut self, written: &[String]) {
        if is_rooted(written) {
            let path = joined(&self.here, written);
            self.module().named.insert(path);
        }
    }

    fn import(&mut self, mut path: Names, tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(step) => return self.import([path, vec![step.ident.to_string()]].concat(), &step.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(path.clone(), tree)),
            UseTree::Name(leaf) => (leaf.ident.to_string(), None),
            UseTree::Rename(leaf) => (leaf.ident.to_string(), Some(leaf.rename.to_string())),
            UseTree::Glob(_) => ("*".to_owned(), None),
        };
        path.extend(Some(last).filter(|last| last != "self"));
        self.note(&path);
        self.module().imported.push((name.or(path.last().cloned()).unwrap(), path));
    }

    /// A macro's input has no syntax tree, so a path there is any run of words joined by `::`.
    fn read_tokens(&mut self, tokens: TokenStream, defines: bool) {
        let (mut path, mut colons) = (Names::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 || !matches!(token, TokenTree::Ident(_)) {
                self.note(&std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(word) => {
                    self.module().defined.extend(defines.then(|| word.to_string()));
                    path.push(word.to_string());
                }
                TokenTree::Group(group) => self.read_tokens(group.stream(), false),
                _ => {}
            }
        }
        self.note(&path);
    }
}

fn is_rooted(written: &[String]) -> bool {
    written.len() > 1 && matches!(&*written[0], "crate" | "super" | "self")
}

fn joined(place: &[String], written: &[String]) -> Names {
    let mut path = place.to_vec();
    for name in written {
        match name.as_str() {
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            _ => path.push(name.clone()),
        }
    }
    path
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl Visit<'_> for Source {
    fn visit_item(&mut self, item: &Item) {
        let (name, attributes) = match item {
            Item::Const(item) => (Some(&item.ident), &item.attrs),
            Item::Enum(item) => (Some(&item.ident), &item.attrs),
            Item::Fn(item) => (Some(&item.sig.ident), &item.attrs),
            Item::Impl(item) => (None, &item.attrs),
            Item::Macro(item) => (item.ident.as_ref(), &item.attrs),
            Item::Mod(item) => (Some(&item.ident), &item.attrs),
            Item::Static(item) => (Some(&item.ident), &item.attrs),
            Item::Struct(item) => (Some(&item.ident), &item.attrs),
            Item::Trait(item) => (Some(&item.ident), &item.attrs),
            Item::Type(item) => (Some(&item.ident), &item.attrs),
            Item::Use(item) => (None, &item.attrs),
            _ => return syn::visit::visit_item(self, item),
        };
        if is_for_tests(attributes) {
            return;
        }
        // An exported macro is named from the root, wherever it is written.
        if let Some(name) = name.filter(|_| attributes.iter().any(|mark| mark.path().is_ident("macro_export"))) {
            let home = [&["crate".to_owned()], &*self.here, &[name.to_string()]].concat();
            self.modules.entry(Names::new()).or_default().imported.push((name.to_string(), home));
        }
        self.module().defined.extend(name.map(ToString::to_string));
        match item {
            Item::Use(item) => self.import(Names::new(), &item.tree),
            // A macro that stands for items may define any of the words that it is given.
            Item::Macro(item) => self.read_tokens(item.mac.tokens.clone(), true),
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.here.push(item.ident.to_string());
        self.module();
        let place = self.folder.join(self.here.join("/"));
        match &item.content {
            Some((_, items)) => items.iter().for_each(|item| self.visit_item(item)),
            None if place.join("mod.rs").exists() => self.read_file(&place.join("mod.rs")),
            None => self.read_file(&place.with_extension("rs")),
        }
        self.here.pop();
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(&path.segments.iter().map(|segment| segment.ident.to_string()).collect::<Names>());
        syn::visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(call.tokens.clone(), false);
    }

    /// `pub(in path)` grants access, and takes none.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
