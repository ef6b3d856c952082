//! The share tree as a list of numbered nodes, the root first.

use std::collections::BTreeMap;

use model::Name;
use model::config::{Kind, MAX_NESTING, Notation, Object, ObjectKey, Problem, ShareNode, is_none, list_words};

use super::{Reading, Source};

pub fn print(root: &ShareNode) -> String {
    fn size(node: &ShareNode) -> usize {
        1 + node.children.iter().map(size).sum::<usize>()
    }
    let mut text = String::new();
    let mut left = vec![(0, root)];
    while let Some((id, node)) = left.pop() {
        let numbered = node
            .children
            .iter()
            .scan(id + 1, |next, child| Some((std::mem::replace(next, *next + size(child)), child)));
        let children: Vec<_> = numbered.collect();
        let ids: Vec<_> = children.iter().map(|(id, _)| id.to_string()).collect();
        let ids = if ids.is_empty() { "NONE".into() } else { ids.join(",") };
        text +=
            &format!("id={id}\nname={}\ntype={}\nshares={}\nchildnodes={ids}\n", node.name, node.label, node.shares);
        left.extend(children.into_iter().rev());
    }
    text
}

#[derive(Default)]
struct Entry {
    line: usize,
    name: Name,
    label: u32,
    shares: u32,
    children: Vec<u32>,
    /// The line of each field.
    lines: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Entries {
    by_id: BTreeMap<u32, Entry>,
    order: Vec<u32>,
}

impl Entries {
    fn set(&mut self, line: usize, field: &str, value: &str) -> Result<(), Problem> {
        if field == "id" {
            let id = u32::read(value)?;
            self.order.push(id);
            let old = self.by_id.insert(id, Entry { line, ..Entry::default() });
            return old.map_or(Ok(()), |old| Err(format!("{id} is already used on line {}", old.line)));
        }
        let entry = self.order.last().and_then(|id| self.by_id.get_mut(id)).ok_or("a node begins with id=")?;
        if let Some(first) = entry.lines.insert(field.into(), line) {
            return Err(format!("it is already set on line {first}; keep one, or begin another node with id="));
        }
        match field {
            "name" => entry.name = Name::read(value)?,
            "type" => entry.label = u32::read(value)?,
            "shares" => entry.shares = u32::read(value)?,
            "childnodes" => {
                entry.children = list_words(value).filter(|id| !is_none(id)).map(u32::read).collect::<Result<_, _>>()?
            }
            _ => return Err("a node has only id=, name=, type=, shares= and childnodes=".into()),
        }
        Ok(())
    }

    /// Takes each node out as it is placed, so that none can be placed twice.
    fn build(&mut self, entry: Entry, path: &str, depth: usize, reading: &mut Reading) -> ShareNode {
        let mut node = ShareNode { name: entry.name, shares: entry.shares, children: Vec::new(), label: entry.label };
        reading.place(ObjectKey::new(Kind::ShareTree, ""), Some(path).filter(|path| !path.is_empty()), entry.line);
        for id in entry.children {
            let problem = match self.by_id.remove(&id) {
                Some(child) if depth < MAX_NESTING => {
                    let path = format!("{path}/{}", child.name);
                    node.children.push(self.build(child, &path, depth + 1, reading));
                    continue;
                }
                Some(_) => format!("node {id} is nested deeper than the limit of {MAX_NESTING}"),
                None => format!("node {id} does not exist, or already has a place"),
            };
            reading.fail(Some(entry.line), Some("childnodes"), problem);
        }
        node
    }
}

pub fn read(source: &Source, reading: &mut Reading) {
    let mut entries = Entries::default();
    for line in source.lines() {
        let (field, value) =
            line.text.split_once('=').map_or((&line.text[..], ""), |(field, value)| (field.trim(), value.trim()));
        match entries.set(line.number, field, value) {
            Ok(()) => reading.understood(line.number, field, value.into()),
            Err(problem) => reading.fail(Some(line.number), Some(field), problem),
        }
    }
    let root_id = if entries.by_id.contains_key(&0) { Some(0) } else { entries.order.first().copied() };
    let Some(root) = root_id.and_then(|id| entries.by_id.remove(&id)) else {
        return reading.fail(None, None, "it has no node; a share tree begins with id=0");
    };
    let root = entries.build(root, "", 1, reading);
    for (id, entry) in entries.by_id {
        reading.fail(Some(entry.line), Some("id"), format!("node {id} has no parent; add it to one's childnodes"));
    }
    reading.objects.push(Object::ShareTree(root));
}
