//! The share tree: decaying usage, and the part of the cluster that each account is entitled to for now.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use model::accounting::Usage;
use model::api::ShareStanding;
use model::change::{ShareEntry, ShareUsage};
use model::config::{Config, Factor, ShareNode};
use model::{Name, Span, Timestamp};

use crate::{Claim, Scheduler};

crate::index!(AccountId);

/// Entitlements follow new usage at most this late.
const REFRESH: Span = Span::from_seconds(1);
const GIB: f64 = (1u64 << 30) as f64;

/// One user's work within one project, or outside any.
#[derive(Debug)]
pub(crate) struct Account {
    user: Name,
    project: Option<Name>,
    usage: f64,
    pub slots: u32,
    /// From 0 to 1.
    pub entitlement: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Accounts {
    pub all: Vec<Account>,
    ids: BTreeMap<(Name, Option<Name>), AccountId>,
    decayed_to: Timestamp,
    /// When entitlements were worked out, and for whom.
    entitled: Option<(Timestamp, FixedBitSet)>,
}

/// The tree with `default` spelled out as the users that it stands for. A parent comes before its children.
#[derive(Debug, Default)]
struct Node {
    name: Name,
    parent: usize,
    children: Vec<usize>,
    shares: f64,
    /// The project whose subtree it is in.
    project: Option<Name>,
    accounts: Vec<AccountId>,
    usage: f64,
    present: bool,
}

impl Accounts {
    pub fn id(&mut self, user: &Name, project: Option<&Name>) -> AccountId {
        *self.ids.entry((user.clone(), project.cloned())).or_insert_with(|| {
            self.all.push(Account {
                user: user.clone(),
                project: project.cloned(),
                usage: 0.0,
                slots: 0,
                entitlement: 0.0,
            });
            AccountId(self.all.len() - 1)
        })
    }

    pub fn invalidate(&mut self) {
        self.entitled = None;
    }

    fn decay(&mut self, config: &Config, now: Timestamp) {
        let (elapsed, halftime) = (now - self.decayed_to, f64::from(config.scheduler.halftime) * 3600.0);
        if elapsed >= REFRESH {
            let factor = if halftime > 0.0 { 0.5f64.powf(elapsed.seconds_f64() / halftime) } else { 1.0 };
            self.all.iter_mut().for_each(|account| account.usage *= factor);
            self.decayed_to = now;
        }
    }

    /// Among the siblings that are present, each is weighted by its target, times its target over its actual use.
    pub fn entitle(&mut self, config: &Config, present: impl Iterator<Item = AccountId>, now: Timestamp) {
        let mut set = FixedBitSet::with_capacity(self.all.len());
        set.extend(present.map(|id| id.0));
        if self.entitled.as_ref().is_some_and(|(time, known)| now - *time < REFRESH && *known == set) {
            return;
        }
        self.decay(config, now);
        self.all.iter_mut().for_each(|account| account.entitlement = 0.0);
        let nodes = self.tree(config, &set);
        let most = Some(config.scheduler.compensation_factor)
            .filter(|&factor| factor > 0.0)
            .map_or(1e6, |factor| factor.max(1.0));
        let mut entitlements = vec![1.0; nodes.len()];
        for (at, node) in nodes.iter().enumerate() {
            let rivals = || node.children.iter().map(|&child| &nodes[child]).filter(|child| child.present);
            let (shares, usage) =
                rivals().fold((0.0, 0.0), |(shares, usage), child| (shares + child.shares, usage + child.usage));
            let weight = |child: &Node| match child.shares / f64::max(shares, 1.0) {
                target if usage > 0.0 && target > 0.0 => target * (target * usage / child.usage).min(most),
                target => target,
            };
            let total: f64 = rivals().map(weight).sum();
            for &child in &node.children {
                entitlements[child] = if total > 0.0 { entitlements[at] * weight(&nodes[child]) / total } else { 0.0 };
            }
            let here: Vec<_> = node.accounts.iter().filter(|id| set.contains(id.0)).collect();
            here.iter().for_each(|&&id| self.all[id].entitlement = entitlements[at] / here.len() as f64);
        }
        self.entitled = Some((now, set));
    }

    fn tree(&self, config: &Config, present: &FixedBitSet) -> Vec<Node> {
        let mut nodes: Vec<Node> = Vec::new();
        let mut named: BTreeMap<(Option<Name>, Name), usize> = BTreeMap::new();
        let mut left: Vec<(&ShareNode, usize)> = config.share_tree.iter().map(|root| (root, 0)).collect();
        while let Some((source, parent)) = left.pop() {
            let above = nodes.get(parent).and_then(|parent| parent.project.clone());
            let project = above.or_else(|| config.projects.contains_key(&source.name).then(|| source.name.clone()));
            let at = add(
                &mut nodes,
                Node {
                    name: source.name.clone(),
                    parent,
                    shares: source.shares.into(),
                    project: project.clone(),
                    ..Node::default()
                },
            );
            if source.children.is_empty() {
                named.entry((project, source.name.clone())).or_insert(at);
            }
            left.extend(source.children.iter().rev().map(|child| (child, at)));
        }

        for (id, account) in self.all.iter().enumerate() {
            let mut leaf_in = |project: Option<&Name>| {
                let find =
                    |named: &BTreeMap<_, usize>, name: &Name| named.get(&(project.cloned(), name.clone())).copied();
                find(&named, &account.user).or_else(|| find(&named, project?)).or_else(|| {
                    let Node { parent, shares, .. } = nodes[find(&named, &"default".into())?];
                    let at = add(&mut nodes, Node { name: account.user.clone(), parent, shares, ..Node::default() });
                    named.insert((project.cloned(), account.user.clone()), at);
                    Some(at)
                })
            };
            if let Some(leaf) =
                account.project.as_ref().and_then(|project| leaf_in(Some(project))).or_else(|| leaf_in(None))
            {
                nodes[leaf].accounts.push(AccountId(id));
                nodes[leaf].usage += account.usage;
                nodes[leaf].present |= present.contains(id);
            }
        }
        for at in (1..nodes.len()).rev() {
            let Node { parent, usage, present, .. } = nodes[at];
            nodes[parent].usage += usage;
            nodes[parent].present |= present;
        }
        nodes
    }
}

fn add(nodes: &mut Vec<Node>, node: Node) -> usize {
    let at = nodes.len();
    if let Some(parent) = nodes.get_mut(node.parent) {
        parent.children.push(at);
    }
    nodes.push(node);
    at
}

impl Scheduler {
    /// Charges what a task has used between two reports.
    pub fn charge(&mut self, claim: &Claim, before: &Usage, after: &Usage) {
        let weight = |name| Factor::find(&self.config.scheduler.usage_weight_list, name).unwrap_or(0.0);
        let grown = |figure: fn(&Usage) -> u64| figure(after).saturating_sub(figure(before)) as f64;
        let usage = weight("cpu") * grown(|usage| usage.cpu_us) / 1e6
            + weight("mem") * grown(|usage| usage.mem_kib_seconds) * 1024.0 / GIB
            + weight("io") * grown(|usage| usage.io_bytes) / GIB;
        let accounts = &mut self.parties.accounts;
        accounts.decay(&self.config, self.now);
        let id = accounts.id(&claim.owner.user, claim.resources.project.as_ref());
        accounts.all[id].usage += usage;
    }

    pub fn share_usage(&self) -> ShareUsage {
        let accounts = &self.parties.accounts;
        let entry = |account: &Account| ShareEntry {
            user: account.user.clone(),
            project: account.project.clone(),
            usage: account.usage,
        };
        ShareUsage {
            as_of: accounts.decayed_to,
            entries: accounts.all.iter().filter(|account| account.usage > 0.0).map(entry).collect(),
        }
    }

    pub fn restore_share_usage(&mut self, usage: ShareUsage) {
        let accounts = &mut self.parties.accounts;
        accounts.decayed_to = usage.as_of;
        for entry in usage.entries {
            let id = accounts.id(&entry.user, entry.project.as_ref());
            accounts.all[id].usage = entry.usage;
        }
    }

    /// No users means everyone.
    pub fn clear_share_usage(&mut self, users: &[Name]) {
        let chosen =
            self.parties.accounts.all.iter_mut().filter(|account| users.is_empty() || users.contains(&account.user));
        chosen.for_each(|account| account.usage = 0.0);
        self.parties.accounts.invalidate();
    }

    /// Each leaf's long-term target and its actual part of the usage.
    pub fn shares(&mut self) -> Vec<ShareStanding> {
        self.parties.accounts.decay(&self.config, self.now);
        let nodes = self.parties.accounts.tree(&self.config, &FixedBitSet::new());
        let real = |at: &&usize| nodes[**at].name != "default";
        let (mut standings, mut left) = (Vec::new(), Vec::from_iter(nodes.first().map(|_| (0, String::new(), 1.0))));
        while let Some((at, path, target)) = left.pop() {
            let (node, total): (&Node, _) = (&nodes[at], nodes[0].usage);
            let shares: f64 = node.children.iter().filter(real).map(|&child| nodes[child].shares).sum();
            let below = |&child: &usize| {
                (child, format!("{path}/{}", nodes[child].name), target * nodes[child].shares / shares.max(1.0))
            };
            left.extend(node.children.iter().filter(real).rev().map(below));
            if node.children.is_empty() {
                standings.push(ShareStanding {
                    path: path.into(),
                    target,
                    actual: if total > 0.0 { node.usage / total } else { 0.0 },
                    usage: node.usage,
                });
            }
        }
        standings
    }
}
