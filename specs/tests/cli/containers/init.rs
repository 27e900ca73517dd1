//! `init` takes from a Compose file what the app depends on.

use super::*;

#[test]
fn the_apps_dependencies_are_taken_and_its_variables_lead_to_them() {
    world!(engine: "redis");
    write("Procfile", "web: fixture web listen");
    write(".env", "NUMBER=0\nTOKEN=very-secret");
    write(
        "compose.yaml",
        r#"
services:
  app:
    build: .
    depends_on: [cache]
    env_file: .env
    environment: ["CACHE_URL=redis://cache:6379/${NUMBER}", "CACHE_HOST=cache", "CACHE_TOKEN=$TOKEN"]
  cache: {image: local/redis}
  admin: {image: local/missing}
"#,
    );
    harness("init").exits(0).prints("compose.yaml");
    let toml = read("smoke.toml");
    assert!(toml.contains(r#"compose = { services = ["cache"] }"#), "{toml}");
    assert!(!toml.contains("very-secret"), "{toml}");
    let test = "redis-cli -u $CACHE_URL ping && echo $CACHE_URL $CACHE_HOST";
    run_script("", test).exits(0).prints("PONG").prints("redis://localhost:6379/0 localhost");
    assert_all_gone();
}

#[test]
fn migrations_are_live_only_if_the_apps_url_leads_to_the_container() {
    world!(engine: "busybox");
    write("main.py", "app = FastAPI()");
    write("alembic.ini", "");
    write("compose.yaml", "services: {db: {image: 'postgres:18', ports: ['5433:5432']}}");
    for (port, is_live) in [(5433, true), (5432, false)] {
        write(".env", format!("DATABASE_URL=postgresql://app:app@localhost:{port}/app"));
        shell("rm -f smoke.toml && neo-harness init && neo-harness check").exits(0);
        assert_eq!(read("smoke.toml").contains("\n[services.migrate]"), is_live);
    }
}
