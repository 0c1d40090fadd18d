//! Puts all that is sealed under the master key in use.

use anyhow::Result;

use super::link::Backend;
use super::sql::query;
use super::{Session, Store, clusters, nodes, recovery, seal, talos, tokens};

/// Each table and column, with what its values are bound to beside the row's id.
const SEALED: [(&str, &str, &str); 6] = [
    ("clusters", "sealed_definition", clusters::KIND),
    ("clusters", "sealed_earlier", clusters::EARLIER),
    ("nodes", "sealed_document", nodes::KIND),
    ("talos_clusters", "sealed_document", talos::KIND),
    ("tokens", "sealed_document", tokens::KIND),
    ("tokens", "sealed_user_data", tokens::USER_DATA),
];

impl Session<'_> {
    /// Returns how many values there are. They are read one at a time, since a fleet's may not fit in memory.
    pub async fn reseal_all(&mut self) -> Result<usize> {
        let mut count = self.reseal_column("settings", "name", "value", recovery::place_of_setting).await?;
        for (table, column, kind) in SEALED {
            count += self.reseal_column(table, "id", column, |id| format!("{kind} {id}")).await?;
        }
        Ok(count)
    }

    async fn reseal_column(
        &mut self,
        table: &str,
        key: &str,
        column: &str,
        place: impl Fn(&str) -> String,
    ) -> Result<usize> {
        let select = query(format!("SELECT {key} FROM {table} WHERE {column} LIKE $1"));
        let ids: Vec<String> = self.parsed(select.bind(format!("{}%", seal::FORMAT))).await?;
        for id in &ids {
            let select = query(format!("SELECT {column} FROM {table} WHERE {key} = $1")).bind(id.as_str());
            let Some(sealed) = self.text(select).await? else { continue };
            let update = query(format!("UPDATE {table} SET {column} = $1 WHERE {key} = $2"));
            self.execute(update.bind(self.store.key.reseal(&place(id), &sealed)?).bind(id.as_str())).await?;
        }
        Ok(ids.len())
    }
}

impl Store {
    /// Rids SQLite's files of replaced values. PostgreSQL's files and log are its administrator's.
    pub async fn purge(&self) -> Result<()> {
        match &self.backend {
            Backend::Sqlite(sqlite) => sqlite.compact().await,
            Backend::Postgres(_) => Ok(()),
        }
    }
}
