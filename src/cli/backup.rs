//! `export` and `import`

use std::{fs::File, io::Write, path::PathBuf};

use axum::http::Method;
use futures_util::StreamExt;
use serde_json::json;

use super::{Context, Failure, Result};
use crate::{
    backup::{self, BackupError},
    store::StoreError,
};

#[derive(clap::Args)]
pub struct Args {
    /// A tar file
    file: PathBuf,
}

pub async fn export(cx: &Context, Args { file }: Args) -> Result {
    let path = std::path::absolute(&file)?;
    let cannot = |error: std::io::Error| Failure::failed(format!("cannot write {}: {error}", file.display()));
    let bytes = cx.with_api(async |api| {
        // An earlier export stays whole until this one is.
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).map_err(cannot)?;
        let mut chunks = api
            .call(Method::GET, "/api/v1/export", Vec::new())
            .await?
            .into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk =
                chunk.map_err(|error| Failure::failed(format!("the export broke off ({error}): see the log")))?;
            draft.write_all(&chunk).map_err(cannot)?;
        }
        draft.as_file().sync_all().map_err(cannot)?;
        Ok(draft
            .persist(&path)
            .map_err(|failed| cannot(failed.error))?
            .metadata()?
            .len())
    });
    let bytes = bytes.await?;
    cx.show(&json!({"file": path, "bytes": bytes}), |_| {
        format!("Wrote {} ({bytes} bytes).", file.display())
    })
}

pub fn import(cx: &Context, Args { file }: &Args) -> Result {
    let export =
        File::open(file).map_err(|error| Failure::invalid(format!("cannot read {}: {error}", file.display())))?;
    let imported = backup::import(&cx.config()?, export).map_err(|error| match error {
        BackupError::Invalid(_) => Failure::invalid(format!("{}: {error}", file.display())),
        BackupError::Store(StoreError::Locked(_)) => Failure::failed(format!("{error}: stop the service first")),
        other => other.into(),
    })?;
    cx.show(&json!({"rows": imported.rows, "setAside": imported.set_aside}), |_| {
        let kept = imported
            .set_aside
            .iter()
            .map(|path| format!("\nKept the file that was there as {}", path.display()));
        format!(
            "Restored {} rows. Open tasks go on at the next start.{}",
            imported.rows,
            kept.collect::<String>()
        )
    })
}
