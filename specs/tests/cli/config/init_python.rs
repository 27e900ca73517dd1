//! `init` drafts Django, FastAPI and Flask apps.

use neo_harness_specs::*;

use super::init::{assert_holds, initialised};
use super::init_doubts::live_lines;

#[test]
fn django_is_migrated_unless_it_has_data_of_the_users() {
    world!();
    write("manage.py", "import django");
    write("shop/settings.py", "ENGINE = 'django.db.backends.sqlite3'");
    script(
        ".venv/bin/python3",
        "case $2 in migrate) touch db.sqlite3;; *) exec fixture web listen;; esac",
    );
    harness("init").exits(0).prints("only asks for the front page");
    harness("run -- test -e db.sqlite3").exits(0);
    std::fs::remove_file("smoke.toml").unwrap();
    harness("init").exits(0).prints("may change your own database");
    assert!(!live_lines().contains("migrate"));
}

#[test]
fn fastapi_is_found_with_its_end_to_end_tests() {
    world!();
    write("requirements.txt", "fastapi\nuvicorn\npytest\npsycopg[binary]>=3\n# redis\n");
    write("src/shop/main.py", "api = FastAPI()");
    write("tests/e2e/test_home.py", "");
    write("alembic.ini", "");
    let toml = initialised();
    let server = "uvicorn shop.main:api --app-dir src --port $PORT";
    assert_holds(&toml, &[server, "pytest tests/e2e", "# command = \"alembic upgrade head\""]);
    assert!(toml.contains("needs postgres") && !toml.contains("redis"), "{toml}");
}

#[test]
fn a_flask_factory_is_found_with_its_migrations() {
    world!();
    write("pyproject.toml", "dependencies = ['flask', 'pytest']");
    write("poetry.lock", "");
    write("shop/__init__.py", "def create_app():\n    app = Flask(__name__)\n");
    write("migrations/alembic.ini", "");
    let flask = "poetry run flask --app shop:create_app";
    let parts =
        [&format!("{flask} run --port $PORT"), &format!("{flask} db upgrade"), "never reach"];
    assert_holds(&initialised(), &parts);
}
