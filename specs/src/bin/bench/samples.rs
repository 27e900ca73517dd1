//! Repeated timings, and their median and spread.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

/// Timings in milliseconds, in ascending order.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// Takes `rounds` timings of one thing.
    pub fn take(rounds: usize, mut trial: impl FnMut() -> Result<Duration>) -> Result<Self> {
        Ok(Self::interleave(&[rounds], |_| trial())?.remove(0))
    }

    /// Takes `rounds[i]` timings of `trial(i)`, after one that warms the caches.
    ///
    /// The trials take turns, each round in a rotated order, and those with fewer rounds are spread
    /// over the whole measurement. So a change in the machine's speed hits all alike.
    pub fn interleave(
        rounds: &[usize],
        mut trial: impl FnMut(usize) -> Result<Duration>,
    ) -> Result<Vec<Self>> {
        let mut all = (0..rounds.len())
            .map(|index| trial(index).map(|_| Self::default()))
            .collect::<Result<Vec<_>>>()?;
        let most = rounds.iter().copied().max().unwrap_or(0);
        for round in 0..most {
            for index in (0..rounds.len()).map(|turn| (turn + round) % rounds.len()) {
                if all[index].0.len() * most <= round * rounds[index] {
                    all[index].add(trial(index)?);
                }
            }
        }
        Ok(all)
    }

    fn add(&mut self, time: Duration) {
        self.0.push(time.as_secs_f64() * 1000.0);
        self.0.sort_by(f64::total_cmp);
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn quartiles(&self) -> (f64, f64) {
        (self.quantile(0.25), self.quantile(0.75))
    }

    fn quantile(&self, fraction: f64) -> f64 {
        let rank = fraction * (self.0.len() - 1) as f64;
        let (below, above) = (self.0[rank as usize], self.0[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (low, high) = self.quartiles();
        let [median, low, high] = [self.median(), low, high].map(rounded);
        write!(f, "{median} ms ({low}–{high})")
    }
}

/// About three significant digits.
pub fn rounded(value: f64) -> String {
    let decimals = match value {
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warm_up_is_left_out_of_median_and_quartiles() {
        let mut millis = [900, 40, 10, 30, 20].into_iter();
        let samples = Samples::take(4, || Ok(Duration::from_millis(millis.next().unwrap())));
        assert_eq!(samples.unwrap().to_string(), "25.0 ms (17.5–32.5)");
    }

    #[test]
    fn a_trial_with_fewer_rounds_is_spread_among_the_others() {
        let mut order = Vec::new();
        Samples::interleave(&[6, 2], |index| {
            order.push(index);
            Ok(Duration::ZERO)
        })
        .unwrap();
        assert_eq!(order[2..], [0, 1, 0, 0, 1, 0, 0, 0]);
    }
}
