//! What must happen before what, and the search for a cycle in that.

use super::{Attempt, Dependency, Level, Outcome};

/// Each attempt has three nodes: its snapshot, its commit, and the instant when it was acknowledged.
/// Those instants form a chain, so real time takes a few edges for each attempt and not one for each pair.
pub(super) struct Graph {
    level: Level,
    /// For each node, those that must come before it. An edge within an attempt or the chain has no label.
    earlier: Vec<Vec<(usize, Option<Dependency>)>>,
}

impl Graph {
    pub(super) fn new(history: &[Attempt], level: Level) -> Self {
        let mut graph = Self { level, earlier: vec![Vec::new(); 3 * history.len()] };
        let instant = |attempt: usize| 3 * attempt + 2;
        let mut acknowledged: Vec<usize> =
            (0..history.len()).filter(|&it| history[it].outcome == Outcome::Committed).collect();
        acknowledged.sort_by_key(|&it| history[it].ended);
        for (place, &attempt) in acknowledged.iter().enumerate() {
            let commit = graph.commit(attempt);
            graph.earlier[instant(attempt)].push((commit, Some(Dependency::Time)));
            let previous = acknowledged[..place].last();
            graph.earlier[instant(attempt)].extend(previous.map(|&it| (instant(it), None)));
        }
        for (number, attempt) in history.iter().enumerate() {
            let (snapshot, commit) = (Self::snapshot(number), graph.commit(number));
            let before = acknowledged.partition_point(|&it| history[it].ended < attempt.began);
            graph.earlier[snapshot]
                .extend(acknowledged[..before].last().map(|&it| (instant(it), None)));
            graph.earlier[commit].extend((commit != snapshot).then_some((snapshot, None)));
        }
        graph
    }

    fn snapshot(attempt: usize) -> usize {
        3 * attempt
    }

    fn commit(&self, attempt: usize) -> usize {
        3 * attempt + usize::from(self.level == Level::Snapshot)
    }

    pub(super) fn add(&mut self, first: usize, second: usize, why: Dependency) {
        let (from, to) = match why {
            Dependency::Anti => (Self::snapshot(first), self.commit(second)),
            _ => (self.commit(first), Self::snapshot(second)),
        };
        self.earlier[to].extend((first != second).then_some((from, Some(why))));
    }

    /// A depth-first search, against the edges. Meeting a node that is on the path closes a cycle.
    pub(super) fn cycle(&self) -> Option<Vec<(usize, Dependency)>> {
        let mut is_done = vec![false; self.earlier.len()];
        let mut place_on_path = vec![None; self.earlier.len()];
        for start in 0..self.earlier.len() {
            // Each node with the number of its edges that have been taken.
            let mut path = vec![(start, 0)];
            while let Some(&(node, taken)) = path.last() {
                let depth = path.len() - 1;
                place_on_path[node] = Some(depth);
                let Some(&(next, _)) = self.earlier[node].get(taken).filter(|_| !is_done[node])
                else {
                    (is_done[node], place_on_path[node]) = (true, None);
                    path.pop();
                    continue;
                };
                path[depth].1 += 1;
                if let Some(place) = place_on_path[next] {
                    let edges = path[place..]
                        .iter()
                        .rev()
                        .map(|&(node, taken)| self.earlier[node][taken - 1]);
                    return Some(edges.filter_map(|(from, why)| Some((from / 3, why?))).collect());
                }
                path.push((next, 0));
            }
        }
        None
    }
}
