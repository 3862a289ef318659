//! Makes, finds and revokes the server's named tokens.

use jiff::Timestamp;
use reeve_core::asset::validate_name;
use reeve_core::audit::sha256;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::headline;
use reeve_core::token::{Role, Token};
use serde_json::json;

use crate::{Engine, REEVE, Result};

/// 256 random bits, with a prefix that a secret scanner can look for.
pub fn new_secret() -> Result<String> {
    let mut bits = [0; 32];
    getrandom::fill(&mut bits).map_err(|error| Problem::new(Code::Io, format!("cannot draw a secret: {error}")))?;
    Ok(format!("reeve_{}", hex::encode(bits)))
}

impl Engine {
    /// Returns the token and its secret. `workspaces` are ids or folders; none means this one.
    pub async fn create_token(&self, name: String, role: Role, workspaces: &[String]) -> Result<(Token, String)> {
        validate_name(&name).map_err(|why| Problem::new(Code::InvalidInput, why))?;
        let known = self.workspaces().await?;
        let find = |given: &String| {
            let folder = self.folder.join(given).canonicalize().unwrap_or_default();
            let found = known.iter().find(|one| one.id.as_str() == given || folder == std::path::Path::new(&one.root));
            found.map(|one| one.id.clone()).ok_or_else(|| {
                Problem::new(Code::NotFound, format!("there is no workspace `{given}`"))
                    .hint("see them with `reeve workspace list`")
            })
        };
        let mut workspaces = workspaces.iter().map(find).collect::<Result<Vec<_>>>()?;
        if workspaces.is_empty() {
            workspaces.push(self.workspace.id.clone());
        }
        let (token, secret) = (Token { name, role, workspaces, created_at: Timestamp::now() }, new_secret()?);
        let mut tx = self.write().await?;
        if !tx.save_token(&token, &sha256(&secret)).await? {
            return Err(Problem::new(Code::WrongState, format!("there is a token called `{}` already", token.name))
                .hint("revoke it first, or choose another name"));
        }
        tx.record("token.created", &self.actor, None, json!(token)).await?;
        tx.commit().await?;
        self.tell_others("token.created", &token).await.map(|()| (token, secret))
    }

    pub async fn revoke_token(&self, name: &str) -> Result<Token> {
        let mut tx = self.write().await?;
        let token = tx.remove_token(name).await?.ok_or_else(|| {
            Problem::new(Code::NotFound, format!("there is no token `{name}`")).hint("see them with `reeve token list`")
        })?;
        tx.record("token.revoked", &self.actor, None, json!(token)).await?;
        tx.commit().await?;
        self.tell_others("token.revoked", &token).await.map(|()| token)
    }

    /// Each workspace's own log says who may act in it.
    async fn tell_others(&self, event: &str, token: &Token) -> Result<()> {
        for other in token.workspaces.iter().filter(|id| **id != self.workspace.id) {
            let mut tx = self.store.write(other).await?;
            tx.record(event, &self.actor, None, json!(token)).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    pub async fn note_refusal(&self, request: &str, why: &str) -> Result<()> {
        let mut tx = self.write().await?;
        let data = json!({ "request": headline(request, 200), "reason": headline(why, 200) });
        tx.record("access.denied", REEVE, None, data).await?;
        Ok(tx.commit().await?)
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        Ok(self.read().await?.tokens().await?)
    }

    pub async fn token(&self, secret: &str) -> Result<Option<Token>> {
        Ok(self.read().await?.token(&sha256(secret)).await?)
    }
}
