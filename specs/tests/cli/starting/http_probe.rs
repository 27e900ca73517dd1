//! The HTTP probe and its options.

use neo_harness_specs::*;

use crate::common::*;

fn probing(path: &str) -> String {
    format!("{API} --ready http://localhost:3000{path}")
}

fn probe_table(path: &str, options: &str) {
    let probe = format!("ready = {{ http = 'http://localhost:${{PORT}}{path}', {options} }}");
    api_config("", &probe);
}

/// Configures a TLS server whose certificate is `cert.pem`, signed by `issuer`'s options.
fn tls_server(issuer: &str, options: &str) {
    let new_key = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let leaf = "-subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    shell(format!("{new_key} -subj /CN=authority -keyout ca.key -out ca.pem")).exits(0);
    shell(format!("{new_key} {leaf} {issuer} -keyout key.pem -out cert.pem")).exits(0);
    let server = "exec openssl s_server -www -accept 3000 -cert cert.pem -key key.pem";
    let probe = format!("{{ http = 'https://localhost:3000/'{options} }}");
    config(&format!("[services.api]\ncommand = '{server}'\nready = {probe}"));
}

#[test]
fn probe_is_a_get_that_accepts_html() {
    world!();
    passes(&probing("/health?deep=1"));
    assert_order(&["api GET /health?deep=1", "api header accept: text/html, */*"]);
}

#[test]
fn probe_is_repeated_until_the_status_is_good() {
    world!();
    let run = harness(format!("run {} {PASSING_TEST}", probing("/after/migration")));
    noted("api GET /after/migration");
    let_pass(100);
    assert!(!started("test"));
    cue("migration");
    run.exits(0);
}

#[test]
fn redirect_is_ready_and_is_not_followed() {
    world!();
    passes(&probing("/redirect"));
    assert!(!notes_of("api").contains(&"GET /elsewhere".to_owned()));
}

#[test]
fn client_error_is_not_ready() {
    world!();
    never_ready(&probing("/status/404"));
}

#[test]
fn timeout_names_the_last_status_and_body() {
    world!();
    let run = fails_before_the_test(&format!("--ready-timeout 1s {}", probing("/status/503")));
    run.says("answered 503").says("migrations pending");
}

#[test]
fn proxy_variables_are_ignored() {
    world!();
    bystander("proxy", "listen=8080");
    let names = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
    let proxies = names.map(|name| format!("{name}=http://127.0.0.1:8080 ")).concat();
    shell(format!("{proxies} neo-harness run {} -- true", probing("/"))).exits(0);
    assert_order(&["api GET /"]);
    assert_eq!(notes_of("proxy").len(), 3, "only: started, listens, up");
}

#[test]
fn first_connection_that_hangs_does_not_hold_readiness_up() {
    world!();
    passes(&probing("/hang-once"));
}

#[test]
fn server_that_accepts_but_never_answers_is_not_said_to_refuse() {
    world!();
    let service = "--start 'fixture api await=go listen=3000' --ready http://localhost:3000/hang";
    let mut terminal = Terminal::running(&format!("neo-harness run {service}"));
    terminal.shows("refused the connection");
    cue("go");
    terminal.shows("is slow to answer");
}

#[test]
fn server_whose_every_answer_takes_3_s_becomes_ready() {
    world!();
    passes(&probing("/slow"));
}

#[test]
fn request_in_flight_does_not_delay_cancellation() {
    world!();
    let service = "--start 'exec fixture api listen stubborn' --port 3000 --grace 50ms";
    let run = harness(format!("run {service} --ready http://localhost:3000/hang-once"));
    noted("api GET /hang-once");
    run.end_with(SIGINT);
    assert_nothing_left();
}

#[test]
fn method_headers_and_body_are_sent() {
    world!();
    probe_table("/rpc", "method = 'POST', headers = { X-Key = 'port ${PORT}' }, body = 'ping'");
    passes("");
    assert_order(&["api POST /rpc", "api header x-key: port 3000", "api body ping"]);
}

#[test]
fn status_option_replaces_the_default() {
    world!();
    probe_table("/status/200", "status = [401]");
    never_ready("");
    probe_table("/status/401", "status = [401]");
    passes("");
}

#[test]
fn contains_option_must_be_in_the_body() {
    world!();
    probe_table("/", "contains = 'goodbye'");
    never_ready("");
    probe_table("/", "contains = 'from api'");
    passes("");
}

#[test]
fn timeout_names_the_tls_error_of_a_self_signed_certificate() {
    world!();
    tls_server("", "");
    // On a busy machine, a debug build can take all that time to read the system's own roots.
    shell("SSL_CERT_FILE=ca.pem neo-harness run --ready-timeout 3s -- true")
        .exits(125)
        .says("self-signed");
}

#[test]
fn insecure_option_accepts_a_self_signed_certificate() {
    world!();
    tls_server("", ", insecure = true");
    passes("");
}

#[test]
fn ca_option_trusts_that_authority_and_no_other() {
    world!();
    tls_server("", ", ca = 'ca.pem'");
    never_ready("");
    tls_server("-CA ca.pem -CAkey ca.key", ", ca = 'ca.pem'");
    passes("");
}

const EC_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
/// The search for the usual two large primes can outlast a spec's patience under emulation.
const RSA_KEY: &str = "-newkey rsa:2048 -pkeyopt rsa_keygen_primes:3";

/// Configures a TLS server with the certificate that `openssl req -x509 ARGUMENTS` makes.
fn plain_tls_server(arguments: &str, option: &str) {
    tls_server("", &format!(", {option}"));
    shell(format!("openssl req -x509 -nodes -keyout key.pem -out cert.pem {arguments}")).exits(0);
}

#[test]
fn ca_option_takes_the_common_name_of_a_certificate_without_other_names() {
    world!();
    plain_tls_server(&format!("{RSA_KEY} -subj /O=spec/CN=localhost"), "ca = 'cert.pem'");
    passes("");
    let issuer = "-CA ca.pem -CAkey ca.key";
    plain_tls_server(
        &format!("{EC_KEY} -subj /CN=localhost {issuer} -addext basicConstraints=CA:FALSE"),
        "ca = 'ca.pem'",
    );
    passes("");
}

#[test]
fn certificate_for_another_name_is_refused_with_no_hint_at_ca() {
    world!();
    for names in ["/O=localhost/CN=localhost2", "/CN=localhost -addext subjectAltName=DNS:other"] {
        plain_tls_server(&format!("{EC_KEY} -subj {names}"), "ca = 'cert.pem'");
        harness("run --ready-timeout 2s -- true")
            .exits(125)
            .says("not valid for name")
            .omits("ca =");
    }
}

#[test]
fn insecure_option_accepts_a_p_521_key() {
    world!();
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-521";
    plain_tls_server(&format!("-subj /CN=localhost {key}"), "insecure = true");
    passes("");
}

#[test]
fn hints_name_no_option_that_is_set() {
    world!();
    api_config("", "ready = { http = 'https://localhost:3000/', insecure = true }");
    harness("run --ready-timeout 500ms -- true").exits(125).omits("insecure");
    let silent = format!("run --ready-timeout 100ms {API} --ready log:never");
    harness(&silent).exits(125).says("--tty");
    harness(format!("{silent} --tty")).exits(125).omits("--tty");
}

#[test]
fn credentials_in_a_url_are_decoded_and_a_header_beats_them() {
    world!();
    passes(&format!("{API} --ready http://u:p%40w@localhost:3000/"));
    // The fixture notes headers in lower case. This is `u:p@w`.
    assert_order(&[&format!("api header authorization: {}", "Basic dTpwQHc=".to_lowercase())]);
    api_config("", "ready = { http = 'http://u:p@:3000/', headers = { Authorization = 'own' } }");
    passes("");
    assert_order(&["api header authorization: own"]);
}

#[test]
fn no_message_holds_a_password() {
    world!();
    for probe in [
        "http://u:secret@localhost:3000/status/500",
        "http://u:secret@localhost:99999/",
        "http://u:a/secret@localhost:3000/",
        "http://u:a b@secret@local host/",
        "http:/u:secret@localhost/",
        "postgres://u:secret@localhost:5432",
        "tcp://u:secret@localhost:3001",
        "command:false postgres://u:secret@localhost/db",
    ] {
        api_config("", &format!("ready = '{probe}'"));
        harness("run --ready-timeout 100ms -- true").exits(125).omits("secret");
    }
    api_config("", "ready = 'http://localhost:99999/@vite/client'");
    harness("run -- true").exits(125).says("99999/@vite");
}
