//! Reads the modules, imports and paths of a crate from its tokens. Unlike a syntax tree, tokens
//! also show the paths in the arguments of macros.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, Group, TokenTree};

/// The segments of a Rust path.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// Relative to `src/`.
    pub file: String,
    pub is_test: bool,
    pub definitions: BTreeSet<String>,
    /// What `use` binds, by the name that it gives.
    pub imports: BTreeMap<String, Segments>,
    pub glob_imports: Vec<Segments>,
    /// The paths that the module's code names or imports. A `pub use` alone adds nothing here.
    pub uses: Vec<Segments>,
    /// The types of its `impl` blocks that are for no trait.
    pub inherent_impls: Vec<Segments>,
}

/// Every module of the crate whose `main.rs` is in `src`, by its path from the crate's root.
pub fn read_modules(src: &Path) -> BTreeMap<Segments, Module> {
    let mut reader = Reader { src, modules: BTreeMap::new() };
    reader.read_file(&[], "main.rs".into(), false);
    reader.modules
}

struct Reader<'a> {
    src: &'a Path,
    modules: BTreeMap<Segments, Module>,
}

impl Reader<'_> {
    fn read_file(&mut self, path: &[String], file: String, is_test: bool) {
        let text = std::fs::read_to_string(self.src.join(&file))
            .unwrap_or_else(|error| panic!("{file}: {error}"));
        let tokens: proc_macro2::TokenStream =
            text.parse().unwrap_or_else(|error| panic!("{file}: {error}"));
        self.read_module(path, file, is_test, &Vec::from_iter(tokens));
    }

    fn read_module(&mut self, path: &[String], file: String, is_test: bool, tokens: &[TokenTree]) {
        let mut module = Module { file, is_test, ..Module::default() };
        for pair in tokens.windows(2) {
            let keywords = ["struct", "enum", "trait", "type", "fn", "const", "static"];
            if keywords.iter().any(|keyword| is_word(&pair[0], keyword)) {
                module.definitions.insert(pair[1].to_string());
            }
        }
        self.read_code(path, &mut module, tokens);
        self.modules.insert(path.to_vec(), module);
    }

    fn read_code(&mut self, path: &[String], module: &mut Module, tokens: &[TokenTree]) {
        let mut at = 0;
        while at < tokens.len() {
            let (before, rest) = tokens.split_at(at);
            at += match rest {
                [keyword, TokenTree::Ident(name), body, ..] if is_word(keyword, "mod") => {
                    let is_test = module.is_test
                        || item_prefix(before).any(|token| token.to_string() == "[cfg (test)]");
                    let child = [path, &[name.to_string()]].concat();
                    self.read_child(&child, &module.file, is_test, body);
                    3
                }
                [keyword, next, ..] if is_word(keyword, "use") && !is_mark(next, '<') => {
                    let end = rest.iter().position(|token| is_mark(token, ';')).unwrap();
                    let is_export = item_prefix(before).any(|token| is_word(token, "pub"));
                    module.read_use(Vec::new(), &rest[1..end], is_export);
                    end
                }
                [keyword, header @ ..] if is_word(keyword, "impl") => {
                    if item_prefix(before).all(|token| !matches!(token, TokenTree::Ident(_)))
                        && before.last().is_none_or(|it| is_mark(it, ';') || group(it).is_some())
                    {
                        module.inherent_impls.extend(inherent_type(header));
                    }
                    1
                }
                [TokenTree::Ident(_), ..] => {
                    let (segments, length) = leading_path(rest);
                    if !is_member_or_binding(before, &rest[length..]) {
                        module.uses.push(segments);
                    }
                    length
                }
                [TokenTree::Group(inner), ..] => {
                    self.read_code(path, module, &contents(inner));
                    1
                }
                _ => 1,
            };
        }
    }

    fn read_child(&mut self, path: &[String], parent_file: &str, is_test: bool, body: &TokenTree) {
        if let Some(inline) = group(body) {
            return self.read_module(path, parent_file.to_owned(), is_test, &contents(inline));
        }
        let stem = path.join("/");
        let is_folder = self.src.join(&stem).join("mod.rs").is_file();
        self.read_file(path, stem + if is_folder { "/mod.rs" } else { ".rs" }, is_test);
    }
}

impl Module {
    /// Reads one tree of a `use`, such as `a::{self, b as c, d::*}`.
    fn read_use(&mut self, mut path: Segments, tree: &[TokenTree], is_export: bool) {
        let mut alias = None;
        for (index, token) in tree.iter().enumerate() {
            match token {
                TokenTree::Group(branches) => {
                    for branch in contents(branches).split(|token| is_mark(token, ',')) {
                        if !branch.is_empty() {
                            self.read_use(path.clone(), branch, is_export);
                        }
                    }
                    return;
                }
                _ if is_mark(token, '*') => return self.glob_imports.push(path),
                _ if is_word(token, "as") => {
                    alias = Some(tree[index + 1].to_string());
                    break;
                }
                TokenTree::Ident(name) if name != "self" || path.is_empty() => {
                    path.push(name.to_string());
                }
                _ => {}
            }
        }
        if !is_export {
            self.uses.push(path.clone());
        }
        self.imports.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

/// The attributes and visibility of the item that follows `before`, last token first.
fn item_prefix(before: &[TokenTree]) -> impl Iterator<Item = &TokenTree> {
    before.iter().rev().take_while(|token| !is_mark(token, ';') && !is_block(token))
}

/// The path at the start of `tokens`, and how many tokens it takes.
fn leading_path(tokens: &[TokenTree]) -> (Segments, usize) {
    let (mut segments, mut length) = (vec![tokens[0].to_string()], 1);
    while let [first, second, TokenTree::Ident(name), ..] = &tokens[length..]
        && is_mark(first, ':')
        && is_mark(second, ':')
    {
        segments.push(name.to_string());
        length += 3;
    }
    (segments, length)
}

/// Whether the name between these tokens is a field, a method or a new variable, and so no item.
fn is_member_or_binding(before: &[TokenTree], after: &[TokenTree]) -> bool {
    let follows_dot = matches!(before, [.., a, b] if is_mark(b, '.') && !is_mark(a, '.'));
    let is_declared = before.last().is_some_and(|it| is_word(it, "let") || is_word(it, "fn"));
    let has_colon = matches!(after, [a, b, ..] if is_mark(a, ':') && !is_mark(b, ':'));
    follows_dot || is_declared || has_colon
}

/// The type that follows `impl`, unless the block implements a trait.
fn inherent_type(tokens: &[TokenTree]) -> Option<Segments> {
    let header = &tokens[..tokens.iter().position(is_block)?];
    if header.iter().any(|token| is_word(token, "for")) {
        return None;
    }
    let mut open_brackets = 0;
    let start = header.iter().position(|token| {
        open_brackets += i32::from(is_mark(token, '<')) - i32::from(is_mark(token, '>'));
        open_brackets == 0 && matches!(token, TokenTree::Ident(_))
    })?;
    Some(leading_path(&header[start..]).0)
}

fn group(token: &TokenTree) -> Option<&Group> {
    if let TokenTree::Group(group) = token { Some(group) } else { None }
}

fn contents(group: &Group) -> Vec<TokenTree> {
    group.stream().into_iter().collect()
}

fn is_block(token: &TokenTree) -> bool {
    group(token).is_some_and(|group| group.delimiter() == Delimiter::Brace)
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}
