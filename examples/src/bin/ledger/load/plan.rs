//! What a load sends.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use fastrand::Rng;

/// The shape of a load.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Plan {
    /// How many accounts to write to. They are named load-0, load-1 and so on
    #[arg(long, env = "LEDGER_ACCOUNTS", default_value = "1000", value_name = "N")]
    accounts: NonZeroU64,

    /// How much the first accounts are favoured: the exponent of a power law, 0 for not at all
    #[arg(long, env = "LEDGER_SKEW", default_value_t = 1.2, value_parser = up_to(10.0))]
    skew: f64,

    /// How many connections send at once
    #[arg(long, env = "LEDGER_CONCURRENCY", default_value = "256", value_name = "N")]
    pub(crate) concurrency: NonZeroUsize,

    /// The share of writes that are sent again, and must then get the same answer
    #[arg(long, env = "LEDGER_RESENDS", default_value_t = 0.05, value_name = "SHARE")]
    #[arg(value_parser = up_to(1.0))]
    pub(super) resends: f64,

    /// How long to send for
    #[arg(long, env = "LEDGER_DURATION", default_value = "8s", value_name = "TIME")]
    #[arg(value_parser = crate::arguments::positive_duration)]
    pub(super) duration: Duration,
}

fn up_to(limit: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| (0.0..=limit).contains(number));
        number.ok_or_else(|| format!("it must be a number from 0 to {limit}"))
    }
}

impl Plan {
    /// Credits slightly outweigh debits, so that young accounts overdraw and old ones seldom do.
    pub(super) fn draw(&self, rng: &mut Rng) -> Posting {
        Posting {
            account: self.account_at(rng.f64()),
            id: rng.u128(..),
            amount: rng.i64(-900..=1000),
        }
    }

    /// Inverts the distribution whose density falls as a power on `1..accounts + 1`.
    fn account_at(&self, quantile: f64) -> u64 {
        let (end, power) = (self.accounts.get() as f64 + 1.0, 1.0 - self.skew);
        let rank = if power.abs() < 1e-9 {
            end.powf(quantile)
        } else {
            (1.0 + quantile * (end.powf(power) - 1.0)).powf(power.recip())
        };
        (rank as u64).clamp(1, self.accounts.get()) - 1
    }
}

/// One credit or debit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Posting {
    account: u64,
    id: u128,
    pub(crate) amount: i64,
}

impl Posting {
    pub(crate) fn account(&self) -> String {
        format!("load-{}", self.account)
    }

    pub(crate) fn id(&self) -> String {
        format!("{:032x}", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skew_moves_the_median_account_to_the_front() {
        for (skew, median) in [(0.0, 499), (1.0, 30), (2.0, 0)] {
            let plan = Plan {
                accounts: NonZeroU64::new(999).unwrap(),
                skew,
                concurrency: NonZeroUsize::MIN,
                resends: 0.0,
                duration: Duration::ZERO,
            };
            assert_eq!([0.0, 0.5, 1.0].map(|at| plan.account_at(at)), [0, median, 998]);
        }
    }
}
