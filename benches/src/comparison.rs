//! Measures a case's sides against each other.

use std::time::Duration;

use crate::{Case, Figure, Side};

/// The longest run that is spent on finding out whether a peer is a contender.
const LONGEST_TRIAL: Duration = Duration::from_secs(1);

/// A peer this close to the leader in the trial might be the best, so it is measured in full.
const CONTENDER: f64 = 0.7;

/// The medians of one case.
#[derive(Debug)]
pub struct Comparison {
    /// Ferry's figure.
    pub ours: Figure,
    /// The best peer and its figure, if the case has peers.
    pub best_peer: Option<(String, Figure)>,
}

impl Comparison {
    /// Gives every peer one trial, then runs Ferry and the contenders in turn, `rounds` times.
    /// `observe` hears of every run.
    pub fn measure(
        case: &Case,
        window: Duration,
        rounds: usize,
        mut observe: impl FnMut(&Side, Figure),
    ) -> Self {
        let mut run = |side: &Side, window| {
            let figure = side.run(window);
            observe(side, figure);
            figure
        };
        let mut sides = vec![&case.ours];
        sides.extend(contenders(&case.peers, |peer| run(peer, window.min(LONGEST_TRIAL))));

        let mut figures = vec![Vec::new(); sides.len()];
        for _ in 0..rounds {
            for (side, figures) in sides.iter().zip(&mut figures) {
                figures.push(run(side, window));
            }
        }
        let mut medians =
            sides.iter().map(|side| side.name.clone()).zip(figures.into_iter().map(median));
        let (_, ours) = medians.next().expect("Ferry is always a side");
        let best_peer = medians.max_by(|a, b| a.1.speed().total_cmp(&b.1.speed()));
        Self { ours, best_peer }
    }

    /// How many times better than the best peer Ferry did.
    pub fn ratio(&self) -> Option<f64> {
        self.best_peer.as_ref().map(|(_, theirs)| self.ours.speed() / theirs.speed())
    }
}

fn contenders(peers: &[Side], mut trial: impl FnMut(&Side) -> Figure) -> Vec<&Side> {
    if peers.len() < 2 {
        return peers.iter().collect();
    }
    let speeds: Vec<f64> = peers.iter().map(|peer| trial(peer).speed()).collect();
    let lead = speeds.iter().copied().fold(0.0, f64::max);
    let close = peers.iter().zip(speeds).filter(|(_, speed)| *speed >= lead * CONTENDER);
    close.map(|(peer, _)| peer).collect()
}

fn median(mut figures: Vec<Figure>) -> Figure {
    figures.sort_by(|a, b| a.speed().total_cmp(&b.speed()));
    figures[figures.len() / 2]
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    fn scripted(rates: &'static [f64]) -> impl Fn(Duration) -> Figure {
        let rates = RefCell::new(rates.iter());
        move |_| Figure::Rate(*rates.borrow_mut().next().expect("run too often"))
    }

    #[test]
    fn the_best_median_is_the_peer_even_after_a_poor_trial() {
        let case =
            Case::new("row", "case", Duration::ZERO, scripted(&[10.0, 90.0, 36.0])).against([
                Side::new("lucky", scripted(&[10.0, 5.0, 20.0, 6.0])),
                Side::new("steady", scripted(&[8.0, 9.0, 9.0, 9.0])),
                Side::new("hopeless", scripted(&[1.0])),
            ]);
        let comparison = Comparison::measure(&case, Duration::ZERO, 3, |_, _| {});
        assert_eq!(comparison.best_peer, Some(("steady".into(), Figure::Rate(9.0))));
        assert_eq!(comparison.ratio(), Some(4.0));
    }

    #[test]
    fn a_lower_latency_gives_a_higher_ratio() {
        let p99 = |millis| move |_| Figure::P99(Duration::from_millis(millis));
        let case = Case::new("row", "case", Duration::ZERO, p99(250))
            .against([Side::new("peer", p99(500))]);
        assert_eq!(Comparison::measure(&case, Duration::ZERO, 1, |_, _| {}).ratio(), Some(2.0));
    }
}
