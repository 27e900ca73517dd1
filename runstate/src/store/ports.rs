//! The ports of a record's run, which tell a service below a per-user daemon from its user's work.

use std::fs::OpenOptions;
use std::path::Path;

use super::files::open_own_file;
use super::journal::RunView;
use super::run_dir::JOURNAL;
use super::state_dir::RUN_PREFIX;
use crate::model::{Port, Protocol, ServiceKind, ServicePorts, ServiceView};
use crate::tree::{Owned, PortSource};

impl Owned {
    /// Stops what holds a port of that record's run, even below a per-user daemon.
    #[doc(hidden)]
    #[must_use]
    pub fn with_ports_of(mut self, record: &Path) -> Self {
        let source: PortSource = (record.into(), |record| read(record).unwrap_or_default());
        self.user_daemons.ports = Some(source);
        self
    }
}

fn read(record: &Path) -> Option<ServicePorts> {
    let view = |dir: &Path| {
        RunView::read(open_own_file(&dir.join(JOURNAL), OpenOptions::new().read(true)).ok()?)
    };
    let dir = record.parent()?;
    let mut run = view(dir)?;
    if let Some(id) = run.info.attached_to {
        run = view(&dir.with_file_name(format!("{RUN_PREFIX}{id}")))?;
    }
    let own = run.services.iter().filter(|service| service.kind != ServiceKind::Reused);
    Some(ServicePorts { network: run.info.network, ports: own.flat_map(ports_of).collect() })
}

fn ports_of(service: &ServiceView) -> Vec<Port> {
    let tcp = service.serves.iter().map(|it| Port::tcp(it.port));
    let udp = service.binds.iter().map(|it| Port { number: it.port, protocol: Protocol::Udp });
    service.all_ports().all().chain(tcp).chain(udp).collect()
}
