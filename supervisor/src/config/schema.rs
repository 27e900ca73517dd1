//! The rules for values, as JSON Schema states them. An editor can then refuse what a run would.
//!
//! Each is a transform for a key in `keys`. A keyword binds only the type that it is about, so
//! `pattern` leaves numbers alone. A text with `${` passes wherever it would be expanded.

use nix::sys::signal::Signal;
use schemars::Schema;
use serde_json::{Value, json};

use super::limits::{
    MOST_BARE_SECONDS, MOST_CLAIMS, MOST_PORTS, MOST_ROUTES, MOST_SERVICES, MOST_VARIABLES,
};

const PORT: &str = r"\+?0*([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])";
const NAME: &str = "^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$";
const UNITS: &str = "nanos|nsec|ns|usec|us|µs|millis|msec|ms|seconds?|secs?|s|minutes?|mins?|m|\
                     hours?|hrs?|h|days?|d|weeks?|wks?|w|months?|M|years?|yrs?|y";

/// The keys that make a table a probe, each with the keys that go with it.
pub const PROBE_OPTIONS: [(&str, &[&str]); 3] = [
    ("http", &["socket", "method", "headers", "body", "status", "contains", "insecure", "ca"]),
    ("log", &["count", "capture"]),
    ("file", &["stable"]),
];

/// Adds a rule beside those that the key's type gives.
fn require(schema: &mut Schema, rule: Value) {
    let rules = schema.ensure_object().entry("allOf").or_insert_with(|| json!([]));
    rules.as_array_mut().expect("`allOf` is a list").push(rule);
}

/// For one value, and for each of a list.
fn require_of_each(schema: &mut Schema, rule: &Value) {
    require(schema, json!({"if": {"type": "array"}, "then": {"items": rule}, "else": rule}));
}

pub fn duration(schema: &mut Schema) {
    let seconds = r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?";
    let pattern = format!(r"^\s*({seconds}|(\d[\d\s]*(\.[\d\s]+)?({UNITS})\s*)+)\s*$|\$\{{");
    require(schema, json!({"type": ["string", "number"], "minimum": 0, "pattern": pattern}));
}

pub fn short_duration(schema: &mut Schema) {
    duration(schema);
    require(schema, json!({"maximum": MOST_BARE_SECONDS}));
}

pub fn port(schema: &mut Schema) {
    let pattern = format!(r"^\s*(auto|{PORT})(:{PORT})?(/tcp|/udp)?\s*$|\$\{{");
    let types = ["string", "integer"];
    require(schema, json!({"type": types, "minimum": 1, "maximum": 65535, "pattern": pattern}));
}

pub fn ports(schema: &mut Schema) {
    let mut each = Schema::default();
    port(&mut each);
    require(schema, json!({"propertyNames": {"pattern": NAME}, "maxProperties": MOST_PORTS}));
    require(schema, json!({"additionalProperties": each}));
}

pub fn routes(schema: &mut Schema) {
    let (types, pattern) =
        (["string", "integer"], format!(r"^\s*({PORT}\s*:\s*)?{PORT}\s*$|\$\{{"));
    require_of_each(
        schema,
        &json!({"type": types, "minimum": 1, "maximum": 65535, "pattern": pattern}),
    );
    require(schema, json!({"maxItems": MOST_ROUTES}));
}

pub fn stop_signal(schema: &mut Schema) {
    let signals = || Signal::iterator().filter(|&signal| super::values::can_stop(signal));
    let any_case = |name: &str| -> String {
        name.chars().map(|letter| format!("[{letter}{}]", letter.to_ascii_lowercase())).collect()
    };
    let spell = |signal: Signal| {
        let name = any_case(signal.as_str().trim_start_matches("SIG"));
        format!("{name}|{}", signal as i32)
    };
    let names = signals().map(spell).collect::<Vec<_>>().join("|");
    let pattern = format!(r"^\s*({})?({names})\s*$", any_case("SIG"));
    let numbers: Vec<_> = signals().map(|signal| signal as i32).collect();
    require(schema, json!({"anyOf": [{"type": "string", "pattern": pattern}, {"enum": numbers}]}));
}

pub fn command(schema: &mut Schema) {
    require(schema, json!({"pattern": r"\S", "minItems": 1}));
}

pub fn env(schema: &mut Schema) {
    let names = json!({"pattern": "^[^=]+$"});
    require(schema, json!({"propertyNames": names, "maxProperties": MOST_VARIABLES}));
}

pub fn claims(schema: &mut Schema) {
    let claim = json!({"pattern": r"^([^*?\[{]+|[^*?\[{]*/\*\*)$"});
    require(schema, json!({"items": claim, "maxItems": MOST_CLAIMS}));
}

pub fn paths(schema: &mut Schema) {
    require_of_each(schema, &json!({"minLength": 1}));
}

pub fn user(schema: &mut Schema) {
    require(schema, json!({"type": ["string", "integer"], "minimum": 0, "minLength": 1}));
}

pub fn spare(schema: &mut Schema) {
    require(schema, json!({"items": {"pattern": r"\S"}}));
}

pub fn probes(schema: &mut Schema) {
    let forms = [
        r"^(tcp|udp|notify):?$",
        &format!(r"^((tcp|udp):(.*:|//)?\s*)?{PORT}\s*:?$"),
        r"^(/|https?(-get)?://.)",
        r"^(log|text|file|socket|command):[\s\S]",
        r"\$\{",
    ];
    let types = ["string", "integer", "object"];
    let rule = json!({"type": types, "minimum": 1, "maximum": 65535, "pattern": forms.join("|")});
    require_of_each(schema, &rule);
    require(schema, json!({"items": whole_probe()}));
}

pub fn live(schema: &mut Schema) {
    let mut declared = Schema::default();
    probes(&mut declared);
    require_of_each(
        &mut declared,
        &json!({"not": {"type": "string", "pattern": "^(log:|text:|notify)"}}),
    );
    require(schema, json!({"anyOf": [{"enum": [true, false, "true", "false"]}, declared]}));
}

pub fn exit_statuses(schema: &mut Schema) {
    let (types, pattern) = (["string", "integer"], r"^\s*(1?\d?\d|2[0-4]\d|25[0-5])\s*$");
    require_of_each(
        schema,
        &json!({"type": types, "minimum": 0, "maximum": 255, "pattern": pattern}),
    );
    require(schema, json!({"minItems": 1}));
}

pub fn url(schema: &mut Schema) {
    require(schema, json!({"pattern": r"^\s*(/|https?(-get)?://.)|\$\{"}));
}

pub fn statuses(schema: &mut Schema) {
    let (types, pattern) = (["string", "integer"], r"^[1-5]\d\d$");
    require_of_each(
        schema,
        &json!({"type": types, "minimum": 100, "maximum": 599, "pattern": pattern}),
    );
}

pub fn services(schema: &mut Schema) {
    let names = json!({"pattern": NAME});
    require(schema, json!({"propertyNames": names, "maxProperties": MOST_SERVICES}));
}

fn is_on(key: &str) -> Value {
    json!({"required": [key], "properties": {key: {"const": true}}})
}

fn has(key: &str) -> Value {
    json!({"required": [key]})
}

/// The keys that a service needs, unless an extended file may have them.
pub fn config(schema: &mut Schema) {
    let service = json!({
        "anyOf": [has("command"), has("entry"), has("image")],
        "dependentRequired": {"interpreter": ["entry"], "volumes": ["image"]},
        "dependentSchemas": {"args": {"anyOf": [has("entry"), has("image")]}},
        "properties": {"ready": whole_probe(), "live": whole_probe()},
        "if": is_on("reuse"),
        "then": {"anyOf": [has("port"), has("ready")]},
    });
    let whole = json!({"properties": {"services": {"additionalProperties": service}}});
    require(schema, json!({"if": {"anyOf": [has("extends"), has("compose")]}, "else": whole}));
}

/// The keys of a service that exclude each other.
pub fn service(schema: &mut Schema) {
    require(schema, json!({"not": {"allOf": [has("command"), has("entry")]}}));
    require(schema, json!({"not": {"allOf": [is_on("oneshot"), is_on("daemon")]}}));
}

/// A list replaces, so only a probe that stands alone can leave keys to an extended file.
fn whole_probe() -> Value {
    let kinds = PROBE_OPTIONS.map(|(kind, _)| json!({"required": [kind]}));
    let needs = PROBE_OPTIONS.iter().flat_map(|(kind, options)| {
        options.iter().map(move |option| (option.to_string(), json!([kind])))
    });
    let whole = json!({"oneOf": kinds, "dependentRequired": Value::from_iter(needs)});
    json!({"if": {"type": "object"}, "then": whole})
}

pub fn probe_table(schema: &mut Schema) {
    require(schema, json!({"not": {"allOf": [is_on("insecure"), {"required": ["ca"]}]}}));
}
