//! The keys of a Compose service that go to the engine as they are.

use serde_json::{Value, json};

use super::project::{entries, items, refusal, text};
use crate::config::error::ConfigError;

/// They are read elsewhere, or say only how Compose itself would run the service.
const OTHER_KEYS: &str = "attach build configs container_name depends_on develop env_file environment \
    image links logging networks platform ports profiles pull_policy restart secrets \
    stop_grace_period volumes";

/// Each key, and the field of the engine's request that takes the same value.
const SAME: [(&str, &str); 25] = [
    ("cap_add", "HostConfig.CapAdd"),
    ("cap_drop", "HostConfig.CapDrop"),
    ("command", "Cmd"),
    ("cpu_shares", "HostConfig.CpuShares"),
    ("cpuset", "HostConfig.CpusetCpus"),
    ("dns", "HostConfig.Dns"),
    ("dns_opt", "HostConfig.DnsOptions"),
    ("dns_search", "HostConfig.DnsSearch"),
    ("domainname", "Domainname"),
    ("entrypoint", "Entrypoint"),
    ("group_add", "HostConfig.GroupAdd"),
    ("hostname", "Hostname"),
    ("init", "HostConfig.Init"),
    ("labels", "Labels"),
    ("oom_score_adj", "HostConfig.OomScoreAdj"),
    ("pids_limit", "HostConfig.PidsLimit"),
    ("privileged", "HostConfig.Privileged"),
    ("read_only", "HostConfig.ReadonlyRootfs"),
    ("security_opt", "HostConfig.SecurityOpt"),
    ("stdin_open", "OpenStdin"),
    ("stop_signal", "StopSignal"),
    ("sysctls", "HostConfig.Sysctls"),
    ("tty", "Tty"),
    ("user", "User"),
    ("working_dir", "WorkingDir"),
];

/// The same for a number of bytes.
const SIZES: [(&str, &str); 6] = [
    ("deploy.resources.limits.memory", "HostConfig.Memory"),
    ("deploy.resources.reservations.memory", "HostConfig.MemoryReservation"),
    ("mem_limit", "HostConfig.Memory"),
    ("mem_reservation", "HostConfig.MemoryReservation"),
    ("memswap_limit", "HostConfig.MemorySwap"),
    ("shm_size", "HostConfig.ShmSize"),
];

pub fn read_settings(name: &str, service: &Value) -> Result<Value, ConfigError> {
    let (mut settings, mut pending) = (json!({}), vec![(String::new(), service)]);
    while let Some((prefix, table)) = pending.pop() {
        for (key, value) in
            entries(table).filter(|(key, it)| !it.is_null() && !key.starts_with("x-"))
        {
            let key = format!("{prefix}{key}");
            if key.starts_with("deploy") && value.is_object() {
                pending.push((format!("{key}."), value));
            } else if let Some((field, value)) =
                translate(&key, value).map_err(|what| refusal(name, &what))?
            {
                *field.split('.').fold(&mut settings, |place, part| &mut place[part]) = value;
            }
        }
    }
    for mount in items(&service["volumes"]).filter(|mount| mount["type"] == "tmpfs") {
        let size = mount["tmpfs"].get("size").map(|size| format!("size={}", text(size)));
        let mode = mount["tmpfs"]["mode"].as_u64().map(|mode| format!("mode={mode:o}"));
        let options = Vec::from_iter(size.into_iter().chain(mode)).join(",");
        settings["HostConfig"]["Tmpfs"][text(&mount["target"])] = options.into();
    }
    Ok(settings)
}

/// The error says what cannot be honoured.
fn translate(key: &str, value: &Value) -> Result<Option<(&'static str, Value)>, String> {
    let field_in =
        |table: &[(&str, &'static str)]| table.iter().find(|it| it.0 == key).map(|it| it.1);
    let number = || text(value).parse::<f64>().unwrap_or_default();
    let table = |pair: fn(String) -> (String, Value)| {
        Value::Object(items(value).map(text).map(pair).collect())
    };
    if key == "security_opt"
        && items(value).map(text).any(|it| it.starts_with("seccomp") && !it.ends_with("unconfined"))
    {
        return Err("a seccomp file in `security_opt`, which a run cannot honour".to_owned());
    }
    let plain = field_in(&SAME).map(|field| (field, value.clone()));
    if let Some(found) = plain.or(field_in(&SIZES).map(|field| (field, json!(number() as i64)))) {
        return Ok(Some(found));
    }
    Ok(Some(match key {
        "cpus" | "deploy.resources.limits.cpus" => {
            ("HostConfig.NanoCpus", json!((number() * 1e9) as i64))
        }
        "deploy.resources.limits.pids" => ("HostConfig.PidsLimit", value.clone()),
        "expose" => (
            "ExposedPorts",
            table(|port| (if port.contains('/') { port } else { port + "/tcp" }, json!({}))),
        ),
        "extra_hosts" => (
            "HostConfig.ExtraHosts",
            items(value).map(|it| text(it).replacen('=', ":", 1)).collect(),
        ),
        "healthcheck" if value["disable"] == true => ("Healthcheck.Test", json!(["NONE"])),
        "healthcheck" => ("Healthcheck.Test", value["test"].clone()),
        "tmpfs" => (
            "HostConfig.Tmpfs",
            table(|it| {
                it.split_once(':').map_or((it.clone(), json!("")), |(path, options)| {
                    (path.to_owned(), options.into())
                })
            }),
        ),
        "ulimits" => {
            let limit = |(name, it): (&String, &Value)| json!({"Name": name, "Soft": it.get("soft").unwrap_or(it), "Hard": it.get("hard").unwrap_or(it)});
            ("HostConfig.Ulimits", entries(value).map(limit).collect())
        }
        "scale" | "deploy.replicas" if value == 1 => return Ok(None),
        "network_mode" if value == "bridge" => return Ok(None),
        "network_mode" => {
            return Err(format!("`network_mode: {}`, which cannot be made private", text(value)));
        }
        // Only a swarm heeds these.
        "deploy.mode" | "deploy.resources.reservations.cpus" => return Ok(None),
        _ if ["restart_policy", "placement", "update_config", "rollback_config", "labels"]
            .iter()
            .any(|it| key.strip_prefix("deploy.").is_some_and(|rest| rest.starts_with(it))) =>
        {
            return Ok(None);
        }
        _ if OTHER_KEYS.split(' ').any(|known| known == key) => return Ok(None),
        _ => return Err(format!("`{key}`, which a run cannot honour")),
    }))
}
