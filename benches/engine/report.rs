//! Adds up every timed operation, and prints Trefoil's figures as ratios to its peer's.

use std::time::Duration;

#[derive(Default, Clone, Copy)]
pub struct Tally {
    pub operations: u64,
    pub elapsed: Duration,
    /// Measured for commits only.
    pub worst_latency: Duration,
}

impl Tally {
    pub fn add(&mut self, other: Tally) {
        self.operations += other.operations;
        self.elapsed += other.elapsed;
        self.worst_latency = self.worst_latency.max(other.worst_latency);
    }

    fn rate(self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }
}

/// For each piece of work, the tally of each store in each round.
#[derive(Default)]
pub struct Report(Vec<(String, &'static str, Tally)>);

impl Report {
    pub fn record(&mut self, work: &str, store: &'static str, tally: Tally) {
        if tally.operations > 0 {
            self.0.push((work.to_owned(), store, tally));
        }
    }

    pub fn print(&self, subject: &str, peer: &str) {
        println!(
            "| Work | {subject} /s | {peer} /s | Ratio | By round | Worst commit, ms |\n|---|--:|--:|--:|---|---|"
        );
        let mut printed = Vec::new();
        for (work, ..) in &self.0 {
            if !printed.contains(&work) {
                self.print_row(work, subject, peer);
                printed.push(work);
            }
        }
    }

    fn print_row(&self, work: &str, subject: &str, peer: &str) {
        let rounds = |name: &str| -> Vec<Tally> {
            self.0
                .iter()
                .filter(|(done, store, _)| done == work && *store == name)
                .map(|(.., tally)| *tally)
                .collect()
        };
        let total = |rounds: &[Tally]| {
            let mut total = Tally::default();
            rounds.iter().for_each(|round| total.add(*round));
            total
        };
        let (our_rounds, their_rounds) = (rounds(subject), rounds(peer));
        let by_round: Vec<_> = our_rounds
            .iter()
            .zip(&their_rounds)
            .map(|(ours, theirs)| format!("{:.2}", ours.rate() / theirs.rate()))
            .collect();
        let (ours, theirs) = (total(&our_rounds), total(&their_rounds));
        let each_worst = |rounds: &[Tally]| {
            Vec::from_iter(rounds.iter().map(|round| round.worst_latency.as_millis().to_string()))
                .join(", ")
        };
        let worst = match [ours, theirs].map(|tally| tally.worst_latency.as_secs_f64() * 1000.0) {
            [0.0, _] => String::new(),
            [ours, theirs] => {
                let (our_worst, their_worst) = (each_worst(&our_rounds), each_worst(&their_rounds));
                format!("{our_worst} against {their_worst} ({:.1}x)", ours / theirs)
            }
        };
        let ratio = ours.rate() / theirs.rate();
        println!(
            "| {work} | {:.0} | {:.0} | {ratio:.2} | {} | {worst} |",
            ours.rate(),
            theirs.rate(),
            by_round.join(", ")
        );
    }
}
