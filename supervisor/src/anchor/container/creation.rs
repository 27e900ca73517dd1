//! From a job to a container that exists, is recorded, and has not started.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use neo_harness_runstate::Refusal;
use neo_harness_runstate::internal::engine::{Engine, EngineError, Resources};
use neo_harness_runstate::internal::model::{Port, Protocol, Resource, ResourceKind};
use neo_harness_runstate::internal::tree::OwnedResource;
use serde_json::{Map, Value, json};

use super::client::run_client;
use super::events::Events;
use crate::model::{Container, Job, Mount, MountSource, Publication};
use crate::probe::exposed_ports;

/// `None` if it is no longer wanted. `made` gets the record of the container, and then of all that it uses.
pub fn create(
    engine: &Engine,
    resources: &Resources,
    mut container: Container,
    job: &Job,
    made: &mut Vec<Resource>,
    events: &mut Events<'_>,
) -> Result<Option<OwnedResource>, Box<dyn Error>> {
    let Some(image) = get_image(engine, &container, job, events)? else { return Ok(None) };
    complete_from_image(&mut container, &image)?;
    let mut record = Resource::new(&container.owner, ResourceKind::Container, &container.name);
    record.image = image["Id"].as_str().map(str::to_owned);
    // An earlier start may have been unable to remove its own.
    if let Ok(earlier) = Resources::read(&resources.path(record.kind, &record.name))
        && let Err(left @ Refusal::Unreadable(_)) = resources.clear(engine, &earlier)
    {
        return Err(left.into());
    }
    resources.write(&record)?;
    made.push(record.clone());
    provide_shared(engine, resources, &container, made)?;
    let platform =
        container.platform.as_ref().map_or(String::new(), |it| format!("&platform={it}"));
    let path = format!("/containers/create?name={}{platform}", record.name);
    match engine.call("POST", &path, &request(&container, &record)) {
        // Podman 4 does not know that word, and gives the host that name anyway.
        Err(EngineError::Refused(_, why)) if why.contains("host-gateway") => engine.call(
            "POST",
            &path,
            &request(&Container { knows_host: false, ..container }, &record),
        ),
        other => other,
    }?;
    let owned = resources.adopt(engine, &mut made[0])?;
    Ok(events.is_wanted_after(Some(Instant::now())).then_some(owned))
}

fn get_image(
    engine: &Engine,
    container: &Container,
    job: &Job,
    events: &mut Events<'_>,
) -> Result<Option<Value>, Box<dyn Error>> {
    let (name, path) = (&container.image, format!("/images/{}/json", container.image));
    let is_done = match (&container.build, engine.get(&path)?) {
        (Some(build), _) => {
            let file = Path::new(&job.record).with_extension("build");
            std::fs::write(&file, &build.project)?;
            let built = run_client(
                &["compose", "--file", &file.to_string_lossy(), "build"],
                container,
                job,
                events,
            );
            let _ = std::fs::remove_file(file);
            built.map_err(|cause| format!("its image was not built: {cause}"))?
        }
        (None, Some(image)) => return Ok(Some(image)),
        (None, None) => {
            let platform = container.platform.iter().flat_map(|it| ["--platform", it]);
            let args = Vec::from_iter(["pull"].into_iter().chain(platform).chain([name.as_str()]));
            let missing = |cause| format!("the engine has no image {name}, and {cause}");
            run_client(&args, container, job, events).map_err(missing)?
        }
    };
    Ok(is_done.then(|| engine.call("GET", &path, &Value::Null)).transpose()?)
}

/// The engine would give each start new volumes for the image's, which no record could name.
fn complete_from_image(container: &mut Container, image: &Value) -> Result<(), Box<dyn Error>> {
    for Publication { host, inside } in container.ports.iter_mut().filter(|it| it.inside.is_none())
    {
        let mut exposed = exposed_ports(image);
        exposed.retain(|port| port.protocol == host.protocol);
        let [only] = exposed[..] else {
            let ports = Vec::from_iter(exposed.iter().map(Port::to_string)).join(" and ");
            let (ports, example) =
                exposed.first().map_or(("no port", 8080), |it| (&ports, it.number));
            let image = &container.image;
            return Err(format!(
                "{image} exposes {ports}; say which port you mean, as in \"auto:{example}\""
            )
            .into());
        };
        *inside = Some(only.number);
    }
    let settings = container.settings();
    for (target, _) in image["Config"]["Volumes"].as_object().into_iter().flatten() {
        let target = target.trim_end_matches('/').to_owned();
        let is_in_memory = settings["HostConfig"]["Tmpfs"].get(&target).is_some();
        if !is_in_memory && container.mounts.iter().all(|mount| mount.target != target) {
            let source = MountSource::Volume(Container::own_volume(&container.name, &target));
            container.mounts.push(Mount { source, target, is_read_only: false });
        }
    }
    let is_inside = |mount: &&Mount| {
        let is_below =
            |dir: &String| mount.target.strip_prefix(dir).is_some_and(|it| it.starts_with('/'));
        matches!(mount.source, MountSource::Volume(_))
            && container.data_dir.as_ref().is_some_and(is_below)
    };
    if let Some(Mount { target, .. }) = container.mounts.iter().find(is_inside) {
        return Err(format!("{target} is a volume of its own, which a reset would miss; make that the `dir` of `data`").into());
    }
    Ok(())
}

fn provide_shared(
    engine: &Engine,
    resources: &Resources,
    container: &Container,
    made: &mut Vec<Resource>,
) -> Result<(), Box<dyn Error>> {
    let volumes = container.volumes().map(|name| (ResourceKind::Volume, name));
    let network = container.network.as_deref().map(|name| (ResourceKind::Network, name));
    for (kind, name) in volumes.chain(network) {
        let _turn = resources.take_turn();
        let record = resources
            .provide(engine, Resource::new(&container.owner, kind, name))
            .map_err(|refusal| match refusal {
                Refusal::Dead => format!("someone has removed the {kind} {name}"),
                Refusal::Mismatch { .. } => format!("the {kind} {name} is someone else's"),
                other => format!("cannot create the {kind} {name}: {other}"),
            })?;
        made.push(record);
    }
    Ok(())
}

fn request(container: &Container, record: &Resource) -> Value {
    let (mut exposed, mut bindings) = (Map::new(), json!({}));
    for Publication { host, inside } in &container.ports {
        let protocol = if host.protocol == Protocol::Udp { "udp" } else { "tcp" };
        let port = format!("{}/{protocol}", inside.unwrap_or_default());
        let mut all = bindings[&port].as_array().cloned().unwrap_or_default();
        all.push(json!({"HostIp": "127.0.0.1", "HostPort": host.number.to_string()}));
        bindings[&port] = all.into();
        exposed.insert(port, json!({}));
    }
    let mount = |Mount { source, target, is_read_only }: &Mount| {
        let (kind, source) = match source {
            MountSource::Path(path) => ("bind", json!(path)),
            MountSource::Volume(name) => ("volume", json!(name)),
        };
        json!({"Type": kind, "Source": source, "Target": target, "ReadOnly": is_read_only})
    };
    let endpoint = |network: &String| json!({network: {"Aliases": container.aliases}});
    let host = container.knows_host.then_some("host.docker.internal:host-gateway");
    let mut request = json!({
        "Image": container.image,
        "Env": Vec::from_iter(container.env.iter().map(|(name, value)| format!("{name}={value}"))),
        "Labels": record.labels(),
        "ExposedPorts": exposed,
        "HostConfig": {
            "PortBindings": bindings,
            "Mounts": Vec::from_iter(container.mounts.iter().map(mount)),
            "NetworkMode": container.network.as_deref().unwrap_or("default"),
            "ExtraHosts": Vec::from_iter(host),
        },
        "NetworkingConfig": {"EndpointsConfig": container.network.as_ref().map(endpoint)},
    });
    add_missing(&mut request, container.settings());
    container.args.iter().for_each(|args| request["Cmd"] = json!(args));
    request
}

/// What is there already wins, so no setting can replace the labels of the proof.
fn add_missing(request: &mut Value, settings: Value) {
    match (request, settings) {
        (Value::Object(ours), Value::Object(theirs)) => theirs
            .into_iter()
            .for_each(|(key, value)| add_missing(ours.entry(key).or_insert(Value::Null), value)),
        (Value::Array(ours), Value::Array(theirs)) => ours.extend(theirs),
        (ours @ Value::Null, theirs) => *ours = theirs,
        _ => {}
    }
}
