//! Families of objects that were saved from each other's request images and views.

use std::collections::{BTreeMap, BTreeSet};

use crate::maintenance::inventory::Inventory;
use crate::reference::Digest;
use crate::store::Collection;

type Edges = BTreeMap<Digest, Vec<Digest>>;

#[derive(Default)]
pub struct DerivationGraph {
    sources: Edges,
    derivatives: Edges,
}

impl DerivationGraph {
    /// Merges the derivation records of `inventories`.
    pub fn new<'a>(inventories: impl IntoIterator<Item = &'a Inventory>) -> Self {
        let mut graph = Self::default();
        for record in
            inventories.into_iter().flat_map(|inventory| inventory.list_collection(Collection::Derivations))
        {
            if let Some(source) = record.key.source {
                graph.sources.entry(record.key.digest).or_default().push(source);
                graph.derivatives.entry(source).or_default().push(record.key.digest);
            }
        }
        graph
    }

    /// Returns `digests`, their ancestors, and the descendants of all those.
    ///
    /// The other ancestors of a descendant are left out: unrelated images can have an identical crop, such as
    /// a blank one.
    pub fn find_family(&self, digests: impl IntoIterator<Item = Digest>) -> BTreeSet<Digest> {
        find_reachable(&self.derivatives, find_reachable(&self.sources, digests.into_iter().collect()))
    }
}

fn find_reachable(edges: &Edges, mut visited: BTreeSet<Digest>) -> BTreeSet<Digest> {
    let mut pending: Vec<_> = visited.iter().copied().collect();
    while let Some(digest) = pending.pop() {
        let neighbours = edges.get(&digest).map_or(&[][..], Vec::as_slice);
        pending.extend(neighbours.iter().filter(|&&neighbour| visited.insert(neighbour)));
    }
    visited
}
