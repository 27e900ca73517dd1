//! The databases that a project's dependencies suggest.

use std::path::Path;

use super::project::{Project, files};
use super::text::pattern;

pub struct Database {
    pub name: &'static str,
    pub port: u16,
    /// The names of its images and its programs.
    servers: &'static str,
    /// Packages of npm and PyPI, and Prisma's providers.
    clients: &'static str,
    pub image: &'static str,
    /// The variable that lets its container start with no password.
    pub env: Option<(&'static str, &'static str)>,
}

static DATABASES: [Database; 4] = [
    Database {
        name: "postgres",
        port: 5432,
        servers: "postgres postgresql postgis pgvector timescaledb",
        clients: "pg pg-promise postgres postgresql psycopg psycopg2 psycopg2-binary asyncpg",
        image: "postgres:18",
        env: Some(("POSTGRES_HOST_AUTH_METHOD", "trust")),
    },
    Database {
        name: "mysql",
        port: 3306,
        servers: "mysql mysqld mariadb mariadbd",
        clients: "mysql mysql2 mariadb mysqlclient pymysql aiomysql",
        image: "mysql:8",
        env: Some(("MYSQL_ALLOW_EMPTY_PASSWORD", "yes")),
    },
    Database {
        name: "mongodb",
        port: 27017,
        servers: "mongo mongod mongodb",
        clients: "mongodb mongoose pymongo motor",
        image: "mongo:8",
        env: None,
    },
    Database {
        name: "redis",
        port: 6379,
        servers: "redis redis-server redis-stack valkey valkey-server",
        clients: "redis ioredis bull bullmq django-redis",
        image: "redis:8",
        env: None,
    },
];

pub fn of_image(name: &str) -> Option<&'static Database> {
    DATABASES.iter().find(|database| database.servers.split(' ').any(|it| it == name))
}

/// Each database with the client that speaks for it.
pub fn suggested(project: &Project) -> Vec<(&'static Database, &'static str)> {
    let schema = files::read(Path::new("prisma/schema.prisma")).unwrap_or_default();
    let providers = pattern!(r#"provider\s*=\s*"(\w+)""#).captures_iter(&schema);
    let providers = Vec::from_iter(providers.map(|found| found[1].to_owned()));
    let is_used = |name: &&str| project.depends_on(name) || providers.iter().any(|it| it == name);
    DATABASES.iter().filter_map(|it| Some((it, it.clients.split(' ').find(is_used)?))).collect()
}
