//! Single nodes of the share tree, named by their paths.

use anyhow::{anyhow, bail, ensure};
use model::config::{Amend, Config, Edit, Kind, Notation, Object, ShareNode};

use super::{Plan, Qconf};
use crate::usage;

/// The index of the child to take at each level.
type Route = Vec<usize>;

/// Every node from `node` down, parents first, with its route and path.
fn descendants(node: &ShareNode, route: Route, path: String) -> Vec<(Route, String, &ShareNode)> {
    let (mut all, mut left) = (Vec::new(), vec![(route, path, node)]);
    while let Some((route, path, node)) = left.pop() {
        let children = node.children.iter().enumerate().rev();
        left.extend(
            children.map(|(at, child)| ([&route[..], &[at]].concat(), format!("{path}/{}", child.name), child)),
        );
        all.push((route, path, node));
    }
    all
}

/// A path that does not begin with `/` may begin anywhere. Dots part its names too, unless a name holds them.
fn locate<'a>(root: &'a ShareNode, typed: &str) -> Option<(Route, String, &'a ShareNode)> {
    let all = descendants(root, Route::new(), String::new());
    [typed.to_owned(), typed.replace('.', "/")].into_iter().find_map(|wanted| {
        let full = format!("/{}", wanted.trim_matches('/'));
        let full = full.trim_end_matches('/');
        let exact = all.iter().find(|(_, path, _)| path == full);
        exact.or_else(|| all.iter().find(|(_, path, _)| !wanted.starts_with('/') && path.ends_with(full))).cloned()
    })
}

fn not_found(path: &str) -> anyhow::Error {
    anyhow!("the share tree has no node \"{path}\"")
}

fn follow<'a>(root: &'a mut ShareNode, route: &[usize]) -> &'a mut ShareNode {
    route.iter().fold(root, |node, &at| &mut node.children[at])
}

pub fn change(config: &Config, how: Amend, nodes: &[&str]) -> anyhow::Result<Plan> {
    let mut root = match &config.share_tree {
        Some(root) => root.clone(),
        None if how == Amend::Add => ShareNode::root(),
        None => bail!(config.lacks(Kind::ShareTree, "")),
    };
    for &word in nodes {
        if how == Amend::Delete {
            let (mut route, path, node) = locate(&root, word).ok_or_else(|| not_found(word))?;
            ensure!(node.children.is_empty(), "node {path}/ has children; delete them first");
            let at = route.pop().ok_or_else(|| anyhow!("to delete the root, use -dstree"))?;
            follow(&mut root, &route).children.remove(at);
            continue;
        }
        let (path, shares) =
            word.split_once('=').ok_or_else(|| anyhow!("\"{word}\" has no shares; write {word}=10"))?;
        let shares = u32::read(shares).map_err(|problem| anyhow!("{path}: {problem}"))?;
        match locate(&root, path).map(|(route, ..)| route) {
            Some(route) => follow(&mut root, &route).shares = shares,
            None if how == Amend::Modify => return Err(not_found(path)),
            None => {
                let by_dot = path.rsplit_once('.').filter(|(parent, _)| locate(&root, parent).is_some());
                let (parent, name) = by_dot.or(path.rsplit_once('/')).unwrap_or(("", path));
                let (route, ..) = locate(&root, parent).ok_or_else(|| not_found(parent))?;
                follow(&mut root, &route).children.push(ShareNode { name: name.into(), shares, children: Vec::new() });
            }
        }
    }
    Ok(Plan { edits: vec![Edit::Put(Object::ShareTree(root))], ..Plan::default() })
}

impl Qconf<'_> {
    pub(super) fn show_tree(&mut self) -> anyhow::Result<()> {
        let config = self.config()?;
        let Some(root) = &config.share_tree else {
            usage::complain(config.lacks(Kind::ShareTree, ""));
            return Ok(());
        };
        for (route, _, node) in descendants(root, Route::new(), String::new()) {
            writeln!(self.out, "{}{}={}", "   ".repeat(route.len()), node.name, node.shares)?;
        }
        Ok(())
    }

    pub(super) fn show_nodes(&mut self, paths: &[&str]) -> anyhow::Result<()> {
        let config = self.config()?;
        let root = config.share_tree.as_ref().ok_or_else(|| anyhow!(config.lacks(Kind::ShareTree, "")))?;
        for typed in paths {
            let (route, path, node) = locate(root, typed).ok_or_else(|| not_found(typed))?;
            for (_, path, node) in descendants(node, route, path) {
                writeln!(self.out, "{}={}", if path.is_empty() { "/" } else { &path }, node.shares)?;
            }
        }
        Ok(())
    }
}
