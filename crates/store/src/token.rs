//! The server's named tokens. They belong to no one workspace.

use reeve_core::token::Token;

use crate::{Result, Tx, parse_all};

impl Tx {
    /// Returns whether the name was free.
    pub async fn save_token(&mut self, token: &Token, sha256: &str) -> Result<bool> {
        let query = sqlx::query("INSERT INTO tokens (name, sha256, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let query = query.bind(&token.name).bind(sha256).bind(serde_json::to_string(token)?);
        Ok(query.execute(&mut *self.sql).await?.rows_affected() == 1)
    }

    pub async fn remove_token(&mut self, name: &str) -> Result<Option<Token>> {
        let query = sqlx::query_scalar("DELETE FROM tokens WHERE name = $1 RETURNING body").bind(name);
        Ok(parse_all(query.fetch_all(&mut *self.sql).await?)?.pop())
    }

    pub async fn token(&mut self, sha256: &str) -> Result<Option<Token>> {
        let query = sqlx::query_scalar("SELECT body FROM tokens WHERE sha256 = $1").bind(sha256);
        Ok(parse_all(query.fetch_all(&mut *self.sql).await?)?.pop())
    }

    pub async fn tokens(&mut self) -> Result<Vec<Token>> {
        parse_all(sqlx::query_scalar("SELECT body FROM tokens ORDER BY name").fetch_all(&mut *self.sql).await?)
    }
}
