//! Where a process id has its meaning.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::refusal::Refusal;
use crate::sys;

/// One PID namespace, in one boot of one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PidScope {
    host: String,
    boot_id: Option<String>,
    pid_namespace: Option<u64>,
    /// Namespace inodes are recycled, so PID 1's start time tells two holders of one apart.
    init_start_time: Option<u64>,
}

impl PidScope {
    /// Where this process lives.
    pub fn here() -> &'static Self {
        static HERE: LazyLock<PidScope> = LazyLock::new(|| PidScope {
            host: sys::host_name(),
            boot_id: sys::boot_id(),
            pid_namespace: sys::pid_namespace(),
            init_start_time: sys::init_start_time(),
        });
        &HERE
    }

    /// Whether ids from there mean the same processes here.
    pub fn is_here(&self) -> bool {
        self.check_against(Self::here()).is_ok()
    }

    pub(crate) fn is_this_boot(&self) -> bool {
        self.boot_id.is_some() && self.boot_id == Self::here().boot_id
    }

    pub(crate) fn check_against(&self, here: &Self) -> Result<(), Refusal> {
        // A host may be renamed while it runs, so its name counts only where the boot id cannot.
        let same_boot = self.boot_id.is_some() && self.boot_id == here.boot_id;
        if !same_boot && self.host != here.host {
            return Err(Refusal::Foreign(format!("it is from the host {}", self.host)));
        }
        if differ(&self.boot_id, &here.boot_id) {
            return Err(Refusal::Dead);
        }
        if differ(&self.pid_namespace, &here.pid_namespace)
            || differ(&self.init_start_time, &here.init_start_time)
        {
            return Err(Refusal::Foreign("it is from another PID namespace".to_owned()));
        }
        Ok(())
    }
}

fn differ<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(host: &str, boot: &str, namespace: u64, init: Option<u64>) -> PidScope {
        PidScope {
            host: host.to_owned(),
            boot_id: Some(boot.to_owned()),
            pid_namespace: Some(namespace),
            init_start_time: init,
        }
    }

    #[test]
    fn ids_count_only_in_the_same_namespace_and_boot() {
        let check = |born: PidScope| born.check_against(&place("a", "boot", 1, Some(7)));
        assert_eq!(check(place("a", "boot", 1, Some(7))), Ok(()));
        assert_eq!(check(place("renamed", "boot", 1, None)), Ok(()));
        assert_eq!(check(place("a", "earlier", 2, Some(8))), Err(Refusal::Dead));
        for elsewhere in [
            place("b", "other", 1, Some(7)),
            place("a", "boot", 2, Some(7)),
            place("a", "boot", 1, Some(8)),
        ] {
            assert!(matches!(check(elsewhere), Err(Refusal::Foreign(_))));
        }
    }
}
