//! Reads the source of a crate into its modules, with the names that each one brings in and uses.
//!
//! No macro is expanded and no `cfg` is evaluated, so all code counts, however it is built.

use proc_macro2::{Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Item, ItemMod, ItemUse, Lit, Meta, Stmt, UseTree, Visibility};

/// A path such as `a::b::C`, as its segments. That of a crate's root module is empty.
pub type Segments = Vec<String>;
/// The modules of a crate, by their paths from its root.
pub type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    /// The file that it is written in.
    pub file: PathBuf,
    /// The names of its own items, apart from those that a macro declares.
    pub items: BTreeSet<String>,
    pub uses: Vec<Use>,
    /// Every path that it mentions outside its `use` declarations. A bare name is a path too.
    pub mentions: BTreeSet<Segments>,
}

/// One leaf of a `use` declaration.
pub struct Use {
    /// The name that it brings in, or `None` for a glob (`*`).
    pub name: Option<String>,
    pub path: Segments,
    pub is_reexport: bool,
}

/// Reads the crate whose root module is the file `root`.
pub fn read(root: &Path) -> Modules {
    let mut modules = Modules::new();
    read_module(&mut modules, Vec::new(), root, root.parent().unwrap(), parse(root));
    modules
}

fn parse(file: &Path) -> Vec<Item> {
    let text = fs::read_to_string(file).unwrap_or_else(|e| panic!("{}: {e}", file.display()));
    syn::parse_file(&text).unwrap_or_else(|e| panic!("{}: {e}", file.display())).items
}

/// `dir` is where the files of the module's children are.
fn read_module(modules: &mut Modules, path: Segments, file: &Path, dir: &Path, items: Vec<Item>) {
    let mut module = Module { file: file.into(), ..Module::default() };
    for mut item in items {
        if let Item::Mod(child) = item {
            read_child(modules, &path, file, dir, child);
        } else if let Item::Use(declaration) = &item {
            module.add_use(declaration);
        } else {
            module.items.extend(name_of(&item));
            module.visit_item_mut(&mut item);
            module.add_mentions(item.to_token_stream());
        }
    }
    modules.insert(path, module);
}

fn read_child(modules: &mut Modules, parent: &[String], file: &Path, dir: &Path, child: ItemMod) {
    let name = child.ident.to_string();
    let (path, child_dir) = ([parent, std::slice::from_ref(&name)].concat(), dir.join(&name));
    if let Some((_, items)) = child.content {
        return read_module(modules, path, file, &child_dir, items);
    }
    let named = path_attribute(&child).map(|named| file.with_file_name(named));
    let usual = [dir.join(format!("{name}.rs")), child_dir.join("mod.rs")];
    let own = named.into_iter().chain(usual).find(|candidate| candidate.exists());
    let own = own.unwrap_or_else(|| panic!("{}: the module {name} has no file", file.display()));
    read_module(modules, path, &own, &child_dir, parse(&own));
}

/// The value of the module's `#[path = "..."]`, if it has one.
fn path_attribute(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|attribute| attribute.path().is_ident("path"))?;
    let Meta::NameValue(pair) = &attribute.meta else { return None };
    let Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) = &pair.value else { return None };
    Some(text.value())
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

impl Module {
    fn add_use(&mut self, declaration: &ItemUse) {
        let is_reexport = !matches!(declaration.vis, Visibility::Inherited);
        self.add_leaves(&declaration.tree, Vec::new(), is_reexport);
    }

    fn add_leaves(&mut self, tree: &UseTree, mut path: Segments, is_reexport: bool) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_leaves(&step.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                let add = |tree| self.add_leaves(tree, path.clone(), is_reexport);
                return group.items.iter().for_each(add);
            }
            UseTree::Glob(_) => return self.uses.push(Use { name: None, path, is_reexport }),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        self.uses.push(Use { name: alias.or(path.last().cloned()), path, is_reexport });
    }

    /// Finds paths among tokens, and not in the syntax tree, so as to see inside macros too.
    fn add_mentions(&mut self, tokens: TokenStream) {
        // `marks` is the punctuation since the last word.
        let (mut path, mut marks) = (Segments::new(), String::new());
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    marks.push(mark.as_char());
                    marks.extend((mark.spacing() == Spacing::Alone).then_some(' '));
                    continue;
                }
                TokenTree::Ident(word) if marks == ":: " && !path.is_empty() => {
                    path.push(word.to_string());
                }
                TokenTree::Ident(word) => {
                    self.mentions.insert(std::mem::take(&mut path));
                    // After a single dot comes a field or a method, which is not looked up by path.
                    let is_member = marks.ends_with(". ") && !marks.ends_with(".. ");
                    path.extend((!is_member).then(|| word.to_string()));
                }
                TokenTree::Group(group) => {
                    self.mentions.insert(std::mem::take(&mut path));
                    self.add_mentions(group.stream());
                }
                TokenTree::Literal(_) => {}
            }
            marks.clear();
        }
        self.mentions.insert(path);
    }
}

/// Takes the `use` declarations out of function bodies, and counts them as the module's.
impl VisitMut for Module {
    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        block.stmts.retain(|statement| {
            let Stmt::Item(Item::Use(declaration)) = statement else { return true };
            self.add_use(declaration);
            false
        });
        visit_mut::visit_block_mut(self, block);
    }
}
