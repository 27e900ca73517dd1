//! One service of Compose's as keys of smoke.toml. What smoke.toml has set stays.

use std::path::Path;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::composed::{Composed, MovedPort};
use super::mounts::read_mounts;
use super::project::{Project, entries, items, refusal, text, unescaped};
use super::settings::read_settings;
use crate::config::error::ConfigError;
use crate::config::keys::{ComposeService, ServiceConfig};
use crate::config::shape::{At, Loose, Text};
use crate::config::source_file::SourceFile;
use crate::model::names::DATA_WORDS;
use crate::model::{Build, note_secret};

pub fn our_name(name: &str) -> String {
    name.replace('.', "-")
}

/// Errors in the keys that it makes point at `key`.
pub fn fill_in<T>(
    ours: &mut ServiceConfig,
    name: &str,
    project: &Project,
    key: &At<T>,
    composed: &mut Composed,
) -> Result<(), ConfigError> {
    let (all, theirs) = (&project.model["services"], unescaped(&project.model["services"][name]));
    let literal = |text: &str| key.with(Loose::Text(text.replace("${", "$${")));
    let needs = entries(&theirs["depends_on"]).map(|it| it.0).filter(|it| all.get(it).is_some());
    ours.after
        .get_or_insert(key.with(Loose::List(needs.map(|it| literal(&our_name(it))).collect())));
    let must_complete = |(_, other): (_, &Value)| {
        other["depends_on"][name]["condition"] == "service_completed_successfully"
    };
    ours.oneshot = ours.oneshot.or(entries(all).any(must_complete).then_some(true));
    // A process takes the container's place.
    if ours.command.is_some() || ours.entry.is_some() {
        return Ok(());
    }
    let built = ours.image.is_none().then(|| read_build(name, project)).flatten();
    built.iter().try_for_each(|(_, build)| refuse_built_base(name, build, project))?;
    let image = built.as_ref().map_or(text(&theirs["image"]), |(tag, _)| tag.clone());
    ours.image.get_or_insert(literal(&image));
    ours.grace = ours.grace.take().or(theirs["stop_grace_period"].as_str().map(literal));
    fill_in_ports(ours, name, &theirs, &literal, composed);
    let env = entries(&theirs["environment"]).filter(|(_, value)| !value.is_null());
    let env = Vec::from_iter(env.map(|(name, value)| (name.clone(), text(value))));
    env.iter()
        .filter(|(name, _)| crate::model::is_secret_name(name))
        .for_each(|(name, value)| note_secret(name, value));
    let settings = read_settings(name, &theirs)?;
    let is_checked = settings["Healthcheck"]["Test"].get(0).is_some_and(|kind| kind != "NONE");
    let serves =
        ours.port.is_some() || ours.ready.is_some() || is_checked || theirs.get("expose").is_some();
    // Tests must not begin while it is still at work.
    let words = || name.split(|c: char| !c.is_ascii_alphabetic());
    let is_kept_up = ["always", "unless-stopped"].iter().any(|it| theirs["restart"] == *it)
        || words().any(|it| it == "worker");
    let is_data_step = !serves && !is_kept_up && words().any(|word| DATA_WORDS.contains(word));
    ours.oneshot = ours.oneshot.or(is_data_step.then_some(true));
    let may_finish = !serves && ours.oneshot.is_none() && ours.may_exit.is_none();
    ours.compose = Some(Box::new(ComposeService {
        mounts: read_mounts(name, &theirs, ours, project, &mut composed.notes)?,
        aliases: read_aliases(name, &theirs, project, &mut composed.notes)?,
        platform: theirs["platform"].as_str().map(str::to_owned),
        build: built.map(|(_, build)| build),
        env,
        settings,
        may_finish,
    }));
    Ok(())
}

/// With the image's tag, which is this checkout's own. A service may use what another one builds.
fn read_build(name: &str, project: &Project) -> Option<(String, Build)> {
    let all = &project.model["services"];
    let builds_it =
        |(_, it): &(_, &Value)| it["image"] == all[name]["image"] && it["image"].is_string();
    let builders = || entries(all).filter(|(_, service)| service.get("build").is_some());
    let (name, service) =
        builders().find(|it| it.0 == name).or_else(|| builders().find(builds_it))?;
    let mut build = service["build"].clone();
    build.as_object_mut()?.remove("tags");
    let owner =
        format!("neo-harness-{:012x}", xxh3_64(project.dir.as_os_str().as_encoded_bytes()) >> 16);
    let tag = format!("{owner}-{}", name.to_lowercase());
    let context = Path::new(&text(&unescaped(&build["context"]))).to_owned();
    let dockerfile = context.join(text(&unescaped(&build["dockerfile"])));
    let mut file = json!({"name": owner, "services": {name: {"image": tag, "build": build}}});
    service
        .get("platform")
        .into_iter()
        .for_each(|it| file["services"][name]["platform"] = it.clone());
    project.model.get("secrets").into_iter().for_each(|it| file["secrets"] = it.clone());
    Some((tag, Build { project: file.to_string(), context, dockerfile }))
}

/// The other image is built under a tag of the run's, so its name would lead to the developer's old one.
fn refuse_built_base(name: &str, build: &Build, project: &Project) -> Result<(), ConfigError> {
    let file = SourceFile::read_with(&build.dockerfile, &mut |_| false)
        .map(|it| it.text)
        .unwrap_or_default();
    let bases = Vec::from_iter(
        file.lines().filter(|line| line.starts_with("FROM ")).flat_map(str::split_whitespace),
    );
    let is_base = |image: &str| {
        bases.iter().any(|it| it.trim_end_matches(":latest") == image.trim_end_matches(":latest"))
    };
    let mut built = entries(&project.model["services"])
        .filter(|(other, it)| *other != name && it.get("build").is_some());
    built.find(|(_, it)| it["image"].as_str().is_some_and(is_base)).map_or(Ok(()), |(other, _)| {
        let error = ConfigError::new(format!("Compose's service {name} is built from the image that {other} builds, which would be your own old one"));
        Err(error.help(format!("make it a stage of one Dockerfile, or build both beforehand and set `image` under [services.{name}]")))
    })
}

/// The first is `port`, and the others have their number inside as their label.
fn fill_in_ports(
    ours: &mut ServiceConfig,
    name: &str,
    theirs: &Value,
    literal: &impl Fn(&str) -> Text,
    composed: &mut Composed,
) {
    let mut labels = Vec::new();
    for (index, port) in items(&theirs["ports"]).enumerate() {
        let host = text(&port["published"]).parse().ok().filter(|&number: &u16| number != 0);
        let (number, suffix) =
            (text(&port["target"]), if port["protocol"] == "udp" { "/udp" } else { "" });
        let is_twice = |it: &&Value| {
            it["published"] == port["published"]
                && it["target"] == port["target"]
                && it["protocol"] == port["protocol"]
        };
        // Once for each address of the host, say.
        if items(&theirs["ports"]).take(index).any(|it| is_twice(&it)) {
            continue;
        }
        let choices = [
            number.clone(),
            format!("{number}-{}", text(&port["protocol"])),
            format!("{number}-{index}"),
        ];
        let label = choices.into_iter().find(|it| !labels.contains(it)).filter(|_| index > 0);
        labels.extend(label.clone());
        let as_written = literal(&format!(
            "{}:{number}{suffix}",
            host.map_or("auto".to_owned(), |it| it.to_string())
        ));
        let place = match &label {
            None => ours.port.get_or_insert(as_written.clone()),
            Some(label) => {
                let ports = ours.ports.get_or_insert_default();
                let known = ports.keys().find(|it| ***it == *label).cloned();
                ports
                    .entry(known.unwrap_or(as_written.with(label.clone())))
                    .or_insert(as_written.clone())
            }
        };
        if !place.as_str().split("${").next().is_some_and(|it| it.contains(':'))
            && !place.as_str().contains("}:")
        {
            place.value = Loose::Text(format!(
                "{}:{number}{suffix}",
                place.as_str().trim_end_matches(suffix)
            ));
        }
        let moved = host.filter(|_| place.as_str() != as_written.as_str());
        composed.moved_ports.extend(moved.map(|number| MovedPort {
            number,
            service: our_name(name),
            label,
        }));
    }
}

/// All of a run's containers are in one network, since an engine has addresses for only some 30.
fn read_aliases(
    name: &str,
    theirs: &Value,
    project: &Project,
    notes: &mut Vec<String>,
) -> Result<Vec<String>, ConfigError> {
    let mut aliases = vec![name.to_owned()];
    aliases.extend(
        ["container_name", "hostname"]
            .iter()
            .filter_map(|key| Some(theirs[key].as_str()?.to_owned())),
    );
    for (network, options) in entries(&theirs["networks"]) {
        let declared = &project.model["networks"][network];
        if declared["external"] == true {
            return Err(refusal(
                name,
                &format!("the external network {network}, which cannot be made private"),
            ));
        }
        if let Some((key, _)) = entries(options).find(|(key, _)| *key != "aliases") {
            return Err(refusal(
                name,
                &format!("`{key}` in the network {network}, which a run cannot honour"),
            ));
        }
        let is_lost = |(key, value): &(&String, &Value)| {
            *key != "name" && **value != json!({}) && *value != "bridge"
        };
        let lost = entries(declared).filter(is_lost).map(|(key, _)| {
            format!("`{key}` of Compose's network {network} has no effect: a run has one ordinary network")
        });
        let new = Vec::from_iter(lost.filter(|note| !notes.contains(note)));
        notes.extend(new);
        aliases.extend(items(&options["aliases"]).map(text));
    }
    let links = entries(&project.model["services"]).flat_map(|(_, other)| items(&other["links"]));
    aliases.extend(
        links.filter_map(|link| {
            Some(link.as_str()?.strip_prefix(name)?.strip_prefix(':')?.to_owned())
        }),
    );
    Ok(aliases)
}
